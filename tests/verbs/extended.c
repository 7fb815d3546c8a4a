/* SPDX-License-Identifier: BSD-3-Clause */
/* The extended interfaces: ibv_wr_*(), ibv_cq_ex, the _ex constructors, parent and thread domains. */
#include <time.h>

#include "support/support.h"

#define UD_OPS (IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM)
#define UC_OPS                                                                                              \
	(UD_OPS | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_BIND_MW | \
	 IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV)
#define RC_OPS                                                                   \
	(UC_OPS | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | \
	 IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)

static const uint64_t send_ops[] = { [IBV_QPT_RC] = RC_OPS, [IBV_QPT_UC] = UC_OPS, [IBV_QPT_UD] = UD_OPS };

static struct pair builder_pair(struct ibv_qp_ex **qp)
{
	struct pair p = PAIR(.send_ops = send_ops[this_case.type], .depth = 8);

	*qp = must(ibv_qp_to_qp_ex(p.a->qp));
	(*qp)->wr_flags = IBV_SEND_SIGNALED;
	return p;
}

static void address(struct ibv_qp_ex *qp, struct ep *ep)
{
	if (this_case.type == IBV_QPT_UD)
		ibv_wr_set_ud_addr(qp, ep->ah, ep->peer.qpn, ep->peer.qkey);
}

static void sends_are_built_with_each_setter(void)
{
	struct ibv_qp_ex *qp;
	struct pair p = builder_pair(&qp);
	uint8_t local[48];
	struct ibv_sge pieces[] = { { p.a->self.addr, 20, p.a->lkey },
				    { p.a->self.addr + 20, 28, p.a->lkey } };
	struct ibv_data_buf buffers[] = { { local, 7 }, { local + 7, 41 } };

	fill(p.a, 0, 48, 1);
	pattern_fill(local, 48, 1);
	for (int i = 0; i < 4; i++)
		post_recv(p.b, .offset = i * KIB, .length = KIB);
	ibv_wr_start(qp);
	for (int i = 0; i < 4; i++) {
		qp->wr_id = i;
		i % 2 ? ibv_wr_send_imm(qp, i) : ibv_wr_send(qp);
		if (i < 2)
			address(qp, p.a);
		if (i == 0)
			ibv_wr_set_sge(qp, p.a->lkey, p.a->self.addr, 48);
		else if (i == 1)
			ibv_wr_set_inline_data(qp, local, 48);
		else if (i == 2)
			ibv_wr_set_sge_list(qp, 2, pieces);
		else
			ibv_wr_set_inline_data_list(qp, 2, buffers);
		if (i >= 2)
			address(qp, p.a);
	}
	pattern_fill(local, 48, 2);
	expect_no_wc(p.b, RQ);
	assert_int_equal(ibv_wr_complete(qp), 0);
	for (int i = 0; i < 4; i++) {
		struct ibv_wc wc = expect_ok(p.b, RQ);

		assert_int_equal(wc.wc_flags & IBV_WC_WITH_IMM ? wc.imm_data : 0, i % 2 ? i : 0);
		assert_int_equal(wc.byte_len, headroom(p.b) + 48);
		expect_data(p.b, i * KIB + headroom(p.b), 48, 1);
		assert_int_equal(expect_ok(p.a, SQ).wr_id, i);
	}
	expect_delivery(p.a, p.b);
}

static void one_sided_operations_are_built(void)
{
	static const enum ibv_wc_opcode opcodes[] = { IBV_WC_RDMA_WRITE, IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ,
						      IBV_WC_FETCH_ADD, IBV_WC_COMP_SWAP };
	struct ibv_qp_ex *qp;
	struct pair p = builder_pair(&qp);
	uint64_t here = p.a->self.addr, there = p.b->self.addr;
	uint32_t lkey = p.a->lkey, rkey = p.b->self.rkey;

	fill(p.a, 0, 200, 1);
	poke(p.b, KIB, 40);
	post_recv(p.b, .pieces = 0);
	ibv_wr_start(qp);
	ibv_wr_rdma_write(qp, rkey, there);
	ibv_wr_set_sge(qp, lkey, here, 100);
	ibv_wr_rdma_write_imm(qp, rkey, there + 100, 7);
	ibv_wr_set_sge(qp, lkey, here + 100, 100);
	ibv_wr_rdma_read(qp, rkey, there);
	ibv_wr_set_sge(qp, lkey, here + 200, 200);
	ibv_wr_atomic_fetch_add(qp, rkey, there + KIB, 2);
	ibv_wr_set_sge(qp, lkey, here + KIB, 8);
	ibv_wr_atomic_cmp_swp(qp, rkey, there + KIB, 42, 5);
	ibv_wr_set_sge(qp, lkey, here + KIB + 8, 8);
	assert_int_equal(ibv_wr_complete(qp), 0);
	for (size_t i = 0; i < COUNT(opcodes); i++)
		assert_int_equal(expect_ok(p.a, SQ).opcode, opcodes[i]);
	assert_int_equal(expect_ok(p.b, RQ).imm_data, 7);
	expect_data(p.a, 200, 200, 1);
	assert_int_equal(peek(p.a, KIB), 40);
	assert_int_equal(peek(p.a, KIB + 8), 42);
	assert_int_equal(peek(p.b, KIB), 5);
}

static void window_operations_are_built(void)
{
	struct ibv_qp_ex *qp;
	struct pair p = builder_pair(&qp);
	struct ibv_qp_ex *peer = must(ibv_qp_to_qp_ex(p.b->qp));
	struct ibv_mw *mw = must(ibv_alloc_mw(p.a->pd, IBV_MW_TYPE_2));
	struct ibv_mw_bind_info info = { p.a->mr, p.a->self.addr, 64, IBV_ACCESS_REMOTE_WRITE };
	uint32_t first = ibv_inc_rkey(mw->rkey), second = ibv_inc_rkey(first);

	ibv_wr_start(qp);
	ibv_wr_bind_mw(qp, mw, first, &info);
	ibv_wr_local_inv(qp, first);
	ibv_wr_bind_mw(qp, mw, second, &info);
	assert_int_equal(ibv_wr_complete(qp), 0);
	for (int i = 0; i < 3; i++)
		expect_ok(p.a, SQ);
	fill(p.b, 0, 64, 1);
	post(p.b, RDMA_WRITE, .length = 64, .rkey = second);
	post_recv(p.a, .pieces = 0);
	ibv_wr_start(peer);
	ibv_wr_send_inv(peer, second);
	ibv_wr_set_sge_list(peer, 0, NULL);
	assert_int_equal(ibv_wr_complete(peer), 0);
	assert_int_equal(expect_ok(p.a, RQ).invalidated_rkey, second);
	expect_data(p.a, 0, 64, 1);
}

static void build_sends(struct ibv_qp_ex *qp, struct ep *ep, uint32_t count)
{
	ibv_wr_start(qp);
	while (count--) {
		ibv_wr_send(qp);
		address(qp, ep);
		ibv_wr_set_sge(qp, ep->lkey, ep->self.addr, 8);
	}
}

static void a_batch_is_posted_whole_or_not_at_all(void)
{
	struct ibv_qp_ex *qp;
	struct pair p = builder_pair(&qp);

	build_sends(qp, p.a, 2);
	ibv_wr_abort(qp);
	build_sends(qp, p.a, p.a->cap.max_send_wr + 1);
	assert_int_equal(ibv_wr_complete(qp), ENOMEM);
	build_sends(qp, p.a, 1);
	ibv_wr_send(qp);
	address(qp, p.a);
	ibv_wr_set_inline_data(qp, p.a->buf, p.a->cap.max_inline_data + 1);
	assert_int_not_equal(ibv_wr_complete(qp), 0);
	build_sends(qp, p.a, 0);
	assert_int_equal(ibv_wr_complete(qp), 0);
	expect_delivery(p.a, p.b);
	expect_no_wc(p.a, SQ);

	ep_move(p.a, IBV_QPS_RESET);
	build_sends(qp, p.a, 1);
	assert_int_equal(ibv_wr_complete(qp), EINVAL);
}

static void operations_that_a_transport_lacks_are_refused(void)
{
	struct ep *ep = ep_open(OPTS());
	struct ibv_qp_init_attr_ex init = { .send_cq = ep->send_cq,
					    .recv_cq = ep->recv_cq,
					    .cap = { 1, 1, 1, 1 },
					    .qp_type = this_case.type,
					    .comp_mask =
						    IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
					    .pd = ep->pd };

	assert_null(ibv_qp_to_qp_ex(ep->qp));
	for (init.send_ops_flags = 1; init.send_ops_flags < 1 << 20; init.send_ops_flags *= 2)
		if (!(init.send_ops_flags & send_ops[this_case.type]))
			expect_refused(ibv_create_qp_ex(ep->context, &init), EOPNOTSUPP);
	init.comp_mask = IBV_QP_INIT_ATTR_PD | 1 << 20;
	assert_null(ibv_create_qp_ex(ep->context, &init));
	init.comp_mask = 0;
	assert_null(ibv_create_qp_ex(ep->context, &init));
}

/* A pair whose a has one extended CQ for both directions. */
static struct pair cursor_pair(struct ibv_cq_ex **cq, uint64_t wc_flags)
{
	struct ep owner = *ep_open(OPTS());

	*cq = must(ibv_create_cq_ex(owner.context,
				    &(struct ibv_cq_init_attr_ex){ .cqe = 16, .wc_flags = wc_flags }));
	owner.send_cq = owner.recv_cq = ibv_cq_ex_to_cq(*cq);
	return pair_open(OPTS(.share = &owner), OPTS(.device = 1));
}

static void start_poll(struct ibv_cq_ex *cq)
{
	uint64_t deadline = now_ms() + DEADLINE_MS;
	int error;

	while ((error = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 })) == ENOENT)
		require(now_ms() < deadline);
	assert_int_equal(error, 0);
}

static void the_cursor_reads_every_field(void)
{
	struct ibv_cq_ex *cq;
	struct pair p = cursor_pair(&cq, IBV_WC_STANDARD_FLAGS);

	assert_int_equal(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }), ENOENT);
	fill(p.b, 0, 24, 1);
	for (int i = 0; i < 3; i++) {
		post_recv(p.a, .id = i, .offset = i * KIB, .length = KIB);
		post(p.b, SEND_WITH_IMM, .length = 24, .imm = 70 + i);
		expect_ok(p.b, SQ);
	}
	expect_no_event(p.a);
	start_poll(cq);
	for (int i = 0; i < 3; i++) {
		assert_int_equal(cq->wr_id, i);
		assert_int_equal(cq->status, IBV_WC_SUCCESS);
		assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_RECV);
		assert_int_equal(ibv_wc_read_vendor_err(cq), 0);
		assert_int_equal(ibv_wc_read_byte_len(cq), headroom(p.a) + 24);
		assert_int_equal(ibv_wc_read_imm_data(cq), 70 + i);
		assert_int_equal(ibv_wc_read_qp_num(cq), p.a->self.qpn);
		assert_int_equal(ibv_wc_read_wc_flags(cq), IBV_WC_WITH_IMM);
		assert_int_equal(ibv_wc_read_sl(cq), 0);
		assert_int_equal(ibv_wc_read_dlid_path_bits(cq), 0);
		if (this_case.type == IBV_QPT_UD) {
			assert_int_equal(ibv_wc_read_src_qp(cq), p.b->self.qpn);
			assert_int_equal(ibv_wc_read_slid(cq), p.b->self.lid);
		}
		expect_data(p.a, i * KIB + headroom(p.a), 24, 1);
		/* Programs post from inside the loop, and this one completes on the same CQ. */
		post_recv(p.a, .length = KIB);
		if (i == 2)
			post(p.a, SEND, .id = 9, .length = 8, .lkey = p.a->lkey ^ 1);
		else
			assert_int_equal(ibv_next_poll(cq), 0);
	}
	ibv_end_poll(cq);
	start_poll(cq);
	assert_int_equal(cq->wr_id, 9);
	assert_int_equal(cq->status, IBV_WC_LOC_PROT_ERR);
	if (this_case.type == IBV_QPT_UD)
		assert_int_equal(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
}

static uint64_t device_clock(struct ibv_context *context)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	assert_int_equal(ibv_query_rt_values_ex(context, &values), 0);
	return values.raw_clock.tv_sec * 1000000000 + values.raw_clock.tv_nsec;
}

static void a_timestamp_tells_when_the_completion_came(void)
{
	struct ibv_cq_ex *cq;
	struct pair p = cursor_pair(&cq, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
						 IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK);
	struct ibv_device_attr_ex attr;

	assert_int_equal(ibv_query_device_ex(p.a->context, NULL, &attr), 0);
	assert_true(attr.hca_core_clock && attr.completion_timestamp_mask);
	post_recv(p.a, .length = 8);
	for (int sender = 0; sender < 2; sender++) {
		uint64_t before = device_clock(p.a->context), after;

		post(sender ? p.a : p.b, SEND, .opcode = sender ? IBV_WR_RDMA_WRITE : IBV_WR_SEND,
		     .length = 8);
		expect_no_event(p.a);
		after = device_clock(p.a->context);
		start_poll(cq);
		assert_in_range(ibv_wc_read_completion_ts(cq), before, after);
		assert_in_range(ibv_wc_read_completion_wallclock_ns(cq) / 1000000000, time(NULL) - 60,
				time(NULL) + 1);
		ibv_end_poll(cq);
	}
}

static void an_extended_cq_checks_its_attributes(void)
{
	struct ibv_context *context = device_open(0);

	expect_refused(ibv_create_cq_ex(
			       context,
			       &(struct ibv_cq_init_attr_ex){ .cqe = 1, .wc_flags = IBV_WC_EX_WITH_TM_INFO }),
		       EOPNOTSUPP);
	assert_null(
		ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex){ .cqe = 1, .comp_mask = 1 << 20 }));
	assert_null(ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex){ .cqe = 0 }));
	must(ibv_create_cq_ex(context,
			      &(struct ibv_cq_init_attr_ex){ .cqe = 1,
							     .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
							     .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED }));
}

static void both_device_queries_agree(void)
{
	struct ibv_context *context = device_open(0);
	struct ibv_device_attr plain = device_limits(context);
	struct ibv_device_attr_ex attr;

	memset(&attr, 0xff, sizeof(attr));
	assert_int_equal(ibv_query_device_ex(context, NULL, &attr), 0);
	assert_memory_equal(&attr.orig_attr, &plain, offsetof(struct ibv_device_attr, phys_port_cnt) + 1);
	assert_int_equal(attr.phys_port_cnt_ex, 1);
	assert_int_equal((uint32_t)attr.device_cap_flags_ex, plain.device_cap_flags);
	assert_int_equal(ibv_query_device_ex(context, &(struct ibv_query_device_ex_input){ 1 }, &attr),
			 EINVAL);
}

static void only_a_basic_srq_exists(void)
{
	struct ep owner = *ep_open(OPTS());
	struct ibv_srq_init_attr_ex init = { .srq_context = &owner,
					     .attr = { 4, 1 },
					     .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
					     .srq_type = IBV_SRQT_BASIC,
					     .pd = owner.pd };
	struct pair p;

	owner.srq = must(ibv_create_srq_ex(owner.context, &init));
	assert_ptr_equal(owner.srq->srq_context, &owner);
	p = pair_open(OPTS(), OPTS(.share = &owner));
	expect_delivery(p.a, p.b);
	for (init.srq_type = IBV_SRQT_XRC; init.srq_type <= IBV_SRQT_TM; init.srq_type++)
		expect_refused(ibv_create_srq_ex(owner.context, &init), EOPNOTSUPP);
}

static void a_parent_domain_stands_for_its_pd(void)
{
	struct ep *owner = ep_open(OPTS()), parent = *owner;
	struct ibv_td *td = must(ibv_alloc_td(owner->context, &(struct ibv_td_init_attr){ 0 }));
	struct pair p;

	expect_refused(
		ibv_alloc_parent_domain(owner->context, &(struct ibv_parent_domain_init_attr){ .td = td }),
		EINVAL);
	parent.pd = must(ibv_alloc_parent_domain(
		owner->context, &(struct ibv_parent_domain_init_attr){ .pd = owner->pd, .td = td }));
	/* The queue pair is the parent domain's, and the region the PD's. */
	p = pair_open(OPTS(.share = &parent), OPTS());
	expect_delivery(p.a, p.b);
	expect_delivery(p.b, p.a);
	assert_int_equal(ibv_dealloc_pd(parent.pd), EBUSY);
	ep_close(p.a);
	ep_destroy_qp(owner);
	ep_deregister(owner);
	assert_int_equal(ibv_dealloc_td(td), EBUSY);
	assert_int_equal(ibv_dealloc_pd(owner->pd), EBUSY);
	assert_int_equal(ibv_dealloc_pd(parent.pd), 0);
	assert_int_equal(ibv_dealloc_td(td), 0);
	ep_close(owner);
}

static const struct test_case cases[] = {
	CASE(sends_are_built_with_each_setter, .on = RC | UC | UD, BOTH),
	CASE(one_sided_operations_are_built, BOTH),
	CASE(window_operations_are_built, .on = RC | UC),
	CASE(a_batch_is_posted_whole_or_not_at_all, .on = RC | UD),
	CASE(operations_that_a_transport_lacks_are_refused, .on = RC | UC | UD),
	CASE(the_cursor_reads_every_field, .on = RC | UD, BOTH),
	CASE(a_timestamp_tells_when_the_completion_came, BOTH),
	CASE(an_extended_cq_checks_its_attributes),
	CASE(both_device_queries_agree),
	CASE(only_a_basic_srq_exists),
	CASE(a_parent_domain_stands_for_its_pd, .on = RC | UD),
};

RUN_CASES(cases)
