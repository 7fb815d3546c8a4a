/* SPDX-License-Identifier: BSD-3-Clause */
/* Error rules: each status, on each transport, at either end. */
#include "fault_support.h"

#define STATUS(name, sends, receives) { #name, IBV_WC_##name, sends, receives },
enum {
	SRD = 0,
	NONE = 0
};

static const struct status {
	const char *name;
	enum ibv_wc_status status;
	unsigned int on, receives_on;
} statuses[] = {
#include "fault/statuses.def"
};

static void error_ends_the_send_queue(void)
{
	const struct status *row = this_case.row;
	struct ibv_wc wc;
	struct pair pair;
	char rule[64];

	snprintf(rule, sizeof(rule), "error status=%s nth=2", row->name);
	carry(rule);
	pair = PAIR();
	send_numbered(pair, 3);
	expect_ok(pair.a, SQ);
	if (!(row->on & 1U << this_case.type)) {
		expect_ok(pair.a, SQ);
		assert_int_equal(fired(pair.a), 0);
		return;
	}
	wc = expect_wc(pair.a, SQ, row->status);
	assert_int_equal(wc.wr_id, 1);
	assert_int_equal(wc.qp_num, pair.a->self.qpn);
	assert_int_not_equal(wc.opcode, IBV_WC_SEND);
	assert_int_not_equal(wc.byte_len, 0);
	assert_int_equal(expect_wc(pair.a, SQ, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
	expect_state(pair.a, this_case.type == IBV_QPT_RC ? IBV_QPS_ERR : IBV_QPS_SQE);
	assert_string_equal(arrivals(pair.b, 1), "0");
	expect_state(pair.b, row->status >= IBV_WC_REM_INV_REQ_ERR && row->status <= IBV_WC_REM_OP_ERR
				     ? IBV_QPS_ERR
				     : IBV_QPS_RTS);
}

static void error_ends_the_receiver(void)
{
	const struct status *row = this_case.row;
	struct pair pair = PAIR();
	struct ibv_wc wc;
	char rule[64];

	snprintf(rule, sizeof(rule), "error status=%s completion=recv nth=2", row->name);
	assert_int_equal(ibmock_fault_add(rule, NULL), row->receives_on ? 0 : EINVAL);
	post_recv(pair.b, .length = GRH_BYTES);
	send_numbered(pair, 2);
	expect_ok(pair.a, SQ);
	expect_ok(pair.b, RQ);
	if (!(row->receives_on & 1U << this_case.type)) {
		expect_ok(pair.b, RQ);
		return;
	}
	expect_wc(pair.b, RQ, row->status);
	expect_wc(pair.b, RQ, IBV_WC_WR_FLUSH_ERR);
	expect_state(pair.b, IBV_QPS_ERR);
	require(wait_wc(pair.a, SQ, &wc, DEADLINE_MS));
	assert_int_equal(wc.status != IBV_WC_SUCCESS, this_case.type == IBV_QPT_RC);
}

static const struct test_case cases[] = {
	CASE(error_ends_the_send_queue, .on = RC | UC | UD, ROWS(statuses)),
	CASE(error_ends_the_receiver, .on = RC | UC | UD, BOTH, ROWS(statuses)),
};

RUN_CASES(cases)
