// SPDX-License-Identifier: BSD-3-Clause
/* Throughput of each lane over time, on one scale. */
#include "cli/drawings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
	COLUMNS = 225,
	COLUMN_WIDTH = 4,
	LEFT = 80,
	RIGHT = LEFT + COLUMNS * COLUMN_WIDTH
};
enum {
	LANE_TOP = 26,
	PLOT_HEIGHT = 80,
	LANE_HEIGHT = 128,
	AXIS_HEIGHT = 20
};

struct lane {
	double bytes[COLUMNS];
	uint64_t faults[COLUMNS], errors[COLUMNS];
	uint64_t total_bytes, total_packets, total_faults, total_errors;
	uint8_t port[COLUMNS + 1]; /* the worst state in each column */
	uint8_t state;
	unsigned int state_since;
};

struct chart {
	xmlTextWriterPtr out;
	const struct history *history;
	double column_ns, top_rate;
	struct lane lanes[IBMOCK_MAX_DEVICES];
};

/* In columns, from 0 to COLUMNS. */
static double position(const struct chart *chart, uint64_t time_ns)
{
	const struct history *history = chart->history;

	return (double)(min_u64(max_u64(time_ns, history->start_ns), history->end_ns) - history->start_ns) /
	       chart->column_ns;
}

static unsigned int column_at(double place)
{
	return min_u64(place, COLUMNS - 1);
}

/* A bin's bytes are shared among the columns that it overlaps. */
static void add_bin(struct lane *lane, const struct ibmock_bin *bin, double from, double to)
{
	unsigned int first = column_at(from), last = column_at(to);

	lane->faults[column_at((from + to) / 2)] += bin->faults;
	lane->errors[column_at((from + to) / 2)] += bin->errors;
	lane->total_bytes += bin->bytes;
	lane->total_packets += bin->packets;
	lane->total_faults += bin->faults;
	lane->total_errors += bin->errors;
	for (unsigned int column = first; column <= last; column++) {
		double overlap = (column == last ? to : column + 1) - (column == first ? from : column);

		lane->bytes[column] += (double)bin->bytes * (first == last ? 1 : overlap / (to - from));
	}
}

static void add_source(struct chart *chart, const struct source *source)
{
	for (unsigned int i = 0; i < source->writer.devices * IBMOCK_BINS; i++) {
		const struct ibmock_bin *bin = &source->bins[i];
		unsigned int index = i % IBMOCK_BINS;

		if (bin->packets || bin->faults || bin->errors)
			add_bin(&chart->lanes[i / IBMOCK_BINS], bin,
				position(chart, source->origin_ns + ibmock_bin_start(index)),
				position(chart, source->origin_ns + ibmock_bin_start(index + 1)));
	}
}

static void change_state(struct lane *lane, uint8_t state, unsigned int column)
{
	if (lane->state != IBMOCK_PORT_UP)
		memset(lane->port + lane->state_since, lane->state, column + 1 - lane->state_since);
	lane->state = state;
	lane->state_since = column;
}

static void add_ports(struct chart *chart)
{
	for (size_t i = 0; i < chart->history->count; i++) {
		const struct ibmock_event *event = &chart->history->entries[i].event;

		if (event->kind == IBMOCK_EVENT_PORT)
			change_state(&chart->lanes[event->device], event->outcome,
				     column_at(position(chart, event->time_ns)));
	}
	for (unsigned int device = 0; device < chart->history->devices; device++)
		change_state(&chart->lanes[device], IBMOCK_PORT_UP, COLUMNS - 1);
}

/* The lowest of 1, 2, 5, 10, 20 and so on that is at least value. */
static double round_number(double value)
{
	double power = 1;

	while (power * 5 < value)
		power *= 10;
	return power >= value ? power : power * 2 >= value ? power * 2 : power * 5;
}

static double rate(const struct chart *chart, const struct lane *lane, unsigned int column)
{
	return lane->bytes[column] * NS_PER_S / chart->column_ns;
}

static void draw_outages(const struct chart *chart, const struct lane *lane, int top)
{
	for (int from = 0, to; from < COLUMNS; from = to) {
		const char *name = lane->port[from] == IBMOCK_PORT_DOWN ? "port down" : "port silent";
		int width;

		for (to = from; to < COLUMNS && lane->port[to] == lane->port[from];)
			to++;
		if (lane->port[from] == IBMOCK_PORT_UP)
			continue;
		width = (to - from) * COLUMN_WIDTH;
		svg_path(chart->out, "outage", name, "M%d %dh%dv%dh%dz", LEFT + from * COLUMN_WIDTH, top,
			 width, PLOT_HEIGHT, -width);
		if (width > 70)
			svg_text(chart->out, "bad mid", LEFT + (from + to) * COLUMN_WIDTH / 2.0, top + 24,
				 name);
	}
}

static void draw_marks(const struct chart *chart, const uint64_t *counts, const char *kind, int y)
{
	for (int column = 0; column < COLUMNS; column++)
		if (counts[column])
			svg_path(chart->out, kind, phrase_count(counts[column], kind).text, "M%d %dh3v7h-3z",
				 LEFT + column * COLUMN_WIDTH, y);
}

static void draw_lane(const struct chart *chart, unsigned int device)
{
	const struct lane *lane = &chart->lanes[device];
	int top = device * LANE_HEIGHT + LANE_TOP, bottom = top + PLOT_HEIGHT;
	char outline[COLUMNS * 16], *at = outline;

	tag_open(chart->out, "g", "lane");
	svg_text(chart->out, "name", 0, top - 12, phrase("mock%u", device).text);
	svg_text(chart->out, "dim end", RIGHT, top - 12,
		 phrase("%s, %s, %s, %s", phrase_si(lane->total_bytes, "B").text,
			phrase_count(lane->total_packets, "packet").text,
			phrase_count(lane->total_faults, "fault").text,
			phrase_count(lane->total_errors, "error").text)
			 .text);
	draw_outages(chart, lane, top);
	for (int half = 0; half <= 2; half++) {
		int y = bottom - half * PLOT_HEIGHT / 2;

		svg_path(chart->out, "grid", NULL, "M%d %dH%d", LEFT, y, RIGHT);
		svg_text(chart->out, "dim end", LEFT - 6, y + 4,
			 phrase_si(chart->top_rate * half / 2, "B/s").text);
	}
	for (int column = 0; column < COLUMNS; column++)
		at += sprintf(at, "V%.1fh%d",
			      bottom - rate(chart, lane, column) / chart->top_rate * PLOT_HEIGHT,
			      COLUMN_WIDTH);
	svg_path(chart->out, "rate", NULL, "M%d %d%sV%dz", LEFT, bottom, outline, bottom);
	draw_marks(chart, lane->faults, "fault", bottom + 3);
	draw_marks(chart, lane->errors, "error", bottom + 11);
	tag_close(chart->out);
}

static void draw_axis(const struct chart *chart, int y)
{
	double span = chart->column_ns * COLUMNS, step = round_number(span / 10);

	for (int tick = 0; tick * step <= span; tick++) {
		double x = LEFT + tick * step / chart->column_ns * COLUMN_WIDTH;

		svg_path(chart->out, "grid", NULL, "M%.0f %dv5", x, y);
		svg_text(chart->out, "dim mid", x, y + 17, tick ? phrase_duration(tick * step).text : "0");
	}
}

static void draw_link(const struct chart *chart, const struct entry *subject, size_t number)
{
	const struct ibmock_event *event = &subject->event;
	unsigned int device = event->device == IBMOCK_EVENT_NOWHERE ? 0 : event->device;

	tag_open(chart->out, "a", NULL);
	tag_set(chart->out, "href", "#at-%zu", number);
	svg_path(chart->out, event->kind == IBMOCK_EVENT_FAULT ? "fault" : "error",
		 entry_describe(subject).text, "M%.0f %dl-4 -8h8z",
		 LEFT + position(chart, event->time_ns) * COLUMN_WIDTH, device * LANE_HEIGHT + LANE_TOP);
	tag_close(chart->out);
}

int chart_draw(xmlTextWriterPtr out, const struct history *history, const struct ladder *ladders,
	       size_t count)
{
	struct chart *chart = calloc(1, sizeof(*chart));
	double highest = 2;

	if (!chart)
		return ENOMEM;
	chart->out = out;
	chart->history = history;
	chart->column_ns = (double)(history->end_ns - history->start_ns) / COLUMNS;
	for (size_t i = 0; i < history->source_count; i++)
		add_source(chart, &history->sources[i]);
	add_ports(chart);
	for (unsigned int i = 0; i < history->devices * COLUMNS; i++) {
		double value = rate(chart, &chart->lanes[i / COLUMNS], i % COLUMNS);

		highest = value > highest ? value : highest;
	}
	chart->top_rate = round_number(highest);
	svg_open(out, DRAWING_WIDTH, history->devices * LANE_HEIGHT + AXIS_HEIGHT, "Throughput of each lane");
	for (unsigned int device = 0; device < history->devices; device++)
		draw_lane(chart, device);
	draw_axis(chart, history->devices * LANE_HEIGHT);
	for (size_t i = count; i > 0; i--)
		draw_link(chart, ladders[i - 1].subject, i);
	tag_close(out);
	free(chart);
	return 0;
}
