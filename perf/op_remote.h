/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A put does not tell its target that it has come, and UCP does not promise that its last byte
 * lands last. So validated puts are followed by a flush and a one-byte put: the bell.
 */
#ifndef PERF_OP_REMOTE_H
#define PERF_OP_REMOTE_H

#include "perf/flow.h"

bool perf_bell_ring(struct perf_flow *flow);
bool perf_bell_await(struct perf_flow *flow);

#endif
