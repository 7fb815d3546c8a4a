/* SPDX-License-Identifier: BSD-3-Clause */
/* Processes that are killed or stopped at any instruction, and those that have to go on. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "support/support.h"

#define WORKERS 4 /* the first is stopped but never killed */
#define SLOTS 32
#define SLOT (32 * KIB)
#define WINDOW 4
#define SCRATCH ((SLOTS + WORKERS * WINDOW) * SLOT)

/* One end of a connection, as its worker offers it. A tag names both workers' lives. */
struct offer {
	_Atomic uint64_t tag, ready;
	struct address address;
};

static struct board {
	_Atomic uint32_t lives[WORKERS]; /* raised just before the worker is killed */
	_Atomic uint64_t received[WORKERS][WORKERS];
	struct offer offers[WORKERS][WORKERS];
	atomic_bool closing;
} * board;

/* A worker's own state: one SRQ and one CQ, and a QP to each of the others. */
static struct lane {
	struct ep *ep;
	uint32_t life, sent, completed, received;
	bool connected;
} lanes[WORKERS];
static struct ep *owner;
static uint32_t me, my_life;

static uint64_t tag(uint32_t first, uint32_t second)
{
	return (uint64_t)first << 32 | second;
}

static size_t length_of(uint32_t number)
{
	static const size_t lengths[] = { 8, 100, 16, SLOT, 1000, 0, 5000 };

	return lengths[number % COUNT(lengths)];
}

static void offer_slot(uint64_t slot)
{
	post_recv(owner, .id = slot, .offset = slot * SLOT, .length = SLOT);
}

static void take(const struct ibv_wc *wc)
{
	uint32_t peer = 0;
	struct lane *lane;

	while (!lanes[peer].ep || lanes[peer].ep->self.qpn != wc->qp_num)
		require(++peer < WORKERS);
	lane = &lanes[peer];
	if (wc->status != IBV_WC_SUCCESS && board->lives[peer] == lane->life && board->lives[me] == my_life &&
	    !board->closing)
		fail_at(AT, "'%s' between live workers", ibv_wc_status_str(wc->status));
	if (wc->wr_id >= SLOTS) {
		lane->completed++;
		return;
	}
	if (wc->status == IBV_WC_SUCCESS) {
		assert_int_equal(wc->imm_data, ++lane->received);
		assert_int_equal(wc->byte_len, length_of(wc->imm_data));
		expect_data(owner, wc->wr_id * SLOT, wc->byte_len, wc->imm_data);
		board->received[me][peer]++;
	}
	offer_slot(wc->wr_id);
}

static bool take_all(void)
{
	struct ibv_wc wc;
	int taken = 0;

	for (; taken < 1000 && wait_wc(owner, RQ, &wc, 0); taken++)
		take(&wc);
	return taken;
}

/* The specification's way to get back what a QP took from its SRQ. */
static void close_lane(struct lane *lane)
{
	if (!lane->ep)
		return;
	if (lane->connected) {
		struct ibv_async_event event;

		ep_move(lane->ep, IBV_QPS_ERR);
		/* A QP that failed earlier has raised its event already, and it may have been passed over. */
		while (!lane->ep->qp->qp_context) {
			require(wait_event(owner, &event, DEADLINE_MS));
			assert_int_equal(event.event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
			event.element.qp->qp_context = lane;
		}
		take_all();
	}
	ep_close(lane->ep);
	*lane = (struct lane){ 0 };
}

static void tend_lane(uint32_t peer)
{
	struct offer *mine = &board->offers[me][peer], *theirs = &board->offers[peer][me];
	struct lane *lane = &lanes[peer];
	uint32_t life = board->lives[peer];

	if (lane->life != life) {
		close_lane(lane);
		*lane = (struct lane){
			.ep = ep_open(OPTS(.share = owner, .depth = 2 * WINDOW, .timeout = 10)), .life = life
		};
		mine->tag = 0;
		mine->address = lane->ep->self;
		mine->tag = tag(my_life, life);
	}
	if (!lane->connected && theirs->tag == tag(life, my_life)) {
		struct address address = theirs->address;

		if (theirs->tag != tag(life, my_life))
			return;
		ep_connect(lane->ep, address);
		lane->connected = true;
		mine->ready = mine->tag;
	}
	while (lane->connected && theirs->ready == tag(life, my_life) &&
	       lane->sent - lane->completed < WINDOW) {
		uint32_t number = ++lane->sent;
		size_t offset = (SLOTS + peer * WINDOW + number % WINDOW) * SLOT;

		if (number % 5 == 0)
			post(lane->ep, ATOMIC_FETCH_AND_ADD, .id = SLOTS, .offset = SCRATCH + 8 * (1 + peer),
			     .length = 8, .remote = SCRATCH, .flags = 0);
		fill(owner, offset, length_of(number), number);
		post(lane->ep, SEND_WITH_IMM, .id = SLOTS, .offset = offset, .length = length_of(number),
		     .imm = number);
		if (ep_query(lane->ep).qp_state == IBV_QPS_ERR)
			break;
	}
}

/* Every receive must be back in the SRQ, whatever the dead were doing with it. */
static void count_slots(void)
{
	struct pair p = pair_open(OPTS(), OPTS(.share = owner));
	uint64_t seen = 0;

	for (int i = 0; i < SLOTS; i++) {
		post(p.a, SEND, .length = 8);
		seen |= (uint64_t)1 << expect_ok(owner, RQ).wr_id;
	}
	assert_int_equal(seen, ((uint64_t)1 << SLOTS) - 1);
}

static void work(int fd, void *arg)
{
	(void)fd;
	me = (uintptr_t)arg % WORKERS;
	my_life = (uintptr_t)arg / WORKERS;
	owner = ep_open(
		OPTS(.srq = true, .one_cq = true, .depth = SLOTS, .size = SCRATCH + KIB, .device = me % 2));
	for (uint64_t slot = 0; slot < SLOTS; slot++)
		offer_slot(slot);
	while (!board->closing) {
		for (uint32_t peer = 0; peer < WORKERS; peer++)
			if (peer != me)
				tend_lane(peer);
		if (!take_all())
			usleep(20);
	}
	for (uint32_t peer = 0; peer < WORKERS; peer++)
		close_lane(&lanes[peer]);
	count_slots();
}

static struct child start_worker(uint32_t index)
{
	return child_start(work, (void *)((uintptr_t)board->lives[index] * WORKERS + index));
}

/* Waits until each worker has heard from each of the others again. */
static void expect_progress(void)
{
	uint64_t deadline = now_ms() + DEADLINE_MS;

	for (int to = 0; to < WORKERS; to++) {
		for (int from = 0; from < WORKERS; from++) {
			uint64_t before = board->received[to][from];

			for (; from != to && board->received[to][from] == before; usleep(100))
				if (now_ms() > deadline)
					fail_at(AT, "worker %d no longer hears from worker %d", to, from);
		}
	}
}

static void count_files_as_only_member(int fd, void *unused)
{
	struct usage usage;

	(void)unused;
	ep_open(OPTS());
	usage = tree_usage(fabric_path(""));
	tell(fd, &usage.files, sizeof(usage.files));
}

static size_t files_with_one_member(void)
{
	struct child child = child_start(count_files_as_only_member, NULL);
	size_t files;

	hear(child.fd, &files, sizeof(files));
	child_finish(child);
	return files;
}

static void workers_outlive_kills_and_stops(void)
{
	size_t files = files_with_one_member();
	struct child workers[WORKERS];
	uint64_t random = 1;

	take_way();
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (uint32_t i = 0; i < WORKERS; i++)
		board->lives[i] = 1;
	for (uint32_t i = 0; i < WORKERS; i++)
		workers[i] = start_worker(i);
	for (int blow = 0; blow < (long_run() ? 10000 : 500); blow++) {
		uint32_t victim = random_below(&random, WORKERS);

		/* The others fall on workers that are still joining or connecting. */
		if (blow % 4 == 0)
			expect_progress();
		usleep(random_below(&random, 2000));
		if (!victim || random_below(&random, 2)) {
			child_stop(workers[victim]);
			usleep(random_below(&random, 2000));
			if (!victim || random_below(&random, 2)) {
				kill(workers[victim].pid, SIGCONT);
				continue;
			}
		}
		board->lives[victim]++;
		child_kill(workers[victim]);
		workers[victim] = start_worker(victim);
	}
	expect_progress();
	board->closing = true;
	for (uint32_t i = 0; i < WORKERS; i++)
		child_finish(workers[i]);
	assert_int_equal(files_with_one_member(), files);
}

/* Without process_vm_*(), each connection asks the peer for its memory and waits for the answer. */
static void ask_on(int fd, void *peer)
{
	struct ep *ep;

	refuse_process_vm();
	ep = ep_open(OPTS());
	meet(fd);
	for (;; ep_move(ep, IBV_QPS_RESET))
		ep_connect(ep, ((struct ep *)peer)->self);
}

static void a_killed_asker_leaves_no_file(void)
{
	struct ep *peer = ep_open(OPTS(.host = host_start(PROCESS)));
	size_t files = files_with_one_member();
	uint64_t deadline = now_ms() + DEADLINE_MS;
	struct child asker;

	child_stop(*peer->opts.host);
	asker = child_start(ask_on, peer);
	meet(asker.fd);
	for (child_stop(asker); tree_usage(fabric_path("")).files == files; child_stop(asker)) {
		require(now_ms() < deadline);
		kill(asker.pid, SIGCONT);
		readable(asker.fd, 1);
	}
	child_kill(asker);
	assert_int_equal(files_with_one_member(), files);
}

#define TARGET (256 * KIB)

/* Writes until it is refused, and then waits for a new connection. */
static void write_on(int fd, void *unused)
{
	struct ep *ep = ep_open(OPTS(.size = TARGET, .timeout = 1, .retry_cnt = 0));

	(void)unused;
	fill(ep, 0, TARGET, 1);
	for (uint32_t count = 0;;) {
		struct ibv_wc wc;

		ep_connect_over(ep, fd);
		do {
			post(ep, RDMA_WRITE, .length = ++count % 4 ? 4 * KIB : TARGET,
			     .pieces = 1 + count % 3);
			require(wait_wc(ep, SQ, &wc, DEADLINE_MS));
		} while (wc.status == IBV_WC_SUCCESS);
		ep_move(ep, IBV_QPS_RESET);
		meet(fd);
	}
}

static void nothing_lands_once_access_has_ended(void)
{
	uint64_t random = 1;
	struct child writer;
	struct ep *base;

	take_way();
	writer = child_start(write_on, NULL);
	base = ep_open(OPTS(.size = TARGET));
	for (int round = 0; round < (long_run() ? 10000 : 300); round++) {
		struct ep *ep = ep_open(OPTS(.share = base));
		struct ibv_mr *mr = must(ibv_reg_mr(ep->pd, ep->buf, TARGET, ALL_ACCESS));

		ep->self.rkey = mr->rkey;
		ep_connect_over(ep, writer.fd);
		usleep(100 + random_below(&random, 400));
		if (round % 4)
			child_stop(writer);
		if (round % 5 == 3)
			ep_destroy_qp(ep);
		else if (round % 5 == 4)
			ep_move(ep, IBV_QPS_RESET);
		else
			assert_int_equal(ibv_dereg_mr(mr), 0);
		memset(ep->buf, 0, TARGET);
		kill(writer.pid, SIGCONT);
		meet(writer.fd);
		expect_zeros(ep, 0, TARGET);
		if (round % 5 >= 3)
			assert_int_equal(ibv_dereg_mr(mr), 0);
		ep_close(ep);
	}
	child_kill(writer);
}

static void send_on(int fd, void *unused)
{
	struct ep *ep = ep_open(OPTS());

	(void)unused;
	ep_connect_over(ep, fd);
	for (uint32_t count = 0;; count++) {
		post(ep, SEND, .length = count % 2 ? 8 : 64 * KIB);
		expect_ok(ep, SQ);
	}
}

/* Whatever the stopped sender holds, the receiver's own calls return. */
static void a_stopped_sender_does_not_block_its_receiver(void)
{
	uint64_t random = 1;

	for (int round = 0; round < (long_run() ? 2000 : 60); round++) {
		struct child sender = child_start(send_on, NULL);
		struct ep *ep =
			ep_open(OPTS(.srq = round % 2, .channel = true, .depth = 2048, .cq_depth = 4096));
		struct ibv_wc wc;

		ep_connect_over(ep, sender.fd);
		for (int i = 0; i < 2000; i++)
			post_recv(ep, .length = 64 * KIB);
		expect_ok(ep, RQ);
		usleep(random_below(&random, 300));
		child_stop(sender);
		while (wait_wc(ep, RQ, &wc, 0))
			assert_int_equal(wc.status, IBV_WC_SUCCESS);
		post_recv(ep, .length = 64 * KIB);
		assert_int_equal(ibv_req_notify_cq(ep->recv_cq, 0), 0);
		ep_move(ep, IBV_QPS_ERR);
		ep_close(ep);
		child_kill(sender);
	}
}

/* Adds until it is told to end, and then says how often. */
static void add_on(int fd, void *unused)
{
	struct ep *ep = ep_open(OPTS());
	uint64_t count = 0;

	(void)unused;
	ep_connect_over(ep, fd);
	for (; count % 64 || !readable(fd, 0); count++) {
		post(ep, ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 1);
		expect_ok(ep, SQ);
	}
	tell(fd, &count, sizeof(count));
	hear(fd, &count, 2);
}

static void a_stopped_adder_blocks_no_other_and_adds_once(void)
{
	uint64_t random = 1, rounds = long_run() ? 10000 : 200, count;
	struct child adder;
	struct pair p;

	take_way();
	adder = child_start(add_on, NULL);
	p = pair_open(OPTS(), OPTS(.host = host_start(PROCESS)));
	ep_connect_over(ep_open(OPTS(.share = p.b)), adder.fd);
	for (uint64_t round = 0; round < rounds; round++) {
		usleep(random_below(&random, 300));
		child_stop(adder);
		post(p.a, ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 1);
		expect_ok(p.a, SQ);
		kill(adder.pid, SIGCONT);
	}
	tell(adder.fd, "", 1);
	hear(adder.fd, &count, sizeof(count));
	assert_int_equal(peek(p.b, 0), rounds + count);
	child_kill(adder);
}

static void send_datagrams(int fd, void *receiver)
{
	struct ep *ep = ep_open(OPTS());

	(void)fd;
	ep_connect(ep, ((struct ep *)receiver)->self);
	for (;;) {
		post(ep, SEND, .length = 4 * KIB);
		expect_ok(ep, SQ);
	}
}

static const char *const queues[] = { "own queue", "srq" };

static void killed_datagram_senders_take_no_receive_with_them(void)
{
	const uint64_t depth = 64;
	struct pair p = pair_open(OPTS(.srq = this_case.row == &queues[1], .depth = depth), OPTS());
	uint64_t random = 1, seen = 0;
	struct ibv_wc wc;

	for (uint64_t id = 0; id < depth; id++)
		post_recv(p.a, .id = id, .length = 8 * KIB);
	for (int round = 0; round < (long_run() ? 5000 : 150); round++) {
		struct child sender = child_start(send_datagrams, p.a);

		for (uint32_t left = 1 + random_below(&random, 200); left; left--)
			post_recv(p.a, .id = expect_ok(p.a, RQ).wr_id, .length = 8 * KIB);
		child_kill(sender);
		while (wait_wc(p.a, RQ, &wc, 0))
			post_recv(p.a, .id = wc.wr_id, .length = 8 * KIB);
	}
	for (uint64_t deadline = now_ms() + DEADLINE_MS; seen != UINT64_MAX;) {
		if (now_ms() > deadline)
			fail_at(AT, "%d receives are never used", __builtin_popcountll(~seen));
		post(p.b, SEND, .length = 8);
		expect_ok(p.b, SQ);
		if (wait_wc(p.a, RQ, &wc, QUIET_MS))
			seen |= (uint64_t)1 << wc.wr_id;
	}
}

static const struct test_case cases[] = {
	CASE(workers_outlive_kills_and_stops, ROWS(ways)),
	CASE(a_killed_asker_leaves_no_file),
	CASE(nothing_lands_once_access_has_ended, ROWS(ways)),
	CASE(a_stopped_sender_does_not_block_its_receiver),
	CASE(killed_datagram_senders_take_no_receive_with_them, .on = UD, .peer = PROCESS, ROWS(queues)),
	CASE(a_stopped_adder_blocks_no_other_and_adds_once, ROWS(ways)),
};

RUN_CASES(cases)
