/* SPDX-License-Identifier: BSD-3-Clause */
/* Which devices a connection runs over, and which to try once it is lost. */
#ifndef PERF_LANES_H
#define PERF_LANES_H

#include "perf/flow.h"

#define PERF_DEVICE_NAME 80

/* The endpoint's lanes, as an array of names such as "rc_verbs/mock0:1"; the main lane comes first. */
json_t *perf_lanes_in_use(const struct perf_flow *flow);

/* Puts the lane with this name last in line for a reconnect. */
void perf_lanes_mark_tried(struct perf_flow *flow, const char *lane);

/* Waits until both ends have a device that is up, and agrees on a pair. False if the run fails first. */
bool perf_lanes_choose(struct perf_flow *flow, char device[PERF_DEVICE_NAME]);

#endif
