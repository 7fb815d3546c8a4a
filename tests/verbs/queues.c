/* SPDX-License-Identifier: BSD-3-Clause */
/* Send, receive and shared receive queues: what may be posted, how much, and what becomes of it. */
#include "support/support.h"

static void a_send_keeps_its_slot_until_its_completion_is_polled(void)
{
	struct pair p = PAIR(.depth = 8);

	for (uint32_t i = 0; i < p.a->cap.max_send_wr; i++)
		post(p.a, RDMA_WRITE, .length = 8);
	expect_no_event(p.a);
	assert_int_equal(try_post(p.a, OP(RDMA_WRITE, .length = 8)), ENOMEM);
	expect_ok(p.a, SQ);
	post(p.a, RDMA_WRITE, .length = 8);
	assert_int_equal(try_post(p.a, OP(RDMA_WRITE, .length = 8)), ENOMEM);
}

static void unsignaled_sends_keep_theirs_until_a_later_completion(void)
{
	struct pair p = PAIR(.depth = 8);

	for (uint32_t i = 1; i < p.a->cap.max_send_wr; i++)
		post(p.a, RDMA_WRITE, .length = 8, .flags = 0);
	post(p.a, RDMA_WRITE, .length = 8);
	expect_ok(p.a, SQ);
	for (uint32_t i = 0; i < p.a->cap.max_send_wr; i++)
		post(p.a, RDMA_WRITE, .length = 8, .flags = 0);
	expect_no_wc(p.a, SQ);
	assert_int_equal(try_post(p.a, OP(RDMA_WRITE, .length = 8)), ENOMEM);
}

static void the_receive_queue_fills(void)
{
	struct pair p = PAIR(.depth = 5);

	for (uint32_t i = 0; i < p.b->cap.max_recv_wr; i++)
		post_recv(p.b, .length = 64);
	assert_int_equal(try_recv(p.b, RECV(.length = 64)), ENOMEM);
	post(p.a, SEND, .length = 8);
	expect_ok(p.b, RQ);
	post_recv(p.b, .length = 64);
}

/* Providers differ on which of the two they give. */
static bool too_big(int error)
{
	return error == EINVAL || error == ENOMEM;
}

static void oversized_requests_are_refused(void)
{
	struct pair p = PAIR();

	assert_true(too_big(try_post(p.a, OP(SEND, .length = 256, .pieces = p.a->cap.max_send_sge + 1))));
	assert_true(too_big(try_recv(p.a, RECV(.length = 256, .pieces = p.a->cap.max_recv_sge + 1))));
	assert_true(too_big(try_post(p.a, OP(SEND, .length = p.a->cap.max_inline_data + 1, .pieces = 2,
					     .flags = IBV_SEND_INLINE))));
	expect_delivery(p.a, p.b);
}

/* The table in ibv_post_send(3). */
static void opcodes_of_other_transports_are_refused(void)
{
	static const struct {
		int opcode;
		unsigned int types;
	} opcodes[] = {
		{ IBV_WR_RDMA_WRITE, RC | UC },
		{ IBV_WR_RDMA_WRITE_WITH_IMM, RC | UC },
		{ IBV_WR_RDMA_READ, RC },
		{ IBV_WR_ATOMIC_CMP_AND_SWP, RC },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, RC },
		{ IBV_WR_LOCAL_INV, RC | UC },
		{ IBV_WR_BIND_MW, RC | UC },
		{ IBV_WR_SEND_WITH_INV, RC | UC },
		{ IBV_WR_TSO },
		{ IBV_WR_DRIVER1 },
		{ 200 },
		{ -1 },
	};
	struct pair p = PAIR();

	for (size_t i = 0; i < COUNT(opcodes); i++)
		if (!(opcodes[i].types & 1U << this_case.type))
			assert_int_equal(try_post(p.a, OP(SEND, .opcode = opcodes[i].opcode, .length = 8)),
					 EINVAL);
	expect_delivery(p.a, p.b);
}

static void an_atomic_needs_eight_bytes(void)
{
	struct pair p = PAIR();

	if (try_post(p.a, OP(ATOMIC_FETCH_AND_ADD, .length = 4, .compare_add = 1)) != EINVAL)
		expect_wc(p.a, SQ, IBV_WC_LOC_LEN_ERR);
	assert_int_equal(peek(p.b, 0), 0);
}

static void a_list_stops_at_its_first_bad_request(void)
{
	struct pair p = PAIR();
	struct ibv_sge many[128] = { 0 };
	struct ibv_send_wr sends[3], *bad_send;
	struct ibv_recv_wr recvs[3], *bad_recv;

	for (int i = 0; i < 3; i++) {
		sends[i] = (struct ibv_send_wr){ .wr_id = i,
						 .next = i < 2 ? &sends[i + 1] : NULL,
						 .opcode = IBV_WR_SEND,
						 .send_flags = IBV_SEND_SIGNALED,
						 .sg_list = many,
						 .num_sge = i == 1 ? COUNT(many) : 0 };
		recvs[i] = (struct ibv_recv_wr){ .wr_id = i,
						 .next = i < 2 ? &recvs[i + 1] : NULL,
						 .sg_list = many,
						 .num_sge = sends[i].num_sge };
	}
	assert_true(too_big(ibv_post_recv(p.b->qp, recvs, &bad_recv)));
	assert_ptr_equal(bad_recv, &recvs[1]);
	assert_true(too_big(ibv_post_send(p.a->qp, sends, &bad_send)));
	assert_ptr_equal(bad_send, &sends[1]);
	assert_int_equal(expect_ok(p.a, SQ).wr_id, 0);
	assert_int_equal(expect_ok(p.b, RQ).wr_id, 0);
	expect_delivery(p.a, p.b);
}

static void a_receive_is_checked_when_it_is_used(void)
{
	struct pair p = PAIR();

	post_recv(p.b, .length = 64, .lkey = p.b->lkey ^ 1);
	expect_no_wc(p.b, RQ);
	expect_state(p.b, IBV_QPS_RTS);
}

static void a_queue_pair_goes_with_work_outstanding(void)
{
	for (int round = 0; round < 3; round++) {
		struct pair p = PAIR(.timeout = 8);

		/* One completion is left unpolled on each side, and the rest wait for a receive. */
		post_recv(p.b, .length = 8);
		for (int i = 0; i < 4; i++) {
			post_recv(p.a, .length = 8);
			post(p.a, SEND, .length = 8);
		}
		ep_close(p.a);
		post_recv(p.b, .length = 8);
		expect_ok(p.b, RQ);
		expect_no_wc(p.b, RQ);
		post(p.b, SEND, .length = 8);
		expect_wc(p.b, SQ, IBV_WC_RETRY_EXC_ERR);
		ep_close(p.b);
	}
}

/* Adapters' libraries remove them, so a program that frees its own record of the QP is safe. */
static void a_destroyed_queue_pair_leaves_no_completions(void)
{
	struct pair p = PAIR(.one_cq = true);
	struct pair gone = pair_open(OPTS(.share = p.a), OPTS(.share = p.b));

	post_recv(gone.b, .length = 8);
	post(gone.a, SEND, .length = 8);
	post(p.a, RDMA_WRITE, .id = 9, .length = 8);
	expect_no_event(p.a);
	ep_close(gone.a);
	ep_close(gone.b);
	assert_int_equal(expect_ok(p.a, SQ).wr_id, 9);
	expect_no_wc(p.a, SQ);
	expect_no_wc(p.b, RQ);
}

struct srq_change {
	struct ibv_srq_attr attr;
	int mask, result;
};

static void change_srq_here(struct ep *ep, void *arg)
{
	struct srq_change *change = arg;

	change->result = change->mask ? ibv_modify_srq(ep->srq, &change->attr, change->mask)
				      : ibv_query_srq(ep->srq, &change->attr);
}

static int modify_srq(struct ep *ep, uint32_t max_wr, uint32_t limit, int mask)
{
	struct srq_change change = { .attr = { .max_wr = max_wr, .srq_limit = limit }, .mask = mask };

	ep_call(ep, change_srq_here, &change, sizeof(change));
	return change.result;
}

static struct ibv_srq_attr query_srq(struct ep *ep)
{
	struct srq_change change = { 0 };

	ep_call(ep, change_srq_here, &change, sizeof(change));
	assert_int_equal(change.result, 0);
	return change.attr;
}

static void an_srq_serves_its_queue_pairs_in_order(void)
{
	struct pair p[3] = { pair_open(OPTS(), OPTS(.srq = true)) };

	for (int i = 1; i < 3; i++)
		p[i] = pair_open(OPTS(.device = i % 2), OPTS(.share = p[0].b));
	for (uint64_t id = 0; id < 30; id++)
		post_recv(p[0].b, .id = id, .offset = id * 4 * KIB, .length = 4 * KIB);
	for (uint64_t id = 0; id < 30; id++) {
		struct pair turn = p[id * 7 % 3];
		struct ibv_wc wc;

		fill(turn.a, 0, id * 100, id + 1);
		post(turn.a, SEND, .length = id * 100);
		expect_ok(turn.a, SQ);
		wc = expect_ok(turn.b, RQ);
		assert_int_equal(wc.wr_id, id);
		assert_int_equal(wc.qp_num, turn.b->self.qpn);
		expect_data(turn.b, id * 4 * KIB + headroom(turn.b), id * 100, id + 1);
	}
}

static void a_queue_pair_with_an_srq_has_no_receive_queue(void)
{
	struct pair p = PAIR(.srq = true);
	struct ibv_recv_wr wr = { 0 }, *bad;

	assert_int_not_equal(ibv_post_recv(p.a->qp, &wr, &bad), 0);
	assert_ptr_equal(bad, &wr);
}

static void an_empty_srq_is_not_ready(void)
{
	struct pair p = PAIR(.srq = true);

	post(p.a, SEND, .length = 8);
	expect_no_wc(p.a, SQ);
	post_recv(p.b, .length = 8);
	expect_ok(p.a, SQ);
	expect_ok(p.b, RQ);
}

static void send_and_receive(struct pair p, uint64_t id)
{
	post(p.a, SEND, .length = 8);
	expect_ok(p.a, SQ);
	assert_int_equal(expect_ok(p.b, RQ).wr_id, id);
}

static void the_srq_limit_fires_once(void)
{
	struct pair p = PAIR(.srq = true);

	for (uint64_t id = 0; id < 5; id++)
		post_recv(p.b, .id = id, .length = 64);
	assert_int_equal(modify_srq(p.b, 0, 3, IBV_SRQ_LIMIT), 0);
	send_and_receive(p, 0);
	send_and_receive(p, 1);
	expect_no_event(p.b);
	assert_int_equal(query_srq(p.b).srq_limit, 3);
	send_and_receive(p, 2);
	assert_ptr_equal(expect_event(p.b, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq, p.b->srq);
	assert_int_equal(query_srq(p.b).srq_limit, 0);
	send_and_receive(p, 3);
	expect_no_event(p.b);
}

static void an_srq_fills_and_grows(void)
{
	struct pair p = PAIR(.srq = true, .depth = 6);
	uint64_t posted = 0, taken = 0;

	for (uint32_t size = 50; size <= 5000; size *= 10) {
		while (posted - taken < query_srq(p.b).max_wr)
			post_recv(p.b, .id = posted++, .length = 64);
		assert_int_equal(try_recv(p.b, RECV(.length = 64)), ENOMEM);
		for (int i = 0; i < 3; i++)
			send_and_receive(p, taken++);
		assert_int_equal(modify_srq(p.b, size, 0, IBV_SRQ_MAX_WR), 0);
		assert_true(query_srq(p.b).max_wr >= size);
	}
	while (taken < posted)
		send_and_receive(p, taken++);
}

static void a_bad_srq_change_changes_nothing(void)
{
	struct pair p = PAIR(.srq = true);
	uint32_t size = query_srq(p.b).max_wr, most = device_limits(p.a->context).max_srq_wr;

	for (int i = 0; i < 10; i++)
		post_recv(p.b, .length = 8);
	assert_int_equal(modify_srq(p.b, 9, 0, IBV_SRQ_MAX_WR), EINVAL);
	assert_int_equal(modify_srq(p.b, 0, size + 1, IBV_SRQ_LIMIT), EINVAL);
	assert_int_equal(modify_srq(p.b, most + 1, 1, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), EINVAL);
	assert_int_equal(modify_srq(p.b, 2 * size, most, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), EINVAL);
	assert_int_equal(query_srq(p.b).max_wr, size);
	assert_int_equal(query_srq(p.b).srq_limit, 0);
}

static void err_leaves_the_srq_to_the_others(void)
{
	struct pair p = PAIR(.srq = true), other = pair_open(OPTS(), OPTS(.share = p.b));

	post_recv(p.b, .id = 1, .length = 64);
	ep_move(p.b, IBV_QPS_ERR);
	assert_ptr_equal(expect_event(p.b, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp, p.b->qp);
	expect_no_wc(p.b, RQ);
	expect_no_event(p.b);
	send_and_receive(other, 1);
}

static void a_failed_receive_ends_one_queue_pair_of_the_srq(void)
{
	struct pair p = PAIR(.srq = true), other = pair_open(OPTS(), OPTS(.share = p.b));

	post_recv(p.b, .id = 1, .length = 4);
	post_recv(p.b, .id = 2, .length = 64);
	post(p.a, SEND, .length = 8);
	expect_wc(p.a, SQ, this_case.type == IBV_QPT_RC ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_SUCCESS);
	assert_int_equal(expect_wc(p.b, RQ, IBV_WC_LOC_LEN_ERR).wr_id, 1);
	expect_event(p.b, IBV_EVENT_QP_LAST_WQE_REACHED);
	send_and_receive(other, 2);
}

/* The buffers of an SRQ are checked against its PD, not the queue pair's. */
static void an_srq_has_its_own_pd(void)
{
	struct ep *a = ep_open(OPTS()), *owner = ep_open(OPTS(.srq = true)), apart = *owner, *b;

	apart.pd = must(ibv_alloc_pd(owner->context));
	b = ep_open(OPTS(.share = &apart));
	ep_connect(a, b->self);
	ep_connect(b, a->self);
	expect_delivery(a, b);
}

static const struct test_case cases[] = {
	CASE(a_send_keeps_its_slot_until_its_completion_is_polled, .on = RC | UC),
	CASE(unsignaled_sends_keep_theirs_until_a_later_completion, .on = RC | UC),
	CASE(the_receive_queue_fills, .on = RC | UC | UD, BOTH),
	CASE(oversized_requests_are_refused, .on = RC | UC | UD),
	CASE(opcodes_of_other_transports_are_refused, .on = RC | UC | UD),
	CASE(an_atomic_needs_eight_bytes),
	CASE(a_list_stops_at_its_first_bad_request),
	CASE(a_receive_is_checked_when_it_is_used),
	CASE(a_queue_pair_goes_with_work_outstanding, BOTH),
	CASE(a_destroyed_queue_pair_leaves_no_completions, BOTH),
	CASE(an_srq_serves_its_queue_pairs_in_order, .on = RC | UD, BOTH),
	CASE(a_queue_pair_with_an_srq_has_no_receive_queue),
	CASE(an_empty_srq_is_not_ready, BOTH),
	CASE(the_srq_limit_fires_once, .on = RC | UD, BOTH),
	CASE(an_srq_fills_and_grows, .on = RC | UD, BOTH),
	CASE(a_bad_srq_change_changes_nothing),
	CASE(err_leaves_the_srq_to_the_others, .on = RC | UD, BOTH),
	CASE(a_failed_receive_ends_one_queue_pair_of_the_srq, .on = RC | UD, BOTH),
	CASE(an_srq_has_its_own_pd, .on = RC | UD),
};

RUN_CASES(cases)
