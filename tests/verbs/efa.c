// SPDX-License-Identifier: BSD-3-Clause
/* EFA's limits, and SRD: reliable, unordered and without connections. */
#include <infiniband/efadv.h>

#include "support/support.h"

#define SRD_OPS                                                                          \
	(IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ | \
	 IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM)
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)
#define EFA(...) \
	OPTS(.type = IBV_QPT_UD, .sge = 2, .max_inline = 32, .mr_access = ACCESS, .global = true, __VA_ARGS__)
#define srd_post(ep, ...) assert_int_equal(srd_try(ep, OP(__VA_ARGS__)), 0)
#define BURST 48
#define NO_END 7 /* of RNR retries */

/* The device's own status, in vendor_err. */
enum {
	BAD_LKEY = 5,
	BAD_ADDRESS = 7,
	BAD_QPN = 9,
	NOT_READY = 10,
	UNRESPONSIVE = 13
};

static struct ibv_qp_init_attr_ex srd_attr(const struct ep *ep)
{
	return (struct ibv_qp_init_attr_ex){ .send_cq = ep->send_cq,
					     .recv_cq = ep->recv_cq,
					     .cap = ep->cap,
					     .qp_type = IBV_QPT_DRIVER,
					     .comp_mask =
						     IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
					     .pd = ep->pd,
					     .send_ops_flags = SRD_OPS };
}

static struct ibv_qp *srd_create(const struct ep *ep, struct ibv_qp_init_attr_ex attr)
{
	struct efadv_qp_init_attr efa = { .driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD };

	return efadv_create_qp_ex(ep->context, &attr, &efa, sizeof(efa));
}

/* SRD has UD's attributes and addresses, so an endpoint made for UD needs only another QP. */
static void become_srd(struct ep *ep, void *unused)
{
	(void)unused;
	assert_int_equal(ibv_destroy_qp(ep->qp), 0);
	ep->qp = must(srd_create(ep, srd_attr(ep)));
	ep->self.qpn = ep->qp->qp_num;
}

static void srd_connect(struct ep *ep, struct address peer, uint8_t rnr_retry)
{
	struct ibv_ah_attr to = { .is_global = 1, .grh.dgid = peer.gid, .port_num = 1 };

	ep->peer = peer;
	ep->ah = must(ibv_create_ah(ep->pd, &to));
	ep_move(ep, IBV_QPS_INIT);
	ep_move(ep, IBV_QPS_RTR);
	assert_int_equal(ep_modify(ep,
				   (struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS, .rnr_retry = rnr_retry },
				   IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_RNR_RETRY),
			 0);
}

static void use_efa(const char *faults)
{
	setenv("IBMOCK_DEVICES", "efa,efa,ib", 1);
	setenv("IBMOCK_TIME_SCALE", "0.01", 1);
	setenv("IBMOCK_FAULTS", faults, 1);
}

/* a is in this thread, and b on the other device. */
static struct pair srd_pair(const char *faults, uint8_t rnr_retry)
{
	struct pair p;

	use_efa(faults);
	p.b = ep_open(EFA(.device = 1, .host = this_case.peer == HERE ? NULL : host_start(this_case.peer)));
	p.a = ep_open(EFA());
	ep_call(p.a, become_srd, NULL, 0);
	ep_call(p.b, become_srd, NULL, 0);
	srd_connect(p.a, p.b->self, rnr_retry);
	ep_connect(p.b, p.a->self);
	return p;
}

static int srd_try(struct ep *ep, struct op op)
{
	struct ibv_qp_ex *qp = must(ibv_qp_to_qp_ex(ep->qp));
	uint64_t remote = ep->peer.addr + op.remote;
	uint32_t rkey = op.rkey ?: ep->peer.rkey;

	ibv_wr_start(qp);
	qp->wr_id = op.id;
	qp->wr_flags = op.flags & ~IBV_SEND_INLINE;
	if (op.opcode == IBV_WR_SEND)
		ibv_wr_send(qp);
	else if (op.opcode == IBV_WR_SEND_WITH_IMM)
		ibv_wr_send_imm(qp, op.imm);
	else if (op.opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(qp, rkey, remote);
	else if (op.opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(qp, rkey, remote);
	else
		ibv_wr_rdma_write_imm(qp, rkey, remote, op.imm);
	if (op.flags & IBV_SEND_INLINE)
		ibv_wr_set_inline_data(qp, ep->buf + op.offset, op.length);
	else
		ibv_wr_set_sge(qp, op.lkey ?: ep->lkey, ep->self.addr + op.offset, op.length);
	ibv_wr_set_ud_addr(qp, ep->ah, ep->peer.qpn, op.qkey ?: ep->peer.qkey);
	return ibv_wr_complete(qp);
}

static struct ibv_wc deliver(struct pair p, size_t length, uint32_t seed)
{
	struct ibv_wc wc;

	fill(p.a, 0, length, seed);
	post_recv(p.b, .length = length);
	srd_post(p.a, SEND_WITH_IMM, .length = length, .imm = seed);
	expect_ok(p.a, SQ);
	wc = expect_ok(p.b, RQ);
	assert_int_equal(wc.byte_len, length);
	assert_int_equal(wc.imm_data, seed);
	expect_data(p.b, 0, length, seed);
	return wc;
}

static void only_efa_devices_answer(void)
{
	struct efadv_device_attr attr;
	struct ep *ib;

	use_efa("");
	ib = ep_open(OPTS(.device = 2));
	assert_int_equal(efadv_query_device(ib->context, &attr, sizeof(attr)), EOPNOTSUPP);
	expect_refused(srd_create(ib, srd_attr(ib)), EOPNOTSUPP);
}

static void query_honours_its_length(void)
{
	struct {
		struct efadv_device_attr attr;
		uint64_t newer;
	} room;
	const size_t oldest = offsetof(struct efadv_device_attr, device_caps);
	struct ibv_context *context;

	use_efa("");
	context = device_open(0);
	memset(&room, 0xff, sizeof(room));
	assert_int_equal(efadv_query_device(context, &room.attr, 8), EINVAL);
	assert_int_equal(efadv_query_device(context, &room.attr, oldest), 0);
	assert_int_equal(room.attr.inline_buf_size, 32);
	assert_int_equal(room.attr.device_caps, UINT32_MAX);
	assert_int_equal(efadv_query_device(context, &room.attr, sizeof(room)), 0);
	require(room.attr.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ);
	assert_int_equal(room.newer, 0);
	assert_int_equal(device_limits(context).vendor_id, 0x1d0f);
}

static void creation_keeps_to_the_limits(void)
{
	struct efadv_device_attr limits;
	struct ibv_qp_init_attr_ex attr;
	uint32_t *const caps[] = { &attr.cap.max_send_wr, &attr.cap.max_recv_wr, &attr.cap.max_send_sge,
				   &attr.cap.max_recv_sge, &attr.cap.max_inline_data };
	struct ep *ep;

	use_efa("");
	ep = ep_open(EFA());
	assert_int_equal(efadv_query_device(ep->context, &limits, sizeof(limits)), 0);
	attr = srd_attr(ep);
	attr.cap = (struct ibv_qp_cap){ limits.max_sq_wr, limits.max_rq_wr, limits.max_sq_sge,
					limits.max_rq_sge, limits.inline_buf_size };
	must(srd_create(ep, attr));
	for (size_t i = 0; i < COUNT(caps); i++) {
		++*caps[i];
		expect_refused(srd_create(ep, attr), EINVAL);
		--*caps[i];
	}
}

static void what_efa_lacks_is_refused(void)
{
	struct ibv_qp_init_attr_ex attr;
	struct ep *ep;

	use_efa("");
	ep = ep_open(EFA());
	attr = srd_attr(ep);
	expect_refused(efadv_create_qp_ex(ep->context, &attr,
					  &(struct efadv_qp_init_attr){ .driver_qp_type = 1 }, 16),
		       EOPNOTSUPP);
	expect_refused(
		efadv_create_qp_ex(ep->context, &attr, &(struct efadv_qp_init_attr){ .comp_mask = 1 }, 16),
		EINVAL);
	attr.send_ops_flags |= IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	expect_refused(srd_create(ep, attr), EOPNOTSUPP);
	attr.comp_mask = IBV_QP_INIT_ATTR_PD;
	attr.qp_type = IBV_QPT_RC;
	expect_refused(srd_create(ep, attr), EINVAL);
	expect_refused(ibv_create_qp_ex(ep->context, &attr), EOPNOTSUPP);
	expect_refused(ibv_create_srq(ep->pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } }),
		       EOPNOTSUPP);
	expect_refused(ibv_alloc_mw(ep->pd, IBV_MW_TYPE_1), EOPNOTSUPP);
	expect_refused(ibv_reg_mr(ep->pd, ep->buf, 8, ACCESS | IBV_ACCESS_REMOTE_ATOMIC), EOPNOTSUPP);
}

static void posting_keeps_to_the_limits(void)
{
	struct pair p = srd_pair("", NO_END);
	const unsigned int inlined = IBV_SEND_SIGNALED | IBV_SEND_INLINE;

	assert_int_equal(srd_try(p.a, OP(SEND, .length = 8, .flags = 0)), EINVAL);
	assert_int_equal(srd_try(p.a, OP(SEND, .length = 8, .flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE)),
			 EINVAL);
	assert_int_equal(srd_try(p.a, OP(SEND, .length = 8, .flags = IBV_SEND_SIGNALED | IBV_SEND_SOLICITED)),
			 EINVAL);
	assert_int_not_equal(srd_try(p.a, OP(SEND, .length = 33, .flags = inlined)), 0);
	assert_int_not_equal(srd_try(p.a, OP(RDMA_WRITE, .length = 8, .flags = inlined)), 0);
	expect_no_wc(p.a, SQ);
	post_recv(p.b, .length = 64 * KIB);
	srd_post(p.a, SEND, .length = port_attributes(p.a->context).max_msg_sz + 1);
	expect_wc(p.a, SQ, IBV_WC_LOC_LEN_ERR);
	expect_no_wc(p.b, RQ);
}

static void flags_are_refused_after_a_plain_send_too(void)
{
	static const unsigned int refused[] = { 0, IBV_SEND_SIGNALED | IBV_SEND_FENCE,
						IBV_SEND_SIGNALED | IBV_SEND_SOLICITED };
	struct pair p = srd_pair("", NO_END);

	post_recv(p.b, .length = 8);
	post_recv(p.b, .length = 8);
	srd_post(p.a, SEND, .length = 8);
	expect_ok(p.a, SQ);
	for (size_t i = 0; i < sizeof(refused) / sizeof(*refused); i++)
		assert_int_equal(srd_try(p.a, OP(SEND, .length = 8, .flags = refused[i])), EINVAL);
}

static void handle_number(struct ep *ep, void *number)
{
	struct efadv_ah_attr attr;

	assert_int_equal(efadv_query_ah(ep->ah, &attr, sizeof(attr)), 0);
	*(uint16_t *)number = attr.ahn;
}

static void send_names_its_sender(void)
{
	struct pair p = srd_pair("", NO_END);
	struct ibv_wc wc = deliver(p, port_attributes(p.a->context).max_msg_sz, 1);
	uint16_t to_a, to_b;

	ep_call(p.b, handle_number, &to_a, sizeof(to_a));
	ep_call(p.a, handle_number, &to_b, sizeof(to_b));
	assert_int_equal(wc.src_qp, p.a->self.qpn);
	assert_int_equal(wc.slid, to_a);
	assert_int_not_equal(to_a, to_b);
	assert_int_equal(wc.wc_flags, IBV_WC_WITH_IMM);
	deliver(p, 0, 2);
}

static void reads_and_writes_survive_loss(void)
{
	struct pair p = srd_pair("drop rate=10%", NO_END);
	const size_t length = 100 * KIB + 1;
	struct ibv_wc wc;

	fill(p.a, 0, length, 1);
	srd_post(p.a, RDMA_WRITE, .length = length, .remote = 3);
	assert_int_equal(expect_ok(p.a, SQ).opcode, IBV_WC_RDMA_WRITE);
	expect_data(p.b, 3, length, 1);
	srd_post(p.a, RDMA_READ, .offset = 128 * KIB, .length = length, .remote = 3);
	assert_int_equal(expect_ok(p.a, SQ).opcode, IBV_WC_SEND); /* as libefa has it */
	expect_data(p.a, 128 * KIB, length, 1);

	post_recv(p.b, .length = 0);
	srd_post(p.a, RDMA_WRITE_WITH_IMM, .length = length, .remote = 128 * KIB, .imm = 7);
	wc = expect_ok(p.b, RQ);
	assert_int_equal(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
	assert_int_equal(wc.imm_data, 7);
	assert_int_equal(wc.byte_len, length);
	expect_data(p.b, 128 * KIB, length, 1);
}

static const struct disorder {
	const char *name, *faults;
	bool overtaken;
} disorders[] = {
	{ "no faults", "", false },
	{ "reorder", "reorder rate=30%", true },
	{ "loss and reorder", "drop rate=10%; reorder rate=30%", true },
};

/* Marks an id as seen, once, and says whether a later one came first. */
static bool came_late(uint64_t *seen, uint64_t id)
{
	require(id < BURST && !(*seen >> id & 1));
	*seen |= 1ULL << id;
	return *seen >> id > 1;
}

static void each_message_arrives_once(void)
{
	const struct disorder *row = this_case.row;
	struct pair p = srd_pair(row->faults, NO_END);
	unsigned int late_sends = 0, late_arrivals = 0;

	for (int round = 0; round < 20; round++) {
		uint64_t sent = 0, arrived = 0;

		for (size_t i = 0; i < BURST; i++) {
			post_recv(p.b, .id = i, .offset = i * KIB, .length = KIB);
			fill(p.a, i * KIB, KIB, round * BURST + i + 1);
		}
		for (size_t i = 0; i < BURST; i++)
			srd_post(p.a, SEND_WITH_IMM, .id = i, .offset = i * KIB, .length = KIB, .imm = i);
		for (size_t i = 0; i < BURST; i++) {
			struct ibv_wc wc = expect_ok(p.b, RQ);

			late_arrivals += came_late(&arrived, wc.imm_data);
			late_sends += came_late(&sent, expect_ok(p.a, SQ).wr_id);
			expect_data(p.b, wc.wr_id * KIB, KIB, round * BURST + wc.imm_data + 1);
		}
	}
	assert_int_equal(late_sends > 0, row->overtaken);
	assert_int_equal(late_arrivals > 0, row->overtaken);
	post_recv(p.b, .length = KIB);
	expect_no_wc(p.b, RQ);
}

/* Whichever completion a program has polled, it may post one receive for it. */
static void a_full_queue_refills_in_any_order(void)
{
	struct pair p = srd_pair("reorder rate=50%", NO_END);

	for (uint32_t i = 0; i < p.b->cap.max_recv_wr; i++)
		post_recv(p.b, .length = 8);
	for (int round = 0; round < 10; round++) {
		for (int i = 0; i < BURST; i++)
			srd_post(p.a, SEND, .length = 8);
		for (int i = 0; i < BURST; i++) {
			expect_ok(p.b, RQ);
			post_recv(p.b, .length = 8);
			expect_ok(p.a, SQ);
		}
	}
	assert_int_equal(try_recv(p.b, RECV(.length = 8)), ENOMEM);
}

static void a_waiting_send_blocks_nothing(void)
{
	struct pair p = srd_pair("", NO_END);

	srd_post(p.a, SEND, .id = 1, .length = 8);
	srd_post(p.a, RDMA_READ, .id = 2, .offset = 8, .length = 8);
	assert_int_equal(expect_ok(p.a, SQ).wr_id, 2);
	expect_no_wc(p.a, SQ);
	post_recv(p.b, .length = 8);
	assert_int_equal(expect_ok(p.a, SQ).wr_id, 1);
	expect_ok(p.b, RQ);
}

static const struct mistake {
	const char *name;
	struct op op;
	uint32_t qpn_error;
	enum ibv_wc_status status;
	uint32_t code;
} mistakes[] = {
	{ "no receive", { .opcode = IBV_WR_SEND }, 0, IBV_WC_RNR_RETRY_EXC_ERR, NOT_READY },
	{ "no such QP", { .opcode = IBV_WR_SEND }, 100, IBV_WC_REM_INV_RD_REQ_ERR, BAD_QPN },
	{ "wrong Q_Key", { .opcode = IBV_WR_SEND, .qkey = 1 }, 0, IBV_WC_REM_INV_RD_REQ_ERR, BAD_QPN },
	{ "wrong rkey",
	  { .opcode = IBV_WR_RDMA_READ, .rkey = 0xbad },
	  0,
	  IBV_WC_REM_ACCESS_ERR,
	  BAD_ADDRESS },
	{ "past the region",
	  { .opcode = IBV_WR_RDMA_WRITE, .remote = MIB },
	  0,
	  IBV_WC_REM_ACCESS_ERR,
	  BAD_ADDRESS },
};

/* One QP serves every peer, so a request that a peer refuses must not end it. */
static void a_refused_request_fails_alone(void)
{
	const struct mistake *row = this_case.row;
	struct pair p = srd_pair("", 0);
	struct op op = row->op;

	op.flags = IBV_SEND_SIGNALED;
	op.length = 8;
	p.a->peer.qpn += row->qpn_error;
	assert_int_equal(srd_try(p.a, op), 0);
	assert_int_equal(expect_wc(p.a, SQ, row->status).vendor_err, row->code);
	p.a->peer.qpn -= row->qpn_error;
	expect_state(p.a, IBV_QPS_RTS);
	expect_state(p.b, IBV_QPS_RTS);
	deliver(p, 100, 1);
}

static void a_short_receive_fails_alone(void)
{
	struct pair p = srd_pair("", NO_END);
	struct ibv_wc wc;

	fill(p.a, 0, 100, 1);
	post_recv(p.b, .length = 99);
	srd_post(p.a, SEND, .length = 100);
	expect_wc(p.b, RQ, IBV_WC_LOC_LEN_ERR);
	expect_zeros(p.b, 99, 1);
	require(wait_wc(p.a, SQ, &wc, DEADLINE_MS));
	deliver(p, 100, 2);
}

static void a_wrong_lkey_is_a_local_error(void)
{
	struct pair p = srd_pair("", NO_END);

	post_recv(p.b, .length = 8);
	srd_post(p.a, SEND, .length = 8, .lkey = 0xbad);
	assert_int_equal(expect_wc(p.a, SQ, IBV_WC_LOC_PROT_ERR).vendor_err, BAD_LKEY);
	expect_no_wc(p.b, RQ);
}

static void a_silent_peer_times_out(void)
{
	struct pair p = srd_pair("drop rate=100% op=read", NO_END);

	srd_post(p.a, RDMA_READ, .length = 8);
	assert_int_equal(expect_wc(p.a, SQ, IBV_WC_RESP_TIMEOUT_ERR).vendor_err, UNRESPONSIVE);
	deliver(p, 100, 1);
}

static void a_killed_peer_fails_the_send(void)
{
	struct pair p = srd_pair("", NO_END);
	struct ibv_wc wc;

	deliver(p, 100, 1);
	child_kill(*p.b->opts.host);
	srd_post(p.a, SEND, .length = 8);
	require(wait_wc(p.a, SQ, &wc, DEADLINE_MS));
	require(wc.vendor_err == BAD_QPN || wc.vendor_err == UNRESPONSIVE);
	expect_state(p.a, IBV_QPS_RTS);
}

static const struct test_case cases[] = {
	CASE(only_efa_devices_answer),
	CASE(query_honours_its_length),
	CASE(creation_keeps_to_the_limits),
	CASE(what_efa_lacks_is_refused),
	CASE(flags_are_refused_after_a_plain_send_too),
	CASE(posting_keeps_to_the_limits),
	CASE(send_names_its_sender, BOTH),
	CASE(reads_and_writes_survive_loss, BOTH),
	CASE(each_message_arrives_once, BOTH, ROWS(disorders)),
	CASE(a_full_queue_refills_in_any_order, BOTH),
	CASE(a_waiting_send_blocks_nothing, BOTH),
	CASE(a_refused_request_fails_alone, BOTH, ROWS(mistakes)),
	CASE(a_short_receive_fails_alone, BOTH),
	CASE(a_wrong_lkey_is_a_local_error),
	CASE(a_silent_peer_times_out, BOTH),
	CASE(a_killed_peer_fails_the_send, .peer = PROCESS),
};

RUN_CASES(cases)
