/* SPDX-License-Identifier: BSD-3-Clause */
/* Decisions and schedules, without a fabric. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <cmocka.h>

#include "fault/decide.h"
#include "fault/schedule.h"

#define PACKETS 1000000

struct subject {
	struct ibmock_entry entry;
	struct ibmock_point point;
	struct ibmock_judge judge;
	uint64_t value;
};

static void load(struct subject *subject, const char *text)
{
	struct ibmock_rule rule;

	assert_int_equal(ibmock_rule_parse(text, strlen(text), &rule), 0);
	ibmock_entry_init(&subject->entry, &subject->point, &rule);
	ibmock_judge_init(&subject->judge, &subject->entry, 1, 2, 3);
}

static bool strikes(struct subject *subject, uint64_t seq, uint32_t attempt)
{
	struct ibmock_spot spot = { IBMOCK_AT_DATA, attempt, seq };

	return ibmock_judge_skip(&subject->judge, spot, 1) == seq &&
	       ibmock_judge_strikes(&subject->judge, spot, &subject->value);
}

static void losses_have_the_rate_and_the_bursts_asked_for(UNUSED void **state)
{
	static const struct {
		const char *rule;
		uint64_t lost, runs; /* expected, of a million */
	} rows[] = {
		{ "drop rate=0", 0, 0 },
		{ "drop", PACKETS, 1 },
		{ "drop rate=2000", 2000, 1996 },
		{ "drop rate=30%", 300000, 210000 },
		{ "drop rate=2% burst=8", 20000, 2500 },
		{ "drop rate=50% burst=1", 500000, 500000 },
		{ "drop enter=1% leave=24%", 40000, 9600 },
		{ "drop enter=80% leave=80%", 500000, 400000 },
		{ "drop enter=1% leave=9% rate=50%", 50000, 27250 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		uint64_t lost = 0, runs = 0;
		struct subject subject;
		bool before = false;

		load(&subject, rows[i].rule);
		for (uint64_t seq = 0; seq < PACKETS; seq++) {
			bool now = strikes(&subject, seq, 0);

			lost += now;
			runs += now && !before;
			before = now;
		}
		assert_in_range(lost, rows[i].lost - rows[i].lost / 12, rows[i].lost + rows[i].lost / 12);
		assert_in_range(runs, rows[i].runs - rows[i].runs / 12, rows[i].runs + rows[i].runs / 12);
		assert_int_equal(subject.entry.fired, lost);
	}
}

static void the_order_of_asking_does_not_matter(UNUSED void **state)
{
	static const char *const rules[] = { "drop rate=10%", "drop rate=10% burst=6",
					     "drop enter=70% leave=90%" };
	static bool lost[5000];

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		struct subject subject;

		load(&subject, rules[i]);
		for (size_t seq = 0; seq < ARRAY_SIZE(lost); seq++)
			lost[seq] = strikes(&subject, seq, 0);
		for (size_t step = 0; step < ARRAY_SIZE(lost); step++) {
			size_t seq = step * 1237 % ARRAY_SIZE(lost);

			assert_int_equal(strikes(&subject, seq, 0), lost[seq]);
		}
	}
}

static void every_input_changes_the_decisions(UNUSED void **state)
{
	static const struct {
		const char *rule;
		uint64_t seed, name;
		uint32_t qpi, attempt;
	} rows[] = {
		{ "drop rate=50%", 2, 2, 3, 0 },       { "drop rate=50%", 1, 3, 3, 0 },
		{ "drop rate=50%", 1, 2, 4, 0 },       { "drop rate=50%", 1, 2, 3, 1 },
		{ "drop rate=50% qp=rc", 1, 2, 3, 0 },
	};
	struct subject base, other;

	load(&base, "drop rate=50%");
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		unsigned int same = 0;

		load(&other, rows[i].rule);
		ibmock_judge_init(&other.judge, &other.entry, rows[i].seed, rows[i].name, rows[i].qpi);
		for (uint64_t seq = 0; seq < 10000; seq++)
			same += strikes(&base, seq, 0) == strikes(&other, seq, rows[i].attempt);
		assert_in_range(same, 4800, 5200);
	}
}

static void counting_selectors(UNUSED void **state)
{
	static const char *const rows[][2] = {
		{ "drop nth=3", "..x......." },
		{ "drop nth=3 count=2", "..xx......" },
		{ "drop count=2", "xx........" },
		{ "drop every=3", "..x..x..x." },
		{ "drop nth=2 every=4", ".x...x...x" },
		{ "drop every=2 count=3", ".x.x.x...." },
		{ "drop seq=4", "....x....." },
		{ "drop seq=4 attempt=1", ".........." },
		{ "drop seq=4 attempt=0-7", "....x....." },
		{ "drop after=3", ".........." },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct subject subject;
		char seen[11] = "";

		load(&subject, rows[i][0]);
		for (uint64_t seq = 0; seq < 10; seq++)
			seen[seq] = strikes(&subject, seq, 0) ? 'x' : '.';
		assert_string_equal(seen, rows[i][1]);
	}
}

static void time_windows(UNUSED void **state)
{
	static const struct {
		const char *rule;
		bool open; /* 20 s after its start */
	} rows[] = {
		{ "drop at=1h", false },
		{ "drop at=10s", true },
		{ "drop for=10s", false },
		{ "drop for=1h", true },
		{ "drop at=1s for=10s", false },
		{ "drop at=1s for=10s every=1h", false },
		{ "drop for=17s every=18s", true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct subject subject;

		if (now_ns() < 20 * NS_PER_S)
			skip();
		load(&subject, rows[i].rule);
		subject.entry.start_ns = now_ns() - 20 * NS_PER_S;
		assert_int_equal(strikes(&subject, 0, 0), rows[i].open);
	}
}

static void jitter_spans_its_range(UNUSED void **state)
{
	uint64_t least = NEVER, most = 0;
	struct subject subject;

	load(&subject, "delay time=1ms jitter=300us");
	for (uint64_t seq = 0; seq < 10000; seq++) {
		assert_true(strikes(&subject, seq, 0));
		least = min_u64(least, subject.value);
		most = max_u64(most, subject.value);
	}
	assert_in_range(least, 700 * NS_PER_US, 705 * NS_PER_US);
	assert_in_range(most, 1295 * NS_PER_US, 1300 * NS_PER_US);
}

static void a_long_record_repeats_each_strike(UNUSED void **state)
{
	struct ibmock_draft draft = { 0 };
	struct subject original, replay;
	struct ibmock_book *book;
	struct ibmock_rule exact;

	load(&original, "corrupt rate=25%");
	for (uint64_t seq = PACKETS; seq--;) {
		if (!strikes(&original, seq, seq % 2))
			continue;
		ibmock_rule_exact(&exact, &original.entry.rule, "me", 3,
				  (struct ibmock_spot){ IBMOCK_AT_DATA, seq % 2, seq }, original.value);
		assert_int_equal(ibmock_draft_add(&exact, &draft), 0);
	}
	book = ibmock_draft_bind(&draft);
	assert_int_equal(book->count, 1);
	ibmock_judge_init(&replay.judge, book->entry, 99, 99, 3);
	for (uint64_t step = 0; step < 2 * PACKETS; step++) {
		uint64_t seq = step < PACKETS ? step : step * 7919 % PACKETS;
		bool hit = strikes(&original, seq, seq % 2);

		assert_int_equal(strikes(&replay, seq, seq % 2), hit);
		assert_true(!hit || replay.value == original.value);
		assert_false(strikes(&replay, seq, !(seq % 2)));
	}
	free(book);
}

static void schedules_take_their_steps(UNUSED void **state)
{
	static const struct {
		const char *rule;
		uint64_t ms[8]; /* of each step; then 99 */
	} rows[] = {
		{ "port-down", { 0, 99 } },
		{ "port-down at=5ms for=2ms", { 5, 7, 7, 99 } },
		{ "port-down at=5ms for=2ms lag=1ms every=10ms count=2", { 5, 7, 8, 15, 17, 18, 99 } },
		{ "event type=SM_CHANGE every=10ms count=2", { 10, 10, 10, 20, 20, 20, 99 } },
		{ "port-down after=10", { 99 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct subject subject;
		uint64_t step = 0, now = 0;

		load(&subject, rows[i].rule);
		for (; rows[i].ms[step] != 99; step++) {
			now = max_u64(now, ibmock_schedule_due_ns(&subject.entry, step));
			assert_int_equal(now, rows[i].ms[step] * NS_PER_MS);
			assert_true(ibmock_schedule_advance(&subject.entry, step, now));
			assert_false(ibmock_schedule_advance(&subject.entry, step, now));
		}
		assert_int_equal(ibmock_schedule_due_ns(&subject.entry, step), NEVER);
	}
}

static void packets_count_as_soon_as_the_port_passes_them(UNUSED void **state)
{
	struct subject subject;

	load(&subject, "port-down every=4 for=1ms");
	subject.entry.packets = 4;
	assert_true(ibmock_schedule_advance(&subject.entry, 0, 1));
	assert_true(ibmock_schedule_advance(&subject.entry, 1, 2));
	subject.entry.packets++;
	assert_true(ibmock_schedule_advance(&subject.entry, 2, 3));
	assert_int_equal(ibmock_schedule_packets_left(&subject.entry), 3);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(losses_have_the_rate_and_the_bursts_asked_for),
		cmocka_unit_test(the_order_of_asking_does_not_matter),
		cmocka_unit_test(every_input_changes_the_decisions),
		cmocka_unit_test(counting_selectors),
		cmocka_unit_test(time_windows),
		cmocka_unit_test(jitter_spans_its_range),
		cmocka_unit_test(a_long_record_repeats_each_strike),
		cmocka_unit_test(schedules_take_their_steps),
		cmocka_unit_test(packets_count_as_soon_as_the_port_passes_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
