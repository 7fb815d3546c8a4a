/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each seed leaves out some kinds altogether, since one kind can hide what another would show.
 * Every rule has a count, so that a high rate suits a short program and does not stall a long one.
 */
#include "fault/chaos.h"

#include "fault/decide.h"

#define PER_MILLE (IBMOCK_ALWAYS / 1000)
#define MOST_FAULTS 200
#define MOST_WAITING_NS (200 * NS_PER_MS)

/* No packet is lost more than twice, so a retry count of 4 always suffices. */
static const struct {
	const char *rule;
	uint64_t most_per_mille; /* 0 for no rate */
} menu[] = {
	{ "drop attempt=0-1", 50 },
	{ "drop attempt=0-1 packet=ack", 200 },
	{ "drop attempt=0 burst=5 rate=0", 20 },
	{ "drop packet=cm count=2", 200 },
	{ "delay", 500 },
	{ "delay completion=send", 500 },
	{ "delay completion=recv", 500 },
	{ "reorder", 500 },
	{ "duplicate", 100 },
	{ "qpn-reuse", 0 },
};

static uint64_t next_below(uint64_t *state, uint64_t limit)
{
	return ibmock_mix(*state += 0x9e3779b97f4a7c15ULL) % limit;
}

static void choose_values(struct ibmock_rule *rule, uint64_t most_per_mille, uint64_t *state)
{
	static const uint64_t divisors[] = { 1, 2, 5, 20, 100 }, times_us[] = { 50, 200, 1000, 5000 };
	uint64_t keys = ibmock_actions[rule->action].keys, count = rule_or(rule, COUNT, MOST_FAULTS);

	rule_set(rule, RATE, most_per_mille * PER_MILLE / divisors[next_below(state, ARRAY_SIZE(divisors))]);
	if (keys & KEY_BIT(TIME)) {
		rule_set(rule, TIME, times_us[next_below(state, ARRAY_SIZE(times_us))] * NS_PER_US);
		count = min_u64(count, MOST_WAITING_NS / rule_get(rule, TIME));
	}
	if (keys & KEY_BIT(JITTER))
		rule_set(rule, JITTER, rule_get(rule, TIME) / 2);
	if (keys & KEY_BIT(WINDOW))
		rule_set(rule, WINDOW, 1U << next_below(state, 6));
	rule_set(rule, COUNT, count);
}

int ibmock_chaos(uint64_t seed, ibmock_rule_fn *take, void *arg)
{
	uint64_t state = ibmock_mix(seed), chosen = 1 + next_below(&state, BIT(ARRAY_SIZE(menu)) - 1);
	struct ibmock_rule rule;
	int err = 0;

	for (size_t i = 0; !err && i < ARRAY_SIZE(menu); i++) {
		if (!(chosen >> i & 1))
			continue;
		err = ibmock_rule_parse(menu[i].rule, strlen(menu[i].rule), &rule);
		if (!err && menu[i].most_per_mille)
			choose_values(&rule, menu[i].most_per_mille, &state);
		if (!err)
			err = take(&rule, arg);
	}
	return err;
}
