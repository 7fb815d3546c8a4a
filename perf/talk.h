/* SPDX-License-Identifier: BSD-3-Clause */
/* The conversation of the two main threads: a greeting, the cases one by one, and the totals. */
#ifndef PERF_TALK_H
#define PERF_TALK_H

#include "perf/case.h"

/* Each runs its side until the plan is done or the run fails, and returns the peer's share of the summary or
 * NULL. */
json_t *perf_talk_as_client(struct perf_side *side, const struct perf_plan *plan);
json_t *perf_talk_as_server(struct perf_side *side);

#endif
