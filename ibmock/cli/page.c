// SPDX-License-Identifier: BSD-3-Clause
#include "cli/page.h"

#include <errno.h>
#include <stdlib.h>

#include "cli/drawings.h"

/* These bound the page's size. */
#define MOST_LADDERS 200
#define MOST_PROCESSES 256
#define OPEN_LADDERS 8

static const char head[] =
	"<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
	"<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
	"<meta name=\"viewport\" content=\"width=device-width\">\n"
	"<meta name=\"generator\" content=\"ibmock " PACKAGE_VERSION "\">\n"
	"<style>\n"
	"body{font:14px/1.4 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1000px;margin:16px auto;"
	"padding:0 16px;overflow-wrap:anywhere}\n"
	"h1{font:600 16px/1.4 ui-monospace,monospace;margin:0}h2{font-size:15px;margin:16px 0 2px}p{margin:2px 0}\n"
	"details{border-top:1px solid #d8dde4;padding:5px 0}summary{cursor:pointer}summary b{margin-right:1em}\n"
	"details:target summary{background:#fff3d6}\n"
	"svg{display:block;width:100%;font-size:12px;fill:#1c2430}\n"
	".mid{text-anchor:middle}.end{text-anchor:end}.name{font-weight:600}.dim{color:#5d6877;fill:#5d6877}\n"
	".bad,.error{color:#c0262d;fill:#c0262d}.warn{color:#935c00;fill:#935c00}.fault{fill:#e59a12}\n"
	".good,.done{fill:#1d7044}.rate{fill:#3f7fc4}.outage{fill:#fbdfe0}.subject{fill:#fff3d6}\n"
	".grid{stroke:#d8dde4}.life{stroke:#98a2b0}.gap{stroke:#98a2b0;stroke-dasharray:4}\n"
	".arrow{fill:none;stroke:#3f7fc4}.lost{stroke:#c0262d}\n"
	".note{font-weight:600;paint-order:stroke;stroke:#fff;stroke-width:3px}\n"
	"</style>\n";

/* In the order in which they get ladders, when not all can. */
enum incident {
	ERROR,
	MISUSE,
	PORT,
	FAULT,
	INCIDENTS
};

static const struct {
	const char *noun, *class;
	size_t most;
} incidents[] = {
	[ERROR] = { "error", "bad", MOST_LADDERS * 2 / 5 },
	[MISUSE] = { "finding", "bad", MOST_LADDERS / 10 },
	[PORT] = { "port change", "bad", MOST_LADDERS / 5 },
	[FAULT] = { "fault", "warn", MOST_LADDERS },
};

struct selection {
	struct ladder ladders[MOST_LADDERS];
	size_t count;
	uint64_t undrawn[INCIDENTS];
};

static enum incident incident_of(const struct entry *entry)
{
	switch (entry->event.kind) {
	case IBMOCK_EVENT_MISUSE:
		return MISUSE;
	case IBMOCK_EVENT_PORT:
		return PORT;
	case IBMOCK_EVENT_FAULT:
		return FAULT;
	default:
		return entry_is_error(entry) ? ERROR : INCIDENTS;
	}
}

static void choose(struct selection *selection, const struct history *history, enum incident kind,
		   bool *drawn)
{
	size_t most = min_u64(selection->count + incidents[kind].most, MOST_LADDERS);
	uint8_t ports[IBMOCK_MAX_DEVICES] = { IBMOCK_PORT_UP };

	for (size_t i = 0; i < history->count; i++) {
		const struct entry *entry = &history->entries[i];
		struct ladder *ladder = &selection->ladders[selection->count];

		if (incident_of(entry) != kind || (kind == FAULT && drawn[i]))
			continue;
		/* Each process reports the same change. */
		if (kind == PORT && ports[entry->event.device] == entry->event.outcome)
			continue;
		if (kind == PORT)
			ports[entry->event.device] = entry->event.outcome;
		if (selection->count == most) {
			selection->undrawn[kind]++;
			continue;
		}
		ladder_gather(ladder, history, entry);
		for (unsigned int row = 0; row < ladder->row_count; row++)
			drawn[ladder->rows[row] - history->entries] = true;
		selection->count++;
	}
}

static int compare_ladders(const void *left, const void *right)
{
	const struct ladder *a = left, *b = right;
	int a_is_fault = incident_of(a->subject) == FAULT, b_is_fault = incident_of(b->subject) == FAULT;

	if (a_is_fault != b_is_fault)
		return a_is_fault - b_is_fault;
	return (a->subject > b->subject) - (a->subject < b->subject);
}

static void write_ladders(xmlTextWriterPtr out, const struct history *history,
			  const struct selection *selection)
{
	unsigned int opened = 0;

	if (!selection->count)
		tag(out, "h2", NULL, "No faults or errors");
	for (size_t kind = 0; kind < INCIDENTS; kind++)
		if (selection->undrawn[kind])
			tag(out, "p", "warn",
			    phrase("Not drawn, to keep the page small: %s.",
				   phrase_count(selection->undrawn[kind], incidents[kind].noun).text)
				    .text);
	for (size_t i = 0; i < selection->count; i++) {
		const struct entry *subject = selection->ladders[i].subject;
		enum incident kind = incident_of(subject);

		if (!i || (kind == FAULT && incident_of(selection->ladders[i - 1].subject) != FAULT))
			tag(out, "h2", NULL, kind == FAULT ? "Faults" : "Errors and port changes");
		tag_open(out, "details", NULL);
		tag_set(out, "id", "at-%zu", i + 1);
		if ((kind != FAULT || selection->count <= OPEN_LADDERS) && opened++ < OPEN_LADDERS)
			tag_set(out, "open", "open");
		tag_open(out, "summary", NULL);
		tag(out, "b", NULL,
		    phrase("%.6f s", (subject->event.time_ns - history->start_ns) / 1e9).text);
		tag(out, "b", NULL, phrase("process %s", history->sources[subject->source].writer.name).text);
		tag(out, "span", incidents[kind].class, entry_describe(subject).text);
		tag_close(out);
		ladder_draw(out, history, &selection->ladders[i]);
		tag_close(out);
		tag_text(out, "\n");
	}
}

static void write_processes(xmlTextWriterPtr out, const struct history *history)
{
	tag(out, "h2", NULL, "Processes");
	tag_open(out, "ul", NULL);
	for (size_t i = 0; i < min_u64(history->source_count, MOST_PROCESSES); i++)
		tag(out, "li", NULL, source_describe(&history->sources[i]).text);
	if (history->source_count > MOST_PROCESSES)
		tag(out, "li", NULL, phrase("and %zu more", history->source_count - MOST_PROCESSES).text);
	tag_close(out);
}

static int write_body(xmlTextWriterPtr out, const struct history *history, const struct selection *selection)
{
	struct phrase omissions = history_omissions(history);
	int err;

	if (*omissions.text)
		tag(out, "p", "warn",
		    phrase("The chart counts all traffic, but the diagrams have %s.", omissions.text).text);
	if (!history->source_count) {
		tag(out, "p", "warn", "No process used the mock.");
		return 0;
	}
	tag(out, "h2", NULL, "Throughput");
	tag(out, "p", "dim",
	    "Payload through each port, both ways. Ticks mark faults (amber) and errors (red); triangles lead to diagrams.");
	err = chart_draw(out, history, selection->ladders, selection->count);
	write_ladders(out, history, selection);
	write_processes(out, history);
	return err;
}

/* A failure stays in the stream's error flag, so that libxml2 prints nothing. */
static int to_file(void *file, const char *data, int size)
{
	fwrite(data, 1, size, file);
	return size;
}

int page_write(FILE *file, const struct history *history, const char *command, const char *outcome)
{
	struct selection *selection = calloc(1, sizeof(*selection));
	bool *drawn = calloc(history->count + 1, sizeof(*drawn));
	xmlTextWriterPtr out = xmlNewTextWriter(xmlOutputBufferCreateIO(to_file, NULL, file, NULL));
	int err = ENOMEM;

	if (selection && drawn && out) {
		for (enum incident kind = 0; kind < INCIDENTS; kind++)
			choose(selection, history, kind, drawn);
		qsort(selection->ladders, selection->count, sizeof(*selection->ladders), compare_ladders);
		fputs(head, file);
		tag(out, "title", NULL, phrase("ibmock: %s", command).text);
		tag_open(out, "main", NULL);
		tag(out, "h1", NULL, command);
		tag(out, "p", "dim", outcome);
		err = write_body(out, history, selection);
		tag_close(out);
	}
	xmlFreeTextWriter(out);
	fputs("\n</html>\n", file);
	free(drawn);
	free(selection);
	return err;
}
