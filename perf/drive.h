/* SPDX-License-Identifier: BSD-3-Clause */
/* The traffic patterns. */
#ifndef PERF_DRIVE_H
#define PERF_DRIVE_H

#include "perf/flow.h"

/* Runs this end's part of the iterations from flow->position to flow->goal, or until the flow stops. */
void perf_drive_round(struct perf_flow *flow);

/* Whether this end only lends its memory. */
bool perf_drive_is_passive(const struct perf_flow *flow);

#endif
