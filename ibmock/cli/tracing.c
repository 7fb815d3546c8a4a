// SPDX-License-Identifier: BSD-3-Clause
#include "cli/tracing.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/page.h"
#include "cli/pcapng.h"
#include "hca/hca.h"

#define LEAST_LIMIT (1ULL << 20)
#define DEFAULT_LIMIT (32ULL << 20)
#define MOST_LIMIT (16ULL << 30)
#define CAPTURE_FACTOR 8 /* a capture may be so much larger than the log */
#define MOST_FINDINGS_SHOWN 20

static uint64_t limit_of(const struct tracing *tracing)
{
	return tracing->limit ? tracing->limit : DEFAULT_LIMIT;
}

int tracing_parse_limit(const char *value, void *limit)
{
	static const char units[] = "KMG";
	char *end;
	uint64_t number = strtoull(value, &end, 10);
	const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
	unsigned int shift = unit ? 10 * (unit - units + 1) : 0;

	end += !!unit;
	if (!isdigit((unsigned char)*value) ||
	    (*end && strcasecmp(end, "B") != 0 && strcasecmp(end, "iB") != 0) ||
	    number > MOST_LIMIT >> shift || number << shift < LEAST_LIMIT)
		return ibmock_because(EINVAL, "expected a size from 1M to 16G");
	*(uint64_t *)limit = number << shift;
	return 0;
}

int tracing_check_outputs(const struct tracing *tracing)
{
	int err = tracing->pcap ? output_check(tracing->pcap) : 0;

	if (tracing->pcap && tracing->html && !strcmp(tracing->pcap, tracing->html))
		return ibmock_because(EINVAL, "--pcap and --html name the same file");
	return !err && tracing->html ? output_check(tracing->html) : err;
}

int tracing_begin(const struct tracing *tracing, const struct job *job)
{
	struct ibmock_trace_job settings = {
		.version = IBMOCK_EVENTS_VERSION,
		.flags = (tracing->pcap || tracing->html ? IBMOCK_TRACE_PACKETS : 0) |
			 (tracing->check ? IBMOCK_TRACE_CHECK : 0),
		.limit = limit_of(tracing),
	};
	char path[PATH_MAX];
	FILE *file;

	if (!settings.flags)
		return 0;
	memcpy(settings.magic, IBMOCK_EVENTS_MAGIC, sizeof(settings.magic));
	file = output_open(job_path(job, IBMOCK_TRACE_FILE, path));
	if (!file)
		return EIO;
	fwrite(&settings, sizeof(settings), 1, file);
	return output_close(file, path);
}

static int close_written(FILE *file, const char *path, int err)
{
	if (!err)
		return output_close(file, path);
	fclose(file);
	return ibmock_because(err, "cannot write %s: %s", path, strerror(err));
}

static int write_pcap(const struct tracing *tracing, const struct history *history)
{
	FILE *file = output_open(tracing->pcap);
	uint64_t skipped = 0;
	int err;

	if (!file)
		return EIO;
	err = pcapng_write(file, history, limit_of(tracing) * CAPTURE_FACTOR, &skipped);
	if (skipped)
		say("%s: left out: %s; --trace-limit makes more room", tracing->pcap,
		    phrase_count(skipped, "packet").text);
	return close_written(file, tracing->pcap, err);
}

static int write_html(const char *path, const struct history *history, char *const *command,
		      const char *outcome)
{
	FILE *file = output_open(path), *words;
	struct phrase title;
	size_t size;
	char *text;

	if (!file)
		return EIO;
	words = allocated(open_memstream(&text, &size));
	output_words(words, command);
	fclose(words);
	title = phrase("%s", make_printable(text, size + 1) + 1);
	free(text);
	return close_written(
		file, path,
		page_write(file, history, title.text,
			   phrase("The command %s. Seed %" PRIu64 ".", outcome, ibmock_config.seed).text));
}

static void show_finding(const struct source *source, const char *text, uint64_t *count)
{
	if (++*count <= MOST_FINDINGS_SHOWN)
		say("check: %s: %s", source_describe(source).text, text);
}

static void show_leaks(const struct source *source, uint64_t *count)
{
	struct phrase list = { "" };

	for (unsigned int kind = 0; kind < IBMOCK_OBJECTS; kind++)
		if (source->leaked[kind])
			list = phrase("%s%s %s", list.text, *list.text ? "," : "leaked",
				      phrase_count(source->leaked[kind], ibmock_object_names[kind]).text);
	if (*list.text)
		show_finding(source, list.text, count);
}

/* A check that could not be made is not one that passed. */
static bool show_findings(const struct history *history)
{
	uint64_t count = 0;

	for (const struct entry *entry = history->entries; entry < history->entries + history->count; entry++)
		if (entry->event.kind == IBMOCK_EVENT_MISUSE)
			show_finding(&history->sources[entry->source], entry->text ? entry->text : "",
				     &count);
	for (size_t i = 0; i < history->source_count; i++)
		show_leaks(&history->sources[i], &count);
	if (count)
		say("check: %s%s", phrase_count(count, "finding").text,
		    count > MOST_FINDINGS_SHOWN ? ", of which the first are above" : "");
	else if (history->unlogged || history->landmarks_lost || !history->source_count)
		say("check: %s",
		    history->source_count || history->unlogged ? "incomplete" : "no process used the mock");
	else
		say("check: no misuse found");
	return count || history->unlogged || history->landmarks_lost;
}

int tracing_end(const struct tracing *tracing, const struct job *job, char *const *command,
		const char *outcome, bool *found)
{
	struct history history = { 0 };
	struct phrase omissions;
	int err;

	*found = false;
	if (!tracing->pcap && !tracing->html && !tracing->check)
		return 0;
	err = history_read(&history, job->dir);
	if (err)
		ibmock_reason_set("cannot read the event log: %s", strerror(err));
	omissions = history_omissions(&history);
	if (*omissions.text)
		say("event log: %s", omissions.text);
	if (!err && tracing->check)
		*found = show_findings(&history);
	if (!err && tracing->pcap)
		err = write_pcap(tracing, &history);
	if (!err && tracing->html)
		err = write_html(tracing->html, &history, command, outcome);
	history_free(&history);
	return err;
}
