/* SPDX-License-Identifier: BSD-3-Clause */
/* Loss, retries and timers, as a plain verbs program measures them. */
#include <signal.h>
#include <ibmock.h>

#include "support/support.h"

#define DATAGRAMS 20000

struct losses {
	const char *seed;
	bool lost[DATAGRAMS];
};

static void send_datagrams(struct ep *ep, void *arg)
{
	for (uint32_t first = *(uint32_t *)arg, i = first; i < first + 50; i++) {
		post(ep, SEND_WITH_IMM, .length = 8, .imm = i);
		expect_ok(ep, SQ);
	}
}

static void measure(int fd, void *arg)
{
	struct losses *losses = arg;
	struct ibv_wc wc;
	struct pair p;

	setenv("IBMOCK_SEED", losses->seed, 1);
	setenv("IBMOCK_NAME", "sender", 1);
	p.b = ep_open(OPTS(.host = host_start(this_case.peer)));
	setenv("IBMOCK_NAME", "receiver", 1);
	p.a = ep_open(OPTS());
	ep_connect(p.a, p.b->self);
	ep_connect(p.b, p.a->self);
	memset(losses->lost, true, sizeof(losses->lost));
	for (uint32_t first = 0; first < DATAGRAMS; first += 50) {
		while (!try_recv(p.a, RECV(.length = 64)))
			continue;
		ep_call(p.b, send_datagrams, &first, sizeof(first));
		while (wait_wc(p.a, RQ, &wc, first + 50 < DATAGRAMS ? 0 : QUIET_MS)) {
			require(wc.status == IBV_WC_SUCCESS && losses->lost[wc.imm_data]);
			losses->lost[wc.imm_data] = false;
		}
	}
	tell(fd, losses->lost, sizeof(losses->lost));
}

static size_t count_losses(struct losses *losses, const char *rate, const char *seed)
{
	struct child child;
	size_t count = 0;

	setenv("IBMOCK_DROP_RATE", rate, 1);
	losses->seed = seed;
	child = child_start(measure, losses);
	hear(child.fd, losses->lost, sizeof(losses->lost));
	child_finish(child);
	for (size_t i = 0; i < DATAGRAMS; i++)
		count += losses->lost[i];
	return count;
}

/* Each range is five standard deviations to either side. */
static void the_loss_is_what_was_asked_for(void)
{
	static struct losses losses;

	assert_int_equal(count_losses(&losses, "0", "1"), 0);
	assert_in_range(count_losses(&losses, "10000", "1"), 130, 270);
	assert_in_range(count_losses(&losses, "5%", "1"), 846, 1154);
	assert_int_equal(count_losses(&losses, "100%", "1"), DATAGRAMS);
}

static void the_seed_decides_which_packets_are_lost(void)
{
	static struct losses first, again, other;

	count_losses(&first, "2%", "7");
	count_losses(&again, "2%", "7");
	count_losses(&other, "2%", "8");
	assert_memory_equal(first.lost, again.lost, DATAGRAMS);
	assert_memory_not_equal(first.lost, other.lost, DATAGRAMS);
}

static uint64_t counter(const char *name)
{
	uint64_t value;

	assert_int_equal(ibmock_counter(IBMOCK_SCOPE_FABRIC, NULL, name, &value), 0);
	return value;
}

static void rc_delivers_once_and_in_order(void)
{
	enum {
		BATCH = 20,
		SLOT = 8 * KIB,
		SUM = BATCH * SLOT
	};
	uint64_t random = 1, adds = 0;
	struct pair p;

	setenv("IBMOCK_DROP_RATE", "5%", 1);
	setenv("IBMOCK_REORDER_RATE", "10%", 1);
	p = PAIR(.psn = 0xffff00);
	for (uint32_t first = 1; first < 600; first += BATCH) {
		size_t lengths[BATCH];

		for (uint32_t i = 0; i < BATCH; i++) {
			lengths[i] = random_below(&random, i % 2 ? 40 : SLOT);
			fill(p.a, i * SLOT, lengths[i], first + i);
			post_recv(p.b, .offset = i * SLOT, .length = SLOT);
			post(p.a, SEND_WITH_IMM, .offset = i * SLOT, .length = lengths[i], .imm = first + i,
			     .flags = 0);
			post(p.a, ATOMIC_FETCH_AND_ADD, .id = first + i, .offset = SUM + 8 * i, .length = 8,
			     .remote = SUM, .compare_add = 1);
		}
		for (uint32_t i = 0; i < BATCH; i++) {
			assert_int_equal(expect_ok(p.a, SQ).wr_id, first + i);
			assert_int_equal(peek(p.a, SUM + 8 * i), adds++);
			assert_int_equal(expect_ok(p.b, RQ).imm_data, first + i);
			expect_data(p.b, i * SLOT, lengths[i], first + i);
		}
	}
	expect_no_wc(p.b, RQ);
	assert_int_equal(peek(p.b, SUM), adds);
	assert_true(counter("retransmits") > 100);
}

static void uc_loses_whole_messages(void)
{
	uint32_t arrived = 0;
	struct ibv_wc wc;
	struct pair p;

	setenv("IBMOCK_DROP_RATE", "5%", 1);
	p = PAIR();
	post_recv(p.b, .id = 0, .length = 8 * KIB);
	for (uint32_t i = 1; i <= 500; i++) {
		fill(p.a, 0, 8 * KIB, i);
		post(p.a, SEND_WITH_IMM, .length = 8 * KIB, .imm = i);
		expect_ok(p.a, SQ);
		if (!wait_wc(p.b, RQ, &wc, 0))
			continue;
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.wr_id, arrived++);
		expect_data(p.b, 0, 8 * KIB, wc.imm_data);
		post_recv(p.b, .id = arrived, .length = 8 * KIB);
	}
	/* Eight packets each: 0.95^8 of 500 is 332. */
	assert_in_range(arrived, 279, 385);
}

static void a_message_can_arrive_and_still_fail(void)
{
	struct pair p;

	setenv("IBMOCK_FAULTS", "drop rate=100% packet=ack", 1);
	p = PAIR(.timeout = 8);
	post_recv(p.b, .length = 8);
	post_recv(p.b, .length = 8);
	post(p.a, SEND, .length = 8);
	expect_wc(p.a, SQ, IBV_WC_RETRY_EXC_ERR);
	expect_ok(p.b, RQ);
	expect_no_wc(p.b, RQ);
}

static uint64_t ms_until(struct ep *ep, enum ibv_wc_status status)
{
	uint64_t start = now_ms();

	post(ep, SEND, .length = 8);
	expect_wc(ep, SQ, status);
	return now_ms() - start + 1;
}

static void a_killed_peer_is_waited_for_in_full(void)
{
	struct pair p = PAIR(.timeout = 12, .retry_cnt = 3);

	expect_delivery(p.a, p.b);
	post_recv(p.b, .length = 8);
	child_kill(*p.b->opts.host);
	/* Four attempts of 4.096 us * 2^12. */
	assert_true(ms_until(p.a, IBV_WC_RETRY_EXC_ERR) >= 67);
	assert_int_equal(counter("retransmits"), 3);
}

static void the_time_scale_shortens_the_wait(void)
{
	struct pair p;

	/* Eight attempts of 17 s would be past any deadline here. */
	setenv("IBMOCK_TIME_SCALE", "0.0002", 1);
	p = PAIR(.timeout = 22);
	ep_destroy_qp(p.b);
	assert_true(ms_until(p.a, IBV_WC_RETRY_EXC_ERR) >= 27);
}

static void timeout_zero_never_expires(void)
{
	struct pair p = PAIR(.timeout = 0, .retry_cnt = 0);
	struct ibv_wc wc;

	ep_destroy_qp(p.b);
	post(p.a, SEND, .length = 8);
	assert_false(wait_wc(p.a, SQ, &wc, 100));
}

static void the_responder_sets_the_rnr_delay(void)
{
	/* Code 22 is 20.48 ms. */
	struct pair p = pair_open(OPTS(.rnr_retry = 3), OPTS(.min_rnr_timer = 22));

	assert_true(ms_until(p.a, IBV_WC_RNR_RETRY_EXC_ERR) >= 61);
}

static void rnr_retry_seven_is_endless_and_spends_no_other_retry(void)
{
	struct pair p = PAIR(.timeout = 8, .retry_cnt = 0);
	struct ibv_wc wc;

	post(p.a, SEND, .length = 8);
	assert_false(wait_wc(p.a, SQ, &wc, 100));
	post_recv(p.b, .length = 8);
	expect_ok(p.a, SQ);
}

static void a_short_flap_is_survived(void)
{
	struct pair p = pair_open(OPTS(.timeout = 17), OPTS(.device = 1));

	fill(p.a, 0, 8, 1);
	assert_int_equal(ibmock_port_down("mock1"), 0);
	post(p.a, RDMA_WRITE, .length = 8);
	expect_no_wc(p.a, SQ);
	expect_zeros(p.b, 0, 8);
	assert_int_equal(ibmock_port_up("mock1"), 0);
	expect_ok(p.a, SQ);
	expect_data(p.b, 0, 8, 1);
}

static void a_stopped_peer_still_answers(void)
{
	struct pair p = PAIR();

	fill(p.a, 0, 64 * KIB, 1);
	post_recv(p.b, .offset = 100 * KIB, .length = 8);
	post_recv(p.b, .offset = 128 * KIB, .length = 64 * KIB);
	child_stop(*p.b->opts.host);
	post(p.a, SEND, .length = 8, .flags = 0);
	post(p.a, SEND, .length = 64 * KIB, .flags = 0);
	post(p.a, RDMA_WRITE, .length = 64 * KIB, .flags = 0);
	post(p.a, ATOMIC_FETCH_AND_ADD, .offset = 200 * KIB, .length = 8, .remote = 200 * KIB, .flags = 0);
	post(p.a, RDMA_READ, .offset = 64 * KIB, .length = 64 * KIB);
	expect_ok(p.a, SQ);
	expect_data(p.a, 64 * KIB, 64 * KIB, 1);
	kill(p.b->opts.host->pid, SIGCONT);
	expect_ok(p.b, RQ);
	expect_ok(p.b, RQ);
	expect_data(p.b, 128 * KIB, 64 * KIB, 1);
}

static const struct test_case cases[] = {
	CASE(the_loss_is_what_was_asked_for, .on = UC | UD, .peer = PROCESS),
	CASE(the_seed_decides_which_packets_are_lost, .on = UD, BOTH),
	CASE(rc_delivers_once_and_in_order, BOTH),
	CASE(uc_loses_whole_messages, .on = UC, BOTH),
	CASE(a_message_can_arrive_and_still_fail, BOTH),
	CASE(a_killed_peer_is_waited_for_in_full, .peer = PROCESS),
	CASE(the_time_scale_shortens_the_wait),
	CASE(timeout_zero_never_expires),
	CASE(the_responder_sets_the_rnr_delay, BOTH),
	CASE(rnr_retry_seven_is_endless_and_spends_no_other_retry, BOTH),
	CASE(a_short_flap_is_survived, .peer = PROCESS),
	CASE(a_stopped_peer_still_answers, .peer = PROCESS),
};

RUN_CASES(cases)
