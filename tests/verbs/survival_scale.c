/* SPDX-License-Identifier: BSD-3-Clause */
/* What the library costs in CPU and memory, and progress when processes outnumber cores. */
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "support/support.h"

#define RANKS 64
#define SLOT (2 * KIB)
#define RECEIVES (2 * RANKS) /* a rank is never more than one round ahead of another */

#define MOST_EMPTY_POLLS 50000 /* a time slice has room for several times as many */

static _Thread_local uint32_t empty_polls;

/* Takes the place of the C library's, for the mock too. */
__attribute__((visibility("default"))) int sched_yield(void)
{
	empty_polls = 0;
	return syscall(SYS_sched_yield);
}

static uint32_t rallies(void)
{
	return long_run() ? 100000 : 3000;
}

/* With a channel, sleeps in the way that ibv_get_cq_event(3) shows; without, never leaves the core. */
static void await_receive(struct ep *ep)
{
	struct ibv_wc wc;
	struct ibv_cq *cq;
	void *context;

	for (empty_polls = 0; !ibv_poll_cq(ep->recv_cq, 1, &wc);) {
		require(++empty_polls < MOST_EMPTY_POLLS);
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
	for (uint32_t i = !serves; i < 2 * rallies() + !serves; i++) {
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

/* await_receive() fails if the mock lets a poller keep the core. */
static void two_pollers_share_one_core(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	require(!sched_setaffinity(0, sizeof(one), &one));
	ping_pong(OPTS());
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

static void connect_rank(int fd, struct ep *owner, struct ep **eps)
{
	struct address addresses[RANKS];

	for (uint32_t i = 0; i < RANKS; i++) {
		eps[i] = ep_open(OPTS(.share = owner, .depth = 4));
		addresses[i] = eps[i]->self;
	}
	tell(fd, addresses, sizeof(addresses));
	hear(fd, addresses, sizeof(addresses));
	for (uint32_t i = 0; i < RANKS; i++)
		ep_connect(eps[i], addresses[i]);
	meet(fd);
}

static uint32_t seed_of(uint32_t rank, uint32_t round)
{
	return 1 + round * RANKS + rank;
}

/* Each wait has a deadline, so one rank that starves fails the case. */
static void run_rank(int fd, void *arg)
{
	uint32_t rank = (uintptr_t)arg, heard[RANKS] = { 0 };
	struct ep *eps[RANKS], *owner = ep_open(OPTS(.srq = true, .device = rank % 2, .depth = RECEIVES,
						     .size = (RECEIVES + 1) * SLOT));

	for (uint32_t i = 0; i < RECEIVES; i++)
		post_recv(owner, .id = i, .offset = i * SLOT, .length = SLOT);
	connect_rank(fd, owner, eps);
	for (uint32_t round = 0; round < (long_run() ? 500 : 20); round++) {
		fill(owner, RECEIVES * SLOT, SLOT, seed_of(rank, round));
		for (uint32_t i = 0; i < RANKS; i++)
			post(eps[i], SEND_WITH_IMM, .offset = RECEIVES * SLOT,
			     .length = (i + round) % 2 ? 8 : SLOT, .imm = rank);
		for (uint32_t i = 0; i < RANKS; i++) {
			while (heard[i] <= round) {
				struct ibv_wc wc = expect_ok(owner, RQ);
				uint32_t from = wc.imm_data;

				assert_int_equal(wc.qp_num, eps[from]->self.qpn);
				expect_data(owner, wc.wr_id * SLOT, wc.byte_len,
					    seed_of(from, heard[from]++));
				post_recv(owner, .id = wc.wr_id, .offset = wc.wr_id * SLOT, .length = SLOT);
			}
			expect_ok(owner, SQ);
		}
	}
	meet(fd);
}

static void barrier(struct child *ranks)
{
	char token;

	for (int i = 0; i < RANKS; i++)
		hear(ranks[i].fd, &token, 1);
	for (int i = 0; i < RANKS; i++)
		tell(ranks[i].fd, &token, 1);
}

static void sixty_four_processes_talk_all_to_all(void)
{
	static struct address addresses[RANKS][RANKS];
	struct child ranks[RANKS];

	take_way();
	for (uintptr_t i = 0; i < RANKS; i++)
		ranks[i] = child_start(run_rank, (void *)i);
	for (int i = 0; i < RANKS; i++)
		hear(ranks[i].fd, addresses[i], sizeof(addresses[i]));
	for (int i = 0; i < RANKS; i++)
		for (int peer = 0; peer < RANKS; peer++)
			tell(ranks[i].fd, &addresses[peer][i], sizeof(struct address));
	barrier(ranks);
	barrier(ranks);
	for (int i = 0; i < RANKS; i++)
		child_finish(ranks[i]);
}

/* This process's own pages and page tables, and the fabric's files. */
static size_t memory_in_use(void)
{
	size_t bytes = access(fabric_path(""), F_OK) ? 0 : tree_usage(fabric_path("")).bytes;
	FILE *status = must(fopen("/proc/self/status", "r"));
	char line[256];

	if (sanitized())
		skip_case("a sanitizer's own memory would be counted");
	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "RssAnon:", 8) || !strncmp(line, "VmPTE:", 6))
			bytes += strtoul(strchr(line, ':') + 1, NULL, 10) * KIB;
	fclose(status);
	return bytes;
}

static struct pair small_pair(const struct ep *share)
{
	return PAIR(.share = share, .size = 4 * KIB, .depth = 1, .cq_depth = 2, .sge = 1, .max_inline = 0);
}

static void expect_cost(const char *what, size_t bytes, size_t limit)
{
	fprintf(stderr, "%s takes %zu bytes\n", what, bytes);
	assert_in_range(bytes, 1, limit - 1);
}

static void a_process_takes_under_four_mebibytes(void)
{
	size_t before = memory_in_use();
	struct pair p = small_pair(NULL);

	expect_delivery(p.a, p.b);
	expect_cost("the first process", memory_in_use() - before, 4 * MIB);
}

static void an_idle_queue_pair_takes_under_sixteen_kibibytes(void)
{
	const size_t pairs = 1000;
	struct ep *owner = small_pair(NULL).a;
	size_t before = memory_in_use();

	for (size_t i = 0; i < pairs; i++) {
		struct pair p = small_pair(owner);

		expect_delivery(p.a, p.b);
		free(p.a);
		free(p.b);
	}
	expect_cost("a queue pair", (memory_in_use() - before) / (2 * pairs), 16 * KIB);
}

static const struct test_case cases[] = {
	CASE(no_wake_up_is_lost, .on = RC | UD),
	CASE(two_pollers_share_one_core, .on = RC | UD),
	CASE(an_idle_process_does_not_wake, BOTH),
	CASE(sixty_four_processes_talk_all_to_all, ROWS(ways)),
	CASE(a_process_takes_under_four_mebibytes),
	CASE(an_idle_queue_pair_takes_under_sixteen_kibibytes, .on = RC | UD),
};

RUN_CASES(cases)
