/* SPDX-License-Identifier: BSD-3-Clause */
/* The cases of a run: the command line, times the lines of each batch file, times a sweep's sizes. */
#ifndef PERF_PLAN_H
#define PERF_PLAN_H

#include "perf/batch.h"

struct perf_case {
	/* The command line, then one line of each batch file. These and sweep_size define the case. */
	struct perf_line lines[1 + PERF_MAX_BATCHES];
	unsigned int line_count;
	uint64_t sweep_size; /* PERF_UNSET outside a sweep */

	struct perf_options options;
	char name[256]; /* the lines' names and the sweep's size, joined by "/"; empty for a plain run */
};

struct perf_plan {
	struct perf_line command;
	struct perf_batch batches[PERF_MAX_BATCHES];
	unsigned int batch_count;
};

/* Reads the batch files and checks every case. Call perf_plan_free() whatever the result. */
bool perf_plan_load(struct perf_plan *plan, int argc, char **argv, const struct perf_options *options,
		    struct perf_why *why);
void perf_plan_free(struct perf_plan *plan);

/* Calls visit for each case, until it returns false. */
bool perf_plan_walk(const struct perf_plan *plan, bool (*visit)(const struct perf_case *test, void *arg),
		    void *arg, struct perf_why *why);

/* Works out the options and name from the lines and sweep_size. */
bool perf_case_resolve(struct perf_case *test, struct perf_why *why);

#endif
