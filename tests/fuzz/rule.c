/* SPDX-License-Identifier: BSD-3-Clause */
/* Any rule that parses must print as text that parses to the same rule, and be safe to decide by. */
/* fuzz-seeds: tests/fuzz/rules.seeds */
/* fuzz-sources: ibmock/base/config.c ibmock/trace/log.c ibmock/fault/book.c */
/* fuzz-sources: ibmock/fault/decide.c ibmock/fault/parse.c ibmock/fault/print.c */
/* fuzz-sources: ibmock/fault/schedule.c ibmock/fault/source.c ibmock/fault/tables.c */
/* fuzz-sources: ibmock/fault/values.c */
#include <stdlib.h>

#include "fault/decide.h"
#include "fault/schedule.h"
#include "trace/log.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void expect_round_trip(const struct ibmock_rule *rule)
{
	char text[IBMOCK_RULE_SIZE];
	struct ibmock_rule again;

	ibmock_rule_explain(text, rule);
	if (ibmock_rule_parse(text, ibmock_rule_print(text, rule) - text, &again) ||
	    memcmp(rule, &again, sizeof(again)) != 0)
		abort();
}

static int exercise(const struct ibmock_rule *rule, UNUSED void *arg)
{
	struct {
		struct ibmock_entry entry;
		struct ibmock_point point;
	} one;
	struct ibmock_judge judge;
	struct ibmock_rule exact;
	uint64_t value;

	expect_round_trip(rule);
	ibmock_entry_init(&one.entry, &one.point, rule);
	ibmock_judge_init(&judge, &one.entry, 1, 2, 3);
	for (uint32_t i = 0; i < 8 && one.entry.sites; i++) {
		struct ibmock_spot spot = { __builtin_ctz(one.entry.sites), i % 2,
					    rule_get(rule, SEQ) + i / 2 };
		bool skipped = ibmock_judge_skip(&judge, spot, 1) != spot.seq;

		if (spot.site >= IBMOCK_AT_CM || spot.seq > INT64_MAX)
			spot.attempt = 0;
		if (!ibmock_judge_strikes(&judge, spot, &value))
			continue;
		if (skipped && spot.attempt == i % 2 && !rule_has(rule, AT) && !rule_has(rule, FOR))
			abort();
		ibmock_rule_exact(&exact, rule, "a name", 3, spot, value);
		expect_round_trip(&exact);
	}
	if (ibmock_rule_scheduled(rule)) {
		ibmock_schedule_exact(&exact, &one.entry, 0, "a name");
		expect_round_trip(&exact);
	}
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	ibmock_reason_set("%s", "");
	if (ibmock_rules_parse((const char *)data, size, exercise, NULL) && !*ibmock_reason())
		abort();
	return 0;
}
