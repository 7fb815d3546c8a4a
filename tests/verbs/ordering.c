/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * When data lands. The mock may keep a small message in shared memory until its completion is polled,
 * and later requests from its peers must not be able to tell. To its owner the buffer of a receive is
 * undefined until then, as ibv_post_recv(3) says.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "support/support.h"

static const struct size {
	const char *name;
	size_t bytes;
} sizes[] = { { "8", 8 }, { "64", 64 }, { "256", 256 }, { "2048", 2048 }, { "65536", 65536 } };

static size_t size(void)
{
	return ((const struct size *)this_case.row)->bytes;
}

/* Leaves pattern 1 at the start of b's buffer, with its receive completion not yet polled. */
static struct pair with_unpolled_message(void)
{
	struct pair p = PAIR();

	fill(p.a, 0, size(), 1);
	post_recv(p.b, .length = size());
	post(p.a, SEND, .length = size());
	expect_ok(p.a, SQ);
	return p;
}

static void a_later_write_wins(void)
{
	struct pair p = with_unpolled_message();

	fill(p.a, 0, 4, 2);
	post(p.a, RDMA_WRITE, .length = 4, .remote = 2);
	expect_ok(p.a, SQ);
	expect_ok(p.b, RQ);
	expect_data(p.b, 0, 2, 1);
	expect_data(p.b, 2, 4, 2);
	expect_data_from(p.b, 6, size() - 6, 1, 6);
}

static void a_later_write_on_another_connection_wins(void)
{
	struct pair p = with_unpolled_message(), other;

	other.a = ep_open(OPTS());
	other.b = ep_open(OPTS(.host = p.b->opts.host, .share = p.b));
	ep_connect(other.a, other.b->self);
	ep_connect(other.b, other.a->self);
	fill(other.a, 0, 4, 2);
	post(other.a, RDMA_WRITE, .length = 4);
	expect_ok(other.a, SQ);
	expect_ok(p.b, RQ);
	expect_data(p.b, 0, 4, 2);
}

static void a_later_read_sees_it(void)
{
	struct pair p = with_unpolled_message();

	post(p.a, RDMA_READ, .offset = 128 * KIB, .length = size());
	expect_ok(p.a, SQ);
	expect_data(p.a, 128 * KIB, size(), 1);
}

static void a_later_atomic_builds_on_it(void)
{
	struct pair p = with_unpolled_message();
	uint64_t first = peek(p.a, 0);

	post(p.a, ATOMIC_FETCH_AND_ADD, .offset = 128 * KIB, .length = 8, .compare_add = 1);
	expect_ok(p.a, SQ);
	assert_int_equal(peek(p.a, 128 * KIB), first);
	expect_ok(p.b, RQ);
	assert_int_equal(peek(p.b, 0), first + 1);
}

static void a_later_message_into_the_same_buffer_wins(void)
{
	struct pair p = with_unpolled_message();

	fill(p.a, 0, 100 * KIB, 2);
	post_recv(p.b, .length = 100 * KIB);
	post(p.a, SEND, .length = 100 * KIB);
	expect_ok(p.a, SQ);
	expect_ok(p.b, RQ);
	expect_ok(p.b, RQ);
	expect_data(p.b, 0, 100 * KIB, 2);
}

static void a_later_read_on_another_connection_sees_it(void)
{
	struct pair p = with_unpolled_message(), other = pair_open(OPTS(.device = 1), OPTS(.share = p.b));

	post(other.a, RDMA_READ, .length = size());
	expect_ok(other.a, SQ);
	expect_data(other.a, 0, size(), 1);
}

static void it_lands_once(void)
{
	struct pair p = with_unpolled_message();

	post(p.a, RDMA_READ, .offset = 128 * KIB, .length = size());
	expect_ok(p.a, SQ);
	fill(p.b, 0, size(), 3);
	expect_ok(p.b, RQ);
	expect_data(p.b, 0, size(), 3);
}

static void unmap_and_deregister(struct ep *ep, void *unused)
{
	(void)unused;
	require(!mprotect(ep->buf, ep->opts.size, PROT_NONE));
	ep_deregister(ep);
}

static void deregistration_does_not_touch_memory_that_is_gone(void)
{
	struct pair p = with_unpolled_message();

	ep_call(p.b, unmap_and_deregister, NULL, 0);
	assert_int_equal(expect_ok(p.b, RQ).byte_len, size());
}

static void *send_and_write(void *ep)
{
	post(ep, SEND, .length = size());
	expect_ok(ep, SQ);
	post(ep, RDMA_WRITE, .length = size());
	expect_ok(ep, SQ);
	return NULL;
}

/* Hardware writes to the pages that it has pinned. */
static void another_thread_may_send_to_memory_that_is_gone(void)
{
	struct pair p = PAIR();
	pthread_t thread;

	post_recv(p.b, .length = size());
	require(!mprotect(p.b->buf, p.b->opts.size, PROT_NONE));
	require(!pthread_create(&thread, NULL, send_and_write, p.a) && !pthread_join(thread, NULL));
	ep_deregister(p.b);
	assert_int_equal(expect_ok(p.b, RQ).byte_len, size());
	require(!mprotect(p.b->buf, p.b->opts.size, PROT_READ | PROT_WRITE));
}

static void nothing_lands_after_deregistration(void)
{
	struct pair p = with_unpolled_message();

	ep_deregister(p.b);
	fill(p.b, 0, size(), 3);
	expect_ok(p.b, RQ);
	expect_data(p.b, 0, size(), 3);
}

static void it_survives_deregistration(void)
{
	struct pair p = with_unpolled_message();

	ep_deregister(p.b);
	expect_ok(p.b, RQ);
	expect_data(p.b, 0, size(), 1);
}

static void it_survives_the_error_state_and_the_sender(void)
{
	struct pair p = with_unpolled_message();

	ep_close(p.a);
	ep_move(p.b, IBV_QPS_ERR);
	expect_ok(p.b, RQ);
	expect_data(p.b, 0, size(), 1);
}

static void nothing_lands_after_the_queue_pair_is_destroyed(void)
{
	struct pair p = with_unpolled_message();
	struct ibv_wc wc;

	ep_destroy_qp(p.b);
	fill(p.b, 0, size(), 3);
	wait_wc(p.b, RQ, &wc, 0);
	expect_data(p.b, 0, size(), 3);
}

static uint32_t rounds(void)
{
	return long_run() ? 100000 : 300;
}

static void write_rounds(int fd, void *unused)
{
	struct ep *ep = ep_open(OPTS());

	(void)unused;
	ep_connect_over(ep, fd);
	for (uint32_t round = 1; round <= rounds(); round++) {
		meet(fd);
		fill(ep, 0, size() - 8, round);
		poke(ep, size() - 8, round);
		post(ep, RDMA_WRITE, .length = size(), .pieces = 1 + round % 4);
		expect_ok(ep, SQ);
	}
}

static void the_last_word_of_a_write_lands_last(void)
{
	struct child writer = child_start(write_rounds, NULL);
	struct ep *ep = ep_open(OPTS());
	_Atomic uint64_t *flag = (void *)(ep->buf + size() - 8);

	ep_connect_over(ep, writer.fd);
	for (uint32_t round = 1; round <= rounds(); round++) {
		meet(writer.fd);
		for (unsigned int spins = 1; *flag != round; spins++)
			if (spins % 100000 == 0)
				usleep(1);
		/* From the end, which is the part most likely to be late. */
		for (size_t at = size() - 8; at; at -= at < 64 ? at : 64)
			expect_data_from(ep, at - 8, 8, round, at - 8);
	}
	child_finish(writer);
}

static const struct test_case cases[] = {
	CASE(a_later_write_wins, .on = RC | UC, BOTH, ROWS(sizes)),
	CASE(a_later_write_on_another_connection_wins, BOTH, ROWS(sizes)),
	CASE(a_later_read_sees_it, BOTH, ROWS(sizes)),
	CASE(a_later_atomic_builds_on_it, BOTH, ROWS(sizes)),
	CASE(a_later_message_into_the_same_buffer_wins, BOTH, ROWS(sizes)),
	CASE(a_later_read_on_another_connection_sees_it, BOTH, ROWS(sizes)),
	CASE(it_lands_once, BOTH, ROWS(sizes)),
	CASE(deregistration_does_not_touch_memory_that_is_gone, BOTH, ROWS(sizes)),
	CASE(another_thread_may_send_to_memory_that_is_gone, ROWS(sizes)),
	CASE(nothing_lands_after_deregistration, BOTH, ROWS(sizes)),
	CASE(it_survives_deregistration, BOTH, ROWS(sizes)),
	CASE(it_survives_the_error_state_and_the_sender, BOTH, ROWS(sizes)),
	CASE(nothing_lands_after_the_queue_pair_is_destroyed, BOTH, ROWS(sizes)),
	CASE(the_last_word_of_a_write_lands_last, ROWS(sizes)),
};

RUN_CASES(cases)
