/* SPDX-License-Identifier: BSD-3-Clause */
/* perftest's dealings with ibmock. Without the library loaded, the queries return nothing. */
#ifndef PERF_MOCK_H
#define PERF_MOCK_H

#include "perf/json.h"
#include "perf/options.h"

/* Starts the program again under the preload, unless it is there or not wanted. Comes before all else. */
bool perf_mock_enter(const struct perf_options *options, char **argv, struct perf_why *why);

bool perf_mock_loaded(void);

/* Joins the fabric; under this name, unless it is NULL. */
void perf_mock_join(const char *name);

/* The mock's seed, or 1. */
uint64_t perf_mock_seed(void);

/* Sets the UCX variables that suit the mock and this test, apart from those that the user has set. */
void perf_mock_tune(const struct perf_options *options);

/* The bytes that this process has sent and received, by device. */
json_t *perf_mock_traffic(void);

/* {"retransmits": N, "faults": N, "rules": [{"rule", "id", "fired"}]} for this process, so far. */
json_t *perf_mock_faults(void);

#endif
