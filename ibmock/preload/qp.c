// SPDX-License-Identifier: BSD-3-Clause
/* Queue pairs, and their multicast groups. */
#include <string.h>

#include "preload/entry.h"

static int create(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, struct ibmock_qp **qp)
{
	int err = ibmock_qp_create(context, attr, qp);

	if (!err && attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS && (err = ibmock_wr_ops(*qp)))
		ibmock_qp_destroy(*qp);
	return err;
}

struct ibv_qp *ibmock_entry_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct ibmock_qp *qp = NULL;
	int err = ibmock_enter("ibv_create_qp", context);

	return ibmock_exit_with(err ? err : create(context, attr, &qp), &qp->ibv);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	if (attr->qp_type != IBV_QPT_DRIVER)
		return ibmock_entry_create_qp(context, attr);
	ibmock_unsupported("IBV_QPT_DRIVER without the vendor's call");
	return NULL;
}

IBMOCK_EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	struct ibv_qp_init_attr_ex extended = { .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd };
	struct ibv_qp *qp;

	memcpy(&extended, attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
	qp = create_qp_ex(pd->context, &extended);
	attr->cap = extended.cap;
	return qp;
}

IBMOCK_EXPORT struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return to_qp(qp)->batch ? &to_qp(qp)->ex : NULL;
}

IBMOCK_EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	int err = ibmock_enter_object(__func__, qp->context, &to_qp(qp)->owned);

	if (!err)
		err = ibmock_qp_modify(to_qp(qp), attr, mask);
	if (!err)
		ibmock_inject_overdue(to_qp(qp));
	return ibmock_exit(err);
}

IBMOCK_EXPORT int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, UNUSED int mask,
			       struct ibv_qp_init_attr *init)
{
	int err = ibmock_enter_object(__func__, qp->context, &to_qp(qp)->owned);

	if (!err)
		ibmock_qp_query(to_qp(qp), attr, init);
	return ibmock_exit(err);
}

/* A rule may place the bytes of a write out of order at any time, so nothing is promised. */
IBMOCK_EXPORT int ibv_query_qp_data_in_order(UNUSED struct ibv_qp *qp, UNUSED enum ibv_wr_opcode op,
					     UNUSED uint32_t flags)
{
	return 0;
}

IBMOCK_EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
	return IBMOCK_DESTROY(__func__, to_qp(qp), ibmock_qp_destroy);
}

static int check_group(const char *call, struct ibmock_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	int err = ibmock_enter_object(call, qp->ibv.context, &qp->owned);

	if (err)
		return err;
	if (!qp->hca->profile->device.max_mcast_grp)
		return ibmock_unsupported(call);
	if (qp->transport != IBMOCK_UD)
		return ibmock_refuse(EINVAL, "%s: QP %u is not a UD QP", call, qp->ibv.qp_num);
	if (!ibmock_gid_multicast(gid) || (qp->hca->shared->kind == IBMOCK_IB && !ibmock_lid_multicast(lid)))
		return ibmock_refuse(EINVAL, "%s: the GID, or LID %#x, is not that of a multicast group",
				     call, lid);
	return 0;
}

IBMOCK_EXPORT int ibv_attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	int err = check_group(__func__, to_qp(qp), gid, lid);

	if (!err && (err = ibmock_group_attach(&to_qp(qp)->shared->endpoint, gid, lid)))
		ibmock_warn("ibv_attach_mcast: %s", ibmock_reason());
	return ibmock_exit(err);
}

IBMOCK_EXPORT int ibv_detach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	int err = check_group(__func__, to_qp(qp), gid, lid);

	if (!err && (err = ibmock_group_detach(qp->qp_num, gid, lid)))
		ibmock_warn("ibv_detach_mcast: %s", ibmock_reason());
	return ibmock_exit(err);
}

NOINLINE static int post_send_under_rules(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	int err = ibmock_fails("ibv_post_send", qp->context);

	if (likely(!err))
		return ibmock_post_send(to_qp(qp), wr, bad, IBMOCK_BY_POST);
	*bad = wr;
	return err;
}

NOINLINE static int post_recv_under_rules(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	int err = ibmock_fails("ibv_post_recv", qp->context);

	if (likely(!err))
		return ibmock_post_recv(to_qp(qp), wr, bad);
	*bad = wr;
	return err;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	return ibmock_inject_calm("ibv_post_send") ? ibmock_post_send(to_qp(qp), wr, bad, IBMOCK_BY_POST)
						   : post_send_under_rules(qp, wr, bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return ibmock_inject_calm("ibv_post_recv") ? ibmock_post_recv(to_qp(qp), wr, bad)
						   : post_recv_under_rules(qp, wr, bad);
}

void ibmock_qp_ops(struct verbs_context *verbs)
{
	verbs->create_qp_ex = create_qp_ex;
	verbs->context.ops.post_send = post_send;
	verbs->context.ops.post_recv = post_recv;
}
