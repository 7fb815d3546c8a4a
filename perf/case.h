/* SPDX-License-Identifier: BSD-3-Clause */
/* One side of one case: its threads, the watchdog over them, and their results. */
#ifndef PERF_CASE_H
#define PERF_CASE_H

#include "perf/control.h"
#include "perf/report.h"
#include "perf/summary.h"

/* What lasts from one case to the next. */
struct perf_side {
	const struct perf_options *options; /* of this process's command line */
	bool client, server;		    /* both in loopback */
	uint64_t seed;
	struct perf_control control;
	struct perf_report report; /* the client's */
	struct perf_summary summary;
	unsigned int unsupported; /* cases */
	bool quiet;
	double timeout_s;
};

/* Returns false if the run has failed. Threads may then be left inside UCX, so the process must end. */
bool perf_case_run(struct perf_side *side, const struct perf_case *test);

#endif
