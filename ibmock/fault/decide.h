/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Whether a rule strikes. Chance is a hash of the seed, the rule's text, the sender's name, the QP's
 * index, the site, the position and the attempt, so the same traffic meets the same faults.
 */
#ifndef IBMOCK_FAULT_DECIDE_H
#define IBMOCK_FAULT_DECIDE_H

#include "fault/book.h"

/* One entry as one sender applies it. */
struct ibmock_judge {
	struct ibmock_entry *entry;
	uint64_t key;
	uint64_t rate;
	bool plain;	 /* only what chance picks is struck */
	uint32_t cursor; /* near the next point */
	/* The Gilbert-Elliott chain of each site: 2 * (the last position + 1) + whether it was bad. */
	uint64_t chain[IBMOCK_PACKET_SITES];
};

/* What a rule strikes. */
struct ibmock_spot {
	enum ibmock_site site;
	uint32_t attempt;
	uint64_t seq;
};

/* name is the hash of the sender's. */
void ibmock_judge_init(struct ibmock_judge *judge, struct ibmock_entry *entry, uint64_t seed, uint64_t name,
		       uint32_t qpi);

static inline uint64_t ibmock_draw(const struct ibmock_judge *judge, struct ibmock_spot spot,
				   uint32_t purpose)
{
	uint64_t variant = (uint64_t)spot.attempt << 8 | purpose << 4 | spot.site;

	return ibmock_mix(ibmock_mix(judge->key + variant) + spot.seq * 0x9e3779b97f4a7c15ULL);
}

static inline bool ibmock_draw_below(uint64_t draw, uint64_t rate)
{
	return (uint64_t)(((unsigned __int128)draw * IBMOCK_ALWAYS) >> 64) < rate;
}

/* The first position from spot's on at which the rule could strike, or spot.seq + count. Changes nothing
 * shared. */
uint64_t ibmock_judge_skip(struct ibmock_judge *judge, struct ibmock_spot spot, uint64_t count);

/* The same for first attempts, whenever they come: a rule that waits for its time spares nothing. */
uint64_t ibmock_judge_spares(struct ibmock_judge *judge, struct ibmock_spot spot, uint64_t count);

/*
 * Decides, for something that the rule's other selectors match, and counts the strike. *value is then
 * the bit to flip, or the time to delay or hold.
 */
bool ibmock_judge_strikes(struct ibmock_judge *judge, struct ibmock_spot spot, uint64_t *value);

/* Whether a retry would meet this drop rule again, or is to wait as if it would. */
bool ibmock_rule_lasts(const struct ibmock_rule *rule);

/* The rule that repeats one strike and nothing else. qpi counts only at the sites of a QP. */
void ibmock_rule_exact(struct ibmock_rule *exact, const struct ibmock_rule *rule, const char *name,
		       uint32_t qpi, struct ibmock_spot spot, uint64_t value);

#endif
