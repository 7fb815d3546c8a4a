/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A property test. Two processes post random valid RC operations at each other, under random legal
 * faults; a model that runs them one by one says what every completion and every byte must be.
 *
 * Each QP's requests aim at one small zone of the peer's buffer, so they overlap all the time. A
 * request's own memory is a slot that nothing else uses during the round.
 */
#include <ibmock.h>

#include "support/support.h"

#define LANES 3	 /* QP pairs */
#define BURST 12 /* most requests of a QP in a round */
#define SLOT (6 * KIB)
#define ZONE (8 * KIB)
#define LANE_BYTES (ZONE + BURST * SLOT)
#define BYTES (LANES * LANE_BYTES)

struct expected {
	struct ibv_wc wcs[BURST];
	size_t count, seen;
};

struct side {
	struct ep *eps[LANES];
	struct expected sends[LANES], receives[LANES];
	uint8_t memory[BYTES];
};

static struct side sides[2];
static uint64_t generator, next_id;

static uint32_t below(uint32_t limit)
{
	return random_below(&generator, limit);
}

static void choose_faults(void)
{
	static const char *const kinds[] = {
		"", "packet=ack", "op=write", "op=read", "op=send", "from=mock0"
	};
	static const char *const others[] = { "duplicate rate=5%",
					      "rnr rate=5%",
					      "delay rate=2% time=100us jitter=100us",
					      "delay rate=5% packet=ack time=200us",
					      "delay rate=5% completion=send,recv time=200us",
					      "scatter rate=20% time=20us",
					      "port-down dev=mock0 after=300 for=2ms" };
	char rule[80];

	for (size_t i = 0; i < COUNT(others); i++)
		if (!below(3))
			assert_int_equal(ibmock_fault_add(others[i], NULL), 0);
	/* Rates at which eight losses of one packet in a row are out of reach. */
	for (int i = below(3); i >= 0; i--) {
		const char *kind = kinds[below(COUNT(kinds))];

		snprintf(rule, sizeof(rule), "drop rate=%uppm %s", 1000 + below(15000), kind);
		assert_int_equal(ibmock_fault_add(rule, NULL), 0);
	}
	if (below(3)) {
		unsigned int rate = 1 + below(50);

		snprintf(rule, sizeof(rule), "reorder rate=%u%% window=%u", rate, 2 + below(14));
		assert_int_equal(ibmock_fault_add(rule, NULL), 0);
	}
}

static void connect_sides(void)
{
	struct child *host = host_start(PROCESS);

	for (int lane = 0; lane < LANES; lane++) {
		struct ep_opts opts = OPTS(.size = BYTES, .depth = 2 * BURST, .timeout = 12);
		struct ep_opts other;
		struct pair p;

		opts.mtu = IBV_MTU_256 + below(5);
		opts.psn = 0xffffff - below(3000);
		opts.rd_atomic = 1 + below(4);
		other = opts;
		other.host = host;
		other.device = below(2);
		opts.share = lane ? sides[0].eps[0] : NULL;
		other.share = lane ? sides[1].eps[0] : NULL;
		p = pair_open(opts, other);
		sides[0].eps[lane] = p.a;
		sides[1].eps[lane] = p.b;
	}
}

static void expect_later(struct expected *queue, struct ibv_wc wc)
{
	queue->wcs[queue->count++] = wc;
}

static struct op choose_request(int lane, size_t slot)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND,
						      IBV_WR_SEND_WITH_IMM,
						      IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_WRITE_WITH_IMM,
						      IBV_WR_RDMA_READ,
						      IBV_WR_ATOMIC_FETCH_AND_ADD,
						      IBV_WR_ATOMIC_CMP_AND_SWP };
	static const uint32_t longest[] = { 2, 32, 65, 300, 1100, SLOT };
	struct op op = { .id = ++next_id, .offset = lane * LANE_BYTES + ZONE + slot * SLOT };

	op.opcode = opcodes[below(COUNT(opcodes))];
	op.length = below(longest[below(COUNT(longest))]);
	op.pieces = 1 + below(4);
	op.imm = below(UINT32_MAX);
	op.flags = below(2) ? IBV_SEND_SIGNALED : 0;
	op.remote = below(below(2) ? 64 : ZONE - SLOT);
	if (op.opcode >= IBV_WR_ATOMIC_CMP_AND_SWP) {
		op.length = 8;
		op.pieces = 1;
		op.remote &= ~(size_t)7;
		op.compare_add = below(UINT32_MAX);
		op.swap = below(UINT32_MAX);
	} else if (op.opcode != IBV_WR_RDMA_READ && op.length <= 64 && below(2)) {
		op.flags |= IBV_SEND_INLINE;
	}
	op.remote += lane * LANE_BYTES;
	return op;
}

/* Runs the request on the model, and gives the opcode of its completion. */
static enum ibv_wc_opcode execute(struct op *op, uint8_t *local, uint8_t *remote)
{
	uint64_t word;

	switch (op->opcode) {
	case IBV_WR_RDMA_READ:
		memcpy(local, remote, op->length);
		return IBV_WC_RDMA_READ;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		memcpy(&word, remote, 8);
		memcpy(local, &word, 8);
		word += op->compare_add;
		memcpy(remote, &word, 8);
		return IBV_WC_FETCH_ADD;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		memcpy(&word, remote, 8);
		memcpy(local, &word, 8);
		if (below(2))
			op->compare_add = word;
		if (word == op->compare_add)
			memcpy(remote, &op->swap, 8);
		return IBV_WC_COMP_SWAP;
	default:
		memcpy(remote, local, op->length);
		return op->opcode < IBV_WR_SEND ? IBV_WC_RDMA_WRITE : IBV_WC_SEND;
	}
}

/* Gives the number of receives that the burst needs, which it leaves to the caller to post. */
static size_t post_burst(struct side *from, struct side *to, int lane, struct op *receives)
{
	size_t count = below(BURST + 1), needed = 0;
	bool reading = false;

	for (size_t slot = 0; slot < count; slot++) {
		struct op op = choose_request(lane, slot);
		bool send = op.opcode == IBV_WR_SEND || op.opcode == IBV_WR_SEND_WITH_IMM;
		bool imm = op.opcode == IBV_WR_SEND_WITH_IMM || op.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
		struct ibv_wc wc = { .wr_id = op.id };

		/* A read that is sent again sees what later requests did, unless they are fenced. */
		op.flags |= (slot + 1 == count ? IBV_SEND_SIGNALED : 0) |
			    (reading && op.opcode != IBV_WR_RDMA_READ ? IBV_SEND_FENCE : 0);
		reading = op.opcode == IBV_WR_RDMA_READ;
		pattern_fill(from->memory + op.offset, op.length, op.id);
		fill(from->eps[lane], op.offset, op.length, op.id);
		wc.opcode = execute(&op, from->memory + op.offset, to->memory + op.remote);
		if (op.flags & IBV_SEND_SIGNALED)
			expect_later(&from->sends[lane], wc);
		if (send || imm) {
			receives[needed++] =
				RECV(.id = op.id, .offset = op.remote, .length = op.length + below(2),
				     .pieces = send ? 1 + op.imm % 4 : 0);
			expect_later(
				&to->receives[lane],
				(struct ibv_wc){ .wr_id = op.id,
						 .opcode = send ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM,
						 .byte_len = op.length,
						 .imm_data = op.imm,
						 .wc_flags = imm ? IBV_WC_WITH_IMM : 0 });
		}
		assert_int_equal(try_post(from->eps[lane], op), 0);
		/* The others are posted late, so that the request meets RNR. */
		if (needed == 1 && below(4))
			assert_int_equal(try_recv(to->eps[lane], receives[--needed]), 0);
	}
	return needed;
}

static void check_completions(struct side *side, enum queue queue)
{
	struct expected *lanes = queue == SQ ? side->sends : side->receives;
	size_t total = 0;
	struct ibv_wc wc;

	for (int lane = 0; lane < LANES; lane++)
		total += lanes[lane].count;
	while (total--) {
		const struct ibv_wc *want;
		int lane = 0;

		wc = expect_ok(side->eps[0], queue);
		while (side->eps[lane]->self.qpn != wc.qp_num)
			require(++lane < LANES);
		require(lanes[lane].seen < lanes[lane].count);
		want = &lanes[lane].wcs[lanes[lane].seen++];
		assert_int_equal(wc.wr_id, want->wr_id);
		assert_int_equal(wc.opcode, want->opcode);
		if (queue == SQ)
			continue;
		assert_int_equal(wc.byte_len, want->byte_len);
		assert_int_equal(wc.wc_flags, want->wc_flags);
		if (wc.wc_flags)
			assert_int_equal(wc.imm_data, want->imm_data);
	}
	assert_false(wait_wc(side->eps[0], queue, &wc, 0));
	memset(lanes, 0, sizeof(side->sends));
}

static uint64_t digest(const uint8_t *memory)
{
	uint64_t hash = 0, word;

	for (size_t at = 0; at < BYTES; at += 8) {
		memcpy(&word, memory + at, 8);
		hash = (hash ^ hash >> 32 ^ word) * 0x9e3779b97f4a7c15U;
	}
	return hash;
}

static void digest_here(struct ep *ep, void *hash)
{
	*(uint64_t *)hash = digest(ep->buf);
}

static void check_memory(struct side *side)
{
	uint64_t hash = 0;

	ep_call(side->eps[0], digest_here, &hash, sizeof(hash));
	if (hash == digest(side->memory))
		return;
	for (size_t at = 0;; at += 8) {
		uint64_t word = peek(side->eps[0], at);

		if (memcmp(&word, side->memory + at, 8) != 0)
			fail_at(AT, "side %td, lane %zu differs from the model at %zu, by request %llu",
				side - sides, at / LANE_BYTES, at % LANE_BYTES, (unsigned long long)next_id);
	}
}

static void run_round(void)
{
	struct op receives[2][LANES][BURST];
	size_t needed[2][LANES];

	for (int lane = 0; lane < LANES; lane++)
		for (int i = 0; i < 2; i++)
			needed[i][lane] = post_burst(&sides[!i], &sides[i], lane, receives[i][lane]);
	for (int lane = 0; lane < LANES; lane++)
		for (int i = 0; i < 2; i++)
			for (size_t n = 0; n < needed[i][lane]; n++)
				assert_int_equal(try_recv(sides[i].eps[lane], receives[i][lane][n]), 0);
	for (int i = 0, first = below(4); i < 4; i++)
		check_completions(&sides[(first + i) % 2], (first + i) / 2 % 2 ? SQ : RQ);
	check_memory(&sides[0]);
	check_memory(&sides[1]);
}

static void run_seed(int fd, void *arg)
{
	uint64_t faults;
	char seed[24];

	generator = (uintptr_t)arg;
	snprintf(seed, sizeof(seed), "%llu", (unsigned long long)generator);
	setenv("IBMOCK_SEED", seed, 1);
	/* Names go into each fault's decision, and the order of arrival would be one. */
	setenv("IBMOCK_NAME", "model", 1);
	take_way();
	connect_sides();
	assert_int_equal(ibmock_reset(), 0);
	choose_faults();
	for (int round = 0; round < 40; round++)
		run_round();
	assert_int_equal(ibmock_counter(IBMOCK_SCOPE_FABRIC, NULL, "faults", &faults), 0);
	tell(fd, &faults, sizeof(faults));
}

static void the_adapter_agrees_with_the_model(void)
{
	uint64_t total = 0, faults = 0;

	for (uintptr_t seed = 1; seed <= (long_run() ? 1000 : 16); seed++) {
		struct child child;

		fprintf(stderr, "seed %zu\n", (size_t)seed);
		child = child_start(run_seed, (void *)seed);
		hear(child.fd, &faults, sizeof(faults));
		child_finish(child);
		total += faults;
	}
	assert_true(total > 1000);
}

static const struct test_case cases[] = { CASE(the_adapter_agrees_with_the_model, ROWS(ways)) };

RUN_CASES(cases)
