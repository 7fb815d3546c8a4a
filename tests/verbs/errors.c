/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The error classes of the InfiniBand specification (sections 9.9 and 11.6): for each, the status on
 * both sides, the state of both queue pairs, the asynchronous event, and what is flushed.
 */
#include <sys/mman.h>

#include "support/support.h"

#define SIZE (64 * KIB)
#define FAILING 1
#define BEHIND 2

/* What is wrong, other than the request's own numbers. */
enum flaw {
	NO_FLAW,
	LKEY,
	LKEY_STALE,
	LKEY_OF_OTHER_PD,
	RKEY,
	RKEY_STALE,
	RKEY_OF_OTHER_PD,
	RKEY_OF_OTHER_DEVICE,
	RECV_LKEY,
	RECV_PAST_END,
	RECV_SHORT,
	NO_RECV,
	NO_RESOURCES,
	NO_INITIATOR_DEPTH,
	UNMAPPED,
	MTU_SMALLER,
	MTU_LARGER,
	PEER_RESET,
	PEER_INIT,
	PEER_ERR,
	PEER_DESTROYED,
	PEER_KILLED,
	QPN,
	LID,
	PSN_AHEAD,
	QKEY,
};

struct outcome {
	enum ibv_wc_status sent;
	enum ibv_wc_status received; /* of the first receive; SUCCESS: the responder is unharmed */
	enum ibv_event_type event;   /* 0: none */
};

#define LOCAL(status)           \
	{                       \
		IBV_WC_##status \
	}
#define ACCESS                                                                      \
	{                                                                           \
		IBV_WC_REM_ACCESS_ERR, IBV_WC_WR_FLUSH_ERR, IBV_EVENT_QP_ACCESS_ERR \
	}
#define INVALID(event)                                                            \
	{                                                                         \
		IBV_WC_REM_INV_REQ_ERR, IBV_WC_WR_FLUSH_ERR, IBV_EVENT_QP_##event \
	}
#define BAD_RECV                                       \
	{                                              \
		IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR \
	}
#define TOO_LONG                                           \
	{                                                  \
		IBV_WC_REM_INV_REQ_ERR, IBV_WC_LOC_LEN_ERR \
	}
#define SILENCE                      \
	{                            \
		IBV_WC_RETRY_EXC_ERR \
	}

struct error {
	const char *name;
	struct outcome outcome; /* on RC */
	int opcode;
	size_t length;
	enum flaw flaw;
	size_t offset, remote;
	unsigned int local_denies, region_denies, qp_denies;
};

enum {
	SEND = IBV_WR_SEND,
	WRITE = IBV_WR_RDMA_WRITE,
	READ = IBV_WR_RDMA_READ,
	ADD = IBV_WR_ATOMIC_FETCH_AND_ADD,
	SWAP = IBV_WR_ATOMIC_CMP_AND_SWP
};

#define WRITABLE \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND)

static const struct error send_errors[] = {
	{ "wrong lkey", LOCAL(LOC_PROT_ERR), SEND, 8, LKEY },
	{ "stale lkey", LOCAL(LOC_PROT_ERR), SEND, 8, LKEY_STALE },
	{ "lkey of another PD", LOCAL(LOC_PROT_ERR), SEND, 8, LKEY_OF_OTHER_PD },
	{ "gather past the end", LOCAL(LOC_PROT_ERR), SEND, 8, .offset = SIZE - 7 },
	{ "gather before the start", LOCAL(LOC_PROT_ERR), SEND, 8, .offset = -1 },
	{ "receive with a wrong lkey", BAD_RECV, SEND, 8, RECV_LKEY },
	{ "large receive with a wrong lkey", BAD_RECV, SEND, 4000, RECV_LKEY },
	{ "receive past the end", BAD_RECV, SEND, 900, RECV_PAST_END },
	{ "receive into read-only memory", BAD_RECV, SEND, 8, .region_denies = WRITABLE },
	{ "receive one byte short", TOO_LONG, SEND, 8, RECV_SHORT },
	{ "large receive one byte short", TOO_LONG, SEND, 4000, RECV_SHORT },
	{ "no receive", LOCAL(RNR_RETRY_EXC_ERR), SEND, 8, NO_RECV },
	{ "peer in RESET", SILENCE, SEND, 8, PEER_RESET },
	{ "peer in INIT", SILENCE, SEND, 8, PEER_INIT },
	{ "peer in ERR", SILENCE, SEND, 8, PEER_ERR },
	{ "peer destroyed", SILENCE, SEND, 8, PEER_DESTROYED },
	{ "peer killed", SILENCE, SEND, 8, PEER_KILLED },
	{ "no such QP", SILENCE, SEND, 8, QPN },
	{ "no such LID", SILENCE, SEND, 8, LID },
};

static const struct error datagram_errors[] = {
	{ "wrong Q_Key", SILENCE, SEND, 8, QKEY },
};

static const struct error write_errors[] = {
	{ "wrong lkey", LOCAL(LOC_PROT_ERR), WRITE, 8, LKEY },
	{ "wrong rkey", ACCESS, WRITE, 8, RKEY },
	{ "stale rkey", ACCESS, WRITE, 8, RKEY_STALE },
	{ "rkey of another PD", ACCESS, WRITE, 8, RKEY_OF_OTHER_PD },
	{ "rkey of another device", ACCESS, WRITE, 8, RKEY_OF_OTHER_DEVICE },
	{ "past the end", ACCESS, WRITE, 8, .remote = SIZE - 7 },
	{ "many packets past the end", ACCESS, WRITE, 5000, .remote = SIZE - 4999 },
	{ "before the start", ACCESS, WRITE, 8, .remote = -1 },
	{ "region denies it", ACCESS, WRITE, 8, .region_denies = IBV_ACCESS_REMOTE_WRITE },
	{ "QP denies it", INVALID(REQ_ERR), WRITE, 8, .qp_denies = IBV_ACCESS_REMOTE_WRITE },
	{ "peer killed", SILENCE, WRITE, 8, PEER_KILLED },
	{ "nothing to a killed peer", SILENCE, WRITE, 0, PEER_KILLED },
};

static const struct error reliable_errors[] = {
	{ "read with a wrong lkey", LOCAL(LOC_PROT_ERR), READ, 8, LKEY },
	{ "read into read-only memory", LOCAL(LOC_PROT_ERR), READ, 8, .local_denies = WRITABLE },
	{ "read with a wrong rkey", ACCESS, READ, 8, RKEY },
	{ "read past the end", ACCESS, READ, 5000, .remote = SIZE - 4999 },
	{ "read that the region denies", ACCESS, READ, 8, .region_denies = IBV_ACCESS_REMOTE_READ },
	{ "read that the QP denies", INVALID(REQ_ERR), READ, 8, .qp_denies = IBV_ACCESS_REMOTE_READ },
	{ "read without responder resources", INVALID(ACCESS_ERR), READ, 8, NO_RESOURCES },
	{ "read without initiator depth", LOCAL(LOC_QP_OP_ERR), READ, 8, NO_INITIATOR_DEPTH },
	{ "read that cannot be carried out",
	  { IBV_WC_REM_OP_ERR, IBV_WC_WR_FLUSH_ERR, IBV_EVENT_QP_FATAL },
	  READ,
	  8,
	  UNMAPPED },
	{ "invalidating a region",
	  { IBV_WC_REM_ACCESS_ERR, IBV_WC_LOC_ACCESS_ERR },
	  IBV_WR_SEND_WITH_INV,
	  8 },
	{ "invalidating no key", LOCAL(MW_BIND_ERR), IBV_WR_LOCAL_INV, 0 },
	{ "read from a killed peer", SILENCE, READ, 8, PEER_KILLED },
	{ "atomic into read-only memory", LOCAL(LOC_PROT_ERR), ADD, 8, .local_denies = WRITABLE },
	{ "atomic with a wrong rkey", ACCESS, ADD, 8, RKEY },
	{ "atomic past the end", ACCESS, SWAP, 8, .remote = SIZE },
	{ "atomic that the region denies", ACCESS, SWAP, 8, .region_denies = IBV_ACCESS_REMOTE_ATOMIC },
	{ "atomic that the QP denies", INVALID(REQ_ERR), ADD, 8, .qp_denies = IBV_ACCESS_REMOTE_ATOMIC },
	{ "atomic without responder resources", INVALID(ACCESS_ERR), ADD, 8, NO_RESOURCES },
	{ "misaligned add", INVALID(ACCESS_ERR), ADD, 8, .remote = 4 },
	{ "misaligned swap", INVALID(ACCESS_ERR), SWAP, 8, .remote = 1 },
	{ "immediate without a receive", LOCAL(RNR_RETRY_EXC_ERR), IBV_WR_RDMA_WRITE_WITH_IMM, 0, NO_RECV },
	{ "packets longer than the peer's MTU", INVALID(ACCESS_ERR), WRITE, 1024, MTU_SMALLER },
	{ "packets shorter than the peer's MTU", INVALID(ACCESS_ERR), WRITE, 5000, MTU_LARGER },
	{ "PSN ahead of the peer's", SILENCE, SEND, 8, PSN_AHEAD },
};

/* Registers the same memory again: in a new PD, on this device or the next. */
static void register_elsewhere(struct ep *ep, void *arg)
{
	const enum flaw *flaw = arg;
	struct ibv_context *context = *flaw == RKEY_OF_OTHER_DEVICE ? device_open(1) : ep->context;
	struct ibv_pd *pd = must(ibv_alloc_pd(context));
	struct ibv_mr *mr;

	/* Devices number their keys apart, so two may coincide. */
	do
		mr = must(ibv_reg_mr(pd, ep->buf, SIZE, ALL_ACCESS));
	while (mr->rkey == ep->mr->rkey);
	ep->self.rkey = *flaw == LKEY_OF_OTHER_PD ? mr->lkey : mr->rkey;
}

static void retire_key(struct ep *ep, void *unused)
{
	struct ibv_mr *mr = must(ibv_reg_mr(ep->pd, ep->buf, SIZE, ALL_ACCESS));

	(void)unused;
	ep->self.rkey = mr->rkey;
	assert_int_equal(ibv_dereg_mr(mr), 0);
	must(ibv_reg_mr(ep->pd, ep->buf, SIZE, ALL_ACCESS));
}

static void register_and_unmap(struct ep *ep, void *unused)
{
	void *page = mmap(NULL, 8, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	(void)unused;
	ep->self.rkey = must(ibv_reg_mr_iova(ep->pd, page, 8, ep->self.addr, IBV_ACCESS_REMOTE_READ))->rkey;
	require(!munmap(page, 8));
}

static struct pair connect_for(const struct error *error)
{
	enum flaw flaw = error->flaw;
	struct pair p;
	struct address peer;

	p.b = ep_open(OPTS(.host = host_start(PROCESS), .size = SIZE,
			   .mr_access = ALL_ACCESS & ~error->region_denies,
			   .qp_access = REMOTE_ACCESS & ~error->qp_denies,
			   .dest_rd_atomic = flaw != NO_RESOURCES,
			   .mtu = IBV_MTU_1024 + (flaw == MTU_LARGER) - (flaw == MTU_SMALLER)));
	p.a = ep_open(OPTS(.size = SIZE, .mr_access = ALL_ACCESS & ~error->local_denies, .timeout = 8,
			   .retry_cnt = 2, .rnr_retry = 2, .rd_atomic = flaw != NO_INITIATOR_DEPTH));
	peer = p.b->self;
	peer.qpn ^= flaw == QPN ? 0x5000 : 0;
	peer.lid ^= flaw == LID ? 0x500 : 0;
	ep_connect(p.a, peer);
	peer = p.a->self;
	peer.psn -= flaw == PSN_AHEAD;
	if (flaw == PEER_INIT)
		ep_move(p.b, IBV_QPS_INIT);
	else
		ep_connect(p.b, peer);
	return p;
}

static void post_receives(struct pair p, const struct error *error)
{
	struct op recv = RECV(.id = FAILING, .length = headroom(p.b) + error->length);

	if (error->flaw == NO_RECV)
		return;
	recv.lkey = error->flaw == RECV_LKEY ? p.b->lkey ^ 1 : 0;
	recv.offset = error->flaw == RECV_PAST_END ? SIZE - recv.length + 1 : 0;
	recv.length -= error->flaw == RECV_SHORT;
	assert_int_equal(try_recv(p.b, recv), 0);
	post_recv(p.b, .id = BEHIND, .length = 8 * KIB);
}

/* Gives false if the responder is no longer there to be asked. */
static bool spoil(struct pair p, enum flaw flaw, struct op *op)
{
	switch (flaw) {
	case LKEY:
		op->lkey = p.a->lkey ^ 1;
		break;
	case LKEY_STALE:
	case LKEY_OF_OTHER_PD:
		ep_call(p.a, flaw == LKEY_STALE ? retire_key : register_elsewhere, &flaw, sizeof(flaw));
		op->lkey = p.a->self.rkey;
		break;
	case RKEY:
		op->rkey = p.b->self.rkey ^ 1;
		break;
	case RKEY_STALE:
	case RKEY_OF_OTHER_PD:
	case RKEY_OF_OTHER_DEVICE:
		ep_call(p.b, flaw == RKEY_STALE ? retire_key : register_elsewhere, &flaw, sizeof(flaw));
		op->rkey = p.b->self.rkey;
		break;
	case UNMAPPED:
		ep_call(p.b, register_and_unmap, NULL, 0);
		op->rkey = p.b->self.rkey;
		break;
	case QKEY:
		op->qkey = TEST_QKEY + 1;
		break;
	case PEER_RESET:
		ep_move(p.b, IBV_QPS_RESET);
		break;
	case PEER_ERR:
		ep_move(p.b, IBV_QPS_ERR);
		expect_wc(p.b, RQ, IBV_WC_WR_FLUSH_ERR);
		expect_wc(p.b, RQ, IBV_WC_WR_FLUSH_ERR);
		break;
	case PEER_DESTROYED:
		ep_destroy_qp(p.b);
		return false;
	case PEER_KILLED:
		child_kill(*p.b->opts.host);
		return false;
	default:
		break;
	}
	return true;
}

/* Without acknowledgements the requester learns only of its own errors, and a bad request is dropped. */
static struct outcome outcome_of(const struct error *error)
{
	struct outcome outcome = error->outcome;

	if (this_case.type == IBV_QPT_RC || outcome.sent == IBV_WC_LOC_PROT_ERR)
		return outcome;
	return (struct outcome){ .received = outcome.event ? IBV_WC_SUCCESS : outcome.received };
}

static void check_requester(struct ep *a, struct outcome outcome)
{
	bool reliable = this_case.type == IBV_QPT_RC;
	struct ibv_wc wc;

	if (outcome.sent == IBV_WC_SUCCESS) {
		expect_no_wc(a, SQ);
		expect_state(a, IBV_QPS_RTS);
		return;
	}
	wc = expect_wc(a, SQ, outcome.sent);
	assert_int_equal(wc.wr_id, FAILING);
	assert_int_equal(wc.qp_num, a->self.qpn);
	assert_int_equal(expect_wc(a, SQ, IBV_WC_WR_FLUSH_ERR).wr_id, BEHIND);
	expect_state(a, reliable ? IBV_QPS_ERR : IBV_QPS_SQE);
	if (reliable)
		expect_wc(a, RQ, IBV_WC_WR_FLUSH_ERR);
	else
		expect_no_wc(a, RQ);
	assert_false(readable(a->context->async_fd, 0));
}

static void check_responder(struct ep *b, struct outcome outcome, enum ibv_qp_state before)
{
	struct ibv_async_event event;

	if (outcome.received == IBV_WC_SUCCESS) {
		expect_no_wc(b, RQ);
		expect_state(b, before);
	} else {
		assert_int_equal(expect_wc(b, RQ, outcome.received).wr_id, FAILING);
		assert_int_equal(expect_wc(b, RQ, IBV_WC_WR_FLUSH_ERR).wr_id, BEHIND);
		expect_state(b, IBV_QPS_ERR);
	}
	if (outcome.event)
		assert_ptr_equal(expect_event(b, outcome.event).element.qp, b->qp);
	assert_false(wait_event(b, &event, 0));
}

static void provoke(void)
{
	const struct error *error = this_case.row;
	struct outcome outcome = outcome_of(error);
	struct pair p = connect_for(error);
	/* Unsignaled, because an error is reported all the same. */
	struct op op = { .opcode = error->opcode,
			 .id = FAILING,
			 .pieces = !!error->length,
			 .offset = error->offset,
			 .length = error->length,
			 .remote = error->remote,
			 .imm = error->opcode == IBV_WR_SEND_WITH_INV ? p.b->self.rkey : 0 };
	enum ibv_qp_state before = IBV_QPS_UNKNOWN;

	fill(p.a, 0, SIZE, 1);
	post_recv(p.a, .pieces = 0);
	post_receives(p, error);
	if (spoil(p, error->flaw, &op))
		before = ep_query(p.b).qp_state;
	assert_int_equal(try_post(p.a, op), 0);
	if (outcome.sent != IBV_WC_SUCCESS)
		post(p.a, SEND, .id = BEHIND, .pieces = 0, .flags = 0);
	check_requester(p.a, outcome);
	expect_data(p.a, 0, SIZE, 1);
	if (before == IBV_QPS_UNKNOWN)
		return;
	check_responder(p.b, outcome, before);
	/* A receive that fails may have been filled in part, but only within its own buffer. */
	if (outcome.received == IBV_WC_LOC_LEN_ERR)
		expect_zeros(p.b, headroom(p.b) + error->length - 1, KIB);
	else if (error->flaw != RECV_PAST_END && error->flaw != MTU_LARGER)
		expect_zeros(p.b, 0, SIZE);
}

static void an_address_that_wraps_is_out_of_bounds(void)
{
	struct pair p = PAIR();

	p.a->peer.addr = UINT64_MAX - 3;
	post(p.a, RDMA_WRITE, .length = 8);
	expect_wc(p.a, SQ, IBV_WC_REM_ACCESS_ERR);
}

static void work_before_the_failure_succeeds(void)
{
	struct pair p = PAIR();

	/* The first waits for a receive, so that all three are outstanding at once. */
	post(p.a, SEND, .id = 1, .length = 8);
	post(p.a, SEND, .id = 2, .length = 8, .lkey = p.a->lkey ^ 1);
	post(p.a, SEND, .id = 3, .length = 8);
	post_recv(p.b, .length = 8);
	assert_int_equal(expect_ok(p.a, SQ).wr_id, 1);
	assert_int_equal(expect_wc(p.a, SQ, IBV_WC_LOC_PROT_ERR).wr_id, 2);
	assert_int_equal(expect_wc(p.a, SQ, IBV_WC_WR_FLUSH_ERR).wr_id, 3);
	expect_ok(p.b, RQ);
}

/* The responder flushes although its process makes no call. */
static void a_failed_responder_flushes_its_own_sends(void)
{
	struct pair p = PAIR();

	post(p.b, SEND, .id = 1, .length = 8);
	post(p.a, RDMA_WRITE, .length = 8, .rkey = p.b->self.rkey ^ 1);
	expect_wc(p.a, SQ, IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(expect_wc(p.b, SQ, IBV_WC_WR_FLUSH_ERR).wr_id, 1);
}

static void a_duplicate_psn_is_acknowledged_and_not_delivered(void)
{
	struct ep *b = ep_open(OPTS(.host = host_start(PROCESS))), *a = ep_open(OPTS());
	struct address ahead = a->self;

	ahead.psn++;
	ep_connect(a, b->self);
	ep_connect(b, ahead);
	post_recv(b, .length = 64);
	post(a, SEND, .length = 1);
	post(a, SEND, .length = 2);
	expect_ok(a, SQ);
	expect_ok(a, SQ);
	assert_int_equal(expect_ok(b, RQ).byte_len, 2);
}

/* A connected QP answers the peer that it is connected to, whoever asked. */
static void a_third_party_gets_no_acknowledgement(void)
{
	struct pair p = PAIR();
	struct ep *third = ep_open(OPTS(.device = 1, .timeout = 8));

	ep_connect(third, p.b->self);
	post(third, RDMA_WRITE, .length = 8);
	expect_wc(third, SQ, IBV_WC_RETRY_EXC_ERR);
}

static void a_message_beyond_the_port_maximum_fails(void)
{
	struct pair p = PAIR(.size = 1024 * MIB);
	size_t longest = port_attributes(p.a->context).max_msg_sz;

	assert_in_range(longest, 1024 * MIB, 2048 * MIB);
	/* The four pieces lie on top of each other. */
	if (try_post(p.a, OP(RDMA_WRITE, .length = longest + 4, .pieces = 4, .gap = -(longest / 4 + 1))) !=
	    EINVAL)
		expect_wc(p.a, SQ, IBV_WC_LOC_LEN_ERR);
}

static const struct test_case cases[] = {
	{ "send", provoke, .on = RC | UC | UD, ROWS(send_errors) },
	{ "send", provoke, .on = UD, ROWS(datagram_errors) },
	{ "write", provoke, .on = RC | UC, ROWS(write_errors) },
	{ "rc", provoke, ROWS(reliable_errors) },
	CASE(an_address_that_wraps_is_out_of_bounds),
	CASE(work_before_the_failure_succeeds, BOTH),
	CASE(a_failed_responder_flushes_its_own_sends, BOTH),
	CASE(a_duplicate_psn_is_acknowledged_and_not_delivered),
	CASE(a_third_party_gets_no_acknowledgement, BOTH),
	CASE(a_message_beyond_the_port_maximum_fails),
};

RUN_CASES(cases)
