// SPDX-License-Identifier: BSD-3-Clause
/*
 * Small programs with known traffic, known hangs and known mistakes, for the tests of what ibmock
 * shows. usage: scenes NAME [NUMBER]
 */
#include <endian.h>
#include <fcntl.h>
#include <signal.h>

#include "ibmock.h"
#include "tests/trace/scenes.h"

unsigned long number;

/* Some scenes end with their objects in use. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "detect_leaks=0";
}

void take_name(void *arg)
{
	(void)arg;
	setenv("IBMOCK_NAME", getenv("PEER_NAME") ?: "peer", 1);
}

void pair_close(struct pair pair)
{
	ep_close(pair.a);
	ep_close(pair.b);
}

static void send_one(struct pair pair, size_t length)
{
	post_recv(pair.b, .length = length + headroom(pair.b));
	post(pair.a, SEND, .length = length);
	expect_ok(pair.a, SQ);
	expect_ok(pair.b, RQ);
}

static void send_many(struct pair pair, unsigned long count)
{
	while (count--)
		send_one(pair, 100);
}

/* Says that the scene is set, and keeps it until the test closes stdin. */
static void hold(void)
{
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		;
}

static void run_op(struct pair pair, struct op op)
{
	bool receives = op.opcode >= IBV_WR_RDMA_WRITE_WITH_IMM && op.opcode <= IBV_WR_SEND_WITH_IMM;

	if (receives)
		post_recv(pair.b, .length = 8 * KIB);
	assert_int_equal(try_post(pair.a, op), 0);
	expect_ok(pair.a, SQ);
	if (receives)
		expect_ok(pair.b, RQ);
}

/* The PSNs wrap within the second message. */
static void operations(void)
{
	struct pair pair = APART(.psn = 0xfffffe);

	printf("0x%06x 0x%06x 0x%016llx 0x%08x\n", pair.a->self.qpn, pair.b->self.qpn,
	       (unsigned long long)pair.b->self.addr, pair.b->self.rkey);
	run_op(pair, OP(SEND, .length = 5, .flags = IBV_SEND_SIGNALED | IBV_SEND_SOLICITED));
	run_op(pair, OP(SEND_WITH_IMM, .length = 2500, .imm = htobe32(0x01020304)));
	run_op(pair, OP(RDMA_WRITE, .length = 2048));
	run_op(pair, OP(RDMA_WRITE_WITH_IMM, .length = 0, .imm = htobe32(0x0a0b0c0d)));
	run_op(pair, OP(RDMA_READ, .length = 3000));
	poke(pair.b, 0, 40);
	run_op(pair, OP(ATOMIC_FETCH_AND_ADD, .length = 8, .compare_add = 2));
	run_op(pair, OP(ATOMIC_CMP_AND_SWP, .length = 8, .compare_add = 42, .swap = 7));
	pair_close(pair);
}

static void unreliable(void)
{
	struct pair uc = PAIR(.type = IBV_QPT_UC), ud = PAIR(.type = IBV_QPT_UD);

	printf("0x%08x\n", ud.a->self.qpn);
	send_one(uc, 1500);
	send_one(ud, 100);
	pair_close(uc);
	pair_close(ud);
}

static void long_write(void)
{
	struct pair pair = APART(.size = number);

	run_op(pair, OP(RDMA_WRITE, .length = number));
	pair_close(pair);
}

static void long_read(void)
{
	struct pair pair = APART();

	run_op(pair, OP(RDMA_READ, .length = number));
	pair_close(pair);
}

static void sends(void)
{
	struct pair pair = pair_open(OPTS(), OPTS(.device = 1));

	send_many(pair, number);
	pair_close(pair);
}

static void ping_pong(void)
{
	struct pair pair = APART();

	for (unsigned long i = 0; i < number; i++) {
		send_one(pair, 100);
		send_one((struct pair){ pair.b, pair.a }, 100);
	}
	pair_close(pair);
}

static void killed(void)
{
	send_many(APART(), number);
	raise(SIGKILL);
}

static void no_receive(void)
{
	struct pair pair = APART(.rnr_retry = 2);

	post(pair.a, SEND, .length = 8);
	expect_wc(pair.a, SQ, IBV_WC_RNR_RETRY_EXC_ERR);
	pair_close(pair);
}

static void past_the_end(void)
{
	struct pair pair = APART(.size = 4 * KIB);

	printf("0x%x\n", pair.b->self.rkey);
	post(pair.a, RDMA_WRITE, .length = 64, .remote = 4 * KIB - 8, .id = 0x77);
	expect_wc(pair.a, SQ, IBV_WC_REM_ACCESS_ERR);
	for (int i = 0; i < 50; i++) {
		post(pair.a, RDMA_WRITE, .length = 8);
		expect_wc(pair.a, SQ, IBV_WC_WR_FLUSH_ERR);
	}
	pair_close(pair);
}

static void dead_peer(void)
{
	struct pair pair = APART(.timeout = 8, .retry_cnt = 1);

	send_one(pair, 8);
	printf("%d\n", pair.b->opts.host->pid);
	child_kill(*pair.b->opts.host);
	post(pair.a, SEND, .length = 8);
	expect_wc(pair.a, SQ, IBV_WC_RETRY_EXC_ERR);
	ep_close(pair.a);
}

static void failing_send(void)
{
	struct pair pair = APART(.timeout = 8, .retry_cnt = 1, .rnr_retry = 1);
	struct ibv_wc wc;

	post_recv(pair.b, .length = 8);
	post(pair.a, SEND, .length = 8);
	require(wait_wc(pair.a, SQ, &wc, DEADLINE_MS));
	pair_close(pair);
	exit(wc.status != IBV_WC_SUCCESS);
}

static void missing_attribute(void)
{
	struct ep *ep = ep_open(OPTS());
	struct ibv_qp_attr attr;
	int mask = ep_attributes(ep, IBV_QPS_INIT, &attr);

	for (unsigned long i = 0; i < number; i++)
		assert_int_equal(ep_modify(ep, attr, mask & ~IBV_QP_PKEY_INDEX), EINVAL);
	ep_close(ep);
}

/* The lane fails in the middle of a long run, and the traffic goes on over the other. */
static void lane_failure(void)
{
	struct pair first = PAIR(.timeout = 8, .retry_cnt = 2), second = PAIR(.device = 1);

	send_many(first, number);
	assert_int_equal(ibmock_port_down("mock0"), 0);
	post(first.a, SEND, .length = 8, .id = 0xbad);
	expect_wc(first.a, SQ, IBV_WC_RETRY_EXC_ERR);
	send_many(second, number);
	assert_int_equal(ibmock_port_up("mock0"), 0);
	pair_close(first);
	pair_close(second);
}

static void hang_without_receive(void)
{
	struct pair pair = APART(.min_rnr_timer = 20);

	send_many(pair, 5);
	for (int i = 0; i < 3; i++)
		post(pair.a, SEND, .length = 8);
	hold();
}

static void hang_on_peer(void)
{
	struct pair pair = APART(.timeout = 0);

	post_recv(pair.a, .length = 8);
	post_recv(pair.a, .length = 8);
	if (number)
		child_kill(*pair.b->opts.host);
	else
		child_stop(*pair.b->opts.host);
	if (number == 2)
		post(pair.a, SEND, .length = 8);
	hold();
}

static void hang_with_srq(void)
{
	struct pair pair = APART(.srq = true);

	send_many(pair, 5);
	for (int i = 0; i < 3; i++)
		post_recv(pair.b, .length = 8);
	hold();
}

/* Sends one message for each byte of input. */
static void on_demand(void)
{
	struct pair pair = APART();

	while (getchar() != EOF)
		send_one(pair, 100);
}

static unsigned long value_in(int fd)
{
	char text[32] = "";

	require(pread(fd, text, sizeof(text) - 1, 0) > 0);
	return strtoul(text, NULL, 10);
}

static unsigned long counter_file(const char *directory, const char *name)
{
	unsigned long value;
	char path[512];
	int fd;

	snprintf(path, sizeof(path), "%s/ports/1/%s", directory, name);
	fd = open(path, O_RDONLY);
	require(fd >= 0);
	value = value_in(fd);
	close(fd);
	return value;
}

static void counter_files(void)
{
	struct pair pair = APART();
	int kept;

	for (unsigned long sent = 1; sent <= 20; sent++) {
		send_one(pair, 2000);
		assert_int_equal(counter_file("/sys/class/infiniband/mock0", "counters/port_xmit_packets"),
				 3 * sent - 1);
		assert_int_equal(counter_file("/sys/class/infiniband/mock1", "counters/port_rcv_data"),
				 500 * sent);
		send_one(pair, 0);
		assert_int_equal(counter_file(pair.a->context->device->ibdev_path, "hw_counters/tx_packets"),
				 3 * sent);
	}
	kept = open("/sys/class/infiniband/mock0/ports/1/hw_counters/tx_bytes", O_RDONLY);
	assert_int_equal(value_in(kept), 40000);
	send_one(pair, 1);
	for (uint64_t start = now_ms(); value_in(kept) != 40001; usleep(1000))
		require(now_ms() - start < DEADLINE_MS);
	pair_close(pair);
}

static const struct scene scenes[] = {
	SCENE(operations),   SCENE(unreliable),
	SCENE(long_write),   SCENE(long_read),
	SCENE(sends),	     SCENE(ping_pong),
	SCENE(killed),	     SCENE(no_receive),
	SCENE(past_the_end), SCENE(dead_peer),
	SCENE(failing_send), SCENE(missing_attribute),
	SCENE(lane_failure), SCENE(hang_without_receive),
	SCENE(hang_on_peer), SCENE(hang_with_srq),
	SCENE(on_demand),    SCENE(counter_files),
	{ NULL, NULL },
};

static bool play(const struct scene *scene, const char *name)
{
	while (scene->name && strcmp(scene->name, name) != 0)
		scene++;
	if (scene->name)
		scene->play();
	return scene->name;
}

int main(int argc, char **argv)
{
	number = argc > 2 ? strtoul(argv[2], NULL, 0) : 0;
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	if (argc > 1 && (play(scenes, argv[1]) || play(mistakes, argv[1])))
		return 0;
	fputs("usage: scenes NAME [NUMBER]\n", stderr);
	return 2;
}
