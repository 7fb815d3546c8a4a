/* SPDX-License-Identifier: BSD-3-Clause */
/* The results: ucx_perftest's table or CSV as they come, or an array for --json. */
#ifndef PERF_REPORT_H
#define PERF_REPORT_H

#include "perf/json.h"
#include "perf/meter.h"
#include "perf/plan.h"

struct perf_report {
	const struct perf_options *options; /* of the command line */
	const struct perf_case *test;
	bool sweeps; /* so the CSV has a column for the size */
	json_t *results;
};

/* Prints the heading. */
void perf_report_open(struct perf_report *report, const struct perf_options *options,
		      const struct perf_plan *plan);

void perf_report_begin(struct perf_report *report, const struct perf_case *test);

/* Any thread may call these two. */
void perf_report_progress(const struct perf_report *report, unsigned int thread,
			  const struct perf_figures *figures);
void perf_report_reconnect(const struct perf_report *report, unsigned int thread, const char *lane);

/* One of these ends the case. details, an object, is merged into its result. */
void perf_report_final(struct perf_report *report, const struct perf_figures *figures, json_t *details);
void perf_report_unsupported(struct perf_report *report, const char *reason);

/* Where text for people goes: standard output, unless that carries CSV or JSON. */
FILE *perf_report_stream(const struct perf_options *options);

#endif
