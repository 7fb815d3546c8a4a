/* SPDX-License-Identifier: BSD-3-Clause */
/* Completion queues, their channels, and asynchronous events. The endpoint under test is a. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <ibmock.h>

#include "support/support.h"

static void arrive(struct pair p, unsigned int flags)
{
	post_recv(p.a, .length = 64);
	post(p.b, SEND, .length = 8, .flags = IBV_SEND_SIGNALED | flags);
	expect_ok(p.b, SQ);
}

static struct ibv_cq *take_cq_event(struct ep *ep)
{
	struct ibv_cq *cq;
	void *context;

	require(readable(ep->channel->fd, DEADLINE_MS));
	assert_int_equal(ibv_get_cq_event(ep->channel, &cq, &context), 0);
	assert_ptr_equal(context, cq->cq_context);
	return cq;
}

static void expect_cq_event(struct ep *ep, struct ibv_cq *cq)
{
	assert_ptr_equal(take_cq_event(ep), cq);
	ibv_ack_cq_events(cq, 1);
}

static void arm(struct ibv_cq *cq, bool solicited_only)
{
	assert_int_equal(ibv_req_notify_cq(cq, solicited_only), 0);
}

static void arming_gives_one_event(void)
{
	struct pair p = PAIR(.channel = true);

	arrive(p, 0);
	expect_ok(p.a, RQ);
	assert_false(readable(p.a->channel->fd, QUIET_MS));
	for (int round = 0; round < 3; round++) {
		arm(p.a->recv_cq, false);
		arm(p.a->recv_cq, false);
		assert_false(readable(p.a->channel->fd, 0));
		arrive(p, 0);
		arrive(p, 0);
		expect_cq_event(p.a, p.a->recv_cq);
		expect_ok(p.a, RQ);
		expect_ok(p.a, RQ);
		assert_false(readable(p.a->channel->fd, QUIET_MS));
	}
}

static const char *const armings[] = { "strict", "eager" };

static void a_completion_just_missed_counts_only_if_eager(void)
{
	const char *arming = *(const char *const *)this_case.row;
	struct pair p;

	setenv("IBMOCK_ARMING", arming, 1);
	p = PAIR(.channel = true);
	expect_no_wc(p.a, RQ);
	arrive(p, 0);
	arm(p.a->recv_cq, true);
	assert_false(readable(p.a->channel->fd, QUIET_MS));
	arm(p.a->recv_cq, false);
	if (!strcmp(arming, "eager"))
		expect_cq_event(p.a, p.a->recv_cq);
	assert_false(readable(p.a->channel->fd, QUIET_MS));
	expect_ok(p.a, RQ);
}

static void a_completion_left_unpolled_raises_no_event(void)
{
	struct pair p = PAIR(.channel = true);

	arrive(p, 0);
	arrive(p, 0);
	expect_ok(p.a, RQ);
	arm(p.a->recv_cq, false);
	assert_false(readable(p.a->channel->fd, QUIET_MS));
}

static void solicited_only_waits_for_the_flag(void)
{
	struct pair p = PAIR(.channel = true, .one_cq = true);

	arm(p.a->recv_cq, true);
	arrive(p, 0);
	post_recv(p.b, .length = 64);
	post(p.a, SEND, .length = 8, .flags = IBV_SEND_SIGNALED | IBV_SEND_SOLICITED);
	expect_ok(p.b, RQ);
	assert_false(readable(p.a->channel->fd, QUIET_MS));
	arrive(p, IBV_SEND_SOLICITED);
	expect_cq_event(p.a, p.a->recv_cq);
}

static void an_error_counts_as_solicited(void)
{
	struct pair p = PAIR(.channel = true);

	arm(p.a->recv_cq, true);
	post_recv(p.a, .length = 8);
	post(p.b, RDMA_WRITE, .length = 8, .rkey = p.a->self.rkey ^ 1);
	expect_cq_event(p.a, p.a->recv_cq);
	expect_wc(p.a, RQ, IBV_WC_WR_FLUSH_ERR);
}

/* Section 11.4.2.2: a request for the next completion is not narrowed by a later one. */
static void the_wider_request_wins(void)
{
	struct pair p = PAIR(.channel = true);

	for (int first = 0; first < 2; first++) {
		arm(p.a->recv_cq, first);
		arm(p.a->recv_cq, !first);
		arrive(p, 0);
		expect_cq_event(p.a, p.a->recv_cq);
		expect_ok(p.a, RQ);
	}
}

static void a_channel_serves_several_queues(void)
{
	struct pair p = PAIR(.channel = true);
	struct ibv_cq *first, *second;

	arm(p.a->send_cq, false);
	arm(p.a->recv_cq, false);
	arrive(p, 0);
	post(p.a, RDMA_WRITE, .length = 8);
	first = take_cq_event(p.a);
	second = take_cq_event(p.a);
	assert_ptr_not_equal(first, second);
	assert_false(readable(p.a->channel->fd, 0));
}

static void events_queue_up(void)
{
	struct pair p = PAIR(.channel = true);

	for (int i = 0; i < 5; i++) {
		arm(p.a->recv_cq, false);
		arrive(p, 0);
		expect_ok(p.a, RQ);
	}
	for (int i = 0; i < 5; i++)
		expect_cq_event(p.a, p.a->recv_cq);
	assert_false(readable(p.a->channel->fd, 0));
}

/* The retries and the failure need a timer, and the program is asleep. */
static void a_sleeping_program_is_woken_by_a_timeout(void)
{
	struct pair p = PAIR(.channel = true, .timeout = 8);

	ep_destroy_qp(p.b);
	arm(p.a->send_cq, false);
	post(p.a, SEND, .length = 8);
	expect_cq_event(p.a, p.a->send_cq);
	expect_wc(p.a, SQ, IBV_WC_RETRY_EXC_ERR);
}

static void descriptors_can_be_nonblocking(void)
{
	struct ep *ep = ep_open(OPTS(.channel = true));
	struct ibv_async_event event;
	struct ibv_cq *cq;
	void *context;

	assert_int_equal(fcntl(ep->channel->fd, F_GETFL) & O_NONBLOCK, 0);
	assert_int_equal(fcntl(ep->context->async_fd, F_GETFL) & O_NONBLOCK, 0);
	assert_int_equal(fcntl(ep->channel->fd, F_SETFL, O_NONBLOCK), 0);
	assert_int_equal(fcntl(ep->context->async_fd, F_SETFL, O_NONBLOCK), 0);
	assert_int_equal(ibv_get_cq_event(ep->channel, &cq, &context), -1);
	assert_int_equal(errno, EAGAIN);
	assert_int_equal(ibv_get_async_event(ep->context, &event), -1);
	assert_int_equal(errno, EAGAIN);
}

static void *block_for_events(void *arg)
{
	struct ep *ep = arg;
	struct ibv_async_event event;
	struct ibv_cq *cq;
	void *context;

	assert_int_equal(ibv_get_cq_event(ep->channel, &cq, &context), 0);
	assert_int_equal(ibv_get_async_event(ep->context, &event), 0);
	assert_int_equal(event.event_type, IBV_EVENT_QP_ACCESS_ERR);
	return cq;
}

static void blocking_calls_wait(void)
{
	struct pair p = PAIR(.channel = true);
	pthread_t thread;
	void *cq;

	arm(p.a->recv_cq, false);
	require(!pthread_create(&thread, NULL, block_for_events, p.a));
	expect_no_wc(p.b, SQ);
	arrive(p, 0);
	expect_no_wc(p.b, SQ);
	post(p.b, RDMA_WRITE, .length = 8, .rkey = p.a->self.rkey ^ 1);
	pthread_join(thread, &cq);
	assert_ptr_equal(cq, p.a->recv_cq);
}

static atomic_bool closed;

static void *close_endpoint(void *ep)
{
	ep_close(ep);
	closed = true;
	return NULL;
}

static pthread_t start_blocked_close(struct pair p)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, close_endpoint, p.a));
	expect_no_wc(p.b, RQ);
	assert_false(closed);
	return thread;
}

static void destroying_a_cq_waits_for_acknowledgements(void)
{
	struct pair p = PAIR(.channel = true);
	struct ibv_cq *cq = p.a->recv_cq;
	pthread_t thread;

	arm(cq, false);
	arrive(p, 0);
	take_cq_event(p.a);
	thread = start_blocked_close(p);
	ibv_ack_cq_events(cq, 1);
	pthread_join(thread, NULL);
}

static void destroying_a_qp_waits_for_acknowledgements(void)
{
	struct pair p = PAIR(.srq = true);
	struct ibv_async_event event;
	pthread_t thread;

	ep_move(p.a, IBV_QPS_ERR);
	assert_int_equal(ibv_get_async_event(p.a->context, &event), 0);
	thread = start_blocked_close(p);
	ibv_ack_async_event(&event);
	pthread_join(thread, NULL);
}

static void unread_events_go_with_their_object(void)
{
	struct pair p = PAIR(.channel = true);

	arm(p.a->recv_cq, false);
	post_recv(p.a, .length = 8);
	post(p.b, RDMA_WRITE, .length = 8, .rkey = p.a->self.rkey ^ 1);
	require(readable(p.a->context->async_fd, DEADLINE_MS));
	require(readable(p.a->channel->fd, DEADLINE_MS));
	ep_destroy_qp(p.a);
	assert_int_equal(ibv_destroy_cq(p.a->recv_cq), 0);
	assert_false(readable(p.a->context->async_fd, 0));
	assert_false(readable(p.a->channel->fd, 0));
}

static void an_event_goes_to_its_own_context(void)
{
	struct pair p = PAIR(.srq = true);

	ep_move(p.a, IBV_QPS_ERR);
	expect_no_event(p.b);
	expect_event(p.a, IBV_EVENT_QP_LAST_WQE_REACHED);
}

static void a_thousand_events_wait_to_be_read(void)
{
	struct ep *owner = ep_open(OPTS(.srq = true, .depth = 1));

	for (int i = 0; i < 1000; i++) {
		struct ep *ep = ep_open(OPTS(.share = owner, .depth = 1));

		ep_move(ep, IBV_QPS_INIT);
		ep_move(ep, IBV_QPS_ERR);
	}
	for (int i = 0; i < 1000; i++)
		expect_event(owner, IBV_EVENT_QP_LAST_WQE_REACHED);
	expect_no_event(owner);
}

static void port_events_reach_every_context_of_the_device(void)
{
	struct pair p = PAIR();
	struct ep *other = ep_open(OPTS(.device = 1));

	assert_int_equal(ibmock_port_down("mock0"), 0);
	assert_int_equal(expect_event(p.a, IBV_EVENT_PORT_ERR).element.port_num, 1);
	expect_event(p.b, IBV_EVENT_PORT_ERR);
	assert_int_equal(port_attributes(p.a->context).state, IBV_PORT_DOWN);
	assert_int_equal(ibmock_port_up("mock0"), 0);
	expect_event(p.a, IBV_EVENT_PORT_ACTIVE);
	expect_event(p.b, IBV_EVENT_PORT_ACTIVE);
	expect_no_event(other);
	expect_delivery(p.a, p.b);
}

static void poll_takes_no_more_than_asked(void)
{
	struct pair p = PAIR();
	struct ibv_wc wc[8];

	for (uint64_t id = 0; id < 5; id++)
		post(p.a, RDMA_WRITE, .id = id, .length = 8);
	expect_no_event(p.a);
	assert_int_equal(ibv_poll_cq(p.a->send_cq, 0, wc), 0);
	assert_int_equal(ibv_poll_cq(p.a->send_cq, 2, wc), 2);
	assert_int_equal(ibv_poll_cq(p.a->send_cq, 6, wc + 2), 3);
	for (uint64_t id = 0; id < 5; id++)
		assert_int_equal(wc[id].wr_id, id);
}

static void expect_overrun(struct ep *ep, struct ibv_cq *cq)
{
	struct ibv_async_event events[2];

	require(wait_event(ep, &events[0], DEADLINE_MS) && wait_event(ep, &events[1], DEADLINE_MS));
	assert_int_equal(events[0].event_type, IBV_EVENT_CQ_ERR);
	assert_ptr_equal(events[0].element.cq, cq);
	assert_int_equal(events[1].event_type, IBV_EVENT_QP_FATAL);
	assert_ptr_equal(events[1].element.qp, ep->qp);
	expect_state(ep, IBV_QPS_ERR);
}

static void receives_overrun_a_cq(void)
{
	struct pair p = pair_open(OPTS(.cq_depth = 5, .depth = 256), OPTS());

	for (int i = 0; i < p.a->recv_cq->cqe; i++)
		arrive(p, 0);
	expect_no_event(p.a);
	post_recv(p.a, .length = 64);
	post(p.b, SEND, .length = 8);
	expect_overrun(p.a, p.a->recv_cq);
}

static void sends_overrun_a_cq(void)
{
	struct pair p = PAIR(.cq_depth = 5, .depth = 256);

	for (int i = 0; i < p.a->send_cq->cqe; i++)
		post(p.a, RDMA_WRITE, .length = 8);
	expect_no_event(p.a);
	post(p.a, RDMA_WRITE, .length = 8);
	expect_overrun(p.a, p.a->send_cq);
}

static void both_directions_count_towards_an_overrun(void)
{
	struct pair p = pair_open(OPTS(.cq_depth = 6, .depth = 256, .one_cq = true), OPTS());

	arrive(p, 0);
	for (int i = 0; i < p.a->send_cq->cqe; i++)
		post(p.a, RDMA_WRITE, .length = 8);
	expect_overrun(p.a, p.a->send_cq);
}

static void resizing_keeps_completions_and_their_data(void)
{
	static const int sizes[] = { 100, 3000, 12, 4, 40 };
	struct pair p = pair_open(OPTS(.cq_depth = 4, .depth = 4096, .channel = true), OPTS());
	struct ibv_cq *cq = p.a->recv_cq;
	uint32_t sent = 0, taken = 0;

	for (size_t i = 0; i <= COUNT(sizes); i++) {
		for (; (int)(sent - taken) < cq->cqe; sent++) {
			fill(p.b, 0, 16, sent + 1);
			post_recv(p.a, .id = sent, .offset = sent % 4096 * 64, .length = 64);
			post(p.b, SEND, .length = 16);
			expect_ok(p.b, SQ);
		}
		if (i)
			expect_cq_event(p.a, cq);
		for (; sent - taken > 3; taken++) {
			assert_int_equal(expect_ok(p.a, RQ).wr_id, taken);
			expect_data(p.a, taken % 4096 * 64 + headroom(p.a), 16, taken + 1);
		}
		if (i == COUNT(sizes))
			break;
		arm(cq, false);
		assert_int_equal(ibv_resize_cq(cq, 2), EINVAL);
		assert_int_equal(ibv_resize_cq(cq, sizes[i]), 0);
		assert_true(cq->cqe >= sizes[i]);
	}
	expect_no_event(p.a);
}

static const struct test_case cases[] = {
	CASE(arming_gives_one_event, .on = RC | UC | UD, BOTH),
	CASE(a_completion_just_missed_counts_only_if_eager, BOTH, ROWS(armings)),
	CASE(a_completion_left_unpolled_raises_no_event, BOTH),
	CASE(solicited_only_waits_for_the_flag, .on = RC | UC | UD, BOTH),
	CASE(an_error_counts_as_solicited, BOTH),
	CASE(the_wider_request_wins),
	CASE(a_channel_serves_several_queues, BOTH),
	CASE(events_queue_up, BOTH),
	CASE(a_sleeping_program_is_woken_by_a_timeout, BOTH),
	CASE(descriptors_can_be_nonblocking),
	CASE(blocking_calls_wait, BOTH),
	CASE(destroying_a_cq_waits_for_acknowledgements),
	CASE(destroying_a_qp_waits_for_acknowledgements),
	CASE(unread_events_go_with_their_object, BOTH),
	CASE(an_event_goes_to_its_own_context),
	CASE(a_thousand_events_wait_to_be_read),
	CASE(port_events_reach_every_context_of_the_device, BOTH),
	CASE(poll_takes_no_more_than_asked),
	CASE(receives_overrun_a_cq, .on = RC | UD, BOTH),
	CASE(sends_overrun_a_cq),
	CASE(both_directions_count_towards_an_overrun, BOTH),
	CASE(resizing_keeps_completions_and_their_data, .on = RC | UD, BOTH),
};

RUN_CASES(cases)
