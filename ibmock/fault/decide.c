/* SPDX-License-Identifier: BSD-3-Clause */
#include "fault/decide.h"

#include <string.h>

enum purpose {
	STRIKE,
	CHAIN,
	VALUE
};

#define K KEY_BIT
#define COUNTED (K(NTH) | K(COUNT))
#define TIMED (K(AFTER) | K(AT) | K(FOR) | K(EVERY))
#define BURSTY (K(BURST) | K(ENTER))

void ibmock_judge_init(struct ibmock_judge *judge, struct ibmock_entry *entry, uint64_t seed, uint64_t name,
		       uint32_t qpi)
{
	const struct ibmock_rule *rule = &entry->rule;

	*judge = (struct ibmock_judge){
		.entry = entry,
		.key = ibmock_mix(ibmock_mix(ibmock_mix(ibmock_mix(seed) + entry->hash) + name) + qpi),
		.rate = rule_has(rule, BURST) ? IBMOCK_ALWAYS : rule_or(rule, RATE, IBMOCK_ALWAYS),
		.plain = !(rule->given & (K(NTH) | TIMED | BURSTY | K(SEQ))),
	};
}

/* Moves the cursor to the first point at or after seq. */
static void seek(struct ibmock_judge *judge, uint64_t seq)
{
	const struct ibmock_point *points = ibmock_entry_points(judge->entry);
	uint32_t low = judge->cursor, high = judge->entry->point_count;

	if (low && points[low - 1].seq >= seq) {
		high = low - 1;
		low = 0;
	} else {
		for (int near = 0; near < 2 && low < high; near++) {
			if (points[low].seq >= seq)
				high = low;
			else
				low++;
		}
	}
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (points[middle].seq < seq)
			low = middle + 1;
		else
			high = middle;
	}
	judge->cursor = low;
}

static struct ibmock_point *find_point(struct ibmock_judge *judge, struct ibmock_spot spot)
{
	struct ibmock_point *points = ibmock_entry_points(judge->entry);

	seek(judge, spot.seq);
	for (uint32_t i = judge->cursor; i < judge->entry->point_count && points[i].seq == spot.seq; i++)
		if (ibmock_in_range(points[i].attempts, spot.attempt))
			return &points[i];
	return NULL;
}

struct chain {
	uint64_t enter, stay;
};

static struct chain chain_of(const struct ibmock_rule *rule)
{
	uint64_t burst = rule_get(rule, BURST), rate = rule_get(rule, RATE);

	if (!burst)
		return (struct chain){ rule_get(rule, ENTER), IBMOCK_ALWAYS - rule_get(rule, LEAVE) };
	/* The bad state's share of time is enter / (enter + leave). */
	return (struct chain){ rate * IBMOCK_ALWAYS / (burst * (IBMOCK_ALWAYS - rate)),
			       IBMOCK_ALWAYS - IBMOCK_ALWAYS / burst };
}

/*
 * One draw moves the chain from either state. Most draws soon lead both states to the same one, so the
 * state at any position follows from the few draws before it, and nothing has to be kept.
 */
static bool in_bad_state(struct ibmock_judge *judge, struct ibmock_spot spot)
{
	struct chain chain = chain_of(&judge->entry->rule);
	uint64_t *known = &judge->chain[spot.site];
	struct ibmock_spot at = { spot.site, 0, spot.seq };
	bool bad = false;

	for (;; at.seq--) {
		uint64_t draw = ibmock_draw(judge, at, CHAIN);
		bool from_good = ibmock_draw_below(draw, chain.enter);

		if (*known / 2 == at.seq + 1) {
			bad ^= *known & 1;
			break;
		}
		if (!at.seq || from_good == ibmock_draw_below(draw, chain.stay)) {
			bad ^= from_good;
			break;
		}
		/* This draw keeps the state, or swaps it. */
		bad ^= from_good;
	}
	*known = 2 * (spot.seq + 1) + bad;

	/* Retransmissions carry on from there, so a burst can take them too. */
	for (at = (struct ibmock_spot){ spot.site, 1, spot.seq }; at.attempt <= spot.attempt; at.attempt++)
		bad = ibmock_draw_below(ibmock_draw(judge, at, CHAIN), bad ? chain.stay : chain.enter);
	return bad;
}

static bool in_force(const struct ibmock_entry *entry)
{
	const struct ibmock_rule *rule = &entry->rule;
	uint64_t every = rule_get(rule, EVERY), opened_ns = entry->start_ns + rule_get(rule, AT), now;

	if (rule_get(rule, AFTER)) {
		opened_ns = load_relaxed(&entry->opened_ns);
		if (!opened_ns)
			return false;
	}
	if (!(rule->given & (K(AT) | K(FOR))))
		return true;
	now = now_ns();
	if (now < opened_ns)
		return false;
	now -= opened_ns;
	return (every & IBMOCK_IS_TIME ? now % (every & ~IBMOCK_IS_TIME) : now) < rule_or(rule, FOR, NEVER);
}

static uint64_t stride(const struct ibmock_rule *rule)
{
	return rule_get(rule, EVERY) & IBMOCK_IS_TIME ? 0 : rule_get(rule, EVERY);
}

static uint64_t limit(const struct ibmock_rule *rule)
{
	return rule_or(rule, COUNT, rule_has(rule, NTH) && !stride(rule) ? 1 : UINT64_MAX);
}

static bool its_turn(struct ibmock_entry *entry)
{
	uint64_t every = stride(&entry->rule), first = rule_or(&entry->rule, NTH, every), match;

	if (!first)
		return true;
	match = atomic_fetch_add_explicit(&entry->matches, 1, memory_order_relaxed) + 1;
	return match >= first && (!every || (match - first) % every == 0);
}

static bool count_strike(struct ibmock_entry *entry)
{
	uint64_t fired = load_relaxed(&entry->fired);

	do {
		if (fired >= limit(&entry->rule))
			return false;
	} while (!atomic_compare_exchange_weak(&entry->fired, &fired, fired + 1));
	return true;
}

uint64_t ibmock_judge_skip(struct ibmock_judge *judge, struct ibmock_spot spot, uint64_t count)
{
	const struct ibmock_entry *entry = judge->entry;
	uint64_t end = spot.seq + count;

	if (load_relaxed(&entry->fired) >= limit(&entry->rule))
		return end;
	if (judge->plain) {
		while (spot.seq < end && !ibmock_draw_below(ibmock_draw(judge, spot, STRIKE), judge->rate)) {
			spot.seq++;
			spot.attempt = 0;
		}
		return spot.seq;
	}
	if (!entry->point_count)
		return in_force(entry) ? spot.seq : end;
	seek(judge, spot.seq);
	return judge->cursor < entry->point_count
		       ? min_u64(ibmock_entry_points(entry)[judge->cursor].seq, end)
		       : end;
}

uint64_t ibmock_judge_spares(struct ibmock_judge *judge, struct ibmock_spot spot, uint64_t count)
{
	const struct ibmock_rule *rule = &judge->entry->rule;

	if (rule_get(rule, ATTEMPT) >> 32 || load_relaxed(&judge->entry->fired) >= limit(rule))
		return spot.seq + count;
	return rule->given & TIMED ? spot.seq : ibmock_judge_skip(judge, spot, count);
}

static uint64_t value_of(const struct ibmock_judge *judge, struct ibmock_spot spot,
			 const struct ibmock_point *point)
{
	const struct ibmock_rule *rule = &judge->entry->rule;
	uint64_t draw = ibmock_draw(judge, spot, VALUE), jitter = rule_get(rule, JITTER), time, least;

	if (point && (rule->given & (K(BIT) | K(TIME))))
		return point->value;
	if (rule->action == IBMOCK_DO_CORRUPT)
		return rule_or(rule, BIT, draw % (1U << 20));
	time = rule_or(rule, TIME, ibmock_actions[rule->action].default_time_ns);
	if (!jitter)
		return time;
	least = time > jitter ? time - jitter : 0;
	time = min_u64(least + draw % (time + jitter - least + 1), ibmock_rule_keys[IBMOCK_KEY_TIME].most);
	return max_u64(time / NS_PER_US, 1) * NS_PER_US;
}

bool ibmock_judge_strikes(struct ibmock_judge *judge, struct ibmock_spot spot, uint64_t *value)
{
	struct ibmock_entry *entry = judge->entry;
	const struct ibmock_rule *rule = &entry->rule;
	struct ibmock_point *point = NULL;

	if (entry->point_count) {
		point = find_point(judge, spot);
		if (!point)
			return false;
		atomic_fetch_add_explicit(&point->fired, 1, memory_order_relaxed);
	} else if ((rule_has(rule, ATTEMPT) && !ibmock_in_range(rule_get(rule, ATTEMPT), spot.attempt)) ||
		   !in_force(entry) || !its_turn(entry) ||
		   ((rule->given & BURSTY) && !in_bad_state(judge, spot)) ||
		   !ibmock_draw_below(ibmock_draw(judge, spot, STRIKE), judge->rate)) {
		return false;
	}
	*value = value_of(judge, spot, point);
	return count_strike(entry);
}

bool ibmock_rule_lasts(const struct ibmock_rule *rule)
{
	return rule_has(rule, RTO) || (rule_or(rule, RATE, IBMOCK_ALWAYS) == IBMOCK_ALWAYS && !stride(rule) &&
				       !(rule->given & (COUNTED | BURSTY | K(SEQ) | K(ATTEMPT))));
}

void ibmock_rule_exact(struct ibmock_rule *exact, const struct ibmock_rule *rule, const char *name,
		       uint32_t qpi, struct ibmock_spot spot, uint64_t value)
{
	const struct ibmock_action_info *action = &ibmock_actions[rule->action];
	uint64_t kept = rule->given & (K(CALL) | K(STATUS) | K(ERRNO) | K(WINDOW) | K(ILLEGAL));

	*exact = (struct ibmock_rule){ .action = rule->action, .given = kept | K(PROC) };
	for (; kept; kept &= kept - 1)
		exact->value[__builtin_ctzll(kept)] = rule->value[__builtin_ctzll(kept)];
	memcpy(exact->proc, name, strnlen(name, IBMOCK_NAME_SIZE - 1));
	rule_set(exact, SEQ, spot.seq);
	if ((action->keys & K(QPI)) && spot.site != IBMOCK_AT_CM)
		rule_set(exact, QPI, qpi);
	if (spot.site == IBMOCK_AT_SEND || spot.site == IBMOCK_AT_RECV)
		rule_set(exact, COMPLETION, BIT(spot.site - IBMOCK_AT_SEND));
	else if (spot.site != IBMOCK_AT_DATA && spot.site < IBMOCK_PACKET_SITES)
		rule_set(exact, PACKET, BIT(spot.site));
	if (spot.attempt)
		rule_set(exact, ATTEMPT, ibmock_range(spot.attempt, spot.attempt));
	if (action->keys & K(TIME))
		rule_set(exact, TIME, value);
	if (action->keys & K(BIT))
		rule_set(exact, BIT, value);
	if (rule->action == IBMOCK_DO_DROP && ibmock_rule_lasts(rule))
		rule_set(exact, RTO, 0);
}
