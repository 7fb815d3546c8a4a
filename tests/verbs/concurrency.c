/* SPDX-License-Identifier: BSD-3-Clause */
/* Threads and processes that use the adapter at the same time. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>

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

/* With a channel, sleeps in the way that ibv_get_cq_event(3) shows; without, never leaves the core. */
static void await_receive(struct ep *ep)
{
	struct ibv_wc wc;
	struct ibv_cq *cq;
	void *context;

	while (!ibv_poll_cq(ep->recv_cq, 1, &wc)) {
		if (!ep->channel)
			continue;
		assert_int_equal(ibv_req_notify_cq(ep->recv_cq, 0), 0);
		if (ibv_poll_cq(ep->recv_cq, 1, &wc))
			break;
		require(readable(ep->channel->fd, DEADLINE_MS));
		assert_int_equal(ibv_get_cq_event(ep->channel, &cq, &context), 0);
		ibv_ack_cq_events(cq, 1);
	}
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
}

static void play(int fd, bool serves, struct ep_opts opts)
{
	struct ep *ep = ep_open(opts);

	ep_connect_over(ep, fd);
	post_recv(ep, .length = 64);
	meet(fd);
	for (uint32_t i = !serves; i < 2 * messages() + !serves; i++) {
		if (i % 2) {
			await_receive(ep);
			post_recv(ep, .length = 64);
		} else {
			post(ep, SEND, .offset = 64, .length = 8);
			expect_ok(ep, SQ);
		}
	}
}

static void play_back(int fd, void *opts)
{
	play(fd, false, *(struct ep_opts *)opts);
}

static void ping_pong(struct ep_opts opts)
{
	struct child child = child_start(play_back, &opts);

	play(child.fd, true, opts);
	child_finish(child);
}

static void no_wake_up_is_lost(void)
{
	ping_pong(OPTS(.channel = true));
}

static uint64_t cpu_us(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000 + usage.ru_utime.tv_usec +
	       usage.ru_stime.tv_usec;
}

static void two_pollers_share_one_core(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	require(!sched_setaffinity(0, sizeof(one), &one));
	ping_pong(OPTS());
	/* A poller that kept the core would use up a time slice, at least 750 us, on each message. */
	if (!sanitized())
		assert_true(cpu_us() < messages() * 500UL);
}

static void an_idle_process_does_not_wake(void)
{
	struct pair p = PAIR(.channel = true);
	struct rusage before, after;

	if (sanitized())
		skip_case("a sanitizer's own thread wakes up");
	post(p.a, SEND, .length = 8);
	post_recv(p.b, .length = 8);
	expect_ok(p.a, SQ);
	assert_false(readable(p.a->channel->fd, 200));
	getrusage(RUSAGE_SELF, &before);
	assert_false(readable(p.a->channel->fd, 1000));
	getrusage(RUSAGE_SELF, &after);
	assert_in_range(after.ru_nvcsw - before.ru_nvcsw + after.ru_nivcsw - before.ru_nivcsw, 1, 5);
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

#define RANKS 64

static void run_rank(int fd, void *arg)
{
	uint32_t rank = (uintptr_t)arg;
	struct ep *owner = ep_open(OPTS(.srq = true, .device = rank % 2)), *eps[RANKS];
	struct address addresses[RANKS];
	uint64_t heard = 0;

	for (uint32_t i = 0; i < RANKS; i++) {
		eps[i] = ep_open(OPTS(.share = owner, .depth = 4));
		addresses[i] = eps[i]->self;
		post_recv(owner, .id = i, .offset = i * SLOT, .length = SLOT);
	}
	tell(fd, addresses, sizeof(addresses));
	hear(fd, addresses, sizeof(addresses));
	for (uint32_t i = 0; i < RANKS; i++)
		ep_connect(eps[i], addresses[i]);
	fill(owner, RANKS * SLOT, SLOT, rank + 1);
	meet(fd);
	hear(fd, &heard, sizeof(heard));
	for (uint32_t i = 0; i < RANKS; i++)
		post(eps[i], SEND_WITH_IMM, .offset = RANKS * SLOT, .length = i % 2 ? 8 : SLOT, .imm = rank);
	for (uint32_t i = 0; i < RANKS; i++) {
		struct ibv_wc wc = expect_ok(owner, RQ);

		expect_ok(owner, SQ);
		assert_int_equal(wc.qp_num, eps[wc.imm_data]->self.qpn);
		expect_data(owner, wc.wr_id * SLOT, wc.byte_len, wc.imm_data + 1);
		heard |= (uint64_t)1 << wc.imm_data;
	}
	assert_int_equal(heard, UINT64_MAX);
	meet(fd);
}

static void sixty_four_processes_talk_all_to_all(void)
{
	static struct address addresses[RANKS][RANKS];
	struct child ranks[RANKS];

	for (uintptr_t i = 0; i < RANKS; i++)
		ranks[i] = child_start(run_rank, (void *)i);
	for (int i = 0; i < RANKS; i++)
		hear(ranks[i].fd, addresses[i], sizeof(addresses[i]));
	for (int i = 0; i < RANKS; i++)
		for (int peer = 0; peer < RANKS; peer++)
			tell(ranks[i].fd, &addresses[peer][i], sizeof(struct address));
	for (int i = 0; i < RANKS; i++)
		meet(ranks[i].fd);
	for (int i = 0; i < RANKS; i++)
		tell(ranks[i].fd, &(uint64_t){ 0 }, sizeof(uint64_t));
	for (int i = 0; i < RANKS; i++) {
		meet(ranks[i].fd);
		child_finish(ranks[i]);
	}
}

static const struct test_case cases[] = {
	CASE(threads_share_a_queue_pair),
	CASE(threads_share_an_srq_and_a_cq, BOTH),
	CASE(atomics_are_atomic),
	CASE(threads_join_make_and_destroy_at_once, .on = RC | UD),
	CASE(resize_under_traffic, BOTH),
	CASE(no_wake_up_is_lost, .on = RC | UD),
	CASE(two_pollers_share_one_core, .on = RC | UD),
	CASE(an_idle_process_does_not_wake, BOTH),
	CASE(signals_stay_with_the_program),
	CASE(sixty_four_processes_talk_all_to_all),
};

RUN_CASES(cases)
