// SPDX-License-Identifier: BSD-3-Clause
/* Shared receive queues. */
#include "preload/entry.h"

IBMOCK_EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct ibmock_srq *srq = NULL;
	int err = ibmock_enter_pd(__func__, pd);

	return ibmock_exit_with(
		err ? err : ibmock_srq_create(to_pd(pd), &attr->attr, attr->srq_context, &srq), &srq->ibv);
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	struct ibv_srq_init_attr plain = { attr->srq_context, attr->attr };
	struct ibv_srq *srq = NULL;

	if (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && attr->srq_type != IBV_SRQT_BASIC)
		ibmock_unsupported("an XRC or tag-matching SRQ");
	else if (attr->comp_mask >= IBV_SRQ_INIT_ATTR_RESERVED || !(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) ||
		 !attr->pd || attr->pd->context != context)
		errno = ibmock_refuse(
			EINVAL, "ibv_create_srq_ex: it needs a PD of the context, and a known comp_mask");
	else
		srq = ibv_create_srq(attr->pd, &plain);
	attr->attr = plain.attr;
	return srq;
}

IBMOCK_EXPORT int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	int err = ibmock_enter_object(__func__, srq->context, &to_srq(srq)->owned);

	if (!err)
		err = ibmock_srq_modify(to_srq(srq), attr, mask);
	if (!err && mask & IBV_SRQ_MAX_WR)
		attr->max_wr = to_srq(srq)->rq.max_wr;
	if (!err && mask & IBV_SRQ_LIMIT)
		ibmock_inject_overdue(NULL);
	return ibmock_exit(err);
}

IBMOCK_EXPORT int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	const struct ibmock_rq *rq = &to_srq(srq)->rq;
	int err = ibmock_enter_object(__func__, srq->context, &to_srq(srq)->owned);

	if (!err)
		*attr = (struct ibv_srq_attr){ rq->max_wr, rq->max_sge, atomic_load(&rq->shared->limit) };
	return ibmock_exit(err);
}

IBMOCK_EXPORT int ibv_destroy_srq(struct ibv_srq *srq)
{
	return IBMOCK_DESTROY(__func__, to_srq(srq), ibmock_srq_destroy);
}

static int post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct ibmock_srq *srq = to_srq(ibv);
	int err = ibmock_inherited(&srq->owned) ? ibmock_refuse_inherited("ibv_post_srq_recv")
						: ibmock_fails("ibv_post_srq_recv", ibv->context);

	if (unlikely(err)) {
		*bad = wr;
		return err;
	}
	return ibmock_post_srq_recv(srq, wr, bad);
}

void ibmock_srq_ops(struct verbs_context *verbs)
{
	verbs->create_srq_ex = create_srq_ex;
	verbs->context.ops.post_srq_recv = post_srq_recv;
}
