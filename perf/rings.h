/* SPDX-License-Identifier: BSD-3-Clause */
/* The slots of a flow, and where their buffers lie in the mapped memory. */
#ifndef PERF_RINGS_H
#define PERF_RINGS_H

#include "perf/flow.h"

/* The start of the mapped memory, before the rings' buffers. */
struct perf_bells {
	uint8_t mailbox;	       /* the peer puts a tone here */
	_Alignas(64) uint8_t tones[3]; /* and this end puts from here */
};

/* Sizes both rings, and returns the bytes of memory that they need. */
size_t perf_rings_init(struct perf_flow *flow);
void perf_rings_fini(struct perf_flow *flow);

/* Lays the rings over the link's memory, empty, with the slots of flow->position at their heads. */
void perf_rings_place(struct perf_flow *flow);

/* The slot of the peer's rx ring that operation seq works on, as an address there. */
uint64_t perf_rings_remote(const struct perf_flow *flow, uint64_t seq);

static inline struct perf_slot *perf_ring_slot(const struct perf_ring *ring, uint64_t seq)
{
	return &ring->slots[seq % ring->count];
}

#endif
