/* SPDX-License-Identifier: BSD-3-Clause */
/* What a device says about itself, and that it is true: queries, limits, refusals, objects in use. */
#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>

#include "support/support.h"

static void two_devices_by_default(void)
{
	int count;
	struct ibv_device **list = must(ibv_get_device_list(&count)),
			  **again = must(ibv_get_device_list(NULL));
	struct ibv_context *contexts[] = { device_open(0), device_open(1) };

	require(count == 2);
	assert_null(list[2]);
	assert_string_equal(ibv_get_device_name(list[0]), "mock0");
	assert_string_equal(ibv_get_device_name(list[1]), "mock1");
	for (int i = 0; i < count; i++) {
		struct ibv_port_attr port = port_attributes(contexts[i]);

		assert_ptr_equal(list[i], again[i]);
		assert_ptr_equal(list[i], contexts[i]->device);
		assert_int_equal(list[i]->node_type, IBV_NODE_CA);
		assert_int_equal(list[i]->transport_type, IBV_TRANSPORT_IB);
		assert_int_equal(ibv_get_device_guid(list[i]), device_limits(contexts[i]).node_guid);
		assert_int_equal(port.state, IBV_PORT_ACTIVE);
		assert_int_equal(port.link_layer, IBV_LINK_LAYER_INFINIBAND);
		assert_in_range(port.lid, 1, 0xbfff);
		assert_in_range(port.active_mtu, IBV_MTU_256, port.max_mtu);
	}
	assert_int_not_equal(ibv_get_device_guid(list[0]), ibv_get_device_guid(list[1]));
	assert_int_not_equal(port_attributes(contexts[0]).lid, port_attributes(contexts[1]).lid);
	ibv_free_device_list(list);
	ibv_free_device_list(again);
}

static void the_tree_of_files_agrees(void)
{
	struct ibv_context *context = device_open(1);
	char path[PATH_MAX], line[64];
	FILE *file;

	snprintf(path, sizeof(path), "%s/ports/1/lid", context->device->ibdev_path);
	file = must(fopen(path, "r"));
	assert_int_equal(strtoul(must(fgets(line, sizeof(line), file)), NULL, 0),
			 port_attributes(context).lid);
	fclose(file);
}

static void port_tables_have_their_stated_size(void)
{
	struct ibv_context *context = device_open(0);
	struct ibv_port_attr port = port_attributes(context), unused;
	union ibv_gid gid;
	__be16 pkey;

	assert_int_equal(ibv_query_port(context, 0, &unused), EINVAL);
	assert_int_equal(ibv_query_port(context, device_limits(context).phys_port_cnt + 1, &unused), EINVAL);
	assert_int_equal(ibv_query_gid(context, 1, port.gid_tbl_len - 1, &gid), 0);
	assert_int_equal(ibv_query_gid(context, 1, port.gid_tbl_len, &gid), -1);
	assert_int_equal(ibv_query_gid(context, 1, -1, &gid), -1);
	assert_int_equal(ibv_query_gid(context, 2, 0, &gid), -1);
	assert_int_equal(port.pkey_tbl_len, device_limits(context).max_pkeys);
	assert_int_equal(ibv_query_pkey(context, 1, port.pkey_tbl_len - 1, &pkey), 0);
	assert_int_equal(ibv_query_pkey(context, 1, port.pkey_tbl_len, &pkey), -1);
	assert_int_equal(ibv_query_pkey(context, 1, -1, &pkey), -1);
	assert_int_equal(ibv_query_pkey(context, 1, 0, &pkey), 0);
	assert_int_equal(pkey, 0xffff);
	assert_int_equal(ibv_get_pkey_index(context, 1, pkey), 0);
	assert_int_equal(ibv_get_pkey_index(context, 1, htobe16(0x4321)), -1);
}

static void the_gid_calls_agree(void)
{
	struct ibv_context *context = device_open(0);
	int length = port_attributes(context).gid_tbl_len;
	struct ibv_gid_entry entry, table[256];
	ssize_t filled = ibv_query_gid_table(context, table, COUNT(table), 0), seen = 0;

	assert_in_range(filled, 1, length);
	for (int i = 0; i < length; i++) {
		int error = ibv_query_gid_ex(context, 1, i, &entry, 0);
		union ibv_gid gid;

		assert_int_equal(ibv_query_gid(context, 1, i, &gid), 0);
		assert_int_equal(error, gid.global.interface_id ? 0 : ENODATA);
		if (error)
			continue;
		assert_memory_equal(&entry, &((struct ibv_gid_entry){ gid, i, 1, IBV_GID_TYPE_IB, 0 }),
				    sizeof(entry));
		assert_memory_equal(&entry, &table[seen++], sizeof(entry));
	}
	assert_int_equal(seen, filled);
	assert_int_equal(be64toh(table[0].gid.global.subnet_prefix), 0xfe80000000000000);
	assert_int_equal(ibv_query_gid_ex(context, 1, length, &entry, 0), EINVAL);
	assert_int_equal(ibv_query_gid_ex(context, 2, 0, &entry, 0), EINVAL);
	assert_int_not_equal(ibv_query_gid_ex(context, 1, 0, &entry, 1), 0);
	assert_int_equal(ibv_query_gid_table(context, table, 0, 0), -EINVAL);
	assert_true(ibv_query_gid_table(context, table, COUNT(table), 1) < 0);
}

static void what_is_missing_is_refused_and_not_advertised(void)
{
	struct ep *ep = ep_open(OPTS());
	struct ibv_qp_init_attr init = { .send_cq = ep->send_cq,
					 .recv_cq = ep->recv_cq,
					 .cap = { 1, 1, 1, 1 } };
	struct ibv_xrcd_init_attr xrcd = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT };
	struct ibv_device_attr_ex attr;

	assert_int_equal(ibv_query_device_ex(ep->context, NULL, &attr), 0);
	assert_int_equal(attr.orig_attr.device_cap_flags &
				 (IBV_DEVICE_XRC | IBV_DEVICE_MANAGED_FLOW_STEERING | IBV_DEVICE_RAW_IP_CSUM |
				  IBV_DEVICE_UD_IP_CSUM | IBV_DEVICE_AUTO_PATH_MIG |
				  IBV_DEVICE_RESIZE_MAX_WR),
			 0);
	assert_int_equal(attr.max_dm_size | attr.raw_packet_caps | attr.odp_caps.general_caps |
				 attr.tso_caps.max_tso | attr.max_wq_type_rq | attr.tm_caps.max_num_tags |
				 attr.orig_attr.max_raw_ethy_qp,
			 0);
	expect_refused(ibv_open_xrcd(ep->context, &xrcd), EOPNOTSUPP);
	expect_refused(ibv_alloc_dm(ep->context, &(struct ibv_alloc_dm_attr){ .length = 64 }), EOPNOTSUPP);
	expect_refused(ibv_create_flow(ep->qp, &(struct ibv_flow_attr){ .size = sizeof(struct ibv_flow_attr),
									.port = 1 }),
		       EOPNOTSUPP);
	expect_refused(
		ibv_create_wq(ep->context, &(struct ibv_wq_init_attr){ .pd = ep->pd, .cq = ep->recv_cq }),
		EOPNOTSUPP);
	expect_refused(ibv_reg_dmabuf_mr(ep->pd, 0, 64, 0, -1, 0), EOPNOTSUPP);
	expect_refused(ibv_import_pd(ep->context, ep->pd->handle), EOPNOTSUPP);
	expect_refused(ibv_import_mr(ep->pd, ep->mr->handle), EOPNOTSUPP);
	expect_refused(ibv_import_dm(ep->context, 0), EOPNOTSUPP);
	assert_int_equal(ibv_query_ece(ep->qp, &(struct ibv_ece){ 0 }), EOPNOTSUPP);
	assert_int_equal(ibv_set_ece(ep->qp, &(struct ibv_ece){ .vendor_id = 1 }), EOPNOTSUPP);
	for (init.qp_type = IBV_QPT_RAW_PACKET; init.qp_type <= IBV_QPT_XRC_RECV; init.qp_type++)
		expect_refused(ibv_create_qp(ep->pd, &init), EOPNOTSUPP);
	init.qp_type = 77;
	assert_null(ibv_create_qp(ep->pd, &init));
}

static void what_is_there_is_advertised(void)
{
	unsigned int wanted = IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B |
			      IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_PORT_ACTIVE_EVENT;
	struct ibv_device_attr attr = device_limits(device_open(0));

	assert_int_equal(attr.device_cap_flags & wanted, wanted);
	assert_int_equal(attr.atomic_cap, IBV_ATOMIC_HCA);
}

static void what_is_in_use_stays(void)
{
	struct ep *ep = ep_open(OPTS(.srq = true, .channel = true));
	struct ibv_pd *pd = must(ibv_alloc_pd(ep->context));
	struct ibv_ah *ah = must(ibv_create_ah(pd, &(struct ibv_ah_attr){ .dlid = 1, .port_num = 1 }));
	struct ibv_mw *mw;
	struct ibv_mr *mr;
	struct ibv_srq *srq;

	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_int_equal(ibv_destroy_ah(ah), 0);
	mw = must(ibv_alloc_mw(pd, IBV_MW_TYPE_1));
	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_int_equal(ibv_dealloc_mw(mw), 0);
	mr = must(ibv_reg_mr(pd, ep->buf, 8, 0));
	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	srq = must(ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1 } }));
	assert_int_equal(ibv_dealloc_pd(pd), EBUSY);
	assert_int_equal(ibv_destroy_srq(srq), 0);
	assert_int_equal(ibv_dealloc_pd(pd), 0);

	assert_int_equal(ibv_destroy_cq(ep->send_cq), EBUSY);
	assert_int_equal(ibv_destroy_cq(ep->recv_cq), EBUSY);
	assert_int_equal(ibv_destroy_srq(ep->srq), EBUSY);
	assert_int_equal(ibv_destroy_comp_channel(ep->channel), EBUSY);
	assert_int_equal(ibv_dealloc_pd(ep->pd), EBUSY);
	ep_connect(ep, ep->self);
	expect_delivery(ep, ep);
	ep_close(ep);
}

/* The kernel destroys what is left in a context when its descriptor is closed. */
static void closing_a_device_ends_its_queue_pairs(void)
{
	struct pair p = PAIR(.timeout = 8);

	assert_int_equal(ibv_close_device(p.a->context), 0);
	fill(p.b, 0, 8, 1);
	post(p.b, RDMA_WRITE, .length = 8);
	expect_wc(p.b, SQ, IBV_WC_RETRY_EXC_ERR);
	expect_zeros(p.a, 0, 8);
}

static struct ibv_qp *make_qp(struct ep *ep, struct ibv_qp_cap cap)
{
	return ibv_create_qp(ep->pd, &(struct ibv_qp_init_attr){ .send_cq = ep->send_cq,
								 .recv_cq = ep->recv_cq,
								 .cap = cap,
								 .qp_type = IBV_QPT_UD });
}

static void queue_pairs_check_their_parts(void)
{
	struct ep *ep = ep_open(OPTS(.srq = true)), *foreign = ep_open(OPTS(.device = 1, .srq = true));
	struct ibv_qp_init_attr bad[] = {
		{ .qp_type = IBV_QPT_RC, .send_cq = ep->send_cq },
		{ .qp_type = IBV_QPT_RC, .recv_cq = ep->recv_cq },
		{ .qp_type = IBV_QPT_RC, .send_cq = foreign->send_cq, .recv_cq = ep->recv_cq },
		{ .qp_type = IBV_QPT_RC,
		  .send_cq = ep->send_cq,
		  .recv_cq = ep->recv_cq,
		  .srq = foreign->srq },
	};

	for (size_t i = 0; i < COUNT(bad); i++) {
		bad[i].cap = (struct ibv_qp_cap){ 1, 1, 1, 1 };
		expect_refused(ibv_create_qp(ep->pd, &bad[i]), EINVAL);
	}
	/* With an SRQ, the receive sizes are ignored. */
	must(ibv_create_qp(ep->pd, &(struct ibv_qp_init_attr){ .qp_type = IBV_QPT_RC,
							       .send_cq = ep->send_cq,
							       .recv_cq = ep->recv_cq,
							       .srq = ep->srq,
							       .cap = { 1, UINT32_MAX, 1, UINT32_MAX } }));
	assert_in_range(must(make_qp(ep, (struct ibv_qp_cap){ 0 }))->qp_num, 2, 0xfffffe);
	ep_destroy_qp(ep);
	assert_int_equal(ibv_destroy_cq(foreign->send_cq), EBUSY);
}

static void sizes_beyond_the_limits_are_refused(void)
{
	struct ep *ep = ep_open(OPTS());
	struct ibv_device_attr max = device_limits(ep->context);
	struct ibv_qp_cap caps[] = {
		{ max.max_qp_wr + 1, 1, 1, 1 },
		{ 1, max.max_qp_wr + 1, 1, 1 },
		{ 1, 1, max.max_sge + 1, 1 },
		{ 1, 1, 1, max.max_sge + 1 },
		{ 1, 1, 1, 1, MIB },
		{ UINT32_MAX, 1, 1, 1 },
	};
	struct ibv_srq_attr srqs[] = { { 0, 1 }, { max.max_srq_wr + 1, 1 }, { 1, max.max_srq_sge + 1 } };
	int depths[] = { 0, -1, max.max_cqe + 1 };

	for (size_t i = 0; i < COUNT(caps); i++)
		expect_refused(make_qp(ep, caps[i]), EINVAL);
	for (size_t i = 0; i < COUNT(srqs); i++)
		expect_refused(ibv_create_srq(ep->pd, &(struct ibv_srq_init_attr){ .attr = srqs[i] }),
			       EINVAL);
	for (size_t i = 0; i < COUNT(depths); i++) {
		expect_refused(ibv_create_cq(ep->context, depths[i], NULL, NULL, 0), EINVAL);
		assert_int_equal(ibv_resize_cq(ep->send_cq, depths[i]), EINVAL);
	}
	expect_refused(ibv_create_cq(ep->context, 1, NULL, NULL, ep->context->num_comp_vectors), EINVAL);
	expect_refused(ibv_create_cq(ep->context, 1, NULL, NULL, -1), EINVAL);
	expect_refused(ibv_alloc_mw(ep->pd, 3), EINVAL);
	must(ibv_create_cq(ep->context, 1, NULL, NULL, ep->context->num_comp_vectors - 1));
	assert_true(must(ibv_create_cq(ep->context, max.max_cqe, NULL, NULL, 0))->cqe >= max.max_cqe);
}

static void the_deepest_queues_work(void)
{
	struct ibv_device_attr max = device_limits(device_open(0));

	for (int srq = 0; srq < 2; srq++) {
		uint64_t depth = srq && max.max_srq_wr < max.max_qp_wr ? max.max_srq_wr : max.max_qp_wr;
		struct pair p = PAIR(.depth = depth, .cq_depth = depth, .srq = srq, .sge = 1);

		for (uint64_t id = 0; id < depth; id++)
			post_recv(p.b, .id = id, .length = 8);
		for (uint64_t id = 0; id < depth; id++)
			post(p.a, SEND, .id = id, .length = 8);
		for (uint64_t id = 0; id < depth; id++) {
			assert_int_equal(expect_ok(p.a, SQ).wr_id, id);
			assert_int_equal(expect_ok(p.b, RQ).wr_id, id);
		}
	}
	must(ibv_create_srq(must(ibv_alloc_pd(device_open(0))),
			    &(struct ibv_srq_init_attr){ .attr = { max.max_srq_wr, max.max_srq_sge } }));
}

static void the_widest_requests_work(void)
{
	struct ibv_device_attr max = device_limits(device_open(0));
	struct pair p = PAIR(.sge = max.max_sge, .rd_atomic = max.max_qp_init_rd_atom,
			     .dest_rd_atomic = max.max_qp_rd_atom);

	for (size_t piece = 1; piece <= 1000; piece *= 10) {
		size_t length = piece * max.max_sge;

		fill(p.a, 0, length, piece);
		post_recv(p.b, .length = length, .pieces = max.max_sge);
		post(p.a, SEND, .length = length, .pieces = max.max_sge, .flags = 0);
		expect_ok(p.b, RQ);
		post(p.a, RDMA_READ, .offset = 128 * KIB, .length = length, .pieces = max.max_sge_rd);
		expect_ok(p.a, SQ);
		expect_data(p.a, 128 * KIB, length, piece);
	}
}

/* libfabric finds the limit in this way. */
static void the_largest_inline_size_works(void)
{
	struct ep *ep = ep_open(OPTS());
	uint32_t most = 64;
	struct pair p;

	while (most < 4 * KIB && make_qp(ep, (struct ibv_qp_cap){ 1, 1, 1, 1, most + 16 }))
		most += 16;
	p = PAIR(.max_inline = most);
	fill(p.a, 0, most, 1);
	post(p.a, SEND, .length = most, .flags = IBV_SEND_INLINE);
	fill(p.a, 0, most, 2);
	post_recv(p.b, .length = most);
	expect_ok(p.b, RQ);
	expect_data(p.b, 0, most, 1);
}

#define KIND(kind, create, destroy)            \
	static void *new_##kind(struct ep *ep) \
	{                                      \
		return create;                 \
	}                                      \
	static int delete_##kind(void *object) \
	{                                      \
		return destroy(object);        \
	}

KIND(pd, ibv_alloc_pd(ep->context), ibv_dealloc_pd)
KIND(mr, ibv_reg_mr(ep->pd, ep->buf, 8, 0), ibv_dereg_mr)
KIND(mw, ibv_alloc_mw(ep->pd, IBV_MW_TYPE_2), ibv_dealloc_mw)
KIND(cq, ibv_create_cq(ep->context, 1, NULL, NULL, 0), ibv_destroy_cq)
KIND(qp, make_qp(ep, (struct ibv_qp_cap){ 1, 1, 1, 1 }), ibv_destroy_qp)
KIND(srq, ibv_create_srq(ep->pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1 } }), ibv_destroy_srq)
KIND(ah, ibv_create_ah(ep->pd, &(struct ibv_ah_attr){ .dlid = 1, .port_num = 1 }), ibv_destroy_ah)

#define LIMIT(kind, taken)                                                                            \
	{                                                                                             \
#kind, offsetof(struct ibv_device_attr, max_##kind), taken, new_##kind, delete_##kind \
	}

static const struct count_limit {
	const char *name;
	size_t field;
	int taken; /* by the endpoint */
	void *(*create)(struct ep *ep);
	int (*destroy)(void *object);
} count_limits[] = { LIMIT(pd, 1), LIMIT(mr, 1),  LIMIT(mw, 0), LIMIT(cq, 2),
		     LIMIT(qp, 1), LIMIT(srq, 0), LIMIT(ah, 0) };

static void the_stated_number_can_be_made_and_no_more(void)
{
	const struct count_limit *limit = this_case.row;
	struct ep *ep = ep_open(OPTS());
	struct ibv_device_attr max = device_limits(ep->context);
	int most = *(int *)((char *)&max + limit->field);
	void *last = NULL;

	/* The usual limit, so that objects which each held a descriptor would show. */
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1024, 1024 });
	for (int made = limit->taken; made < most; made++)
		if (!(last = limit->create(ep)))
			fail_at(AT, "only %d of %d: %s", made, most, strerror(errno));
	expect_refused(limit->create(ep), ENOMEM);
	assert_int_equal(limit->destroy(last), 0);
	must(limit->create(ep));
}

static int attach(struct ibv_qp *qp, int group)
{
	union ibv_gid gid = { .raw = { 0xff, 0x12, [13] = group >> 16, group >> 8, group } };

	return ibv_attach_mcast(qp, &gid, 0xc001);
}

static void multicast_limits_hold(void)
{
	struct ep *ep = ep_open(OPTS());
	struct ibv_device_attr max = device_limits(ep->context);
	struct ibv_qp *qps[1024] = { 0 };
	int total = 0;

	require(max.max_mcast_qp_attach > 0 && max.max_mcast_qp_attach < (int)COUNT(qps));
	for (int i = 0; i <= max.max_mcast_qp_attach; i++)
		qps[i] = must(new_qp(ep));
	for (; total < max.max_mcast_qp_attach; total++)
		assert_int_equal(attach(qps[total], 0), 0);
	assert_int_equal(attach(qps[total], 0), ENOMEM);
	for (int group = 1; group < max.max_mcast_grp; group++, total++)
		assert_int_equal(attach(qps[0], group), 0);
	assert_int_equal(attach(qps[0], max.max_mcast_grp), ENOMEM);
	for (int i = 1; i < max.max_mcast_qp_attach; i++)
		for (int group = 1; group < max.max_mcast_grp; group++, total++)
			assert_int_equal(attach(qps[i], group),
					 total < max.max_total_mcast_qp_attach ? 0 : ENOMEM);
}

static const struct test_case cases[] = {
	CASE(two_devices_by_default),
	CASE(the_tree_of_files_agrees),
	CASE(port_tables_have_their_stated_size),
	CASE(the_gid_calls_agree),
	CASE(what_is_missing_is_refused_and_not_advertised),
	CASE(what_is_there_is_advertised),
	CASE(what_is_in_use_stays),
	CASE(closing_a_device_ends_its_queue_pairs, BOTH),
	CASE(queue_pairs_check_their_parts),
	CASE(sizes_beyond_the_limits_are_refused),
	CASE(the_deepest_queues_work),
	CASE(the_widest_requests_work, BOTH),
	CASE(the_largest_inline_size_works),
	CASE(the_stated_number_can_be_made_and_no_more, ROWS(count_limits)),
	CASE(multicast_limits_hold),
};

RUN_CASES(cases)
