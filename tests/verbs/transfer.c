/* SPDX-License-Identifier: BSD-3-Clause */
/* Every operation that succeeds, on each transport that has it. */
#include "support/support.h"

#define GUARD 64
#define IMM 0xa1b2c3d4

/* Around each size at which a message may change its way: a word, a cache line, a packet, a page. */
static const size_t sizes[] = { 0,    1,    7,	  8,	9,    15,    16,    17,	   23,	  24,	25,
				31,   32,   33,	  63,	64,   65,    127,   128,   129,	  255,	256,
				257,  511,  512,  513,	1023, 1024,  1025,  2047,  2048,  2049, 4095,
				4096, 4097, 8191, 8192, 8193, 16384, 16385, 65536, 200001 };

static bool fits(const struct ep *ep, size_t size)
{
	return ep->opts.type != IBV_QPT_UD || size <= 4096;
}

static void send_every_size(void)
{
	struct pair p = PAIR();
	size_t head = headroom(p.b);

	for (uint32_t i = 0; i < COUNT(sizes) && fits(p.a, sizes[i]); i++) {
		struct ibv_wc wc;

		fill(p.a, 3, sizes[i], i + 1);
		post_recv(p.b, .id = 100 + i, .offset = 5, .length = head + sizes[i] + GUARD);
		post(p.a, SEND, .id = i, .offset = 3, .length = sizes[i]);
		wc = expect_ok(p.a, SQ);
		assert_int_equal(wc.wr_id, i);
		assert_int_equal(wc.opcode, IBV_WC_SEND);
		assert_int_equal(wc.qp_num, p.a->self.qpn);
		wc = expect_ok(p.b, RQ);
		assert_int_equal(wc.wr_id, 100 + i);
		assert_int_equal(wc.opcode, IBV_WC_RECV);
		assert_int_equal(wc.byte_len, head + sizes[i]);
		assert_int_equal(wc.qp_num, p.b->self.qpn);
		assert_int_equal(wc.wc_flags, 0);
		expect_zeros(p.b, 0, 5);
		expect_data(p.b, 5 + head, sizes[i], i + 1);
		expect_zeros(p.b, 5 + head + sizes[i], GUARD);
	}
	expect_no_wc(p.a, RQ);
	expect_no_wc(p.b, SQ);
}

static void write_every_size(void)
{
	struct pair p = PAIR();

	post_recv(p.b, .length = 8);
	for (uint32_t i = 0; i < COUNT(sizes); i++) {
		fill(p.a, 3, sizes[i], i + 1);
		post(p.a, RDMA_WRITE, .offset = 3, .length = sizes[i], .remote = 5);
		assert_int_equal(expect_ok(p.a, SQ).opcode, IBV_WC_RDMA_WRITE);
		expect_zeros(p.b, 0, 5);
		expect_data(p.b, 5, sizes[i], i + 1);
		expect_zeros(p.b, 5 + sizes[i], GUARD);
	}
	expect_no_wc(p.b, RQ);
}

static void read_every_size(void)
{
	struct pair p = PAIR();

	for (uint32_t i = 0; i < COUNT(sizes); i++) {
		struct ibv_wc wc;

		fill(p.b, 3, sizes[i] + GUARD, i + 1);
		post(p.a, RDMA_READ, .offset = 5, .length = sizes[i], .remote = 3);
		wc = expect_ok(p.a, SQ);
		assert_int_equal(wc.opcode, IBV_WC_RDMA_READ);
		assert_int_equal(wc.byte_len, sizes[i]);
		expect_zeros(p.a, 0, 5);
		expect_data(p.a, 5, sizes[i], i + 1);
		expect_zeros(p.a, 5 + sizes[i], GUARD);
	}
	expect_no_wc(p.b, RQ);
}

static void send_with_immediate(void)
{
	struct pair p = PAIR();

	for (uint32_t i = 0; i < COUNT(sizes) && fits(p.a, sizes[i]); i++) {
		struct ibv_wc wc;

		fill(p.a, 0, sizes[i], i + 1);
		post_recv(p.b, .length = headroom(p.b) + sizes[i]);
		post(p.a, SEND_WITH_IMM, .length = sizes[i], .imm = IMM + i);
		assert_int_equal(expect_ok(p.a, SQ).opcode, IBV_WC_SEND);
		wc = expect_ok(p.b, RQ);
		assert_int_equal(wc.opcode, IBV_WC_RECV);
		assert_int_equal(wc.wc_flags, IBV_WC_WITH_IMM);
		assert_int_equal(wc.imm_data, IMM + i);
		expect_data(p.b, headroom(p.b), sizes[i], i + 1);
	}
}

static void write_with_immediate_takes_a_receive_but_not_its_buffer(void)
{
	struct pair p = PAIR();

	for (uint32_t i = 0; i < COUNT(sizes); i++) {
		struct ibv_wc wc;

		fill(p.a, 0, sizes[i], i + 1);
		post_recv(p.b, .id = i, .length = GUARD, .pieces = i % 2);
		post(p.a, RDMA_WRITE_WITH_IMM, .length = sizes[i], .remote = GUARD, .imm = IMM + i);
		assert_int_equal(expect_ok(p.a, SQ).opcode, IBV_WC_RDMA_WRITE);
		wc = expect_ok(p.b, RQ);
		assert_int_equal(wc.wr_id, i);
		assert_int_equal(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
		assert_int_equal(wc.wc_flags, IBV_WC_WITH_IMM);
		assert_int_equal(wc.imm_data, IMM + i);
		assert_int_equal(wc.byte_len, sizes[i]);
		expect_zeros(p.b, 0, GUARD);
		expect_data(p.b, GUARD, sizes[i], i + 1);
	}
}

static void send_gathers_and_scatters(void)
{
	static const size_t lengths[] = { 12, 120, 1200, 3600, 120000 };
	struct pair p = PAIR();
	size_t head = headroom(p.b);

	for (uint32_t i = 0; i < COUNT(lengths) && fits(p.a, lengths[i]); i++) {
		size_t third = lengths[i] / 3, half = (head + lengths[i]) / 2;
		uint32_t seed = 10 * i + 1;

		for (size_t piece = 0; piece < 3; piece++)
			fill(p.a, piece * (third + 11), third, seed + piece);
		fill(p.b, 0, p.b->opts.size, 0);
		post_recv(p.b, .length = 2 * half, .pieces = 2, .gap = GUARD);
		post(p.a, SEND, .length = lengths[i], .pieces = 3, .gap = 11);
		expect_ok(p.a, SQ);
		assert_int_equal(expect_ok(p.b, RQ).byte_len, 2 * half);
		for (size_t at = head; at < 2 * half; at += at < 200 ? 1 : 97)
			expect_data_from(p.b, at + (at >= half ? GUARD : 0), 1, seed + (at - head) / third,
					 (at - head) % third);
		expect_zeros(p.b, half, GUARD);
		expect_zeros(p.b, 2 * half + GUARD, GUARD);
	}
}

static void write_gathers(void)
{
	struct pair p = PAIR();

	for (size_t piece = 1; piece < 50000; piece *= 6) {
		for (size_t i = 0; i < 4; i++)
			fill(p.a, i * (piece + 9), piece, piece + i);
		post(p.a, RDMA_WRITE, .length = 4 * piece, .pieces = 4, .gap = 9);
		expect_ok(p.a, SQ);
		for (size_t i = 0; i < 4; i++)
			expect_data(p.b, i * piece, piece, piece + i);
		expect_zeros(p.b, 4 * piece, GUARD);
	}
}

static void read_scatters(void)
{
	struct pair p = PAIR();

	fill(p.b, 0, p.b->opts.size, 1);
	for (size_t piece = 1; piece < 50000; piece *= 6) {
		fill(p.a, 0, p.a->opts.size, 0);
		post(p.a, RDMA_READ, .length = 4 * piece, .pieces = 4, .gap = 9);
		expect_ok(p.a, SQ);
		for (size_t i = 0; i < 4; i++) {
			expect_data_from(p.a, i * (piece + 9), piece, 1, i * piece);
			expect_zeros(p.a, i * (piece + 9) + piece, 9);
		}
	}
}

static void empty_pieces_are_skipped(void)
{
	struct pair p = PAIR();

	fill(p.a, 3 * 5, 3, 1);
	post_recv(p.b, .length = 3, .pieces = 4, .gap = 7);
	post(p.a, SEND, .length = 3, .pieces = 4, .gap = 5);
	expect_ok(p.a, SQ);
	assert_int_equal(expect_ok(p.b, RQ).byte_len, 3);
	expect_zeros(p.b, 0, 3 * 7);
	expect_data(p.b, 3 * 7, 3, 1);
}

static void inline_data_needs_no_key(void)
{
	struct pair p = PAIR();

	for (uint32_t size = 0; size <= p.a->cap.max_inline_data; size += size < 80 ? 1 : 16) {
		fill(p.a, 0, size, size + 1);
		post_recv(p.b, .length = 4096);
		post(p.a, SEND, .length = size, .pieces = 1 + size % 3, .lkey = ~p.a->lkey,
		     .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE);
		expect_ok(p.a, SQ);
		assert_int_equal(expect_ok(p.b, RQ).byte_len, headroom(p.b) + size);
		expect_data(p.b, headroom(p.b), size, size + 1);
	}
}

static void inline_data_is_copied_when_posted(void)
{
	struct pair p = PAIR();

	/* Both wait for the receive. */
	fill(p.a, 0, 64, 1);
	post(p.a, SEND, .length = 64, .flags = IBV_SEND_INLINE);
	fill(p.a, 0, 64, 2);
	post(p.a, RDMA_WRITE, .length = 64, .remote = 64, .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE);
	fill(p.a, 0, 64, 3);
	post_recv(p.b, .length = 64);
	expect_ok(p.a, SQ);
	expect_ok(p.b, RQ);
	expect_data(p.b, 0, 64, 1);
	expect_data(p.b, 64, 64, 2);
}

static void only_signaled_sends_complete(void)
{
	struct pair p = PAIR();

	for (uint64_t id = 1; id <= 12; id++) {
		post_recv(p.b, .id = id, .length = 64);
		post(p.a, SEND, .id = id, .length = 8, .flags = id % 5 ? 0 : IBV_SEND_SIGNALED);
	}
	for (uint64_t id = 1; id <= 12; id++)
		assert_int_equal(expect_ok(p.b, RQ).wr_id, id);
	assert_int_equal(expect_ok(p.a, SQ).wr_id, 5);
	assert_int_equal(expect_ok(p.a, SQ).wr_id, 10);
	expect_no_wc(p.a, SQ);
}

static void sig_all_signals_every_send(void)
{
	struct pair p = PAIR(.sig_all = true);

	post_recv(p.b, .length = 64);
	post(p.a, SEND, .id = 7, .length = 8, .flags = 0);
	assert_int_equal(expect_ok(p.a, SQ).wr_id, 7);
}

static void fence_waits_for_earlier_reads(void)
{
	struct pair p = PAIR();

	fill(p.b, 0, 64 * KIB, 1);
	post(p.a, RDMA_READ, .length = 64 * KIB, .flags = 0);
	post(p.a, RDMA_WRITE, .length = 64 * KIB, .remote = 64 * KIB,
	     .flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE);
	expect_ok(p.a, SQ);
	expect_data(p.b, 64 * KIB, 64 * KIB, 1);
}

static void atomics_return_the_old_value(void)
{
	struct pair p = PAIR();
	struct ibv_wc wc;

	poke(p.b, 16, UINT64_MAX - 1);
	post(p.a, ATOMIC_FETCH_AND_ADD, .length = 8, .remote = 16, .compare_add = 0x100000005);
	wc = expect_ok(p.a, SQ);
	assert_int_equal(wc.opcode, IBV_WC_FETCH_ADD);
	assert_int_equal(wc.byte_len, 8);
	assert_int_equal(peek(p.a, 0), UINT64_MAX - 1);
	assert_int_equal(peek(p.b, 16), 0x100000003);

	post(p.a, ATOMIC_CMP_AND_SWP, .length = 8, .remote = 16, .compare_add = 3, .swap = 9);
	assert_int_equal(expect_ok(p.a, SQ).opcode, IBV_WC_COMP_SWAP);
	assert_int_equal(peek(p.a, 0), 0x100000003);
	assert_int_equal(peek(p.b, 16), 0x100000003);

	/* Only the remote word has to be aligned. */
	post(p.a, ATOMIC_CMP_AND_SWP, .offset = 9, .length = 8, .remote = 16, .compare_add = 0x100000003,
	     .swap = 9);
	expect_ok(p.a, SQ);
	assert_int_equal(peek(p.a, 9), 0x100000003);
	assert_int_equal(peek(p.b, 16), 9);
	expect_zeros(p.b, 0, 16);
	expect_zeros(p.b, 24, GUARD);
}

static void reads_beyond_max_rd_atomic_wait_their_turn(void)
{
	struct pair p = PAIR(.rd_atomic = 1, .dest_rd_atomic = 1);

	fill(p.b, 0, 32 * KIB, 1);
	for (uint64_t id = 0; id < 32; id++)
		post(p.a, RDMA_READ, .id = id, .offset = id * KIB, .length = KIB, .remote = id * KIB);
	for (uint64_t id = 0; id < 32; id++)
		assert_int_equal(expect_ok(p.a, SQ).wr_id, id);
	expect_data(p.a, 0, 32 * KIB, 1);
}

/* The specification's C9-88: the key and address of a request for no bytes are not checked. */
static void empty_requests_need_no_key(void)
{
	struct pair p = PAIR();

	p.a->peer.addr = 0;
	p.a->peer.rkey = 0;
	post(p.a, RDMA_WRITE, .pieces = 0, .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE);
	expect_ok(p.a, SQ);
	if (this_case.type == IBV_QPT_RC) {
		post(p.a, RDMA_READ, .pieces = 0);
		expect_ok(p.a, SQ);
	}
	post_recv(p.b, .pieces = 0);
	post_recv(p.b, .pieces = 0);
	post(p.a, RDMA_WRITE_WITH_IMM, .pieces = 0, .imm = IMM);
	post(p.a, SEND, .pieces = 0);
	assert_int_equal(expect_ok(p.b, RQ).imm_data, IMM);
	assert_int_equal(expect_ok(p.b, RQ).byte_len, 0);
}

static void a_gibibyte_moves(void)
{
	size_t size = sanitized() ? 64 * MIB : 1024 * MIB, last = size - MIB;
	struct pair p = PAIR(.size = size, .mtu = IBV_MTU_4096);

	fill(p.a, 0, size, 1);
	post_recv(p.b, .length = size);
	post(p.a, SEND, .length = size);
	expect_ok(p.a, SQ);
	assert_int_equal(expect_ok(p.b, RQ).byte_len, size);
	expect_data(p.b, 0, size, 1);
	fill(p.b, last, MIB, 2);
	post(p.a, RDMA_READ, .length = size);
	assert_int_equal(expect_ok(p.a, SQ).byte_len, size);
	expect_data(p.a, last, MIB, 2);
	fill(p.a, last, MIB, 3);
	post(p.a, RDMA_WRITE, .length = size);
	expect_ok(p.a, SQ);
	expect_data(p.b, 0, last, 1);
	expect_data(p.b, last, MIB, 3);
}

static void psn_wraps(void)
{
	struct pair p = PAIR(.psn = 0xfffffd, .mtu = IBV_MTU_256);

	fill(p.a, 0, 5 * 256, 1);
	post_recv(p.b, .length = 5 * 256);
	post(p.a, SEND, .length = 5 * 256);
	expect_ok(p.a, SQ);
	expect_ok(p.b, RQ);
	expect_data(p.b, 0, 5 * 256, 1);
	assert_int_equal(ep_query(p.a).sq_psn, 2);
	assert_int_equal(ep_query(p.b).rq_psn, 2);
	expect_delivery(p.a, p.b);
}

static void queues_wrap(void)
{
	struct pair p = PAIR(.depth = 3, .cq_depth = 3);

	for (int i = 0; i < 100; i++) {
		expect_delivery(p.a, p.b);
		expect_delivery(p.b, p.a);
	}
}

static void a_queue_pair_talks_to_itself(void)
{
	struct ep *ep = ep_open(OPTS());

	ep_connect(ep, ep->self);
	fill(ep, 0, 100, 1);
	post_recv(ep, .offset = KIB, .length = KIB);
	post(ep, SEND, .length = 100);
	expect_ok(ep, SQ);
	expect_ok(ep, RQ);
	expect_data(ep, KIB + headroom(ep), 100, 1);
}

static void devices_reach_each_other(void)
{
	struct pair p = pair_open(OPTS(), OPTS(.device = 1));

	expect_delivery(p.a, p.b);
	expect_delivery(p.b, p.a);
}

static void global_routes_work(void)
{
	struct pair p = pair_open(OPTS(.global = true), OPTS(.global = true, .device = 1));

	expect_delivery(p.a, p.b);
}

static const struct test_case cases[] = {
	CASE(send_every_size, .on = RC | UC | UD, ANYWHERE),
	CASE(write_every_size, .on = RC | UC, ANYWHERE),
	CASE(read_every_size, ANYWHERE),
	CASE(send_with_immediate, .on = RC | UC | UD, ANYWHERE),
	CASE(write_with_immediate_takes_a_receive_but_not_its_buffer, .on = RC | UC, ANYWHERE),
	CASE(send_gathers_and_scatters, .on = RC | UC | UD, BOTH),
	CASE(write_gathers, .on = RC | UC, BOTH),
	CASE(read_scatters, BOTH),
	CASE(empty_pieces_are_skipped, .on = RC | UC, BOTH),
	CASE(inline_data_needs_no_key, .on = RC | UC | UD, BOTH),
	CASE(inline_data_is_copied_when_posted, BOTH),
	CASE(only_signaled_sends_complete, .on = RC | UC | UD, BOTH),
	CASE(sig_all_signals_every_send, .on = RC | UC | UD),
	CASE(fence_waits_for_earlier_reads, BOTH),
	CASE(atomics_return_the_old_value, ANYWHERE),
	CASE(reads_beyond_max_rd_atomic_wait_their_turn, BOTH),
	CASE(empty_requests_need_no_key, .on = RC | UC, BOTH),
	CASE(a_gibibyte_moves, .peer = PROCESS),
	CASE(psn_wraps, .on = RC | UC, BOTH),
	CASE(queues_wrap, .on = RC | UC | UD, BOTH),
	CASE(a_queue_pair_talks_to_itself, .on = RC | UC | UD),
	CASE(devices_reach_each_other, .on = RC | UC | UD, BOTH),
	CASE(global_routes_work, .on = RC | UC | UD, BOTH),
};

RUN_CASES(cases)
