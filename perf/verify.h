/* SPDX-License-Identifier: BSD-3-Clause */
/* What -V does to a flow's slots. Checks that return false have failed the run. */
#ifndef PERF_VERIFY_H
#define PERF_VERIFY_H

#include "perf/flow.h"

/* Sets up a new connection's memory as it must be at flow->position, before the peer can reach it. */
void perf_verify_open(struct perf_flow *flow);

/* Makes an rx slot ready for message seq. */
void perf_verify_expect(struct perf_flow *flow, struct perf_slot *slot, uint64_t seq);

/* Makes a tx slot ready for its operation. */
void perf_verify_load(struct perf_flow *flow, struct perf_slot *slot);

/* Check what a completed receive, or a get or atomic, brought. They move flow->done on. */
bool perf_verify_received(struct perf_flow *flow, struct perf_slot *slot);
bool perf_verify_fetched(struct perf_flow *flow, struct perf_slot *slot);

/*
 * Checks all the memory while nothing is in flight: after a round, or after a cut once the workers
 * are gone. The peer had posted the operations before posted, and saw those before confirmed complete.
 */
bool perf_verify_at_rest(struct perf_flow *flow, uint64_t posted, uint64_t confirmed);

#endif
