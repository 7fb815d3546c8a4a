/* SPDX-License-Identifier: BSD-3-Clause */
/* What programs do to their own process: fork, exec, detach, close descriptors, exit, start over. */
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "support/support.h"

#define DESCRIPTORS 64 /* more than any case has open */

static void tidy_up_and_exit(int fd, void *arg)
{
	struct pair *p = arg;

	(void)fd;
	ibv_destroy_qp(p->a->qp);
	ibv_dereg_mr(p->a->mr);
	ibv_destroy_cq(p->a->recv_cq);
	ibv_destroy_comp_channel(p->a->channel);
	ibv_dealloc_pd(p->a->pd);
	ibv_close_device(p->a->context);
	exit(0);
}

/* As an atexit handler or a destructor would. */
static void a_child_cannot_destroy_what_is_its_parents(void)
{
	struct pair p = PAIR(.channel = true);

	post_recv(p.a, .length = 8);
	post(p.b, SEND, .length = 8);
	expect_ok(p.b, SQ);
	child_finish(child_start(tidy_up_and_exit, &p));
	expect_ok(p.a, RQ);
	expect_all_operations(p.a, p.b);
	expect_all_operations(p.b, p.a);
}

static void a_child_joins_afresh(void)
{
	struct pair before = PAIR(), p = pair_open(OPTS(), OPTS(.host = host_start(PROCESS)));

	expect_all_operations(p.a, p.b);
	expect_all_operations(p.b, p.a);
	expect_all_operations(before.a, before.b);
}

static void *keep_busy(void *unused)
{
	for (;;) {
		struct pair p = PAIR(.channel = true);

		expect_delivery(p.a, p.b);
		ep_close(p.a);
		ep_close(p.b);
	}
	return unused;
}

static void start_busy_threads(void)
{
	pthread_t thread;

	for (int i = 0; i < 2; i++)
		require(!pthread_create(&thread, NULL, keep_busy, NULL));
}

static void talk_to_itself(int fd, void *unused)
{
	struct pair p = PAIR();

	(void)fd, (void)unused;
	expect_delivery(p.a, p.b);
}

static void fork_while_threads_are_in_the_library(void)
{
	if (sanitized())
		skip_case("a sanitizer's own locks do not survive this");
	start_busy_threads();
	for (int i = 0; i < (long_run() ? 2000 : 50); i++)
		child_finish(child_start(talk_to_itself, NULL));
}

static void exit_among_threads(int fd, void *delay)
{
	(void)fd;
	start_busy_threads();
	usleep((uintptr_t)delay);
	exit(0);
}

static void exit_with_threads_running(void)
{
	struct pair p = PAIR();
	uint64_t random = 1;

	for (int i = 0; i < (long_run() ? 2000 : 50); i++)
		child_finish(
			child_start(exit_among_threads, (void *)(uintptr_t)random_below(&random, 10000)));
	expect_delivery(p.a, p.b);
}

static void *work_while_cancelled(void *arg)
{
	struct pair *p = arg;

	pthread_cancel(pthread_self());
	ep_connect(p->a, p->b->self);
	assert_int_equal(ibv_req_notify_cq(p->a->send_cq, 0), 0);
	post(p->a, RDMA_WRITE, .length = 64 * KIB);
	post(p->a, RDMA_WRITE, .length = 8, .lkey = p->a->lkey ^ 1);
	ep_close(ep_open(OPTS(.depth = 30000, .channel = true)));
	return NULL;
}

/* The library is not in the middle of anything when a thread ends, because it ends none. */
static void calls_that_do_not_block_are_no_cancellation_points(void)
{
	struct pair p;
	pthread_t thread;
	void *result;

	take_way();
	p.b = ep_open(OPTS(.host = host_start(PROCESS)));
	p.a = ep_open(OPTS(.channel = true));
	ep_connect(p.b, p.a->self);
	require(!pthread_create(&thread, NULL, work_while_cancelled, &p));
	pthread_join(thread, &result);
	assert_null(result);
	expect_ok(p.a, SQ);
	expect_wc(p.a, SQ, IBV_WC_LOC_PROT_ERR);
	ep_close(p.a);
}

static void *take_events(void *arg)
{
	struct ep *ep = arg;

	for (;;) {
		struct ibv_cq *cq;
		void *context;

		assert_int_equal(ibv_req_notify_cq(ep->send_cq, 0), 0);
		post(ep, RDMA_WRITE, .length = 8, .remote = 8);
		assert_int_equal(ibv_get_cq_event(ep->channel, &cq, &context), 0);
		ibv_ack_cq_events(cq, 1);
		expect_ok(ep, SQ);
	}
	return NULL;
}

/* As rping ends its CQ thread. */
static void an_event_thread_is_cancelled(void)
{
	uint64_t random = 1;

	if (sanitized())
		skip_case("a sanitizer loses track of a thread that is cancelled in a blocking call");
	for (int i = 0; i < (long_run() ? 5000 : 100); i++) {
		struct pair p = PAIR(.channel = true, .size = 4 * KIB);
		pthread_t thread;

		require(!pthread_create(&thread, NULL, take_events, p.a));
		usleep(random_below(&random, 300));
		pthread_cancel(thread);
		pthread_join(thread, NULL);
		ep_close(p.a);
		ep_close(p.b);
	}
}

static void expect_silence(struct ep *ep)
{
	post(ep, RDMA_WRITE, .length = 8);
	expect_wc(ep, SQ, IBV_WC_RETRY_EXC_ERR);
}

static void connect_and_exec(int fd, void *unused)
{
	(void)unused;
	dup2(fd, STDIN_FILENO);
	dup2(fd, STDOUT_FILENO);
	closefrom(STDERR_FILENO + 1);
	ep_connect_over(ep_open(OPTS(.channel = true)), STDIN_FILENO);
	execlp("cat", "cat", NULL);
	abort();
}

static void exec_ends_membership_and_passes_nothing_on(void)
{
	struct child child = child_start(connect_and_exec, NULL);
	struct ep *ep = ep_open(OPTS(.timeout = 8));
	char path[64];

	ep_connect_over(ep, child.fd);
	meet(child.fd); /* with cat */
	expect_silence(ep);
	snprintf(path, sizeof(path), "/proc/%d/fd", child.pid);
	assert_int_equal(tree_usage(path).files, 1 + 3);
	child_kill(child);
}

static void connect_and_detach(int fd, void *unused)
{
	struct ibv_device **list = must(ibv_get_device_list(NULL));
	struct ep *ep = ep_open(OPTS());

	(void)unused;
	ep_connect_over(ep, fd);
	require(!daemon(0, 1));
	alarm(DEADLINE_MS / 1000);
	/* The list outlives the fork, as the real library's does. */
	must(ibv_alloc_pd(must(ibv_open_device(list[0]))));
	ep = ep_open(OPTS());
	ep_connect_over(ep, fd);
	meet(fd);
}

static void a_daemon_leaves_and_joins_again(void)
{
	struct child child;
	struct ep *first, *second;

	/* daemon() also changes directory. */
	require(!chdir(must(getenv("TEST_TMP"))));
	setenv("IBMOCK_DIR", "relative", 1);
	child = child_start(connect_and_detach, NULL);
	first = ep_open(OPTS(.timeout = 8));
	second = ep_open(OPTS());
	ep_connect_over(first, child.fd);
	child_finish((struct child){ child.pid, dup(child.fd) });
	ep_connect_over(second, child.fd);
	expect_silence(first);
	post(second, RDMA_READ, .length = 64 * KIB);
	expect_ok(second, SQ);
	meet(child.fd);
}

/* The numbers go to a file of the program's own, which the library must then leave alone. */
static void descriptors_are_closed_behind_its_back(void)
{
	struct stat status;
	struct pair p;
	int first, file;

	take_way();
	p.b = ep_open(OPTS(.host = host_start(PROCESS)));
	first = p.b->opts.host->fd + 1;
	p.a = ep_open(OPTS());
	ep_connect(p.a, p.b->self);
	ep_connect(p.b, p.a->self);
	expect_all_operations(p.a, p.b);
	if (syscall(SYS_close_range, first, ~0U, 0))
		skip_case("this kernel has no close_range");
	file = memfd_create("own", 0);
	for (int fd = first; fd < DESCRIPTORS; fd++)
		require(dup2(file, fd) == fd);
	expect_all_operations(p.a, p.b);
	expect_all_operations(p.b, p.a);
	p = pair_open(OPTS(.channel = true, .cq_depth = 60000), OPTS(.host = p.b->opts.host));
	expect_all_operations(p.a, p.b);
	ep_close(p.a);
	for (int fd = first; fd < DESCRIPTORS; fd++)
		require(!fstat(fd, &status) && status.st_size == 0);
}

struct footprint {
	size_t heap, mappings, descriptors;
	struct usage disk;
};

/* glibc counts what lies in a thread's cache as in use, so each measurement starts with that full. */
static void fill_allocator_cache(void)
{
	void *volatile blocks[16];

	for (size_t size = 8; size <= KIB + 8; size += 16) {
		for (size_t i = 0; i < COUNT(blocks); i++)
			blocks[i] = malloc(size);
		for (size_t i = 0; i < COUNT(blocks); i++)
			free(blocks[i]);
	}
}

static struct footprint footprint(void)
{
	struct footprint print = { .descriptors = tree_usage("/proc/self/fd").files,
				   .disk = tree_usage(fabric_path("")) };
	FILE *maps = must(fopen("/proc/self/maps", "r"));

	for (int c; (c = getc(maps)) != EOF;)
		print.mappings += c == '\n';
	fclose(maps);
	fill_allocator_cache();
	print.heap = mallinfo2().uordblks;
	return print;
}

static void expect_no_growth(void (*cycle)(int number), int cycles)
{
	struct footprint before, after;

	/* Until the pool of resting keys is full. */
	for (int i = 0; i < MIN(cycles, 1500); i++)
		cycle(i);
	before = footprint();
	for (int i = 0; i < cycles; i++)
		cycle(i);
	after = footprint();
	/* Each margin is far less than the least that one leak in every cycle would add. */
	assert_in_range(after.descriptors, 0, before.descriptors + 4);
	assert_in_range(after.disk.files, 0, before.disk.files + 4);
	assert_in_range(after.disk.bytes, 0, before.disk.bytes + 256 * KIB);
	if (sanitized())
		return;
	assert_in_range(after.mappings, 0, before.mappings + 8);
	assert_in_range(after.heap, 0, before.heap + 2048 + cycles);
}

static void open_use_and_close(int number)
{
	struct ep *ep = ep_open(OPTS(.type = IBV_QPT_RC + number % 3, .srq = number % 6 == 0, .channel = true,
				     .size = 4 * KIB, .device = number % 2));

	ep_connect(ep, ep->self);
	expect_delivery(ep, ep);
	ep_close(ep);
}

static void opening_and_closing_leaks_nothing(void)
{
	expect_no_growth(open_use_and_close, long_run() ? 200000 : 10000);
}

static void meet_a_passing_peer(int number)
{
	struct pair p = PAIR(.channel = true);
	struct child *host = p.b->opts.host;

	expect_all_operations(p.a, p.b);
	if (number % 2)
		ep_close(p.b);
	else
		free(p.b);
	child_kill(*host);
	free(host);
	ep_close(p.a);
}

static void peers_that_come_and_go_leave_nothing(void)
{
	take_way();
	expect_no_growth(meet_a_passing_peer, long_run() ? 3000 : 100);
}

#define JOINERS 32

static void join_with_the_rest(int fd, void *gate)
{
	struct ep *ep;
	char nothing;

	close(((int *)gate)[1]);
	require(read(((int *)gate)[0], &nothing, 1) == 0);
	ep = ep_open(OPTS(.type = IBV_QPT_UD));
	ep_move(ep, IBV_QPS_INIT);
	post_recv(ep, .length = 64);
	ep_move(ep, IBV_QPS_RTR);
	tell(fd, &ep->self, sizeof(ep->self));
	expect_ok(ep, RQ);
}

static void join_a_new_fabric(int fd, void *number)
{
	struct address addresses[JOINERS];
	struct child joiners[JOINERS];
	struct ep *ep;
	char name[32];
	int gate[2];

	(void)fd;
	snprintf(name, sizeof(name), "crowd%zu", (size_t)number);
	setenv("IBMOCK_DIR", fabric_path(name), 1);
	require(!pipe(gate));
	for (int i = 0; i < JOINERS; i++)
		joiners[i] = child_start(join_with_the_rest, gate);
	close(gate[1]);
	for (int i = 0; i < JOINERS; i++)
		hear(joiners[i].fd, &addresses[i], sizeof(addresses[i]));
	ep = ep_open(OPTS(.type = IBV_QPT_UD));
	ep_connect(ep, addresses[0]);
	for (int i = 0; i < JOINERS; i++) {
		ep->peer = addresses[i];
		post(ep, SEND, .length = 8);
		child_finish(joiners[i]);
	}
	remove_tree(getenv("IBMOCK_DIR"));
}

static void thirty_two_processes_join_at_once(void)
{
	child_finish(child_start(talk_to_itself, NULL));
	for (uintptr_t round = 0; round < (long_run() ? 200 : 4); round++)
		child_finish(child_start(join_a_new_fabric, (void *)round));
}

static const struct test_case cases[] = {
	CASE(a_child_cannot_destroy_what_is_its_parents, BOTH),
	CASE(a_child_joins_afresh),
	CASE(fork_while_threads_are_in_the_library),
	CASE(exit_with_threads_running),
	CASE(calls_that_do_not_block_are_no_cancellation_points, ROWS(ways)),
	CASE(an_event_thread_is_cancelled),
	CASE(exec_ends_membership_and_passes_nothing_on),
	CASE(a_daemon_leaves_and_joins_again),
	CASE(descriptors_are_closed_behind_its_back, ROWS(ways)),
	CASE(opening_and_closing_leaks_nothing),
	CASE(peers_that_come_and_go_leave_nothing, .peer = PROCESS, ROWS(ways)),
	CASE(thirty_two_processes_join_at_once),
};

RUN_CASES(cases)
