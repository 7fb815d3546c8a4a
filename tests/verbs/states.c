/* SPDX-License-Identifier: BSD-3-Clause */
/* The queue pair's state machine: transitions, their attributes, and what each state does with work. */
#include "support/support.h"

#define ALTERNATE (IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE)

static struct ep *looped(struct ep_opts opts)
{
	struct ep *ep = ep_open(opts);

	ep->peer = ep->self;
	return ep;
}

static void bring_to(struct ep *ep, enum ibv_qp_state state)
{
	ep_move(ep, IBV_QPS_RESET);
	for (enum ibv_qp_state next = IBV_QPS_INIT; next <= state && next <= IBV_QPS_SQD; next++)
		ep_move(ep, next);
	if (state == IBV_QPS_ERR)
		ep_move(ep, state);
}

static void only_the_specified_transitions_exist(void)
{
	static const unsigned int next[IBV_QPS_UNKNOWN] = {
		[IBV_QPS_RESET] = 1 << IBV_QPS_INIT,
		[IBV_QPS_INIT] = 1 << IBV_QPS_INIT | 1 << IBV_QPS_RTR | 1 << IBV_QPS_ERR,
		[IBV_QPS_RTR] = 1 << IBV_QPS_RTS | 1 << IBV_QPS_ERR,
		[IBV_QPS_RTS] = 1 << IBV_QPS_RTS | 1 << IBV_QPS_SQD | 1 << IBV_QPS_ERR,
		[IBV_QPS_SQD] = 1 << IBV_QPS_RTS | 1 << IBV_QPS_SQD | 1 << IBV_QPS_ERR,
		[IBV_QPS_ERR] = 1 << IBV_QPS_ERR,
	};
	struct ep *ep = looped(OPTS());

	for (enum ibv_qp_state from = IBV_QPS_RESET; from <= IBV_QPS_ERR; from++) {
		for (enum ibv_qp_state to = IBV_QPS_RESET; to <= IBV_QPS_ERR && from != IBV_QPS_SQE; to++) {
			bool legal = to == IBV_QPS_RESET || next[from] & 1 << to;
			struct ibv_qp_attr attr;
			int mask = ep_attributes(ep, to, &attr), result;

			/* Linux has allowed this one at times, and programs that tear down try it. */
			if (from == IBV_QPS_RESET && to == IBV_QPS_ERR)
				continue;
			bring_to(ep, from);
			result = ep_modify(ep, attr, legal && to != from + 1 ? IBV_QP_STATE : mask);
			if (result != (legal ? 0 : EINVAL))
				fail_at(AT, "from state %d to %d gave %d", from, to, result);
			expect_state(ep, legal ? to : from);
			assert_int_equal(ep->qp->state, legal ? to : from);
		}
	}
}

struct edge {
	const char *name;
	enum ibv_qp_state from, to;
	int optional[IBV_QPT_UD + 1];
};

#define PER_TYPE(rc, uc, ud)                                                  \
	{                                                                     \
		[IBV_QPT_RC] = (rc), [IBV_QPT_UC] = (uc), [IBV_QPT_UD] = (ud) \
	}
#define ACCESS IBV_QP_ACCESS_FLAGS
#define PORT (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define RUNNING                                                                               \
	PER_TYPE(IBV_QP_CUR_STATE | ACCESS | IBV_QP_MIN_RNR_TIMER, IBV_QP_CUR_STATE | ACCESS, \
		 IBV_QP_CUR_STATE | IBV_QP_QKEY)

/* Table 91 of the specification, as Linux has it in qp_state_table. */
static const struct edge edges[] = {
	{ "reset to init", IBV_QPS_RESET, IBV_QPS_INIT, { 0 } },
	{ "init to init", IBV_QPS_INIT, IBV_QPS_INIT,
	  PER_TYPE(PORT | ACCESS, PORT | ACCESS, PORT | IBV_QP_QKEY) },
	{ "init to rtr", IBV_QPS_INIT, IBV_QPS_RTR,
	  PER_TYPE(IBV_QP_PKEY_INDEX | ACCESS, IBV_QP_PKEY_INDEX | ACCESS, IBV_QP_PKEY_INDEX | IBV_QP_QKEY) },
	{ "rtr to rts", IBV_QPS_RTR, IBV_QPS_RTS, RUNNING },
	{ "rts to rts", IBV_QPS_RTS, IBV_QPS_RTS, RUNNING },
	{ "rts to sqd", IBV_QPS_RTS, IBV_QPS_SQD,
	  PER_TYPE(IBV_QP_EN_SQD_ASYNC_NOTIFY, IBV_QP_EN_SQD_ASYNC_NOTIFY, IBV_QP_EN_SQD_ASYNC_NOTIFY) },
	{ "sqd to sqd", IBV_QPS_SQD, IBV_QPS_SQD,
	  PER_TYPE(PORT | IBV_QP_AV | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			   IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC | ACCESS |
			   IBV_QP_MIN_RNR_TIMER,
		   IBV_QP_AV | ACCESS | IBV_QP_PKEY_INDEX, IBV_QP_PKEY_INDEX | IBV_QP_QKEY) },
	{ "sqd to rts", IBV_QPS_SQD, IBV_QPS_RTS, RUNNING },
	{ "rts to err", IBV_QPS_RTS, IBV_QPS_ERR, { 0 } },
	{ "rts to reset", IBV_QPS_RTS, IBV_QPS_RESET, { 0 } },
};

/* Leaves out each required attribute in turn, and adds each of the others. */
static void mask_is_checked(void)
{
	const struct edge *edge = this_case.row;
	struct ep *ep = looped(OPTS());
	struct ibv_qp_attr attr;
	int required = ep_attributes(ep, edge->to, &attr);

	if (edge->to != edge->from + 1)
		required = IBV_QP_STATE;
	attr.cur_qp_state = edge->from;
	for (int bit = IBV_QP_CUR_STATE; bit <= IBV_QP_DEST_QPN; bit *= 2) {
		int expected = bit & edge->optional[this_case.type] ? 0 : EINVAL, result;

		if (bit & ALTERNATE)
			continue;
		bring_to(ep, edge->from);
		result = ep_modify(ep, attr, required ^ bit);
		if (result != expected)
			fail_at(AT, "attribute %#x gave %d", bit, result);
		expect_state(ep, result ? edge->from : edge->to);
	}
}

struct bad_value {
	const char *name;
	enum ibv_qp_state state;
	size_t offset, size;
	uint32_t value;
};

#define FIELD(state, field, value)                                             \
	{                                                                      \
#field " " #value, state, offsetof(struct ibv_qp_attr, field), \
			sizeof(((struct ibv_qp_attr *)0)->field), value        \
	}

static const struct bad_value bad_values[] = {
	FIELD(IBV_QPS_INIT, port_num, 0),
	FIELD(IBV_QPS_INIT, port_num, 2),
	FIELD(IBV_QPS_INIT, pkey_index, 0xffff),
	FIELD(IBV_QPS_INIT, qp_state, 99),
	FIELD(IBV_QPS_RTR, path_mtu, 0),
	FIELD(IBV_QPS_RTR, path_mtu, 6),
	FIELD(IBV_QPS_RTR, ah_attr.port_num, 0),
	FIELD(IBV_QPS_RTR, ah_attr.port_num, 2),
	FIELD(IBV_QPS_RTR, ah_attr.grh.sgid_index, 255),
	FIELD(IBV_QPS_RTR, max_dest_rd_atomic, 255),
	FIELD(IBV_QPS_RTS, max_rd_atomic, 255),
	FIELD(IBV_QPS_RTS, timeout, 32),
};

static void value_is_refused(void)
{
	const struct bad_value *bad = this_case.row;
	struct ep *ep = looped(OPTS(.global = true));
	struct ibv_qp_attr attr;
	int mask = ep_attributes(ep, bad->state, &attr);
	void *field = (char *)&attr + bad->offset;

	bring_to(ep, bad->state - 1);
	if (bad->size == 1)
		*(uint8_t *)field = bad->value;
	else if (bad->size == 2)
		*(uint16_t *)field = bad->value;
	else
		*(uint32_t *)field = bad->value;
	assert_int_equal(ep_modify(ep, attr, mask), EINVAL);
	expect_state(ep, bad->state - 1);
}

static void a_refused_change_changes_nothing(void)
{
	struct ep *ep = looped(OPTS());

	ep_move(ep, IBV_QPS_INIT);
	assert_int_equal(ep_modify(ep, (struct ibv_qp_attr){ .port_num = 9 }, ACCESS | IBV_QP_PORT), EINVAL);
	assert_int_equal(ep_query(ep).qp_access_flags, REMOTE_ACCESS);
}

static void query_returns_what_was_set(void)
{
	struct pair p = PAIR(.psn = 77, .timeout = 12, .retry_cnt = 5, .rnr_retry = 4, .min_rnr_timer = 13,
			     .rd_atomic = 2, .dest_rd_atomic = 8, .mtu = IBV_MTU_512,
			     .qp_access = IBV_ACCESS_REMOTE_READ, .sig_all = true);
	struct ibv_qp_attr attr = ep_query(p.a);
	struct ibv_qp_init_attr init;

	assert_int_equal(attr.cur_qp_state, IBV_QPS_RTS);
	assert_int_equal(attr.path_mtu, IBV_MTU_512);
	assert_int_equal(attr.sq_psn, 77);
	assert_int_equal(attr.rq_psn, 77);
	assert_int_equal(attr.dest_qp_num, p.b->self.qpn);
	assert_int_equal(attr.qp_access_flags, IBV_ACCESS_REMOTE_READ);
	assert_int_equal(attr.ah_attr.dlid, p.b->self.lid);
	assert_int_equal(attr.port_num, 1);
	assert_int_equal(attr.timeout, 12);
	assert_int_equal(attr.retry_cnt, 5);
	assert_int_equal(attr.rnr_retry, 4);
	assert_int_equal(attr.min_rnr_timer, 13);
	assert_int_equal(attr.max_rd_atomic, 2);
	assert_int_equal(attr.max_dest_rd_atomic, 8);
	assert_int_equal(ibv_query_qp(p.a->qp, &attr, IBV_QP_CAP, &init), 0);
	assert_memory_equal(&attr.cap, &p.a->cap, sizeof(attr.cap));
	assert_memory_equal(&init.cap, &p.a->cap, sizeof(init.cap));
	assert_ptr_equal(init.send_cq, p.a->send_cq);
	assert_ptr_equal(init.recv_cq, p.a->recv_cq);
	assert_null(init.srq);
	assert_int_equal(init.qp_type, IBV_QPT_RC);
	assert_true(init.sq_sig_all);
}

/* Programs pass lrand48() as it comes, and adapters take its low bits. */
static void a_psn_has_24_bits(void)
{
	struct pair p = PAIR(.psn = 0x7f000005);

	assert_int_equal(ep_query(p.a).sq_psn, 5);
	expect_delivery(p.a, p.b);
}

static void posting_needs_the_right_state(void)
{
	struct ep *ep = looped(OPTS());

	assert_int_equal(try_recv(ep, RECV(.length = 8)), EINVAL);
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		assert_int_equal(try_post(ep, OP(SEND, .length = 8)), EINVAL);
		ep_move(ep, state);
		post_recv(ep, .length = 8);
	}
}

static void rtr_receives_and_reports_the_first_packet(void)
{
	struct ep *b = ep_open(OPTS(.host = host_start(this_case.peer))), *a = ep_open(OPTS());

	b->peer = a->self;
	bring_to(b, IBV_QPS_RTR);
	ep_connect(a, b->self);
	expect_delivery(a, b);
	expect_delivery(a, b);
	if (this_case.type != IBV_QPT_UD)
		assert_ptr_equal(expect_event(b, IBV_EVENT_COMM_EST).element.qp, b->qp);
	expect_no_event(b);
}

static void a_peer_that_connects_late_is_reached(void)
{
	struct ep *b = ep_open(OPTS(.host = host_start(this_case.peer))), *a = ep_open(OPTS(.timeout = 17));

	ep_connect(a, b->self);
	post(a, RDMA_WRITE, .length = 8);
	expect_no_wc(a, SQ);
	ep_connect(b, a->self);
	expect_ok(a, SQ);
}

static void err_flushes_in_order(void)
{
	struct pair p = PAIR();

	for (uint64_t id = 0; id < 5; id++) {
		post_recv(p.a, .id = id, .length = 8);
		post(p.a, SEND, .id = id, .length = 8, .flags = id % 2 ? IBV_SEND_SIGNALED : 0);
	}
	ep_move(p.a, IBV_QPS_ERR);
	for (uint64_t id = 0; id < 5; id++) {
		assert_int_equal(expect_wc(p.a, SQ, IBV_WC_WR_FLUSH_ERR).wr_id, id);
		assert_int_equal(expect_wc(p.a, RQ, IBV_WC_WR_FLUSH_ERR).wr_id, id);
	}
	expect_no_event(p.a);
}

static void err_flushes_new_work(void)
{
	struct pair p = PAIR(.depth = 4);

	ep_move(p.a, IBV_QPS_ERR);
	for (uint64_t id = 0; id < 20; id++) {
		post(p.a, SEND, .id = id, .length = 8, .flags = 0);
		post_recv(p.a, .id = id, .length = 8);
		assert_int_equal(expect_wc(p.a, SQ, IBV_WC_WR_FLUSH_ERR).wr_id, id);
		assert_int_equal(expect_wc(p.a, RQ, IBV_WC_WR_FLUSH_ERR).qp_num, p.a->self.qpn);
	}
}

static void reset_discards_work_and_starts_afresh(void)
{
	struct pair p = PAIR(.depth = 4);

	for (int round = 0; round < 10; round++) {
		expect_delivery(p.a, p.b);
		post_recv(p.a, .length = 8);
		post(p.a, SEND, .length = 8, .flags = 0);
		ep_move(p.a, IBV_QPS_RESET);
		ep_move(p.b, IBV_QPS_RESET);
		ep_connect(p.a, p.b->self);
		ep_connect(p.b, p.a->self);
		expect_delivery(p.b, p.a);
	}
	expect_no_wc(p.a, SQ);
	expect_no_wc(p.b, RQ);
}

static void drain(struct ep *ep)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };

	assert_int_equal(ep_modify(ep, attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY), 0);
}

static void sqd_holds_new_sends_and_still_receives(void)
{
	struct pair p = PAIR();

	drain(p.a);
	assert_ptr_equal(expect_event(p.a, IBV_EVENT_SQ_DRAINED).element.qp, p.a->qp);
	assert_false(ep_query(p.a).sq_draining);
	post_recv(p.b, .length = 64);
	post(p.a, SEND, .length = 8);
	expect_no_wc(p.b, RQ);
	ep_move(p.a, IBV_QPS_RTS);
	expect_ok(p.a, SQ);
	expect_ok(p.b, RQ);
	ep_move(p.a, IBV_QPS_SQD);
	expect_delivery(p.b, p.a);
	expect_no_event(p.a);
}

static void sqd_finishes_what_has_begun(void)
{
	struct pair p = PAIR();

	post(p.a, SEND, .length = 8);
	expect_no_wc(p.a, SQ);
	drain(p.a);
	expect_no_event(p.a);
	assert_true(ep_query(p.a).sq_draining);
	post_recv(p.b, .length = 8);
	expect_event(p.a, IBV_EVENT_SQ_DRAINED);
	expect_ok(p.a, SQ);
}

static void sqe_still_receives_and_recovers(void)
{
	struct pair p = PAIR();

	post(p.a, SEND, .length = 8, .lkey = p.a->lkey ^ 1);
	expect_wc(p.a, SQ, IBV_WC_LOC_PROT_ERR);
	expect_state(p.a, IBV_QPS_SQE);
	expect_delivery(p.b, p.a);
	post(p.a, SEND, .length = 8);
	expect_wc(p.a, SQ, IBV_WC_WR_FLUSH_ERR);
	ep_move(p.a, IBV_QPS_RTS);
	expect_delivery(p.a, p.b);
}

static void rights_change_while_running(void)
{
	struct pair p = PAIR();

	post(p.a, RDMA_READ, .length = 8);
	expect_ok(p.a, SQ);
	assert_int_equal(ep_modify(p.b, (struct ibv_qp_attr){ 0 }, ACCESS), 0);
	post(p.a, RDMA_READ, .length = 8);
	expect_wc(p.a, SQ, IBV_WC_REM_INV_REQ_ERR);
}

static const struct test_case cases[] = {
	CASE(only_the_specified_transitions_exist, .on = RC | UC | UD),
	CASE(mask_is_checked, .on = RC | UC | UD, ROWS(edges)),
	CASE(value_is_refused, ROWS(bad_values)),
	CASE(a_refused_change_changes_nothing),
	CASE(query_returns_what_was_set),
	CASE(a_psn_has_24_bits),
	CASE(posting_needs_the_right_state, .on = RC | UC | UD),
	CASE(rtr_receives_and_reports_the_first_packet, .on = RC | UC | UD, BOTH),
	CASE(a_peer_that_connects_late_is_reached, .peer = PROCESS),
	CASE(err_flushes_in_order),
	CASE(err_flushes_new_work, .on = RC | UC | UD),
	CASE(reset_discards_work_and_starts_afresh, .on = RC | UC | UD, BOTH),
	CASE(sqd_holds_new_sends_and_still_receives, .on = RC | UC | UD, BOTH),
	CASE(sqd_finishes_what_has_begun, BOTH),
	CASE(sqe_still_receives_and_recovers, .on = UC | UD, BOTH),
	CASE(rights_change_while_running, BOTH),
};

RUN_CASES(cases)
