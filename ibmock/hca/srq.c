// SPDX-License-Identifier: BSD-3-Clause
/* Shared receive queues. */
#include <errno.h>
#include <stdlib.h>

#include "hca/qp.h"

static const struct ibv_device_attr *limits(const struct ibmock_srq *srq)
{
	return &to_context(srq->ibv.context)->hca->profile->device;
}

static void raise_event(struct ibmock_srq *srq, enum ibv_event_type type)
{
	ibmock_events_raise(&to_context(srq->ibv.context)->events,
			    (struct ibv_async_event){ .event_type = type, .element.srq = &srq->ibv },
			    &srq->owned.events);
}

static void limit_reached(struct ibmock_listener *listener, UNUSED uint32_t flags)
{
	raise_event(container_of(listener, struct ibmock_srq, listener), IBV_EVENT_SRQ_LIMIT_REACHED);
}

static void discard(struct ibmock_srq *srq)
{
	ibmock_rq_fini(&srq->rq);
	ibmock_disown(srq->ibv.context, IBMOCK_SRQ, &srq->owned);
	free(srq);
}

static int check_size(const struct ibmock_srq *srq, uint32_t max_wr, const char *call)
{
	if (!max_wr || max_wr > (uint32_t)limits(srq)->max_srq_wr)
		return ibmock_refuse(EINVAL, "%s: max_wr is %u, and must be from 1 to max_srq_wr (%d)", call,
				     max_wr, limits(srq)->max_srq_wr);
	return 0;
}

int ibmock_srq_create(struct ibmock_pd *pd, struct ibv_srq_attr *attr, void *context,
		      struct ibmock_srq **made)
{
	int err;
	struct ibmock_srq *srq = ibmock_new(struct ibmock_srq, pd->ibv.context, IBMOCK_SRQ, &err);

	if (!srq)
		return err;
	srq->ibv = (struct ibv_srq){ .context = pd->ibv.context,
				     .srq_context = context,
				     .pd = &pd->ibv,
				     .mutex = PTHREAD_MUTEX_INITIALIZER,
				     .cond = PTHREAD_COND_INITIALIZER };
	/* The pool cannot move, so it is made for the greatest size; what is not used costs no memory. */
	srq->rq = (struct ibmock_rq){ .max_wr = attr->max_wr,
				      .max_sge = max_u64(attr->max_sge, 1),
				      .room = limits(srq)->max_srq_wr,
				      .is_srq = true };
	err = check_size(srq, attr->max_wr, "ibv_create_srq");
	if (!err && attr->max_sge > (uint32_t)limits(srq)->max_srq_sge)
		err = ibmock_refuse(EINVAL, "ibv_create_srq: max_sge is %u, more than max_srq_sge (%d)",
				    attr->max_sge, limits(srq)->max_srq_sge);
	if (!err && ibmock_rq_init(&srq->rq, pd->id, true))
		err = ibmock_refuse(ENOMEM, "ibv_create_srq: %s", ibmock_reason());
	if (err) {
		discard(srq);
		return err;
	}
	attr->max_sge = srq->rq.max_sge;
	srq->listener =
		(struct ibmock_listener){ .notice = &srq->rq.shared->notice, .handle = limit_reached };
	ibmock_listen(&srq->listener);
	pd->owned.users++;
	*made = srq;
	return 0;
}

/* A request for less keeps the size, which the manual page allows. */
static int resize(struct ibmock_rq *rq, uint32_t max_wr)
{
	uint32_t posted = 0;

	for (uint32_t id = 0; id < rq->max_wr; id++)
		posted += load_relaxed(&ibmock_recv_at(rq, id)->state) == IBMOCK_RECV_POSTED;
	if (max_wr < posted)
		return ibmock_refuse(EINVAL, "ibv_modify_srq: %u receives are posted, more than %u", posted,
				     max_wr);
	if (max_wr > rq->max_wr && ibmock_rq_resize(rq, max_wr))
		return ibmock_refuse(ENOMEM, "ibv_modify_srq: %s", ibmock_reason());
	return 0;
}

int ibmock_srq_modify(struct ibmock_srq *srq, const struct ibv_srq_attr *attr, int mask)
{
	uint32_t max_wr = mask & IBV_SRQ_MAX_WR ? attr->max_wr : srq->rq.max_wr;
	int err = check_size(srq, max_wr, "ibv_modify_srq");

	if (mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT))
		return ibmock_refuse(EINVAL, "ibv_modify_srq: unknown mask %#x", mask);
	if (!err && mask & IBV_SRQ_LIMIT && attr->srq_limit > max_wr)
		err = ibmock_refuse(EINVAL, "ibv_modify_srq: srq_limit is %u, more than max_wr (%u)",
				    attr->srq_limit, max_wr);
	if (!err && mask & IBV_SRQ_MAX_WR) {
		ibmock_lock(&srq->rq.lock);
		err = resize(&srq->rq, max_wr);
		ibmock_unlock(&srq->rq.lock);
	}
	if (!err && mask & IBV_SRQ_LIMIT)
		atomic_store(&srq->rq.shared->limit, attr->srq_limit);
	return err;
}

int ibmock_srq_destroy(struct ibmock_srq *srq)
{
	int err = ibmock_unused(IBMOCK_SRQ, &srq->owned);

	if (err)
		return err;
	ibmock_unlisten(&srq->listener);
	ibmock_events_retire(srq->ibv.context, &to_context(srq->ibv.context)->events, &srq->owned.events);
	to_pd(srq->ibv.pd)->owned.users--;
	discard(srq);
	return 0;
}

static void fail_user(struct ibmock_qp *qp, void *srq)
{
	if (qp->ibv.srq == srq)
		ibmock_qp_fail(qp, IBV_EVENT_QP_FATAL);
}

void ibmock_srq_fail(struct ibmock_srq *srq)
{
	if (atomic_exchange(&srq->rq.shared->failed, 1))
		return;
	raise_event(srq, IBV_EVENT_SRQ_ERR);
	ibmock_qps_each(srq->ibv.context, fail_user, &srq->ibv);
}
