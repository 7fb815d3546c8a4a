// SPDX-License-Identifier: BSD-3-Clause
/* The two ways in which a QP stops: the error state, which flushes its work, and RESET, which discards it. */
#include "hca/misuse.h"
#include "hca/send.h"

void ibmock_qp_event(struct ibmock_qp *qp, enum ibv_event_type type)
{
	ibmock_events_raise(&to_context(qp->ibv.context)->events,
			    (struct ibv_async_event){ .event_type = type, .element.qp = &qp->ibv },
			    &qp->owned.events);
}

static void flush_receives(struct ibmock_qp *qp, bool discard)
{
	ibmock_lock(&qp->rq->lock);
	ibmock_lock(&qp->recv_cq->lock);
	ibmock_receive_flush(qp, discard);
	if (!discard && qp->held[true])
		ibmock_held_release(qp->recv_cq, qp);
	ibmock_unlock(&qp->recv_cq->lock);
	ibmock_unlock(&qp->rq->lock);
}

static void report_cause(struct ibmock_qp *qp)
{
	const struct ibmock_error_class *cause =
		&ibmock_errors[atomic_load(&qp->shared->error) % IBMOCK_ERROR_CLASSES];

	if (cause->event == IBMOCK_NO_EVENT)
		return;
	ibmock_warn_about(&cause->event, "QP %u goes to ERR: QP %u has sent it a request that fails (%s)",
			  qp->ibv.qp_num, qp->attr.dest_qp_num, cause->name);
	ibmock_qp_event(qp, cause->event);
}

void ibmock_qp_enter_error(struct ibmock_qp *qp)
{
	bool first = !qp->flushed;

	qp->flushed = true;
	atomic_store(&qp->shared->state, IBV_QPS_ERR);
	if (first) {
		ibmock_visits_revoke_qp(qp->ibv.qp_num);
		report_cause(qp);
	}
	ibmock_queue_flush(qp, false);
	if (first || !qp->rq->is_srq)
		flush_receives(qp, false);
	if (first && qp->rq->is_srq)
		ibmock_qp_event(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void ibmock_qp_settle(struct ibmock_qp *qp)
{
	ibmock_lock(&qp->lock);
	if (atomic_load(&qp->shared->state) == IBV_QPS_ERR)
		ibmock_qp_enter_error(qp);
	ibmock_unlock(&qp->lock);
}

void ibmock_qp_fail(struct ibmock_qp *qp, int event)
{
	ibmock_lock(&qp->lock);
	if (atomic_load(&qp->shared->state) != IBV_QPS_RESET) {
		if (atomic_exchange(&qp->shared->state, IBV_QPS_ERR) != IBV_QPS_ERR &&
		    event != IBMOCK_NO_EVENT)
			ibmock_qp_event(qp, event);
		ibmock_qp_enter_error(qp);
	}
	ibmock_unlock(&qp->lock);
}

void ibmock_qp_condemn(struct ibmock_home *owner, struct ibmock_shared_qp *qp, enum ibmock_error error)
{
	uint32_t none = IBMOCK_OK, state = atomic_load(&qp->state);

	atomic_compare_exchange_strong(&qp->error, &none, error);
	while (state >= IBV_QPS_RTR && !atomic_compare_exchange_weak(&qp->state, &state, IBV_QPS_ERR))
		;
	ibmock_notify(owner, &qp->notice, IBMOCK_QP_FAILED);
}

void ibmock_qp_reset(struct ibmock_qp *qp)
{
	struct ibmock_shared_qp *shared = qp->shared;

	if (atomic_exchange(&shared->state, IBV_QPS_RESET) == IBV_QPS_RESET)
		return;
	ibmock_visits_revoke_qp(qp->ibv.qp_num);
	ibmock_queue_flush(qp, true);
	flush_receives(qp, true);
	ibmock_cq_purge(qp->recv_cq, qp);
	if (qp->send_cq != qp->recv_cq)
		ibmock_cq_purge(qp->send_cq, qp);
	ibmock_route_forget(qp);
	if (ibmock_misuse_on)
		ibmock_misuse_forget(qp);
	store_relaxed(&shared->sends_polled, load_relaxed(&shared->sends_posted));
	atomic_store(&shared->error, IBMOCK_OK);
	atomic_store(&shared->established, 0);
	qp->unsignaled = 0;
	qp->flushed = false;
	ibmock_qp_defaults(qp);
}
