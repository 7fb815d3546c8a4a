/* SPDX-License-Identifier: BSD-3-Clause */
/* Works out what most likely happened to a message that arrived wrong. */
#include "perf/payload.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define SAMPLE 8	/* wrong bytes that are shown, and looked for elsewhere */
#define TELLING 4	/* fewer than this turn up elsewhere by chance */
#define SEQ_REACH 65536 /* how far away another message is looked for */
#define SEARCH_CHUNK 4096

struct damage {
	const struct perf_key *key;
	const uint8_t *data;
	size_t length, at;
	size_t sample; /* bytes from at on that the guesses use */
	uint8_t expected[SAMPLE];
};

static bool holds(const struct damage *damage, const struct perf_key *key, size_t offset, size_t at)
{
	return perf_payload_match(key, offset, damage->data + at, damage->sample) == damage->sample;
}

static bool guess_zeroed(const struct damage *damage, struct perf_why *kind)
{
	static const uint8_t zeros[SAMPLE];

	perf_why_set(kind, "zeroed");
	return !memcmp(damage->data + damage->at, zeros, damage->sample);
}

static bool guess_unwritten(const struct damage *damage, struct perf_why *kind)
{
	perf_why_set(kind, "never written");
	return (damage->data[damage->at] ^ damage->expected[0]) == 0xff &&
	       perf_payload_match_cut(damage->key, damage->at, damage->data + damage->at, damage->sample) ==
		       damage->sample;
}

static bool guess_flipped(const struct damage *damage, struct perf_why *kind)
{
	int bits = 0;

	for (size_t i = 0; i < damage->sample; i++)
		bits += __builtin_popcount(damage->data[damage->at + i] ^ damage->expected[i]);
	perf_why_set(kind, "a flipped bit");
	return bits == 1;
}

static bool guess_other_message(const struct damage *damage, struct perf_why *kind)
{
	uint64_t seq = damage->key->seq, reach = damage->sample < TELLING ? 2 : SEQ_REACH;
	struct perf_key other = *damage->key;

	for (uint64_t distance = 1; distance <= reach; distance++) {
		other.seq = seq - distance;
		if (distance <= seq && holds(damage, &other, damage->at, damage->at))
			return !perf_why_set(kind, "stale: data of the message %" PRIu64 " before", distance);
		other.seq = seq + distance;
		if (holds(damage, &other, damage->at, damage->at))
			return !perf_why_set(kind, "lost or overtaken: data of the message %" PRIu64 " after",
					     distance);
	}
	other = (struct perf_key){ other.seed, other.sender ^ 1, seq };
	perf_why_set(kind, "reflected: the receiver's own data");
	return holds(damage, &other, damage->at, damage->at);
}

/* Where in the message the sample belongs, or SIZE_MAX. */
static size_t find_origin(const struct damage *damage)
{
	uint8_t chunk[SEARCH_CHUNK + SAMPLE];

	for (size_t offset = 0; offset < damage->length; offset += SEARCH_CHUNK) {
		size_t length = MIN(sizeof(chunk), damage->length - offset);
		const uint8_t *found;

		perf_payload_fill(damage->key, offset, chunk, length);
		found = memmem(chunk, length, damage->data + damage->at, damage->sample);
		if (found)
			return offset + (found - chunk);
	}
	return SIZE_MAX;
}

static bool guess_misplaced(const struct damage *damage, struct perf_why *kind)
{
	size_t origin = damage->sample < TELLING ? SIZE_MAX : find_origin(damage);

	if (origin == SIZE_MAX)
		return false;
	if (holds(damage, damage->key, damage->at, origin))
		perf_why_set(kind, "swapped with the fragment at offset %zu", origin);
	else if (holds(damage, damage->key, origin, origin))
		perf_why_set(kind, "duplicated from offset %zu", origin);
	else
		perf_why_set(kind, "shifted by %+td bytes", (ptrdiff_t)(damage->at - origin));
	return true;
}

static bool guess_nothing(const struct damage *damage, struct perf_why *kind)
{
	(void)damage;
	return !perf_why_set(kind, "overwritten with foreign data");
}

static bool (*const guesses[])(const struct damage *damage, struct perf_why *kind) = {
	guess_flipped, guess_zeroed, guess_unwritten, guess_other_message, guess_misplaced, guess_nothing,
};

static void to_hex(const uint8_t *bytes, size_t count, char text[3 * SAMPLE + 1])
{
	for (size_t i = 0; i < count; i++)
		snprintf(text + 3 * i, 4, " %02x", bytes[i]);
}

void perf_payload_explain(const struct perf_key *key, const uint8_t *data, size_t length, size_t at,
			  struct perf_why *why)
{
	struct damage damage = { key, data, length, at, MIN(SAMPLE, length - at), { 0 } };
	char expected[3 * SAMPLE + 1] = "", actual[3 * SAMPLE + 1] = "";
	struct perf_why kind;

	perf_payload_fill(key, at, damage.expected, damage.sample);
	if (data[at] == damage.expected[0]) {
		perf_why_set(
			why,
			"offset %zu of %zu: wrong when checked, right a moment later; likely written late",
			at, length);
		return;
	}
	to_hex(damage.expected, damage.sample, expected);
	to_hex(data + at, damage.sample, actual);
	for (size_t i = 0; !guesses[i](&damage, &kind);)
		i++;
	perf_why_set(why, "offset %zu of %zu: expected%s, actual%s; likely %s", at, length, expected, actual,
		     kind.text);
}
