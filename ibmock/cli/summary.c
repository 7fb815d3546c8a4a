/* SPDX-License-Identifier: BSD-3-Clause */
#include "cli/summary.h"

#include <inttypes.h>

#include "fabric/rules.h"

#define MOST_NAMED 20

static void print_count(const struct ibmock_rule *rule, uint64_t fired, const char *note)
{
	char text[IBMOCK_RULE_SIZE];

	ibmock_rule_print(text, rule);
	say("%10" PRIu64 "  %s%s", fired, text, note);
}

static int print_fired(const struct ibmock_rule *rule, uint64_t fired, void *count)
{
	if (fired && ++*(uint64_t *)count <= MOST_NAMED)
		print_count(rule, fired, "");
	return 0;
}

static void print_shared(const struct ibmock_rule *rule, UNUSED uint64_t id, uint64_t fired, UNUSED void *arg)
{
	print_count(rule, fired, " [fabric, all jobs]");
}

void summary_print(const struct tally *tally)
{
	const _Atomic uint64_t *counter = tally->counters.value;
	uint64_t packets = counter[IBMOCK_TX_PACKETS], faults = counter[IBMOCK_FAULTS], fired = 0;

	if (!tally->processes) {
		say("the command never used the mock");
		return;
	}
	say("%u process%s sent %" PRIu64 " packet%s (%" PRIu64 " bytes, %" PRIu64 " retransmitted); %" PRIu64
	    " fault%s took effect; seed %" PRIu64,
	    tally->processes, tally->processes == 1 ? "" : "es", packets, plural(packets),
	    counter[IBMOCK_TX_BYTES], counter[IBMOCK_RETRANSMITS], faults, plural(faults),
	    ibmock_config.seed);
	if (tally->uncounted)
		say("the counts of %u of them were lost", tally->uncounted);
	ibmock_book_each(tally->rules, print_fired, &fired);
	if (fired > MOST_NAMED)
		say("%10s  and %" PRIu64 " more rules", "", fired - MOST_NAMED);
	if (ibmock_fabric)
		ibmock_rules_list(print_shared, NULL);
}

struct idle {
	const struct ibmock_book *excused;
	uint64_t count;
};

static int is_same(const struct ibmock_rule *rule, UNUSED uint64_t fired, void *other)
{
	return !memcmp(rule, other, sizeof(*rule));
}

static int name_if_idle(const struct ibmock_rule *rule, uint64_t fired, void *arg)
{
	struct idle *idle = arg;
	char text[IBMOCK_RULE_SIZE];

	if (fired || ibmock_book_each(idle->excused, is_same, (void *)rule) || ++idle->count > MOST_NAMED)
		return 0;
	ibmock_rule_print(text, rule);
	say("never took effect: %s", text);
	return 0;
}

uint64_t summary_name_idle(const struct ibmock_book *rules, const struct ibmock_book *excused)
{
	struct idle idle = { excused, 0 };

	ibmock_book_each(rules, name_if_idle, &idle);
	if (idle.count > MOST_NAMED)
		say("never took effect: %" PRIu64 " more of the %" PRIu64 " rules", idle.count - MOST_NAMED,
		    rules->rules);
	return idle.count;
}
