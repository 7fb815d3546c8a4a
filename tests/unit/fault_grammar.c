/* SPDX-License-Identifier: BSD-3-Clause */
/* Rules as text: what is accepted, how it is printed, and what a mistake is told. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <cmocka.h>

#include "fault/book.h"
#include "fault/chaos.h"
#include "trace/log.h"

static int append(const struct ibmock_rule *rule, void *text)
{
	char one[IBMOCK_RULE_SIZE];

	ibmock_rule_print(one, rule);
	sprintf(strchr(text, 0), "%s%s", *(char *)text ? "|" : "", one);
	return 0;
}

static const char *canonical(const char *text)
{
	static char printed[4 * IBMOCK_RULE_SIZE];

	*printed = 0;
	return ibmock_rules_parse(text, strlen(text), append, printed) ? ibmock_reason() : printed;
}

static void canonical_text_stays(UNUSED void **state)
{
	static const char *const rules[] = {
		"drop rate=1% qp=ud",
		"drop rate=100% packet=ack from=mock1",
		"drop proc=client qpi=2 seq=17",
		"reorder rate=20% window=8",
		"port-down dev=mock0 after=5000 for=200ms",
		"corrupt rate=100ppm op=write",
		"fail call=ibv_reg_mr nth=3 errno=ENOMEM",
		"qpn-reuse",
		"drop rate=0.001ppm enter=0.1% leave=25% size=4096- attempt=0-3 rto=real",
		"delay completion=send,recv at=1.5s for=10ms every=2s time=1.001us jitter=0us",
		"event type=GID_CHANGE dev=mock0,mock15 count=2 every=1000",
		"error status=RETRY_EXC_ERR proc=a%20b%3B%23%25 peer=Server",
	};

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		assert_string_equal(canonical(rules[i]), rules[i]);
}

static void spellings_agree(UNUSED void **state)
{
	static const char *const pairs[][2] = {
		{ "drop rate=10", "drop rate=10ppm" },
		{ "drop rate=0.001%", "drop rate=10ppm" },
		{ "drop rate=10000", "drop rate=1%" },
		{ "drop rate=33.333333333333333333333333%", "drop rate=33.3333333%" },
		{ "drop rate=.5%", "drop rate=0.5%" },
		{ "DROP\tQP=UD,Rc  Rate=250PPM", "drop rate=250ppm qp=rc,ud" },
		{ "drop size=-1K", "drop size=0-1024" },
		{ "drop size=1.5MiB", "drop size=1572864" },
		{ "drop at=0 for=2m", "drop at=0us for=120s" },
		{ "error status=ibv_wc_rem_op_err", "error status=REM_OP_ERR" },
		{ "event type=IBV_EVENT_QP_FATAL", "event type=QP_FATAL" },
		{ "", "" },
		{ " ;; \n# drop; nonsense\n", "" },
		{ "\xef\xbb\xbf"
		  "drop\r\n\r\n\treorder # why\r\nrnr;duplicate",
		  "drop|reorder|rnr|duplicate" },
		{ "# ibmock record, format 1\r\ndrop seq=1", "drop seq=1" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		assert_string_equal(canonical(pairs[i][0]), pairs[i][1]);
}

static void mistakes_are_named(UNUSED void **state)
{
	static const char *const pairs[][2] = {
		{ "dorp", "did you mean drop?" },
		{ "explode", "it takes drop, rnr, delay" },
		{ "drop rat=1%", "did you mean rate?" },
		{ "drop window=3", "drop has no key 'window'" },
		{ "drop 1%", "expected key=value, not '1%'" },
		{ "drop rate=", "expected a rate" },
		{ "drop rate=101%", "expected a rate" },
		{ "drop rate=-1", "expected a rate" },
		{ "drop rate=1e3", "expected a rate" },
		{ "drop rate=0.0001", "expected a rate" },
		{ "drop rate=1% rate=2%", "rate is given twice" },
		{ "drop nth=0", "whole number from 1" },
		{ "drop seq=18446744073709551616", "whole number from 0" },
		{ "drop at=5", "with its unit" },
		{ "drop size=9-1", "expected a number or a range" },
		{ "drop size=-", "expected a number or a range" },
		{ "drop qp=rc,", "qp has no value ''" },
		{ "drop dev=mlx5_0", "it takes mock0" },
		{ "drop proc=", "expected a name" },
		{ "drop proc=a%00", "expected a name" },
		{ "drop seq=1 rate=1%", "seq does not go with rate" },
		{ "drop after=1 at=1s", "after does not go with at" },
		{ "drop burst=4", "burst needs rate=" },
		{ "drop rate=90% burst=2", "cannot lose that much" },
		{ "drop enter=1%", "enter needs leave=" },
		{ "drop every=1s", "every needs for=" },
		{ "port-down every=100", "every needs for=" },
		{ "port-down every=1s for=1s", "every must be longer" },
		{ "event type=SM_CHANGE every=1us", "at least 1ms" },
		{ "event type=SM_CHANGE qpi=1", "concerns no QP" },
		{ "corrupt packet=ack", "does not apply to packet=ack" },
		{ "error", "error needs status=" },
		{ "error status=SUCCESS", "status has no value" },
		{ "error status=RETRY_EXC_ERR qp=ud", "never reports RETRY_EXC_ERR" },
		{ "fail call=ibv_regmr", "did you mean ibv_reg_mr?" },
		{ "fail call=ibv_post_send errno=EBUSY", "it takes ENOMEM, EINVAL" },
		{ "drop\n\ndrop \x01", "line 3: a rule cannot hold the control character 0x01" },
		{ "# ibmock record, format 2\ndrop", "the record has format 2" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		if (!strstr(canonical(pairs[i][0]), pairs[i][1]))
			fail_msg("'%s' gave '%s'", pairs[i][0], canonical(pairs[i][0]));
}

static void every_errno_of_a_call_has_a_name(UNUSED void **state)
{
	for (const struct ibmock_word *call = ibmock_rule_keys[IBMOCK_KEY_CALL].words; call->name; call++) {
		for (const int *err = call->errnos; *err; err++) {
			const struct ibmock_word *word = ibmock_rule_keys[IBMOCK_KEY_ERRNO].words;

			while (word->name && word->value != *err)
				word++;
			assert_non_null(word->name);
		}
	}
}

static void the_longest_rule_fits(UNUSED void **state)
{
	struct ibmock_rule rule = { .given = (1ULL << IBMOCK_RULE_KEYS) - 1 };
	char text[4 * IBMOCK_RULE_SIZE];

	memset(rule.proc, ' ', sizeof(rule.proc));
	memset(rule.peer, ' ', sizeof(rule.peer));
	for (size_t key = 0; key < IBMOCK_RULE_KEYS; key++)
		rule.value[key] = ibmock_rule_keys[key].type == IBMOCK_VALUE_WORD ? 0 : UINT64_MAX - 1;
	assert_in_range(ibmock_rule_explain(text, &rule) - text, 1, IBMOCK_RULE_SIZE - 64);
}

static void endless_input_is_refused(UNUSED void **state)
{
	struct ibmock_draft draft = { 0 };

	assert_int_not_equal(ibmock_rules_parse_source("@/dev/zero", ibmock_draft_add, &draft), 0);
	assert_string_equal(ibmock_reason(), "/dev/zero:1: a line is at most 131072 bytes long");
	assert_int_not_equal(ibmock_rules_parse_source("@/", ibmock_draft_add, &draft), 0);
	assert_string_equal(ibmock_reason(), "/: Is a directory");
}

static int append_listed(const struct ibmock_rule *rule, UNUSED uint64_t fired, void *text)
{
	return append(rule, text);
}

static struct ibmock_book *book_of(const char *text)
{
	struct ibmock_draft draft = { 0 };

	assert_int_equal(ibmock_rules_parse(text, strlen(text), ibmock_draft_add, &draft), 0);
	return ibmock_draft_bind(&draft);
}

static void books_ignore_order_and_repeats(UNUSED void **state)
{
	struct ibmock_book *a =
		book_of("delay qpi=1 seq=9 time=2ms; drop; delay qpi=1 seq=3 time=1ms; port-down");
	struct ibmock_book *b = book_of("drop; delay qpi=1 seq=3 time=1ms; port-down; drop;"
					"delay qpi=1 seq=9 time=2ms; delay qpi=1 seq=9 time=2ms");
	struct ibmock_book *c =
		book_of("delay qpi=1 seq=9 time=3ms; drop; delay qpi=1 seq=3 time=1ms; port-down");
	char text[IBMOCK_RULE_SIZE] = "";

	assert_int_equal(a->size, b->size);
	assert_memory_equal(a, b, a->size);
	assert_int_not_equal(a->digest, c->digest);
	assert_int_equal(a->count, 3);
	assert_true(ibmock_book_sound(a, a->size));
	assert_false(ibmock_book_sound(a, a->size - 1));
	ibmock_book_each(a, append_listed, text);
	assert_string_equal(text, "port-down|drop|delay qpi=1 seq=3 time=1ms|delay qpi=1 seq=9 time=2ms");
	free(a);
	free(b);
	free(c);
}

static int check_chaos(const struct ibmock_rule *rule, void *actions)
{
	char text[IBMOCK_RULE_SIZE];

	ibmock_rule_print(text, rule);
	assert_string_equal(canonical(text), text);
	*(uint32_t *)actions |= BIT(rule->action);
	return 0;
}

static void chaos_picks_only_survivable_actions(UNUSED void **state)
{
	uint32_t all = 0;

	for (uint64_t seed = 0; seed < 2000; seed++) {
		uint32_t actions = 0;

		assert_int_equal(ibmock_chaos(seed, check_chaos, &actions), 0);
		assert_int_not_equal(actions, 0);
		all |= actions;
	}
	assert_int_equal(all, BIT(IBMOCK_DO_DROP) | BIT(IBMOCK_DO_DELAY) | BIT(IBMOCK_DO_DUPLICATE) |
				      BIT(IBMOCK_DO_REORDER) | BIT(IBMOCK_DO_QPN_REUSE));
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(canonical_text_stays),
		cmocka_unit_test(spellings_agree),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(every_errno_of_a_call_has_a_name),
		cmocka_unit_test(the_longest_rule_fits),
		cmocka_unit_test(endless_input_is_refused),
		cmocka_unit_test(books_ignore_order_and_repeats),
		cmocka_unit_test(chaos_picks_only_survivable_actions),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
