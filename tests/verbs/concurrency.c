/* SPDX-License-Identifier: BSD-3-Clause */
/* Threads and processes that use the adapter at the same time. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "support/support.h"

#define THREADS 4
#define SLOTS 64
#define SLOT (2 * KIB)

static uint32_t messages(void)
{
	return long_run() ? 500000 : 3000;
}

static void run_threads(void *(*run)(void *), struct ep **eps, pthread_t *threads)
{
	for (int i = 0; i < THREADS; i++)
		require(!pthread_create(&threads[i], NULL, run, eps[i]));
}

static void join_threads(pthread_t *threads)
{
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

/* A thread may reap another's completion, so each posts from memory that never changes. */
static void *produce(void *ep)
{
	for (uint32_t i = 0; i < messages(); i++) {
		post(ep, SEND_WITH_IMM, .length = i % 3 ? 8 : SLOT, .imm = i);
		expect_ok(ep, SQ);
	}
	return NULL;
}

static atomic_uint consumed;
static _Atomic uint64_t sum;

static void *consume(void *arg)
{
	struct ep *ep = arg;
	struct ibv_wc wc;

	while (consumed < THREADS * messages()) {
		if (!wait_wc(ep, RQ, &wc, 5))
			continue;
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		expect_data(ep, wc.wr_id * SLOT, wc.byte_len, 1);
		fill(ep, wc.wr_id * SLOT, wc.byte_len, 0);
		post_recv(ep, .id = wc.wr_id, .offset = wc.wr_id * SLOT, .length = SLOT);
		sum += wc.imm_data;
		consumed++;
	}
	return NULL;
}

static void exchange(struct ep **senders, struct ep *receiver)
{
	struct ep *receivers[THREADS] = { receiver, receiver, receiver, receiver };
	pthread_t producers[THREADS], consumers[THREADS];

	for (uint64_t id = 0; id < SLOTS; id++)
		post_recv(receiver, .id = id, .offset = id * SLOT, .length = SLOT);
	for (int i = 0; i < THREADS; i++)
		fill(senders[i], 0, SLOT, 1);
	run_threads(consume, receivers, consumers);
	run_threads(produce, senders, producers);
	join_threads(producers);
	join_threads(consumers);
	assert_int_equal(sum, THREADS * (uint64_t)messages() * (messages() - 1) / 2);
	expect_no_wc(receiver, RQ);
}

static void threads_share_a_queue_pair(void)
{
	struct pair p = PAIR();

	exchange((struct ep *[]){ p.a, p.a, p.a, p.a }, p.b);
}

static void threads_share_an_srq_and_a_cq(void)
{
	struct ep *owner = ep_open(OPTS(.srq = true)), *senders[THREADS];

	for (int i = 0; i < THREADS; i++)
		senders[i] = pair_open(OPTS(.share = owner), OPTS(.device = i % 2)).b;
	exchange(senders, owner);
}

static void add_up(struct ep *ep, void *unused)
{
	(void)unused;
	for (uint32_t i = 0; i < messages(); i++) {
		post(ep, ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 1);
		expect_ok(ep, SQ);
	}
}

static void *add_up_on_host(void *ep)
{
	ep_call(ep, add_up, NULL, 0);
	return NULL;
}

static void atomics_are_atomic(void)
{
	struct child *hosts[THREADS] = { host_start(PROCESS), host_start(PROCESS) };
	struct ep *target = ep_open(OPTS()), *adders[THREADS];
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		adders[i] = pair_open(OPTS(.share = target), OPTS(.host = hosts[i], .device = i % 2)).b;
	run_threads(add_up_on_host, adders, threads);
	join_threads(threads);
	assert_int_equal(peek(target, 0), THREADS * messages());
}

static void *churn(void *unused)
{
	for (uint32_t i = 0; i < messages() / 100; i++) {
		struct pair p = PAIR(.srq = i % 2, .channel = i % 3, .size = 4 * KIB);

		expect_delivery(p.a, p.b);
		ep_close(p.a);
		ep_close(p.b);
	}
	return unused;
}

static void threads_join_make_and_destroy_at_once(void)
{
	pthread_t threads[THREADS];

	run_threads(churn, (struct ep *[THREADS]){ 0 }, threads);
	join_threads(threads);
}

static void resize_under_traffic(void)
{
	struct pair p = pair_open(OPTS(.srq = true), OPTS());
	pthread_t thread;

	fill(p.b, 0, SLOT, 1);
	for (uint64_t id = 0; id < SLOTS; id++)
		post_recv(p.a, .id = id, .offset = id * SLOT, .length = SLOT);
	require(!pthread_create(&thread, NULL, produce, p.b));
	for (uint32_t i = 0; i < messages(); i++) {
		struct ibv_wc wc = expect_ok(p.a, RQ);

		assert_int_equal(wc.imm_data, i);
		assert_int_equal(wc.wr_id, i % SLOTS);
		expect_data(p.a, wc.wr_id * SLOT, wc.byte_len, 1);
		fill(p.a, wc.wr_id * SLOT, wc.byte_len, 0);
		post_recv(p.a, .id = wc.wr_id, .offset = wc.wr_id * SLOT, .length = SLOT);
		if (i % 29)
			continue;
		assert_int_equal(ibv_resize_cq(p.a->recv_cq, SLOTS + i % 500), 0);
		assert_int_equal(ibv_modify_srq(p.a->srq, &(struct ibv_srq_attr){ .max_wr = SLOTS + i % 300 },
						IBV_SRQ_MAX_WR),
				 0);
	}
	pthread_join(thread, NULL);
}

/* A signal that the program blocks must stay pending, and not go to a thread of the library. */
static void signals_stay_with_the_program(void)
{
	sigset_t blocked;
	int number;

	ep_open(OPTS());
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGTERM);
	require(!pthread_sigmask(SIG_BLOCK, &blocked, NULL));
	kill(getpid(), SIGTERM);
	require(!sigwait(&blocked, &number));
	for (number = 1; number < SIGSYS; number++) {
		struct sigaction action;

		require(!sigaction(number, NULL, &action));
		require(sanitized() || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
	}
}

static const struct test_case cases[] = {
	CASE(threads_share_a_queue_pair), CASE(threads_share_an_srq_and_a_cq, BOTH),
	CASE(atomics_are_atomic),	  CASE(threads_join_make_and_destroy_at_once, .on = RC | UD),
	CASE(resize_under_traffic, BOTH), CASE(signals_stay_with_the_program),
};

RUN_CASES(cases)
