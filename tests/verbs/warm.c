// SPDX-License-Identifier: BSD-3-Clause
/* After thousands of like requests the adapter takes its quickest ways, and every check must still hold. */
#include <pthread.h>

#include "fault_support.h"

#define ROUNDS 2200 /* until the locks have a regular */
#define WARM_PAIR(...) PAIR(.timeout = 6, __VA_ARGS__)

static struct pair warm_with_sends(struct pair p)
{
	for (int i = 0; i < ROUNDS; i++) {
		post_recv(p.b, .length = 128);
		post(p.a, SEND, .length = 8);
		expect_ok(p.a, SQ);
		expect_ok(p.b, RQ);
	}
	return p;
}

static struct pair warm_with_writes(struct pair p)
{
	for (int i = 0; i < ROUNDS; i++) {
		post(p.a, RDMA_WRITE, .length = 8, .remote = 4096);
		assert_int_equal(expect_ok(p.a, SQ).opcode, IBV_WC_RDMA_WRITE);
	}
	return p;
}

static void writes_land_whole_and_in_step(void)
{
	static const size_t sizes[] = { 1, 8, 9, 64, 1025, 5000, 16384, 16385 };
	struct pair p = warm_with_writes(WARM_PAIR());

	for (uint32_t i = 0; i < 3 * COUNT(sizes); i++) {
		size_t size = sizes[i / 3];

		fill(p.a, 0, size, i + 1);
		post(p.a, RDMA_WRITE, .length = size, .remote = 3, .pieces = size < 3 ? 1 : i % 3 + 1);
		expect_ok(p.a, SQ);
		expect_data(p.b, 3, size, i + 1);
		expect_zeros(p.b, 3 + size, 8);
	}
	assert_int_equal(ep_query(p.a).sq_psn, ep_query(p.b).rq_psn);
	expect_delivery(p.a, p.b);
}

static void close_to_writes(struct ep *ep)
{
	assert_int_equal(ep_modify(ep, (struct ibv_qp_attr){ .qp_access_flags = IBV_ACCESS_REMOTE_READ },
				   IBV_QP_ACCESS_FLAGS),
			 0);
}

static void stop(struct ep *ep)
{
	ep_move(ep, IBV_QPS_ERR);
}

static const struct refusal {
	const char *name;
	void (*change)(struct ep *target);
	enum ibv_wc_status status;
	uint32_t lkey, rkey;
	size_t remote;
} refusals[] = {
	{ "deregistered", ep_deregister, IBV_WC_REM_ACCESS_ERR },
	{ "closed", close_to_writes, IBV_WC_REM_INV_REQ_ERR },
	{ "stopped", stop, IBV_WC_RETRY_EXC_ERR },
	{ "destroyed", ep_destroy_qp, IBV_WC_RETRY_EXC_ERR },
	{ "lkey", NULL, IBV_WC_LOC_PROT_ERR, .lkey = 0xbad00 },
	{ "rkey", NULL, IBV_WC_REM_ACCESS_ERR, .rkey = 0xbad00 },
	{ "bounds", NULL, IBV_WC_REM_ACCESS_ERR, .remote = 256 * KIB - 7 },
};

static void a_write_is_refused(void)
{
	const struct refusal *row = this_case.row;
	struct pair p = warm_with_writes(WARM_PAIR());

	if (row->change)
		row->change(p.b);
	fill(p.a, 0, 8, 1);
	post(p.a, RDMA_WRITE, .length = 8, .lkey = row->lkey, .rkey = row->rkey, .remote = row->remote);
	expect_wc(p.a, SQ, row->status);
	expect_zeros(p.b, row->remote, 7);
}

/* Another QP's message is still in the inbox. */
static void a_write_stays_behind_an_earlier_payload(void)
{
	struct pair p = warm_with_writes(WARM_PAIR());
	struct pair other = pair_open(OPTS(.share = p.a), OPTS(.share = p.b, .host = p.b->opts.host));

	fill(p.a, 0, 8, 1);
	fill(p.a, 8, 8, 2);
	post_recv(other.b, .length = 8);
	post(other.a, SEND, .length = 8);
	expect_ok(other.a, SQ);
	post(p.a, RDMA_WRITE, .offset = 8, .length = 8);
	expect_ok(p.a, SQ);
	expect_ok(other.b, RQ);
	expect_data(p.b, 0, 8, 2);
}

static void queues_fill_up(void)
{
	struct pair p = warm_with_sends(WARM_PAIR());

	for (uint32_t i = 0; i < p.b->cap.max_recv_wr; i++)
		post_recv(p.b, .length = 128);
	assert_int_equal(try_recv(p.b, RECV(.length = 128)), ENOMEM);
	for (uint32_t i = 0; i < p.a->cap.max_send_wr; i++)
		post(p.a, SEND, .length = 8);
	assert_int_equal(try_post(p.a, OP(SEND, .length = 8)), ENOMEM);
}

static void a_stopped_queue_flushes_and_then_refuses_receives(void)
{
	struct pair p = warm_with_sends(WARM_PAIR());

	stop(p.b);
	post_recv(p.b, .id = 7, .length = 128);
	assert_int_equal(expect_wc(p.b, RQ, IBV_WC_WR_FLUSH_ERR).wr_id, 7);
	ep_move(p.b, IBV_QPS_RESET);
	assert_int_equal(try_recv(p.b, RECV(.length = 128)), EINVAL);
}

static void nothing_lands_in_a_deregistered_receive(void)
{
	struct pair p = warm_with_sends(WARM_PAIR());

	post_recv(p.b, .length = 128);
	ep_deregister(p.b);
	fill(p.a, 0, 8, 1);
	post(p.a, SEND, .length = 8);
	expect_wc(p.b, RQ, IBV_WC_LOC_PROT_ERR);
	expect_zeros(p.b, headroom(p.b), 8);
}

/* The sender polled the target's CQ last, so its next send takes that CQ's lock. The sanitizers watch. */
static void the_target_and_its_cq_are_gone(void)
{
	struct pair p = warm_with_sends(WARM_PAIR());

	ep_close(p.b);
	post(p.a, SEND, .length = 8);
	expect_wc(p.a, SQ, this_case.type == IBV_QPT_RC ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS);
}

static void *close_later(void *ep)
{
	ep_close(ep);
	return NULL;
}

static void another_thread_destroys_the_target_and_its_cq(void)
{
	struct pair p = warm_with_sends(WARM_PAIR());
	pthread_t thread;

	for (uint32_t i = 0; i < p.b->cap.max_recv_wr; i++)
		post_recv(p.b, .length = 128);
	require(!pthread_create(&thread, NULL, close_later, p.b));
	for (int after = 0; after < 3; after += after || !pthread_tryjoin_np(thread, NULL)) {
		post(p.a, SEND, .length = 8);
		expect_ok(p.a, SQ);
	}
}

#define TARGETS 40 /* more than a QP keeps routes for */

static void send_to(struct ep *from, struct ep *to, uint32_t seed)
{
	from->peer = to->self;
	fill(from, 0, 16, seed);
	post(from, SEND, .length = 16);
	expect_ok(from, SQ);
}

static void expect_from(struct ep *from, struct ep *to, uint32_t seed)
{
	post_recv(to, .length = 128);
	send_to(from, to, seed);
	assert_int_equal(expect_ok(to, RQ).qp_num, to->self.qpn);
	expect_data(to, headroom(to), 16, seed);
}

static void datagrams_go_to_many_in_turn(void)
{
	struct pair p = PAIR();
	struct ep *to[TARGETS];
	uint64_t state = 1, rule;

	for (int i = 0; i < TARGETS; i++) {
		to[i] = ep_open(OPTS(.host = p.b->opts.host, .size = 4 * KIB));
		ep_connect(to[i], p.a->self);
	}
	for (uint32_t seed = 1; seed < 600; seed++)
		expect_from(p.a, to[random_below(&state, seed % 2 ? 3 : TARGETS)], seed);

	/* What changes while the route is set aside counts. */
	expect_from(p.a, to[0], 1);
	expect_from(p.a, to[1], 2);
	expect_from(p.a, to[2], 3);
	assert_int_equal(ep_modify(to[0], (struct ibv_qp_attr){ .qkey = 1 }, IBV_QP_QKEY), 0);
	post_recv(to[0], .length = 128);
	send_to(p.a, to[0], 4);
	expect_no_wc(to[0], RQ);
	expect_from(p.a, to[2], 5);
	assert_int_equal(ibmock_fault_add("drop", &rule), 0);
	post_recv(to[1], .length = 128);
	send_to(p.a, to[1], 6);
	expect_no_wc(to[1], RQ);
	assert_int_equal(fired(p.a), 1);
	ep_close(p.a);
}

/* The poller is a, which can then poll without a deadline. Message id has id % 200 bytes. */
static void send_sized(struct pair p, uint32_t id)
{
	fill(p.b, 0, id % 200, id + 1);
	post_recv(p.a, .id = id, .offset = id % 1024 * 256UL, .length = 256);
	post(p.b, SEND, .length = id % 200);
	expect_ok(p.b, SQ);
}

static void a_poll_gets_all_that_it_asks_of_a_backlog(void)
{
	struct pair p = pair_open(OPTS(.depth = 1024, .cq_depth = 4096), OPTS());
	uint32_t sent = 0, taken = 0;
	struct ibv_wc wc[40];

	while (sent < 800)
		send_sized(p, sent++);
	for (uint32_t most = 1; taken < sent; most = most * 7 % COUNT(wc)) {
		int polled = ibv_poll_cq(p.a->recv_cq, (int)most, wc);

		assert_int_equal(polled, most < sent - taken ? most : sent - taken);
		for (int i = 0; i < polled; i++, taken++) {
			assert_int_equal(wc[i].wr_id, taken);
			expect_data(p.a, taken * 256UL + headroom(p.a), taken % 200, taken + 1);
		}
	}
}

static const struct depth {
	const char *name;
	uint32_t entries;
} depths[] = { { "20", 20 }, { "600", 600 } };

static void a_slow_poller_does_not_hide_an_overrun(void)
{
	const struct depth *row = this_case.row;
	struct pair p = pair_open(OPTS(.depth = 1024, .cq_depth = row->entries), OPTS());
	uint32_t sent = 0, taken = 0;
	struct ibv_wc wc;

	for (; sent - taken <= (uint32_t)p.a->recv_cq->cqe - 2; taken++) {
		send_sized(p, sent++);
		send_sized(p, sent++);
		assert_int_equal(ibv_poll_cq(p.a->recv_cq, 1, &wc), 1);
	}
	expect_no_event(p.a);
	send_sized(p, sent++);
	send_sized(p, sent++);
	ibv_poll_cq(p.a->recv_cq, 1, &wc);
	expect_event(p.a, IBV_EVENT_CQ_ERR);
}

static const struct test_case cases[] = {
	CASE(writes_land_whole_and_in_step, .on = RC | UC, ANYWHERE),
	CASE(a_write_is_refused, BOTH, ROWS(refusals)),
	CASE(a_write_stays_behind_an_earlier_payload, .peer = PROCESS),
	CASE(queues_fill_up, .on = RC | UD, BOTH),
	CASE(a_stopped_queue_flushes_and_then_refuses_receives, .on = RC | UD),
	CASE(nothing_lands_in_a_deregistered_receive, .on = RC | UD, BOTH),
	CASE(the_target_and_its_cq_are_gone, .on = RC | UD),
	CASE(another_thread_destroys_the_target_and_its_cq, .on = UC | UD),
	CASE(datagrams_go_to_many_in_turn, .on = UD, BOTH),
	CASE(a_poll_gets_all_that_it_asks_of_a_backlog, .on = RC | UD, .peer = PROCESS),
	CASE(a_slow_poller_does_not_hide_an_overrun, .peer = PROCESS, ROWS(depths)),
};

RUN_CASES(cases)
