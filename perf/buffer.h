/* SPDX-License-Identifier: BSD-3-Clause */
/* A message in memory: its segments, and the guard bytes before, between and after them. */
#ifndef PERF_BUFFER_H
#define PERF_BUFFER_H

#include "perf/payload.h"

#include <ucp/api/ucp.h>

struct perf_layout {
	const uint64_t *sizes;
	unsigned int count;
	size_t stride; /* between the starts of segments; 0 packs them */
	size_t guard;  /* bytes on each side; a multiple of 64 */
};

struct perf_buffer {
	uint8_t *start, *end; /* with the guards */
	ucp_dt_iov_t *segments;
	unsigned int count;
	size_t size; /* of the message */
};

/* Bytes that a buffer takes; a multiple of 64. */
size_t perf_layout_span(const struct perf_layout *layout);

/* Lays the buffer over memory. segments has room for layout->count entries. */
void perf_buffer_place(struct perf_buffer *buffer, const struct perf_layout *layout, void *memory,
		       ucp_dt_iov_t *segments);

void perf_buffer_set_guards(const struct perf_buffer *buffer);
bool perf_buffer_check_guards(const struct perf_buffer *buffer, struct perf_why *why);

void perf_buffer_fill(const struct perf_buffer *buffer, const struct perf_key *key);
void perf_buffer_poison(const struct perf_buffer *buffer, const struct perf_key *key);

/* Checks message and guards. Unless whole is set, any byte may also be what perf_buffer_poison() left. */
bool perf_buffer_check(const struct perf_buffer *buffer, const struct perf_key *key, bool whole,
		       struct perf_why *why);

/* Copies data into the message, from offset on. */
void perf_buffer_scatter(const struct perf_buffer *buffer, size_t offset, const void *data, size_t length);

/* Describes the message from offset on, in rest; returns the number of entries. */
unsigned int perf_buffer_rest(const struct perf_buffer *buffer, size_t offset, ucp_dt_iov_t *rest);

#endif
