// SPDX-License-Identifier: BSD-3-Clause
/* Mistakes for --check. With the number 0 the program is the same, but does things in the right order. */
#include <sys/mman.h>

#include "tests/trace/scenes.h"

static void changed_buffer(void)
{
	struct pair pair = APART();

	post_recv(pair.b, .length = 70000);
	post(pair.a, SEND, .length = 70000, .pieces = 3, .id = 0x51);
	pair.a->buf[69999] ^= number;
	pair.a->buf[70000] ^= 1;
	expect_ok(pair.a, SQ);
	pair.a->buf[0] ^= 1;
	pair_close(pair);
}

static void changed_unsignaled(void)
{
	struct pair pair = APART();

	post(pair.a, RDMA_WRITE, .length = 8, .id = 0x52, .flags = number ? 0 : IBV_SEND_INLINE);
	pair.a->buf[0] ^= 1;
	post(pair.a, RDMA_WRITE, .offset = 8, .length = 8);
	expect_ok(pair.a, SQ);
	pair_close(pair);
}

/* A reply shows that the message has been sent. */
static void changed_before_reply(void)
{
	struct pair pair = APART();

	post_recv(pair.a, .offset = 64, .length = 8);
	post_recv(pair.b, .length = 8);
	post(pair.a, SEND, .length = 8, .id = 0x53);
	expect_ok(pair.b, RQ);
	if (!number) {
		post(pair.b, SEND, .length = 8);
		expect_ok(pair.a, RQ);
	}
	pair.a->buf[0] ^= 1;
	expect_ok(pair.a, SQ);
	pair_close(pair);
}

/* The receive overwrites a buffer that has been sent. */
static void received_over(void)
{
	struct pair pair = APART(.type = IBV_QPT_UD);

	post_recv(pair.a, .length = 48);
	post_recv(pair.b, .length = 48);
	fill(pair.b, 64, 8, 1);
	post(pair.a, SEND, .offset = GRH_BYTES, .length = 8, .id = 0x58);
	pair.a->buf[GRH_BYTES] ^= number;
	post(pair.b, SEND, .offset = 64, .length = 8);
	expect_ok(pair.a, RQ);
	expect_ok(pair.a, SQ);
	pair_close(pair);
}

static void deregistered_send(void)
{
	struct pair pair = APART();

	post(pair.a, RDMA_READ, .length = 8, .id = 0x54);
	if (!number)
		expect_ok(pair.a, SQ);
	ep_deregister(pair.a);
	pair_close(pair);
}

static void deregistered_receive(void)
{
	struct pair pair = APART();

	post_recv(pair.a, .length = 8, .id = 0x55);
	if (!number)
		ep_move(pair.a, IBV_QPS_ERR);
	ep_deregister(pair.a);
	pair_close(pair);
}

static void take_page(struct ep *ep)
{
	require(!munmap(ep->buf, getpagesize()));
}

static void unmapped_send(void)
{
	struct pair pair = APART();

	post(pair.a, RDMA_WRITE, .offset = number ? 0 : 128 * KIB, .length = 8, .id = 0x56);
	take_page(pair.a);
	expect_ok(pair.a, SQ);
	pair_close(pair);
}

static void unmapped_receive(void)
{
	struct pair pair = APART();

	post_recv(pair.a, .offset = number ? 0 : 128 * KIB, .length = 8, .id = 0x57);
	take_page(pair.a);
	post(pair.b, SEND, .length = 8);
	expect_ok(pair.a, RQ);
	pair_close(pair);
}

static void small_cq(void)
{
	pair_close(PAIR(.depth = 64, .cq_depth = 64 - number));
}

/* Each QP fits in the CQ, and the program polls in time; the two together might not. */
static void small_shared_cq(void)
{
	struct pair first = PAIR(.depth = 8, .cq_depth = 8);
	struct pair second = pair_open(OPTS(.depth = 8, .share = first.a), OPTS());

	for (unsigned long i = 0; i < 8 + number; i++)
		post_recv(i % 2 ? first.a : second.a, .length = 8);
	pair_close(second);
	pair_close(first);
}

static struct pair kept_pair;

/* This runs after the library's own exit handler, as a middleware's destructor may. */
static void close_late(void)
{
	if (!number)
		ep_close(kept_pair.a);
}

static void leak(void)
{
	atexit(close_late);
	kept_pair = APART();
	ep_close(kept_pair.b);
}

static void leak_at_close(void)
{
	struct ibv_context *context = device_open(0);
	struct ibv_pd *pd = must(ibv_alloc_pd(context));

	if (!number)
		assert_int_equal(ibv_dealloc_pd(pd), 0);
	assert_int_equal(ibv_close_device(context), 0);
}

const struct scene mistakes[] = {
	SCENE(changed_buffer),
	SCENE(changed_unsignaled),
	SCENE(changed_before_reply),
	SCENE(received_over),
	SCENE(deregistered_send),
	SCENE(deregistered_receive),
	SCENE(unmapped_send),
	SCENE(unmapped_receive),
	SCENE(small_cq),
	SCENE(small_shared_cq),
	SCENE(leak),
	SCENE(leak_at_close),
	{ NULL, NULL },
};
