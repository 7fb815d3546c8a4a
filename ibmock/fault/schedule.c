/* SPDX-License-Identifier: BSD-3-Clause */
#include "fault/schedule.h"

#include <string.h>

static uint64_t interval_ns(const struct ibmock_rule *rule)
{
	return rule_get(rule, EVERY) & IBMOCK_IS_TIME ? rule_get(rule, EVERY) & ~IBMOCK_IS_TIME : 0;
}

static uint64_t interval_packets(const struct ibmock_rule *rule)
{
	return interval_ns(rule) ? 0 : rule_get(rule, EVERY);
}

/* With every= and no start, the first occurrence comes after one interval. */
static uint64_t first_packets(const struct ibmock_rule *rule)
{
	return rule_or(rule, AFTER, interval_packets(rule));
}

static uint64_t first_ns(const struct ibmock_rule *rule)
{
	return rule_has(rule, AFTER) ? 0 : rule_or(rule, AT, interval_ns(rule));
}

static bool exists(const struct ibmock_rule *rule, uint64_t occurrence)
{
	return occurrence < (rule_has(rule, EVERY) ? rule_or(rule, COUNT, NEVER) : 1);
}

/* The number of packets after which an occurrence begins, or 0 if the clock decides. */
static uint64_t start_packets(const struct ibmock_entry *entry, uint64_t occurrence)
{
	if (!occurrence)
		return first_packets(&entry->rule);
	return interval_ns(&entry->rule) ? 0 : load_relaxed(&entry->mark) + interval_packets(&entry->rule);
}

bool ibmock_schedule_counts(const struct ibmock_entry *entry)
{
	uint64_t occurrence = ibmock_occurrences(load_relaxed(&entry->step));

	if (!ibmock_rule_scheduled(&entry->rule))
		return rule_get(&entry->rule, AFTER) && !load_relaxed(&entry->opened_ns);
	return exists(&entry->rule, occurrence) && start_packets(entry, occurrence);
}

uint64_t ibmock_schedule_packets_left(const struct ibmock_entry *entry)
{
	uint64_t packets = load_relaxed(&entry->packets), step = atomic_load(&entry->step);
	uint64_t start = start_packets(entry, ibmock_occurrences(step));

	if (ibmock_phase(step) != IBMOCK_PHASE_WAITING || !ibmock_schedule_counts(entry))
		return NEVER;
	return start > packets ? start - packets : 0;
}

uint64_t ibmock_schedule_due_ns(const struct ibmock_entry *entry, uint64_t step)
{
	const struct ibmock_rule *rule = &entry->rule;
	uint64_t occurrence = ibmock_occurrences(step), last_ns = atomic_load(&entry->stepped_ns);

	switch (ibmock_phase(step)) {
	case IBMOCK_PHASE_DOWN:
		if (rule->action == IBMOCK_DO_EVENT)
			return 0;
		return rule_has(rule, FOR) ? last_ns + rule_get(rule, FOR) : NEVER;
	case IBMOCK_PHASE_LAGGING:
		return last_ns + rule_get(rule, LAG);
	default:
		if (!exists(rule, occurrence) || start_packets(entry, occurrence))
			return NEVER;
		if (!occurrence)
			return entry->start_ns + first_ns(rule);
		/* Counted from the last step, so that a late timer shortens no phase. */
		return last_ns + interval_ns(rule) - rule_get(rule, FOR) - rule_get(rule, LAG);
	}
}

bool ibmock_schedule_advance(struct ibmock_entry *entry, uint64_t step, uint64_t now)
{
	uint64_t packets = atomic_load(&entry->packets);

	if (atomic_load(&entry->step) != step)
		return false;
	/* First, so that whoever sees the new step sees these. A loser's values, also from before it, are as
	 * good. */
	raise_to(&entry->stepped_ns, now);
	if (ibmock_phase(step) == (rule_has(&entry->rule, LAG) ? IBMOCK_PHASE_LAGGING : IBMOCK_PHASE_DOWN))
		raise_to(&entry->mark, packets);
	if (!atomic_compare_exchange_strong(&entry->step, &step, step + 1))
		return false;
	if (!step)
		store_relaxed(&entry->opened_ns, now);
	return true;
}

void ibmock_schedule_exact(struct ibmock_rule *exact, const struct ibmock_entry *entry, uint64_t occurrence,
			   const char *name)
{
	const struct ibmock_rule *rule = &entry->rule;
	uint64_t packets = start_packets(entry, occurrence), at_ns = first_ns(rule);

	*exact = *rule;
	rule_unset(exact, EVERY);
	rule_unset(exact, COUNT);
	rule_unset(exact, AFTER);
	rule_unset(exact, AT);
	if (name) {
		rule_set(exact, PROC, 0);
		memcpy(exact->proc, name, strnlen(name, IBMOCK_NAME_SIZE - 1));
	}
	if (first_packets(rule))
		at_ns = (load_relaxed(&entry->opened_ns) - entry->start_ns) / NS_PER_US * NS_PER_US;
	at_ns += occurrence * interval_ns(rule);
	if (packets)
		rule_set(exact, AFTER, packets);
	else if (at_ns)
		rule_set(exact, AT, at_ns);
}
