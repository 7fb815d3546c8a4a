/* SPDX-License-Identifier: BSD-3-Clause */
/* The actions that touch packets and completions, and the selectors that aim them. */
#include "fault_support.h"

#define DATAGRAMS 20000
#define BATCH 50

static void report_arrivals(int fd, void *seed)
{
	static bool arrived[DATAGRAMS];
	unsigned int posted = 0, lost = DATAGRAMS;
	struct ibv_wc wc;
	struct pair pair;

	setenv("IBMOCK_SEED", seed, 1);
	setenv("IBMOCK_DROP_RATE", "5%", 1);
	carry("");
	pair = PAIR(.type = IBV_QPT_UD);
	for (unsigned int i = 0; i < DATAGRAMS; i++) {
		for (; posted < BATCH; posted++)
			post_recv(pair.b, .length = GRH_BYTES);
		post(pair.a, SEND_WITH_IMM, .imm = i);
		expect_ok(pair.a, SQ);
		for (; wait_wc(pair.b, RQ, &wc, 0); posted--, lost--)
			arrived[wc.imm_data] = true;
	}
	assert_in_range(lost, 880, 1120);
	assert_int_equal(fired(pair.a), lost);
	require(counter("faults") >= lost);
	tell(fd, arrived, sizeof(arrived));
}

static void loss_has_its_rate_and_follows_the_seed(void)
{
	static const char *const seeds[] = { "7", "7", "8" };
	static bool arrived[COUNT(seeds)][DATAGRAMS];

	for (size_t i = 0; i < COUNT(seeds); i++) {
		struct child child = child_start(report_arrivals, (void *)seeds[i]);

		hear(child.fd, arrived[i], sizeof(arrived[i]));
		child_finish(child);
	}
	assert_memory_equal(arrived[0], arrived[1], sizeof(arrived[0]));
	assert_memory_not_equal(arrived[0], arrived[2], sizeof(arrived[0]));
}

static const struct mix {
	const char *name, *rules;
} mixes[] = {
	{ "loss", "drop rate=5%" },
	{ "acks", "drop rate=30% packet=ack,response attempt=0-2" },
	{ "bursts", "drop rate=10% burst=4 attempt=0-1" },
	{ "everything",
	  "drop rate=3%; duplicate rate=10%; reorder rate=20%; rnr rate=5%; scatter rate=20% time=10us;"
	  "delay rate=5% packet=data,ack,response completion=send,recv time=50us jitter=50us" },
};

static void rc_delivers_once_and_in_order(void)
{
	const size_t size = 2500, word = 200 * KIB;
	const struct mix *mix = this_case.row;
	struct pair pair;

	carry(mix->rules);
	pair = PAIR(.depth = 2 * BATCH);
	for (unsigned int first = 0; first < 10 * BATCH; first += BATCH) {
		for (unsigned int i = 0; i < BATCH; i++) {
			fill(pair.a, i * size, size, first + i + 1);
			post_recv(pair.b, .id = first + i, .offset = i * size, .length = size);
			post(pair.a, SEND_WITH_IMM, .id = first + i, .imm = first + i, .offset = i * size,
			     .length = size);
			post(pair.a, ATOMIC_FETCH_AND_ADD, .flags = i + 1 < BATCH ? 0 : IBV_SEND_SIGNALED,
			     .offset = word, .length = 8, .remote = word, .compare_add = 1);
		}
		for (unsigned int i = 0; i < BATCH; i++) {
			assert_int_equal(expect_ok(pair.a, SQ).wr_id, first + i);
			assert_int_equal(expect_ok(pair.b, RQ).imm_data, first + i);
			expect_data(pair.b, i * size, size, first + i + 1);
		}
		expect_ok(pair.a, SQ);
		assert_int_equal(peek(pair.b, word), first + BATCH);
	}
	expect_all_operations(pair.a, pair.b);
	expect_no_wc(pair.b, RQ);
	require(fired(pair.a) > 50 && counter("retransmits") > 50);
}

static void killed_peer_exceeds_the_retries(void)
{
	struct pair pair = PAIR_CARRYING("", "", .timeout = 8);

	expect_delivery(pair.a, pair.b);
	child_kill(*pair.b->opts.host);
	post(pair.a, SEND, .length = 8);
	expect_wc(pair.a, SQ, IBV_WC_RETRY_EXC_ERR);
	expect_state(pair.a, IBV_QPS_ERR);
}

static void lost_acknowledgements_fail_a_delivered_send(void)
{
	struct pair pair = PAIR_CARRYING("drop packet=ack from=mock1", "", .timeout = 10);
	uint64_t start = now_ms();

	post_recv(pair.b, .length = 8);
	send_numbered(pair, 1);
	expect_wc(pair.a, SQ, IBV_WC_RETRY_EXC_ERR);
	require(now_ms() - start >= 32); /* 8 times 4.2 ms */
	expect_ok(pair.b, RQ);
	expect_no_wc(pair.b, RQ);
	assert_int_equal(fired(pair.a), 8);
}

static void black_hole_is_one_way_and_silent(void)
{
	struct pair pair = PAIR_CARRYING("", "drop from=mock0 to=mock1", .type = IBV_QPT_UD);

	send_numbered(pair, 3);
	expect_delivery(pair.b, pair.a);
	expect_no_wc(pair.b, RQ);
	expect_no_event(pair.a);
	assert_int_equal(fired(pair.a), 0);
	assert_int_equal(fired(pair.b), 3);
}

static void rule_that_both_carry_counts_once(void)
{
	struct pair pair = PAIR_CARRYING("duplicate; drop nth=99", "duplicate; rnr nth=99");

	expect_delivery(pair.a, pair.b);
	expect_delivery(pair.a, pair.b);
	expect_delivery(pair.b, pair.a);
	assert_int_equal(fired(pair.a), 2);
	assert_int_equal(fired(pair.b), 1);
}

static void short_cut_unless_rto_is_real(void)
{
	/* Timeout 0 never expires. */
	struct pair pair = PAIR_CARRYING("drop seq=0; drop seq=1 rto=real", "", .timeout = 0);

	send_numbered(pair, 2);
	expect_ok(pair.a, SQ);
	expect_no_wc(pair.a, SQ);
	assert_int_equal(fired(pair.a), 2);
}

/* Seven data packets, two acknowledgements and three responses: see selectors_aim(). */
static const struct aim {
	const char *selectors;
	uint64_t hits;
} aims[] = {
	{ "rate=100%", 7 },
	{ "rate=0", 0 },
	{ "packet=ack", 2 },
	{ "packet=response", 3 },
	{ "packet=cm", 0 },
	{ "completion=send", 5 },
	{ "completion=recv", 2 },
	{ "qp=ud", 1 },
	{ "qp=uc,srd", 0 },
	{ "qpi=0", 6 },
	{ "qpi=1", 1 },
	{ "op=send", 2 },
	{ "op=write", 3 },
	{ "op=read,atomic packet=response", 3 },
	{ "size=100", 2 },
	{ "size=2K-", 4 },
	{ "size=-99", 1 },
	{ "dev=mock1", 7 },
	{ "dev=mock2", 0 },
	{ "from=mock0 packet=data,ack", 7 },
	{ "from=mock1 packet=data,ack", 2 },
	{ "to=mock0 packet=data,response", 3 },
	{ "proc=client", 7 },
	{ "proc=server", 0 },
	{ "peer=server", 7 },
	{ "peer=client", 0 },
	{ "seq=0", 2 },
	{ "qpi=0 seq=5", 1 },
	{ "qpi=0 seq=6", 0 },
	{ "qpi=0 seq=3 completion=send", 1 },
	{ "attempt=1-", 0 },
	{ "nth=7", 1 },
	{ "nth=8", 0 },
	{ "nth=3 count=9", 5 },
	{ "count=4", 4 },
	{ "every=3", 2 },
	{ "after=2", 5 },
	{ "after=4 op=write", 0 },
	{ "after=9", 1 },
	{ "at=1h", 0 },
	{ "for=1h", 7 },
	{ "for=1ns", 0 },
	{ "for=1h every=2h", 7 },
};

static void selectors_aim(void)
{
	const struct aim *aim = this_case.row;
	struct pair rc, ud;
	char rule[128];

	snprintf(rule, sizeof(rule), "delay time=1us %s", aim->selectors);
	setenv("IBMOCK_DEVICES", "ib,ib,ib", 1);
	rc = PAIR_CARRYING(rule, "");
	ud = pair_open(OPTS(.type = IBV_QPT_UD),
		       OPTS(.type = IBV_QPT_UD, .host = rc.b->opts.host, .device = 1));
	post_recv(rc.b, .length = 100);
	post_recv(ud.b, .length = 200);
	post(rc.a, SEND, .length = 100);
	post(rc.a, RDMA_WRITE, .length = 3000);
	post(rc.a, RDMA_READ, .length = 2048);
	post(rc.a, ATOMIC_FETCH_AND_ADD, .length = 8);
	for (int i = 0; i < 4; i++)
		expect_ok(rc.a, SQ);
	post(ud.a, SEND, .length = 100);
	expect_ok(ud.a, SQ);
	expect_ok(ud.b, RQ);
	assert_int_equal(fired(rc.a), aim->hits);
}

static void rule_waits_for_its_time(void)
{
	uint64_t start = now_ms();
	struct pair pair = PAIR_CARRYING("duplicate at=1.2s", "");

	while (!fired(pair.a)) {
		require(now_ms() - start < DEADLINE_MS);
		expect_delivery(pair.a, pair.b);
		usleep(1000);
	}
	require(now_ms() - start >= 1199);
}

/* Spared requests take a short cut, which must end where a rule strikes, whatever came before. */
static void rules_strike_amid_spared_traffic(void)
{
	struct pair pair = PAIR_CARRYING(
		"duplicate size=9; delay op=read packet=response rate=100% time=1us;"
		"drop seq=2999; drop packet=ack seq=3500; delay completion=send seq=3998 time=1us",
		"");
	uint64_t odd = 0;

	for (unsigned int i = 0; i < 4000; i++) {
		if (i % 701 == 700)
			post(pair.a, RDMA_READ, .length = 8);
		else
			post(pair.a, RDMA_WRITE, .length = i % 509 == 508 ? 9 : i % 3 ? 8 : 10);
		odd += i % 701 == 700 || i % 509 == 508;
		expect_ok(pair.a, SQ);
	}
	assert_int_equal(fired(pair.a), odd + 3);
}

static void rules_strike_amid_spared_sends(void)
{
	struct pair pair;

	carry("delay size=9 time=1us; delay size=2000 time=1us; delay seq=2999 time=1us;"
	      "delay completion=send seq=3501 time=1us; delay completion=recv seq=3998 time=1us");
	pair = PAIR(.mtu = IBV_MTU_4096);
	for (unsigned int i = 0; i < 4000; i++) {
		post_recv(pair.b, .length = 4096);
		post(pair.a, SEND, .length = i % 1000 == 500 ? 9 : i % 1000 == 700 ? 2000 : 10 + i % 2);
		expect_ok(pair.a, SQ);
		expect_ok(pair.b, RQ);
	}
	assert_int_equal(fired(pair.a), 11);
}

static void delayed_send_reads_its_buffer_late(void)
{
	struct pair pair = PAIR_CARRYING("delay time=300ms", "");
	uint64_t start = now_ms();
	bool in_time;

	post_recv(pair.b, .length = headroom(pair.b) + 100);
	post(pair.a, SEND, .length = 100);
	fill(pair.a, 0, 100, 5);
	expect_state(pair.a, IBV_QPS_RTS); /* which also orders that write for ThreadSanitizer */
	in_time = now_ms() - start < 299;
	expect_ok(pair.b, RQ);
	require(now_ms() - start >= 299);
	if (in_time)
		expect_data(pair.b, headroom(pair.b), 100, 5);
}

static void delayed_completion_leaves_the_other_alone(void)
{
	struct pair pair = PAIR_CARRYING(
		"delay completion=send seq=1 time=30m; delay completion=recv seq=2 time=30m", "");

	send_numbered(pair, 3);
	assert_string_equal(arrivals(pair.b, 2), "01");
	expect_ok(pair.a, SQ);
	expect_no_wc(pair.a, SQ);
	expect_no_wc(pair.b, RQ);

	/* What is held back comes before the flushes. */
	ep_move(pair.a, IBV_QPS_ERR);
	post(pair.a, SEND);
	assert_int_equal(expect_ok(pair.a, SQ).wr_id, 1);
	assert_int_equal(expect_ok(pair.a, SQ).wr_id, 2);
	expect_wc(pair.a, SQ, IBV_WC_WR_FLUSH_ERR);
}

static void delay_runs_while_nobody_polls(void)
{
	struct pair pair = PAIR_CARRYING("delay completion=recv time=2ms", "");
	struct ibv_wc wc;

	send_numbered(pair, 1);
	expect_ok(pair.a, SQ);
	expect_no_wc(pair.a, SQ); /* which takes longer than the delay */
	require(wait_wc(pair.b, RQ, &wc, 0));
	assert_int_equal(fired(pair.a), 1);
}

static void only_ud_receives_a_duplicate(void)
{
	struct pair pair = PAIR_CARRYING("duplicate nth=2", "");

	post_recv(pair.b, .length = GRH_BYTES);
	send_numbered(pair, 3);
	if (this_case.type == IBV_QPT_UD)
		assert_string_equal(arrivals(pair.b, 4), "0112");
	else
		assert_string_equal(arrivals(pair.b, 3), "012");
	expect_no_wc(pair.b, RQ);
	assert_int_equal(counter("duplicates"), 1);
}

static void datagram_is_overtaken_by_its_window(void)
{
	struct pair pair = PAIR_CARRYING("reorder seq=1 window=3 time=30m; reorder seq=6 time=1ms", "",
					 .type = IBV_QPT_UD);

	send_numbered(pair, 7);
	assert_string_equal(arrivals(pair.b, 7), "0234156");
}

static void work_queue_keeps_its_order_unless_illegal(void)
{
	struct pair pair = PAIR_CARRYING("reorder completion=recv seq=0 time=5ms;"
					 "reorder completion=recv seq=2 window=1 time=30m illegal=yes",
					 "");

	send_numbered(pair, 2);
	assert_string_equal(arrivals(pair.b, 2), "01");
	send_numbered(pair, 3);
	assert_string_equal(arrivals(pair.b, 3), "102");
}

static void reply_overtakes_the_send_completion(void)
{
	struct pair pair =
		PAIR_CARRYING("reorder completion=send proc=client window=1 time=30m", "", .one_cq = true);

	post_recv(pair.a, .length = 8);
	send_numbered(pair, 1);
	expect_ok(pair.b, RQ);
	post(pair.b, SEND, .length = 8);
	assert_int_equal(expect_ok(pair.a, SQ).opcode, IBV_WC_RECV);
	assert_int_equal(expect_ok(pair.a, SQ).opcode, IBV_WC_SEND);
}

static void scattered_write_lands_end_first(void)
{
	struct pair pair = PAIR_CARRYING("scatter nth=1 time=1ms; scatter nth=1 time=30m size=4000", "");

	fill(pair.a, 0, 8192, 3);
	post(pair.a, RDMA_WRITE, .length = 8192, .remote = 64 * KIB);
	expect_ok(pair.a, SQ);
	expect_data(pair.b, 64 * KIB, 8192, 3);

	post(pair.a, RDMA_WRITE, .length = 4000);
	expect_data_from(pair.b, 3992, 8, 3, 3992);
	expect_zeros(pair.b, 0, 8);
	expect_no_wc(pair.a, SQ);
}

static void corruption_flips_one_bit(void)
{
	struct pair pair = PAIR_CARRYING(
		"corrupt op=write nth=2 bit=67; corrupt op=read bit=0 count=1; corrupt op=send", "");

	post(pair.a, RDMA_WRITE, .length = 3000);
	post(pair.a, RDMA_READ, .offset = 8 * KIB, .remote = 8 * KIB, .length = 3000);
	send_numbered(pair, 1);
	for (int i = 0; i < 3; i++)
		expect_ok(pair.a, SQ);
	expect_zeros(pair.a, 0, 3000);
	expect_zeros(pair.b, 0, 1032);
	assert_int_equal(peek(pair.b, 1032), 8);
	expect_zeros(pair.b, 1040, 16 * KIB);
	assert_int_equal(peek(pair.a, 8 * KIB), 1);
	/* A send without payload has no bit to flip. */
	assert_int_equal(fired(pair.a), 2);
}

static void forced_rnr_uses_up_the_retries(void)
{
	struct pair pair = PAIR_CARRYING("rnr seq=0 attempt=0-1; rnr seq=1 attempt=0-2", "", .rnr_retry = 2);

	send_numbered(pair, 2);
	expect_ok(pair.a, SQ);
	expect_wc(pair.a, SQ, IBV_WC_RNR_RETRY_EXC_ERR);
	expect_ok(pair.b, RQ);
	expect_no_wc(pair.b, RQ);
	assert_int_equal(counter("rnr_naks"), 5);
}

static const struct test_case cases[] = {
	CASE(loss_has_its_rate_and_follows_the_seed),
	CASE(rc_delivers_once_and_in_order, BOTH, ROWS(mixes)),
	CASE(killed_peer_exceeds_the_retries),
	CASE(lost_acknowledgements_fail_a_delivered_send),
	CASE(black_hole_is_one_way_and_silent),
	CASE(rule_that_both_carry_counts_once),
	CASE(short_cut_unless_rto_is_real),
	CASE(selectors_aim, ROWS(aims)),
	CASE(rule_waits_for_its_time),
	CASE(rules_strike_amid_spared_traffic),
	CASE(rules_strike_amid_spared_sends, .on = RC | UD, BOTH),
	CASE(delayed_send_reads_its_buffer_late, .on = RC | UD),
	CASE(delayed_completion_leaves_the_other_alone, .on = RC | UC | UD),
	CASE(delay_runs_while_nobody_polls, .on = RC | UD),
	CASE(only_ud_receives_a_duplicate, .on = RC | UC | UD),
	CASE(datagram_is_overtaken_by_its_window),
	CASE(work_queue_keeps_its_order_unless_illegal, .on = RC | UD),
	CASE(reply_overtakes_the_send_completion),
	CASE(scattered_write_lands_end_first, .on = RC | UC),
	CASE(corruption_flips_one_bit),
	CASE(forced_rnr_uses_up_the_retries),
};

RUN_CASES(cases)
