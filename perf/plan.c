/* SPDX-License-Identifier: BSD-3-Clause */
/* Expands batch files and sweeps into cases. */
#include "perf/plan.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define MAX_COMBINATIONS 1000000

static bool parse_lines(struct perf_case *test, struct perf_why *why)
{
	perf_options_init(&test->options);
	for (unsigned int i = 0; i < test->line_count; i++)
		if (!perf_options_parse(&test->options, test->lines[i].count, test->lines[i].words, i > 0,
					why))
			return false;
	return true;
}

static void add_to_name(struct perf_case *test, const char *part)
{
	size_t used = strlen(test->name);

	snprintf(test->name + used, sizeof(test->name) - used, "%s%s", used ? "/" : "", part);
}

bool perf_case_resolve(struct perf_case *test, struct perf_why *why)
{
	char size[24];

	if (!parse_lines(test, why))
		return false;
	test->name[0] = '\0';
	for (unsigned int i = 1; i < test->line_count; i++)
		add_to_name(test, test->lines[i].words[0]);
	if (test->sweep_size != PERF_UNSET) {
		test->options.sizes.count = 1;
		test->options.sizes.item[0] = MIN(test->sweep_size, PERF_MAX_SIZE + 1);
		snprintf(size, sizeof(size), "%" PRIu64, test->sweep_size);
		add_to_name(test, size);
	}
	if (perf_options_settle(&test->options, why))
		return true;
	return *test->name && perf_why_prefix(why, "%s", test->name);
}

static bool walk_sizes(struct perf_case *test, bool (*visit)(const struct perf_case *test, void *arg),
		       void *arg, struct perf_why *why)
{
	struct perf_sweep sweep;

	if (!parse_lines(test, why))
		return false;
	sweep = test->options.sweep;
	test->sweep_size = sweep.factor ? sweep.first : PERF_UNSET;
	while (perf_case_resolve(test, why) && visit(test, arg)) {
		if (!sweep.factor || test->sweep_size == sweep.last)
			return true;
		test->sweep_size = MIN(MAX(test->sweep_size * sweep.factor, 1), sweep.last);
	}
	return false;
}

bool perf_plan_walk(const struct perf_plan *plan, bool (*visit)(const struct perf_case *test, void *arg),
		    void *arg, struct perf_why *why)
{
	struct perf_case test = { .lines = { plan->command }, .line_count = 1 + plan->batch_count };
	size_t at[PERF_MAX_BATCHES] = { 0 };
	unsigned int file;

	do {
		for (file = 0; file < plan->batch_count; file++)
			test.lines[1 + file] = plan->batches[file].lines[at[file]];
		if (!walk_sizes(&test, visit, arg, why))
			return false;
		/* Counts like an odometer: the last file turns fastest. */
		for (; file > 0 && ++at[file - 1] == plan->batches[file - 1].count; file--)
			at[file - 1] = 0;
	} while (file > 0);
	return true;
}

static bool accept_case(const struct perf_case *test, void *arg)
{
	(void)test, (void)arg;
	return true;
}

bool perf_plan_load(struct perf_plan *plan, int argc, char **argv, const struct perf_options *options,
		    struct perf_why *why)
{
	uint64_t combinations = 1;

	*plan = (struct perf_plan){ .command = { .count = argc, .words = argv } };
	for (unsigned int i = 0; i < options->batch_count; i++) {
		FILE *in = fopen(options->batches[i], "re");
		bool ok;

		if (!in)
			return perf_why_set(why, "%s: %s", options->batches[i], strerror(errno));
		ok = perf_batch_read(&plan->batches[plan->batch_count++], in, why);
		fclose(in);
		if (!ok)
			return perf_why_prefix(why, "%s", options->batches[i]);
		combinations *= plan->batches[i].count;
		if (combinations > MAX_COMBINATIONS)
			return perf_why_set(why, "the batch files make more than %d tests", MAX_COMBINATIONS);
	}
	return perf_plan_walk(plan, accept_case, NULL, why);
}

void perf_plan_free(struct perf_plan *plan)
{
	for (unsigned int i = 0; i < plan->batch_count; i++)
		perf_batch_free(&plan->batches[i]);
}
