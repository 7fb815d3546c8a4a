/* SPDX-License-Identifier: BSD-3-Clause */
/* The bytes that -V sends: they depend on the seed, the sender, the sequence number and the offset. */
#ifndef PERF_PAYLOAD_H
#define PERF_PAYLOAD_H

#include "perf/common.h"

/* Names one message. The two ends of a connection are senders 2n and 2n + 1. */
struct perf_key {
	uint64_t seed, sender, seq;
};

/* 64 bits that look unrelated to those of any other key. */
uint64_t perf_key_hash(const struct perf_key *key);

/* Writes the message's bytes from offset on. */
void perf_payload_fill(const struct perf_key *key, size_t offset, void *data, size_t length);

/* Writes their complement, so that a byte that is never delivered cannot pass. */
void perf_payload_poison(const struct perf_key *key, size_t offset, void *data, size_t length);

/* How many bytes at the start of data are right. */
size_t perf_payload_match(const struct perf_key *key, size_t offset, const void *data, size_t length);

/* The same for an operation that was cut off: a byte may also still be poison. */
size_t perf_payload_match_cut(const struct perf_key *key, size_t offset, const void *data, size_t length);

/* Describes a whole message whose first wrong byte is data[at]: the bytes, and the likely kind of damage. */
void perf_payload_explain(const struct perf_key *key, const uint8_t *data, size_t length, size_t at,
			  struct perf_why *why);

#endif
