// SPDX-License-Identifier: BSD-3-Clause
/* Ladder diagrams: time runs down, and packets cross between the two ends of a connection. */
#include "cli/drawings.h"

#include <string.h>

#include "cli/wire.h"

enum {
	LEFT = 370,
	RIGHT = 710,
	MIDDLE = (LEFT + RIGHT) / 2,
	HEAD_HEIGHT = 40,
	ROW_HEIGHT = 21
};
enum {
	ROWS_BEFORE = 14,
	LONGEST_LABEL = 120
};

/* How many entries a search passes, each way, so that the page takes no longer for a longer run. */
#define REACH 100000

/* The entry at this distance, or NULL. */
static const struct entry *neighbour(const struct history *history, const struct entry *entry,
				     ptrdiff_t distance)
{
	size_t at = entry - history->entries + distance;

	return at < history->count && distance < REACH && distance > -REACH ? &history->entries[at] : NULL;
}

static bool links(const struct ibmock_event *event, const struct ibmock_event *subject)
{
	if (!wire_carries(event))
		return false;
	if (subject->qpn)
		return event->qpn == subject->qpn || event->peer_qpn == subject->qpn;
	return event->device == subject->device || event->peer_device == subject->device;
}

/* A completion follows its packets; a fault or a port change comes before those that it affects. */
static const struct entry *find_link(const struct history *history, const struct entry *subject)
{
	int step = subject->event.kind == IBMOCK_EVENT_COMPLETION ? -1 : 1;
	const struct entry *entry;

	for (int turn = 0; turn < 2; turn++, step = -step)
		for (ptrdiff_t distance = step; (entry = neighbour(history, subject, distance));
		     distance += step)
			if (links(&entry->event, &subject->event))
				return entry;
	return NULL;
}

static bool belongs(const struct ladder *ladder, const struct ibmock_event *event)
{
	const struct ibmock_event *link = ladder->link ? &ladder->link->event : &ladder->subject->event;

	if (!event->qpn)
		return event->device == link->device || (ladder->link && event->device == link->peer_device);
	if (!ladder->link)
		return event->qpn == link->qpn;
	if (!wire_carries(event))
		return event->qpn == link->qpn || event->qpn == link->peer_qpn;
	return (event->qpn == link->qpn && event->peer_qpn == link->peer_qpn) ||
	       (event->qpn == link->peer_qpn && event->peer_qpn == link->qpn);
}

static bool folds(const struct entry *a, const struct entry *b)
{
	return a->event.kind == IBMOCK_EVENT_COMPLETION && b->event.kind == IBMOCK_EVENT_COMPLETION &&
	       !entry_is_error(a) && a->event.outcome == b->event.outcome && a->event.qpn == b->event.qpn &&
	       a->event.flags == b->event.flags;
}

static void collect(struct ladder *ladder, const struct history *history, int step, unsigned int most)
{
	const struct entry *entry;

	for (ptrdiff_t distance = step; (entry = neighbour(history, ladder->subject, distance));
	     distance += step) {
		if (!belongs(ladder, &entry->event))
			continue;
		if (folds(entry, ladder->rows[ladder->row_count - 1]))
			ladder->repeats[ladder->row_count - 1]++;
		else if (ladder->row_count < most)
			ladder->rows[ladder->row_count++] = entry;
		else
			return;
	}
}

void ladder_gather(struct ladder *ladder, const struct history *history, const struct entry *subject)
{
	struct ladder before = { subject, find_link(history, subject), { subject }, { 0 }, 1 };

	collect(&before, history, -1, ROWS_BEFORE + 1);
	*ladder = (struct ladder){ .subject = subject, .link = before.link };
	while (before.row_count--) {
		ladder->rows[ladder->row_count] = before.rows[before.row_count];
		ladder->repeats[ladder->row_count++] = before.repeats[before.row_count];
	}
	collect(ladder, history, 1, ladder->row_count + LADDER_ROWS - ROWS_BEFORE - 1);
}

static void draw_end(xmlTextWriterPtr out, int x, const struct source *source, unsigned int device,
		     uint32_t qpn, int height)
{
	struct phrase where = phrase("mock%u", device);

	if (device >= IBMOCK_EVENT_GROUP)
		where = phrase("%s", device == IBMOCK_EVENT_GROUP ? "multicast" : "no device");
	svg_text(out, "name mid", x, 13, source ? source->writer.name : "(no process)");
	svg_text(out, "dim mid", x, 28, qpn ? phrase("%s, QP %u", where.text, qpn).text : where.text);
	svg_path(out, "life", NULL, "M%d %dV%d", x, HEAD_HEIGHT - 6, height);
}

static void draw_packets(xmlTextWriterPtr out, const struct ibmock_event *event, bool from_left, int y)
{
	const char *loss = wire_loss(event);
	const char *class = loss || event->kind == IBMOCK_EVENT_NAK ? "arrow lost" : "arrow";
	int from = from_left ? LEFT : RIGHT, way = from_left ? 1 : -1;
	struct phrase label = wire_describe(event);

	if (loss && event->outcome != IBMOCK_DISCARDED)
		svg_path(out, class, NULL, "M%d %dh%dm-4 -4l8 8m0 -8l-8 8", from, y,
			 way * (RIGHT - LEFT - 24));
	else
		svg_path(out, class, NULL, "M%d %dh%dm%d -3l%d 3l%d 3", from, y, way * (RIGHT - LEFT),
			 way * -7, way * 7, way * -7);
	if (loss)
		label = phrase("%s: %s", label.text, loss);
	svg_text(out, loss ? "bad mid" : "mid", MIDDLE, y - 4, label.text);
}

static void draw_completion(xmlTextWriterPtr out, const struct entry *entry, uint32_t repeats, bool left,
			    int y)
{
	const struct ibmock_event *event = &entry->event;
	const char *queue = event->flags & IBMOCK_EVENT_RECEIVE ? "receive" : "send";
	bool failed = event->outcome != IBV_WC_SUCCESS;
	struct phrase label;

	if (event->outcome == IBV_WC_WR_FLUSH_ERR || repeats)
		label = phrase("%s %s", phrase_count(repeats + 1, queue).text, failed ? "flushed" : "done");
	else if (failed)
		label = phrase("%s: %s", queue, ibmock_status_name(event->outcome));
	else
		label = phrase("%s done, wr_id 0x%llx", queue, (unsigned long long)event->wr_id);
	svg_path(out, failed ? "error" : "done", NULL, "M%d %dl4 4l-4 4l-4 -4z", left ? LEFT : RIGHT, y - 9);
	svg_text(out, phrase("%s%s", left ? "end " : "", failed ? "bad" : "good").text,
		 left ? LEFT - 10 : RIGHT + 10, y - 1, label.text);
}

static void draw_note(xmlTextWriterPtr out, const struct history *history, const struct entry *entry, int y)
{
	struct phrase label = entry_describe(entry);

	if (entry->event.kind == IBMOCK_EVENT_PORT)
		label = phrase("%s for process %s", label.text, history->sources[entry->source].writer.name);
	if (strlen(label.text) > LONGEST_LABEL)
		label = phrase("%s\u2026", make_printable(label.text, LONGEST_LABEL));
	svg_text(out, entry->event.kind == IBMOCK_EVENT_FAULT ? "note warn mid" : "note bad mid", MIDDLE,
		 y - 1, label.text);
}

void ladder_draw(xmlTextWriterPtr out, const struct history *history, const struct ladder *ladder)
{
	const struct entry *link = ladder->link ? ladder->link : ladder->subject;
	bool mirrored = ladder->subject->event.qpn && ladder->subject->event.qpn != link->event.qpn;
	int height = HEAD_HEIGHT + ladder->row_count * ROW_HEIGHT + 4;

	svg_open(out, DRAWING_WIDTH, height, "Packets and completions");
	draw_end(out, mirrored ? RIGHT : LEFT, &history->sources[link->source], link->event.device,
		 link->event.qpn, height);
	if (ladder->link)
		draw_end(out, mirrored ? LEFT : RIGHT, history_peer(history, link), link->event.peer_device,
			 link->event.peer_qpn, height);
	for (unsigned int row = 0; row < ladder->row_count; row++) {
		const struct entry *entry = ladder->rows[row];
		int64_t offset_ns = entry->event.time_ns - ladder->subject->event.time_ns;
		bool left = (entry->event.qpn == link->event.qpn) != mirrored;
		int y = HEAD_HEIGHT + row * ROW_HEIGHT + 16;

		if (entry == ladder->subject)
			svg_path(out, "subject", NULL, "M0 %dh%dv%dH0z", y - 15, DRAWING_WIDTH,
				 ROW_HEIGHT - 1);
		svg_text(out, "dim end", 70, y - 1,
			 offset_ns ? phrase("%s%s", offset_ns > 0 ? "+" : "", phrase_duration(offset_ns).text)
					     .text
				   : "0");
		if (entry->after_gap)
			svg_path(out, "gap", "events are left out here", "M0 %dh%d", y - 16, DRAWING_WIDTH);
		if (wire_carries(&entry->event))
			draw_packets(out, &entry->event, left == (entry->event.flow == IBMOCK_FLOW_DATA), y);
		else if (entry->event.kind == IBMOCK_EVENT_COMPLETION)
			draw_completion(out, entry, ladder->repeats[row], left, y);
		else
			draw_note(out, history, entry, y);
	}
	tag_close(out);
}
