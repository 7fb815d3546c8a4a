// SPDX-License-Identifier: BSD-3-Clause
/* The send queue: requests that have to wait, the order in which they go on, and their completions. */
#include <stdlib.h>

#include "hca/complete.h"
#include "hca/send.h"

static struct ibmock_kept *kept_at(struct list *link)
{
	return container_of(link, struct ibmock_kept, link);
}

COLD static void report(struct ibmock_qp *qp, const struct ibmock_work *work, struct ibmock_cqe *cqe)
{
	const struct ibmock_progress *progress = work->progress;
	const struct ibmock_error_class *class = &ibmock_errors[progress->error];
	enum ibv_wc_status status =
		progress->error == IBMOCK_ERR_INJECTED ? progress->status : class->requester;

	ibmock_cqe_fail(cqe, status, progress->error);
	ibmock_qp_count(qp, progress->error == IBMOCK_ERR_FLUSH ? IBMOCK_FLUSHES : IBMOCK_ERRORS, 1);
	if (progress->error == IBMOCK_ERR_FLUSH)
		return;
	/* The event log takes it from there too. */
	ibmock_reason_set("%s", progress->reason ? progress->reason : class->name);
	/* On SRD a peer that is not ready is routine: libfabric's flow control is built on it. */
	ibmock_log_about(class,
			 qp->transport == IBMOCK_SRD && progress->error == IBMOCK_ERR_RNR_RETRIES
				 ? IBMOCK_LOG_INFO
				 : IBMOCK_LOG_WARN,
			 "QP %u: %s %#lx completes with %s: %s", qp->ibv.qp_num, work->op->name, work->wr_id,
			 ibmock_status_name(status), ibmock_reason());
}

HOT void complete(struct ibmock_qp *qp, const struct ibmock_work *work)
{
	const struct ibmock_progress *progress = work->progress;
	struct ibmock_cq *cq = qp->send_cq;
	struct ibmock_cqe *cqe;

	qp->unsignaled++;
	if (!(work->flags & IBV_SEND_SIGNALED) && likely(!progress->error))
		return;
	ibmock_lock(&cq->lock);
	cqe = ibmock_send_cqe(qp, work->wr_id, work->op->wc_opcode, work->length);
	/* libefa reports a read as a send, and libfabric 1.17 knows no other way. */
	if (unlikely(qp->transport == IBMOCK_SRD) && work->op->answered)
		cqe->wc.opcode = IBV_WC_SEND;
	if (unlikely(progress->error))
		report(qp, work, cqe);
	ibmock_send_commit(cq, cqe, &progress->damage.send_hold);
	ibmock_unlock(&cq->lock);
}

HOT void release(struct ibmock_progress *progress)
{
	if (unlikely(progress->reason || progress->damage.flips || progress->damage.refusal)) {
		free(progress->reason);
		free(progress->damage.flips);
		free(progress->damage.refuser);
	}
}

static void drop(struct ibmock_qp *qp, struct ibmock_kept *kept)
{
	if (qp->undelivered == &kept->link)
		qp->undelivered = kept->link.next;
	if (!kept->completed)
		add_relaxed(&qp->shared->sends_waiting, -1);
	list_remove(&kept->link);
	release(&kept->progress);
	free(kept);
}

/* An error ends an RC QP, and the send queue of a UC or UD one. On EFA it ends only its request. */
COLD static bool stop_after_error(struct ibmock_qp *qp)
{
	uint32_t state = atomic_load(&qp->shared->state);

	if (qp->hca->shared->kind == IBMOCK_EFA)
		return false;
	while (state != IBV_QPS_ERR &&
	       !atomic_compare_exchange_weak(&qp->shared->state, &state,
					     qp->transport == IBMOCK_RC ? IBV_QPS_ERR : IBV_QPS_SQE))
		;
	return true;
}

COLD static void flush_after_error(struct ibmock_qp *qp)
{
	if (atomic_load(&qp->shared->state) == IBV_QPS_ERR)
		ibmock_qp_enter_error(qp);
	else
		ibmock_queue_flush(qp, false);
}

/* Completes a request; kept, which may be NULL, is its copy. */
HOT void finish(struct ibmock_qp *qp, struct ibmock_work *work, struct ibmock_kept *kept)
{
	bool stops = unlikely(work->progress->error) && stop_after_error(qp);

	complete(qp, work);
	if (kept)
		drop(qp, kept);
	else
		release(work->progress);
	if (unlikely(stops))
		flush_after_error(qp);
}

/* A copy that takes over what progress owns. With snapshot it has the payload too, as an inline request does.
 */
static struct ibmock_kept *copy_of(struct ibmock_qp *qp, const struct ibmock_work *work, bool snapshot)
{
	struct iovec buffers[IBMOCK_MAX_SGE];
	uint32_t count = snapshot ? 1 : work->sge_count;
	struct ibmock_kept *kept;

	if (snapshot && ibmock_request_buffers(qp, work, buffers) < 0)
		return NULL;
	kept = malloc(sizeof(*kept) + count * sizeof(*kept->sge) + (snapshot ? work->length : 0));
	if (!kept)
		return NULL;
	qp->express.epoch = 0;
	kept->work = *work;
	kept->progress = *work->progress;
	kept->address = *work->address;
	kept->completed = false;
	kept->work.progress = &kept->progress;
	kept->work.sge = kept->sge;
	kept->work.sge_count = count;
	if (!ibmock_connected(qp->transport))
		kept->work.address = &kept->address;
	if (snapshot) {
		kept->sge[0] = (struct ibv_sge){ .addr = (uintptr_t)&kept->sge[1], .length = work->length };
		kept->work.flags |= IBV_SEND_INLINE;
		ibmock_iov_gather(&kept->sge[1], buffers, 0, work->length);
	} else if (count) {
		memcpy(kept->sge, work->sge, count * sizeof(*kept->sge));
	}
	work->progress->damage.flips = NULL;
	work->progress->damage.refuser = NULL;
	work->progress->reason = NULL;
	return kept;
}

/* A datagram that is to be overtaken has left its buffer, so its request is finished. */
COLD static bool set_loose(struct ibmock_qp *qp, struct ibmock_work *work)
{
	struct ibmock_kept *kept = qp->transport == IBMOCK_UD ? copy_of(qp, work, true) : NULL;

	if (!kept)
		return false;
	kept->completed = true;
	list_append(&qp->loose, &kept->link);
	ibmock_timer_set(&qp->timer, kept->progress.due_ns);
	work->progress->finished = true;
	return true;
}

static void run_loose(struct ibmock_qp *qp, bool overtaken)
{
	uint64_t due_ns = NEVER;

	list_for_each(kept, &qp->loose, struct ibmock_kept, link) {
		if (overtaken && kept->progress.overtakers && !--kept->progress.overtakers)
			kept->progress.due_ns = 0;
		if (!ibmock_request_run(qp, &kept->work))
			due_ns = min_u64(due_ns, kept->progress.due_ns);
		else if (kept->completed)
			drop(qp, kept);
		else
			finish(qp, &kept->work, kept);
	}
	if (!overtaken || due_ns != NEVER)
		ibmock_timer_set(&qp->timer, due_ns);
}

HOT bool run_request(struct ibmock_qp *qp, struct ibmock_work *work)
{
	if (unlikely(!ibmock_request_run(qp, work)))
		return work->progress->overtakers && set_loose(qp, work);
	return true;
}

/* Acknowledgements are cumulative, and so is a NAK. */
static void acknowledge_before(struct ibmock_qp *qp, struct ibmock_kept *kept)
{
	enum ibmock_error error = kept->progress.error;

	if (kept->work.op->kind == IBMOCK_OP_LOCAL || (error && !ibmock_errors[error].nak))
		return;
	for (struct list *at = kept->link.prev; at != &qp->queue && !kept_at(at)->progress.finished;
	     at = at->prev)
		kept_at(at)->progress.finished = true;
}

/* Sends the first request that the responder has yet to execute. True if the next can follow. */
static bool send_next(struct ibmock_qp *qp)
{
	struct ibmock_kept *kept = kept_at(qp->undelivered);
	struct ibmock_progress *progress = &kept->progress;

	if (!progress->started && load_relaxed(&qp->shared->state) != IBV_QPS_RTS) {
		progress->wait = IBMOCK_WAIT_DRAINED;
		return false;
	}
	if (run_request(qp, &kept->work)) {
		acknowledge_before(qp, kept);
		if (progress->error)
			return false;
		if (unlikely(!list_empty(&qp->loose)) && !progress->overtakers)
			run_loose(qp, true);
	} else if (!progress->delivered || kept->work.op->answered) {
		ibmock_timer_set(&qp->timer, progress->due_ns);
		return false;
	}
	qp->undelivered = kept->link.next;
	return true;
}

/* Completes what has finished at the head of the queue. The first that has not may lack only its
 * acknowledgement. */
static void retire_head(struct ibmock_qp *qp)
{
	while (!list_empty(&qp->queue)) {
		struct ibmock_kept *first = kept_at(qp->queue.next);

		if (!first->progress.finished && qp->undelivered == &first->link)
			return;
		if (!ibmock_request_run(qp, &first->work)) {
			ibmock_timer_set(&qp->timer, first->progress.due_ns);
			return;
		}
		finish(qp, &first->work, first);
	}
}

static void show_wait(struct ibmock_qp *qp)
{
	struct list *waiting = list_empty(&qp->queue) ? &qp->loose : &qp->queue;
	const struct ibmock_kept *first = list_empty(waiting) ? NULL : kept_at(waiting->next);

	store_relaxed(&qp->shared->wait,
		      first && !first->completed ? first->progress.wait : IBMOCK_WAIT_NONE);
	if (qp->draining && (!first || first->completed || !first->progress.started)) {
		qp->draining = false;
		if (qp->announces_drain)
			ibmock_qp_event(qp, IBV_EVENT_SQ_DRAINED);
	}
}

void ibmock_queue_run(struct ibmock_qp *qp)
{
	struct list *next;

	if (unlikely(load_relaxed(&qp->shared->state) >= IBV_QPS_SQE)) {
		flush_after_error(qp);
		return;
	}
	do {
		next = qp->undelivered;
		if (next != &qp->queue)
			send_next(qp);
		retire_head(qp);
	} while (next != qp->undelivered);
	if (!list_empty(&qp->loose))
		run_loose(qp, false);
	show_wait(qp);
}

COLD static void keep(struct ibmock_qp *qp, struct ibmock_work *work)
{
	struct ibmock_kept *kept = copy_of(qp, work, work->flags & IBV_SEND_INLINE);
	bool loose = qp->transport == IBMOCK_SRD && work->progress->started;

	if (!kept) {
		ibmock_request_fail(work, ibmock_because(IBMOCK_ERR_LOCAL_OPERATION, "out of memory"));
		finish(qp, work, NULL);
		return;
	}
	if (!kept->progress.posted_ns && qp->route.plan)
		kept->progress.posted_ns = now_ns();
	add_relaxed(&qp->shared->sends_waiting, 1);
	list_append(loose ? &qp->loose : &qp->queue, &kept->link);
	if (loose) {
		ibmock_timer_set(&qp->timer, kept->progress.due_ns);
		show_wait(qp);
		return;
	}
	if (qp->undelivered == &qp->queue)
		qp->undelivered = &kept->link;
	ibmock_queue_run(qp);
}

HOT bool can_go(struct ibmock_qp *qp)
{
	return likely(list_empty(&qp->queue) && load_relaxed(&qp->shared->state) == IBV_QPS_RTS);
}

void ibmock_queue_submit(struct ibmock_qp *qp, struct ibmock_work *work)
{
	if (unlikely(!can_go(qp) || !run_request(qp, work))) {
		keep(qp, work);
		return;
	}
	finish(qp, work, NULL);
	if (unlikely(!list_empty(&qp->loose)) && !work->progress->overtakers)
		run_loose(qp, true);
}

static void flush_list(struct ibmock_qp *qp, struct list *list, bool discard)
{
	list_for_each(kept, list, struct ibmock_kept, link) {
		if (kept->completed) {
			/* It is on the wire already. */
			kept->progress.due_ns = 0;
			ibmock_request_run(qp, &kept->work);
		} else if (!discard) {
			kept->progress.error = IBMOCK_ERR_FLUSH;
			complete(qp, &kept->work);
		}
		drop(qp, kept);
	}
}

void ibmock_queue_flush(struct ibmock_qp *qp, bool discard)
{
	flush_list(qp, &qp->loose, discard);
	flush_list(qp, &qp->queue, discard);
	qp->draining = false;
	store_relaxed(&qp->shared->wait, IBMOCK_WAIT_NONE);
}
