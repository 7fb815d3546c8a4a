/* SPDX-License-Identifier: BSD-3-Clause */
/* Fills an endpoint's buffer with data that shows any shift or mix-up, and checks it. */
#include "support.h"

struct span {
	size_t offset, length, from, matched;
	uint32_t seed;
	uint64_t value;
};

static uint64_t pattern_word(uint32_t seed, size_t index)
{
	uint64_t word = (((uint64_t)seed << 32) + index) * 0x9e3779b97f4a7c15U;

	/* No byte is zero, so that a single one differs from an untouched buffer. */
	return seed ? (word ^ word >> 29) | 0x0101010101010101U : 0;
}

void pattern_fill(void *memory, size_t length, uint32_t seed)
{
	for (size_t at = 0; at < length; at += 8) {
		uint64_t word = pattern_word(seed, at / 8);

		if (length - at >= 8)
			memcpy((char *)memory + at, &word, 8);
		else
			memcpy((char *)memory + at, &word, length - at);
	}
}

size_t pattern_match(const void *memory, size_t length, uint32_t seed, size_t from)
{
	const uint8_t *bytes = memory;
	size_t at = 0;

	while (at < length) {
		uint64_t word = pattern_word(seed, (from + at) / 8);
		size_t phase = (from + at) % 8;

		if (!phase && length - at >= 8 && !memcmp(bytes + at, &word, 8))
			at += 8;
		else if (bytes[at] == ((uint8_t *)&word)[phase])
			at++;
		else
			break;
	}
	return at;
}

static void fill_here(struct ep *ep, void *arg)
{
	struct span *span = arg;

	pattern_fill(ep->buf + span->offset, span->length, span->seed);
}

static void match_here(struct ep *ep, void *arg)
{
	struct span *span = arg;

	span->matched = pattern_match(ep->buf + span->offset, span->length, span->seed, span->from);
}

static void peek_here(struct ep *ep, void *arg)
{
	struct span *span = arg;

	memcpy(&span->value, ep->buf + span->offset, sizeof(span->value));
}

static void poke_here(struct ep *ep, void *arg)
{
	struct span *span = arg;

	memcpy(ep->buf + span->offset, &span->value, sizeof(span->value));
}

void fill(struct ep *ep, size_t offset, size_t length, uint32_t seed)
{
	struct span span = { .offset = offset, .length = length, .seed = seed };

	ep_call(ep, fill_here, &span, sizeof(span));
}

uint64_t peek(struct ep *ep, size_t offset)
{
	struct span span = { .offset = offset };

	ep_call(ep, peek_here, &span, sizeof(span));
	return span.value;
}

void poke(struct ep *ep, size_t offset, uint64_t value)
{
	struct span span = { .offset = offset, .value = value };

	ep_call(ep, poke_here, &span, sizeof(span));
}

void expect_data_at(const char *file, int line, struct ep *ep, size_t offset, size_t length, uint32_t seed,
		    size_t from)
{
	struct span span = { .offset = offset, .length = length, .seed = seed, .from = from };

	ep_call(ep, match_here, &span, sizeof(span));
	if (span.matched != length)
		fail_at(file, line, "byte %zu of the %zu at offset %zu is not from pattern %u", span.matched,
			length, offset, seed);
}
