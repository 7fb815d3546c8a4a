/* SPDX-License-Identifier: BSD-3-Clause */
/* The life of a flow: connect, warm up, measure, reconnect as often as needed, close. */
#ifndef PERF_SESSION_H
#define PERF_SESSION_H

#include "perf/flow.h"

/*
 * If the run fails this returns at once and leaves the UCX objects as they are, since a transport
 * that has hung or delivered garbage cannot be trusted to close.
 */
void perf_session_run(struct perf_flow *flow);

#endif
