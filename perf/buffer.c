/* SPDX-License-Identifier: BSD-3-Clause */
/* Fills and checks messages segment by segment. The segment descriptors are only ever read. */
#include "perf/buffer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define GUARD_BYTE 0xa5

size_t perf_layout_span(const struct perf_layout *layout)
{
	size_t span = 2 * layout->guard;

	for (unsigned int i = 0; i < layout->count; i++)
		span += layout->stride ? layout->stride : layout->sizes[i];
	return roundup(MAX(span, 1), 64);
}

void perf_buffer_place(struct perf_buffer *buffer, const struct perf_layout *layout, void *memory,
		       ucp_dt_iov_t *segments)
{
	uint8_t *start = memory, *at = start + layout->guard;

	*buffer = (struct perf_buffer){ start, start + perf_layout_span(layout), segments, layout->count, 0 };
	for (unsigned int i = 0; i < layout->count; i++) {
		segments[i] = (ucp_dt_iov_t){ .buffer = at, .length = layout->sizes[i] };
		at += layout->stride ? layout->stride : layout->sizes[i];
		buffer->size += layout->sizes[i];
	}
}

/* The guard before segment index; the one after the last segment has index count. */
static uint8_t *find_guard(const struct perf_buffer *buffer, unsigned int index, size_t *length)
{
	const ucp_dt_iov_t *next = &buffer->segments[index];
	uint8_t *from = index ? (uint8_t *)next[-1].buffer + next[-1].length : buffer->start;

	*length = (index < buffer->count ? (uint8_t *)next->buffer : buffer->end) - from;
	return from;
}

void perf_buffer_set_guards(const struct perf_buffer *buffer)
{
	for (unsigned int i = 0; i <= buffer->count; i++) {
		size_t length;
		uint8_t *guard = find_guard(buffer, i, &length);

		memset(guard, GUARD_BYTE, length);
	}
}

bool perf_buffer_check_guards(const struct perf_buffer *buffer, struct perf_why *why)
{
	for (unsigned int i = 0; i <= buffer->count; i++) {
		size_t length, at = 0;
		const uint8_t *guard = find_guard(buffer, i, &length);

		if (!length || (*guard == GUARD_BYTE && !memcmp(guard, guard + 1, length - 1)))
			continue;
		while (at < length - 1 && guard[at] == GUARD_BYTE)
			at++;
		return perf_why_set(why,
				    "guard byte %zu %s segment %u: expected %02x, actual %02x; likely %s",
				    i ? at + 1 : length - at, i ? "after" : "before", i ? i - 1 : 0,
				    GUARD_BYTE, guard[at], i ? "an overrun" : "an underrun");
	}
	return true;
}

static void write_segments(const struct perf_buffer *buffer, const struct perf_key *key,
			   void (*write)(const struct perf_key *key, size_t offset, void *data,
					 size_t length))
{
	size_t offset = 0;

	for (unsigned int i = 0; i < buffer->count; offset += buffer->segments[i++].length)
		write(key, offset, buffer->segments[i].buffer, buffer->segments[i].length);
}

void perf_buffer_fill(const struct perf_buffer *buffer, const struct perf_key *key)
{
	write_segments(buffer, key, perf_payload_fill);
}

void perf_buffer_poison(const struct perf_buffer *buffer, const struct perf_key *key)
{
	write_segments(buffer, key, perf_payload_poison);
}

static bool explain(const struct perf_buffer *buffer, const struct perf_key *key, size_t at,
		    struct perf_why *why)
{
	uint8_t *message = malloc(buffer->size), *end = message;

	if (!message)
		return perf_why_set(why, "offset %zu of %zu", at, buffer->size);
	for (unsigned int i = 0; i < buffer->count; i++)
		end = mempcpy(end, buffer->segments[i].buffer, buffer->segments[i].length);
	perf_payload_explain(key, message, buffer->size, at, why);
	free(message);
	return false;
}

bool perf_buffer_check(const struct perf_buffer *buffer, const struct perf_key *key, bool whole,
		       struct perf_why *why)
{
	size_t offset = 0;

	for (unsigned int i = 0; i < buffer->count; offset += buffer->segments[i++].length) {
		const ucp_dt_iov_t *segment = &buffer->segments[i];
		size_t right = (whole ? perf_payload_match : perf_payload_match_cut)(
			key, offset, segment->buffer, segment->length);

		if (right < segment->length)
			return explain(buffer, key, offset + right, why);
	}
	return perf_buffer_check_guards(buffer, why);
}

void perf_buffer_scatter(const struct perf_buffer *buffer, size_t offset, const void *data, size_t length)
{
	for (const ucp_dt_iov_t *segment = buffer->segments; length; segment++) {
		size_t skip = MIN(offset, segment->length), part = MIN(length, segment->length - skip);

		memcpy((uint8_t *)segment->buffer + skip, data, part);
		data = (const uint8_t *)data + part;
		length -= part;
		offset -= skip;
	}
}

unsigned int perf_buffer_rest(const struct perf_buffer *buffer, size_t offset, ucp_dt_iov_t *rest)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < buffer->count; i++) {
		const ucp_dt_iov_t *segment = &buffer->segments[i];
		size_t skip = MIN(offset, segment->length);

		if (skip < segment->length)
			rest[count++] =
				(ucp_dt_iov_t){ (uint8_t *)segment->buffer + skip, segment->length - skip };
		offset -= skip;
	}
	return count;
}
