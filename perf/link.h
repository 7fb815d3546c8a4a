/* SPDX-License-Identifier: BSD-3-Clause */
/* The UCX objects of a flow's connection. Calls that return false have stopped the flow. */
#ifndef PERF_LINK_H
#define PERF_LINK_H

#include "perf/flow.h"

/* The context that the test needs, on one device or, if device is NULL, on all that the user allows. */
ucs_status_t perf_link_context(const struct perf_flow *flow, const char *device, ucp_context_h *context);

/* Makes the context, the worker and the memory. */
bool perf_link_open(struct perf_flow *flow, const char *device, size_t memory_size);

/* What the peer needs for perf_link_connect(); an empty object if the flow has stopped. */
json_t *perf_link_address(struct perf_flow *flow);

/* Returns once the peer has answered over UCX. */
bool perf_link_connect(struct perf_flow *flow, const json_t *address);

/* Destroys endpoint and worker. From then on nothing can touch the memory, which can still be read. */
void perf_link_silence(struct perf_flow *flow);

void perf_link_close(struct perf_flow *flow);

#endif
