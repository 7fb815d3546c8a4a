/* SPDX-License-Identifier: BSD-3-Clause */
/* What only datagrams have: addresses in completions, the GRH, Q_Keys and multicast. Also P_Keys. */
#include <endian.h>

#include "support/support.h"

#define MULTICAST_QPN 0xffffff
#define MLID 0xc001

static const union ibv_gid group = { .raw = { 0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, [15] = 1 } };

static struct ibv_wc receive_from_b(struct pair p)
{
	post_recv(p.a, .length = KIB);
	post(p.b, SEND, .length = 100);
	expect_ok(p.b, SQ);
	return expect_ok(p.a, RQ);
}

static void a_completion_names_the_sender(void)
{
	struct pair p = pair_open(OPTS(), OPTS(.device = 1));
	struct ibv_wc wc = receive_from_b(p);

	assert_int_equal(wc.src_qp, p.b->self.qpn);
	assert_int_equal(wc.slid, p.b->self.lid);
	assert_int_equal(wc.wc_flags & IBV_WC_GRH, 0);
}

static void a_global_datagram_brings_its_header(void)
{
	struct pair p = pair_open(OPTS(), OPTS(.device = 1, .global = true));
	struct ibv_wc wc = receive_from_b(p);
	const struct ibv_grh *grh = (void *)p.a->buf;

	assert_int_equal(wc.wc_flags, IBV_WC_GRH);
	assert_int_equal(wc.byte_len, GRH_BYTES + 100);
	assert_int_equal(be32toh(grh->version_tclass_flow) >> 28, 6);
	assert_int_equal(grh->next_hdr, 0x1b);
	assert_int_equal(grh->hop_limit, 1);
	assert_memory_equal(&grh->sgid, &p.b->self.gid, 16);
	assert_memory_equal(&grh->dgid, &p.a->self.gid, 16);
}

static void the_service_level_travels(void)
{
	struct pair p = PAIR();

	p.b->ah = must(ibv_create_ah(p.b->pd,
				     &(struct ibv_ah_attr){ .dlid = p.a->self.lid, .sl = 5, .port_num = 1 }));
	assert_int_equal(receive_from_b(p).sl, 5);
}

static void a_reply_is_addressed_from_the_completion(void)
{
	for (int global = 0; global < 2; global++) {
		struct pair p = pair_open(OPTS(), OPTS(.device = 1, .global = global));
		struct ibv_wc wc = receive_from_b(p);
		struct ibv_ah_attr attr;

		assert_int_equal(ibv_init_ah_from_wc(p.a->context, 1, &wc, (void *)p.a->buf, &attr), 0);
		assert_int_equal(attr.is_global, global);
		assert_int_equal(attr.dlid, p.b->self.lid);
		p.a->ah = must(ibv_create_ah_from_wc(p.a->pd, &wc, (void *)p.a->buf, 1));
		expect_delivery(p.a, p.b);
	}
}

static void a_bad_address_is_refused(void)
{
	struct ep *ep = ep_open(OPTS());

	expect_refused(ibv_create_ah(ep->pd, &(struct ibv_ah_attr){ .dlid = 1, .port_num = 0 }), EINVAL);
	expect_refused(ibv_create_ah(ep->pd, &(struct ibv_ah_attr){ .dlid = 1, .port_num = 2 }), EINVAL);
	assert_null(ibv_create_ah(
		ep->pd,
		&(struct ibv_ah_attr){ .dlid = 1, .port_num = 1, .is_global = 1, .grh.sgid_index = 255 }));
}

static void a_datagram_is_at_most_the_mtu(void)
{
	struct pair p = PAIR();
	size_t mtu = 128 << port_attributes(p.a->context).active_mtu;

	post_recv(p.b, .length = 16 * KIB);
	post(p.a, SEND, .length = mtu + 1);
	expect_wc(p.a, SQ, IBV_WC_LOC_LEN_ERR);
	expect_no_wc(p.b, RQ);
}

static void a_dropped_datagram_takes_no_receive(void)
{
	struct pair p = PAIR();

	post(p.b, SEND, .length = 1);
	expect_ok(p.b, SQ);
	expect_no_wc(p.a, RQ);
	post_recv(p.a, .length = KIB);
	post(p.b, SEND, .length = 2, .qkey = TEST_QKEY + 1);
	post(p.b, SEND, .length = 3);
	assert_int_equal(expect_ok(p.a, RQ).byte_len, GRH_BYTES + 3);
	assert_int_equal(port_attributes(p.a->context).qkey_viol_cntr, 1);
}

/* Section 10.2.5: with its top bit set, a request's Q_Key stands for the sender's own. */
static void a_controlled_qkey_is_replaced(void)
{
	struct pair p = PAIR();

	p.a->peer.qkey = 0x80000000;
	expect_delivery(p.a, p.b);
}

static void a_datagram_does_not_reach_a_connected_queue_pair(void)
{
	struct ep *rc = ep_open(OPTS(.type = IBV_QPT_RC)), *ud = ep_open(OPTS());

	ep_connect(rc, ud->self);
	ep_connect(ud, rc->self);
	post_recv(rc, .length = KIB);
	post(ud, SEND, .length = 8);
	expect_ok(ud, SQ);
	expect_no_wc(rc, RQ);
}

/* An entry of the table that is not in the default partition, whether it is empty or in another. */
static uint16_t foreign_pkey_index(void)
{
	struct ibv_context *context = device_open(0);
	__be16 pkey;

	for (uint16_t index = 1; index < port_attributes(context).pkey_tbl_len; index++) {
		assert_int_equal(ibv_query_pkey(context, 1, index, &pkey), 0);
		if ((be16toh(pkey) & 0x7fff) != 0x7fff)
			return index;
	}
	fail_at(AT, "the P_Key table has the default partition only");
}

static void partitions_are_kept_apart(void)
{
	struct pair p = pair_open(OPTS(), OPTS(.pkey_index = foreign_pkey_index(), .timeout = 8));

	post_recv(p.a, .length = KIB);
	post(p.b, SEND, .length = 8);
	expect_wc(p.b, SQ, this_case.type == IBV_QPT_RC ? IBV_WC_RETRY_EXC_ERR : IBV_WC_SUCCESS);
	expect_no_wc(p.a, RQ);
	assert_true(port_attributes(p.a->context).bad_pkey_cntr > 0);
}

static void attach_here(struct ep *ep, void *unused)
{
	(void)unused;
	assert_int_equal(ibv_attach_mcast(ep->qp, &group, MLID), 0);
}

static void detach_here(struct ep *ep, void *unused)
{
	(void)unused;
	assert_int_equal(ibv_detach_mcast(ep->qp, &group, MLID), 0);
}

static struct ep *member(unsigned int place, unsigned int device)
{
	struct ep *ep = ep_open(OPTS(.host = host_start(place), .device = device, .global = true));

	ep_connect(ep,
		   (struct address){ .gid = group, .lid = MLID, .qpn = MULTICAST_QPN, .qkey = TEST_QKEY });
	ep_call(ep, attach_here, NULL, 0);
	for (int i = 0; i < 4; i++)
		post_recv(ep, .length = 2 * KIB);
	return ep;
}

static void expect_copy(struct ep *ep, struct ep *from, size_t length)
{
	struct ibv_wc wc = expect_ok(ep, RQ);

	assert_int_equal(wc.wc_flags, IBV_WC_GRH);
	assert_int_equal(wc.src_qp, from->self.qpn);
	assert_int_equal(wc.byte_len, GRH_BYTES + length);
	assert_int_equal(peek(ep, offsetof(struct ibv_grh, dgid)), group.global.subnet_prefix);
	expect_data(ep, GRH_BYTES, length, 1);
}

static void multicast_reaches_each_member_once(void)
{
	struct ep *members[] = { member(PROCESS, 0), member(PROCESS, 1), member(HERE, 1), member(HERE, 0) };
	struct ep *sender = members[3];

	ep_call(members[0], attach_here, NULL, 0);
	fill(sender, 8 * KIB, 1500, 1);
	post(sender, SEND, .offset = 8 * KIB, .length = 1500);
	expect_ok(sender, SQ);
	for (size_t i = 0; i < COUNT(members); i++) {
		expect_copy(members[i], sender, 1500);
		expect_no_wc(members[i], RQ);
	}

	ep_call(members[0], detach_here, NULL, 0);
	child_kill(*members[1]->opts.host);
	post(sender, SEND, .offset = 8 * KIB, .length = 10);
	expect_ok(sender, SQ);
	expect_copy(members[2], sender, 10);
	expect_no_wc(members[0], RQ);
}

static void multicast_checks_its_arguments(void)
{
	struct ep *ep = member(HERE, 0), *rc = ep_open(OPTS(.type = IBV_QPT_RC));
	union ibv_gid other = group;

	other.raw[15]++;
	assert_int_equal(ibv_attach_mcast(rc->qp, &group, MLID), EINVAL);
	assert_int_equal(ibv_attach_mcast(ep->qp, &ep->self.gid, MLID), EINVAL);
	assert_int_equal(ibv_attach_mcast(ep->qp, &other, ep->self.lid), EINVAL);
	assert_int_equal(ibv_detach_mcast(ep->qp, &other, MLID), EINVAL);
	assert_int_equal(ibv_destroy_qp(ep->qp), EBUSY);
	detach_here(ep, NULL);
	ep_close(ep);
}

static const struct test_case cases[] = {
	CASE(a_completion_names_the_sender, .on = UD, BOTH),
	CASE(a_global_datagram_brings_its_header, .on = UD, BOTH),
	CASE(the_service_level_travels, .on = UD),
	CASE(a_reply_is_addressed_from_the_completion, .on = UD, BOTH),
	CASE(a_bad_address_is_refused),
	CASE(a_datagram_is_at_most_the_mtu, .on = UD),
	CASE(a_dropped_datagram_takes_no_receive, .on = UD, BOTH),
	CASE(a_controlled_qkey_is_replaced, .on = UD),
	CASE(a_datagram_does_not_reach_a_connected_queue_pair, .on = UD),
	CASE(partitions_are_kept_apart, .on = RC | UC | UD, BOTH),
	CASE(multicast_reaches_each_member_once, .on = UD),
	CASE(multicast_checks_its_arguments, .on = UD),
};

RUN_CASES(cases)
