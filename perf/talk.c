/* SPDX-License-Identifier: BSD-3-Clause */
/* The server gets each case as the words that the client read, and parses them as the client did. */
#include "perf/talk.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define PROTOCOL 1

/* After a failure the peer may be stuck, and its totals are not worth a long wait. */
#define LAST_WORDS_S 3.0

static bool alone(const struct perf_side *side)
{
	return side->client && side->server;
}

static void say(struct perf_side *side, json_t *message)
{
	perf_control_send(&side->control, PERF_MAIN_CHANNEL, message);
}

static bool greet(struct perf_side *side)
{
	json_t *greeting;

	say(side, json_pack("{si}", "perftest", PROTOCOL));
	/* Starting a process can take a loaded machine longer than a short --timeout allows. */
	greeting = perf_control_await(&side->control, side->timeout_s + LAST_WORDS_S);
	if (greeting && perf_json_number(greeting, "perftest") != PROTOCOL)
		perf_control_fail(&side->control, PERF_USAGE,
				  "client and server are different releases of perftest");
	json_decref(greeting);
	return !perf_control_verdict(&side->control, NULL);
}

/* heard is the peer's last message if that has come already. */
static json_t *part(struct perf_side *side, json_t *heard)
{
	json_t *share;

	say(side, json_pack("{sb so}", "last", true, "share", perf_summary_share(&side->summary)));
	while (!json_object_get(heard, "share")) {
		json_decref(heard);
		heard = perf_control_await(
			&side->control,
			LAST_WORDS_S + (perf_control_verdict(&side->control, NULL) ? 0 : side->timeout_s));
		if (!heard)
			return NULL;
	}
	share = json_incref(json_object_get(heard, "share"));
	json_decref(heard);
	return share;
}

static json_t *pack_case(const struct perf_case *test, uint64_t seed)
{
	json_t *lines = perf_must(json_array());

	for (const struct perf_line *line = test->lines; line < test->lines + test->line_count; line++) {
		json_t *words = perf_must(json_array());

		for (int i = 0; i < line->count; i++)
			json_array_append_new(words, perf_json_bytes(line->words[i], strlen(line->words[i])));
		json_array_append_new(lines, words);
	}
	return json_pack("{so sI sI}", "lines", lines, "sweep_size", (json_int_t)test->sweep_size, "seed",
			 (json_int_t)seed);
}

static bool lead_case(const struct perf_case *test, void *arg)
{
	struct perf_side *side = arg;

	if (!alone(side))
		say(side, pack_case(test, side->seed));
	perf_report_begin(&side->report, test);
	return perf_case_run(side, test);
}

json_t *perf_talk_as_client(struct perf_side *side, const struct perf_plan *plan)
{
	struct perf_why why;

	if (!greet(side))
		return NULL;
	perf_report_open(&side->report, side->options, plan);
	perf_plan_walk(plan, lead_case, side, &why);
	return alone(side) ? NULL : part(side, NULL);
}

static bool unpack_case(struct perf_case *test, const json_t *message, struct perf_why *why)
{
	const json_t *lines = json_object_get(message, "lines");
	bool ok = json_array_size(lines) && json_array_size(lines) <= PERF_COUNT(test->lines);

	test->sweep_size = perf_json_number(message, "sweep_size");
	for (test->line_count = 0; ok && test->line_count < json_array_size(lines);) {
		const json_t *words = json_array_get(lines, test->line_count);
		struct perf_line *line = &test->lines[test->line_count++];

		*line = (struct perf_line){ .words = perf_must(
						    calloc(json_array_size(words) + 1, sizeof(char *))) };
		do
			line->words[line->count] = perf_json_to_bytes(json_array_get(words, line->count));
		while (line->words[line->count] && ++line->count);
		ok = line->count && (size_t)line->count == json_array_size(words);
	}
	return ok ? perf_case_resolve(test, why) : perf_why_set(why, "the request is malformed");
}

static void follow_case(struct perf_side *side, const json_t *message)
{
	struct perf_case test;
	struct perf_why why;

	side->seed = perf_json_number(message, "seed");
	if (unpack_case(&test, message, &why)) {
		if (!side->options->server_fd) {
			fprintf(perf_report_stream(side->options), "Running %s, %" PRIu64 " bytes\n",
				test.options.test->name, test.options.size);
			fflush(stdout);
		}
		perf_case_run(side, &test);
	} else {
		perf_control_fail(&side->control, PERF_USAGE, "%s", why.text);
	}
	for (struct perf_line *line = test.lines; line < test.lines + test.line_count; line++) {
		for (int i = 0; i < line->count; i++)
			free(line->words[i]);
		free(line->words);
	}
}

json_t *perf_talk_as_server(struct perf_side *side)
{
	json_t *message = NULL;

	if (!greet(side))
		return NULL;
	while (!perf_control_verdict(&side->control, NULL)) {
		message = perf_control_await(&side->control, side->timeout_s + LAST_WORDS_S);
		if (!json_object_get(message, "lines"))
			break;
		follow_case(side, message);
		json_decref(message);
		message = NULL;
	}
	return part(side, message);
}
