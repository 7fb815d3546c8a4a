/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Generates and compares payloads. Word n of a message is its first word plus n times an odd
 * constant: no two words of a message are equal, and both directions run as vector additions.
 */
#include "perf/payload.h"

#include <string.h>
#include <sys/param.h>

#define STEP UINT64_C(0x9e3779b97f4a7c15)
#define WORD sizeof(uint64_t)
#define BLOCK 64

typedef uint64_t pair __attribute__((vector_size(16)));
typedef uint64_t unaligned_pair __attribute__((vector_size(16), aligned(1), may_alias));

static uint64_t scramble(uint64_t x)
{
	x = (x ^ x >> 32) * UINT64_C(0xd6e8feb86659fd93);
	x = (x ^ x >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return x ^ x >> 32;
}

uint64_t perf_key_hash(const struct perf_key *key)
{
	return scramble(scramble(key->seed + (key->sender + 1) * STEP) + key->seq);
}

/* The first byte counts from 1 to 255, so a one-byte message is never zero, nor like the last one. */
static uint64_t first_word(const struct perf_key *key)
{
	return (perf_key_hash(key) & ~UINT64_C(0xff)) |
	       (1 + (key->seed % 255 + key->sender * 127 + key->seq) % 255);
}

static uint8_t byte_at(uint64_t first, size_t offset)
{
	uint64_t word = first + offset / WORD * STEP;

	return ((const uint8_t *)&word)[offset % WORD];
}

/* Bytes before the next whole word. */
static size_t head_length(size_t offset, size_t length)
{
	return MIN(-offset % WORD, length);
}

static void generate(uint64_t first, size_t offset, uint8_t *data, size_t length, uint64_t flip)
{
	size_t at = 0, head = head_length(offset, length);
	uint64_t word = first + (offset + head) / WORD * STEP;

	for (; at < head; at++)
		data[at] = byte_at(first, offset + at) ^ (uint8_t)flip;
	for (pair words = { word, word + STEP }; length - at >= BLOCK; at += BLOCK, words += 8 * STEP) {
		unaligned_pair *block = (unaligned_pair *)(data + at);

		block[0] = words ^ flip;
		block[1] = (words + 2 * STEP) ^ flip;
		block[2] = (words + 4 * STEP) ^ flip;
		block[3] = (words + 6 * STEP) ^ flip;
	}
	for (; length - at >= WORD; at += WORD) {
		word = (first + (offset + at) / WORD * STEP) ^ flip;
		memcpy(data + at, &word, WORD);
	}
	for (; at < length; at++)
		data[at] = byte_at(first, offset + at) ^ (uint8_t)flip;
}

void perf_payload_fill(const struct perf_key *key, size_t offset, void *data, size_t length)
{
	generate(first_word(key), offset, data, length, 0);
}

void perf_payload_poison(const struct perf_key *key, size_t offset, void *data, size_t length)
{
	generate(first_word(key), offset, data, length, UINT64_MAX);
}

static size_t compare(uint64_t first, size_t offset, const uint8_t *data, size_t length, uint64_t flip)
{
	size_t at = 0, head = head_length(offset, length);
	uint64_t word = first + (offset + head) / WORD * STEP;

	for (; at < head; at++)
		if (data[at] != (byte_at(first, offset + at) ^ (uint8_t)flip))
			return at;
	for (pair words = { word, word + STEP }; length - at >= BLOCK; at += BLOCK, words += 8 * STEP) {
		const unaligned_pair *block = (const unaligned_pair *)(data + at);
		pair wrong = (block[0] ^ flip ^ words) | (block[1] ^ flip ^ (words + 2 * STEP)) |
			     (block[2] ^ flip ^ (words + 4 * STEP)) | (block[3] ^ flip ^ (words + 6 * STEP));

		if (wrong[0] | wrong[1])
			break;
	}
	for (; length - at >= WORD; at += WORD) {
		word = (first + (offset + at) / WORD * STEP) ^ flip;
		if (memcmp(data + at, &word, WORD) != 0)
			break;
	}
	while (at < length && data[at] == (byte_at(first, offset + at) ^ (uint8_t)flip))
		at++;
	return at;
}

size_t perf_payload_match(const struct perf_key *key, size_t offset, const void *data, size_t length)
{
	return compare(first_word(key), offset, data, length, 0);
}

size_t perf_payload_match_cut(const struct perf_key *key, size_t offset, const void *data, size_t length)
{
	const uint8_t *bytes = data;
	uint64_t first = first_word(key);
	size_t at = 0, before;

	do {
		before = at;
		at += compare(first, offset + at, bytes + at, length - at, 0);
		at += compare(first, offset + at, bytes + at, length - at, UINT64_MAX);
	} while (at > before);
	return at;
}
