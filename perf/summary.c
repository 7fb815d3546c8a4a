/* SPDX-License-Identifier: BSD-3-Clause */
/* Adds up both sides' counts of validated bytes and faults, and prints them. */
#include "perf/summary.h"

#include "perf/mock.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

void perf_summary_init(struct perf_summary *summary)
{
	*summary = (struct perf_summary){ .transports = perf_must(json_array()),
					  .stalls = perf_must(json_array()),
					  .fabric_rules = perf_mock_faults() };
}

void perf_summary_fini(struct perf_summary *summary)
{
	json_decref(summary->transports);
	json_decref(summary->stalls);
	json_decref(summary->fabric_rules);
}

static void set_number(json_t *object, const char *name, uint64_t value)
{
	json_object_set_new(object, name, json_integer((json_int_t)value));
}

/* The entry of the holder's rules that is the same rule as wanted. */
static json_t *find_rule(const json_t *holder, const json_t *wanted)
{
	json_t *rule;
	size_t i;

	json_array_foreach(json_object_get(holder, "rules"), i, rule)
		if (perf_json_number(rule, "id") == perf_json_number(wanted, "id") &&
		    !strcmp(perf_json_string(rule, "rule"), perf_json_string(wanted, "rule")))
			return rule;
	return NULL;
}

json_t *perf_summary_share(const struct perf_summary *summary)
{
	json_t *share = perf_mock_faults(), *rule;
	size_t i;

	/* A rule of the fabric may have fired before this run. */
	json_array_foreach(json_object_get(share, "rules"), i, rule)
		if (perf_json_number(rule, "id"))
			set_number(rule, "fired",
				   perf_json_number(rule, "fired") -
					   perf_json_number(find_rule(summary->fabric_rules, rule), "fired"));
	set_number(share, "validated_bytes", summary->validated_bytes);
	return share;
}

/* Each process counts its own firings of a rule from the environment, but sees all of a fabric rule's. */
static void join_rules(json_t *joined, const json_t *peer_share)
{
	json_t *theirs;
	size_t i;

	json_array_foreach(json_object_get(peer_share, "rules"), i, theirs) {
		json_t *mine = find_rule(joined, theirs);
		uint64_t here = perf_json_number(mine, "fired"), there = perf_json_number(theirs, "fired");

		if (mine)
			set_number(mine, "fired",
				   perf_json_number(mine, "id") ? MAX(here, there) : here + there);
		else
			json_array_append(json_object_get(joined, "rules"), theirs);
	}
}

json_t *perf_summary_join(const struct perf_summary *summary, const json_t *peer_share)
{
	static const char *const sums[] = { "validated_bytes", "retransmits", "faults" };
	json_t *joined = perf_summary_share(summary);

	for (size_t i = 0; i < PERF_COUNT(sums); i++)
		set_number(joined, sums[i],
			   perf_json_number(joined, sums[i]) + perf_json_number(peer_share, sums[i]));
	join_rules(joined, peer_share);
	set_number(joined, "reconnects", summary->reconnects);
	json_object_set(joined, "transports", summary->transports);
	json_object_set_new(joined, "mock", json_boolean(perf_mock_loaded()));
	return joined;
}

bool perf_summary_check_faults(const json_t *joined, struct perf_why *why)
{
	uint64_t fired = perf_json_number(joined, "faults");
	const json_t *rule;
	size_t i;

	json_array_foreach(json_object_get(joined, "rules"), i, rule) {
		if (!perf_json_number(rule, "fired"))
			return perf_why_set(why, "--require-faults: '%s' never took effect",
					    perf_json_string(rule, "rule"));
		fired++;
	}
	return fired || perf_why_set(why, "--require-faults: no fault took effect");
}

bool perf_summary_corrupts(const json_t *joined)
{
	const json_t *rule;
	size_t i;

	json_array_foreach(json_object_get(joined, "rules"), i, rule)
		if (!strncmp(perf_json_string(rule, "rule"), "corrupt", strlen("corrupt")))
			return true;
	return false;
}

static void print_stall(const json_t *stall, FILE *out)
{
	const char *name = perf_json_string(stall, "name"), *device;
	const json_t *lane;

	fprintf(out, "Longest stall:   %.3f s%s%s\n",
		json_real_value(json_object_get(stall, "longest_stall_s")), *name ? ", in " : "", name);
	json_object_foreach(json_object_get(stall, "lanes"), device, lane)
		fprintf(out, "  %-14s %" PRIu64 " bytes before, %" PRIu64 " after\n", device,
			perf_json_number(lane, "bytes_before"), perf_json_number(lane, "bytes_after"));
}

static void print_faults(const json_t *joined, FILE *out)
{
	const char *main_lane = json_string_value(json_array_get(json_object_get(joined, "transports"), 0));
	bool datagrams = main_lane && !strncmp(main_lane, "ud_", strlen("ud_"));
	const json_t *rule;
	size_t i;

	fprintf(out, "Faults:          %" PRIu64 " took effect (seed %" PRIu64 ")\n",
		perf_json_number(joined, "faults"), perf_mock_seed());
	json_array_foreach(json_object_get(joined, "rules"), i, rule) {
		if (perf_json_number(rule, "fired"))
			fprintf(out, "  %-14" PRIu64 " %s\n", perf_json_number(rule, "fired"),
				perf_json_string(rule, "rule"));
		else
			fprintf(out, "  %-14s %s\n", "never", perf_json_string(rule, "rule"));
	}
	fprintf(out, "Retransmissions: %" PRIu64 " by the adapters%s\n",
		perf_json_number(joined, "retransmits"),
		datagrams ? "; on UD, UCX resends without counting" : "");
}

void perf_summary_print(const struct perf_summary *summary, const json_t *joined, FILE *out)
{
	const json_t *item;
	size_t i;

	fprintf(out, "\nTransports:     %s", json_array_size(summary->transports) ? "" : " none");
	json_array_foreach(summary->transports, i, item)
		fprintf(out, " %s", json_string_value(item));
	if (summary->validating)
		fprintf(out, "\nValidated:       %" PRIu64 " bytes\n",
			perf_json_number(joined, "validated_bytes"));
	else
		fputs("\nValidated:       nothing; -V does that\n", out);
	if (perf_mock_loaded())
		print_faults(joined, out);
	fprintf(out, "Reconnects:      %" PRIu64 "\n", summary->reconnects);
	json_array_foreach(summary->stalls, i, item)
		print_stall(item, out);
}
