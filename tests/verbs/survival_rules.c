/* SPDX-License-Identifier: BSD-3-Clause */
/* Rule files, however they were saved and however long they are, lose the packets that they name. */
#include "support/support.h"

#define RULES 1000000U

static FILE *new_rule_file(void)
{
	char *setting;

	require(asprintf(&setting, "@%s/%s.rules", must(getenv("TEST_TMP")), getenv("IBMOCK_FABRIC")) > 0);
	setenv("IBMOCK_FAULTS", lasting(setting), 1);
	setenv("IBMOCK_NAME", "sender", 1);
	return must(fopen(setting + 1, "w"));
}

/* Of the first datagrams, each whose number is a multiple of the period is lost, and no other. */
static void expect_losses(uint32_t datagrams, uint32_t period)
{
	struct pair p = PAIR(.one_cq = true);
	struct ibv_wc wc;

	post_recv(p.b, .length = 64);
	for (uint32_t i = 0; i < datagrams; i++) {
		post(p.a, SEND_WITH_IMM, .length = 8, .imm = i);
		expect_ok(p.a, SQ);
		if (i % period == 0)
			continue;
		assert_int_equal(expect_ok(p.b, RQ).imm_data, i);
		post_recv(p.b, .length = 64);
	}
	assert_false(wait_wc(p.b, RQ, &wc, QUIET_MS));
}

static const struct saving {
	const char *name, *text;
} savings[] = {
	{ "plain", "drop qpi=0 seq=0\ndrop qpi=0 seq=3\n" },
	{ "crlf", "drop qpi=0 seq=0\r\ndrop qpi=0 seq=3\r\n" },
	{ "tabs", "\tdrop\tqpi=0\t\tseq=0\t\ndrop \tqpi=0 seq=3 \n" },
	{ "blank lines", "\n\r\ndrop qpi=0 seq=0\n \t\n# drop seq=1\r\n\ndrop qpi=0 seq=3\n\n" },
	{ "no final newline", "drop qpi=0 seq=0\ndrop qpi=0 seq=3" },
	{ "capitals", "DROP QPI=0 Seq=0\nDrop qpi=0 SEQ=3\n" },
};

static void a_file_reads_the_same(void)
{
	FILE *file = new_rule_file();

	fputs(((const struct saving *)this_case.row)->text, file);
	require(!fclose(file));
	expect_losses(6, 3);
}

/* A search through the rules for each packet would take hours. */
static void a_million_rules_replay(void)
{
	uint32_t period = long_run() ? 20 : 2;
	FILE *file = new_rule_file();

	/* Out of order: the factor has no divisor in common with their number. */
	for (uint64_t i = 0; i < RULES; i++)
		fprintf(file, "drop proc=sender qpi=0 seq=%u\n", (uint32_t)(i * 7919 % RULES) * period);
	require(!fclose(file));
	expect_losses(RULES * period / (sanitized() ? 20 : 1), period);
}

static const struct test_case cases[] = {
	CASE(a_file_reads_the_same, .on = UD, ROWS(savings)),
	CASE(a_million_rules_replay, .on = UD),
};

RUN_CASES(cases)
