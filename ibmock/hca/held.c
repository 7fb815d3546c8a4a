// SPDX-License-Identifier: BSD-3-Clause
/* Completions that a fault holds back, so that others overtake them. */
#include <stdlib.h>

#include "hca/qp.h"

/* Whether hardware keeps the completions of this work queue in order. */
static bool in_order(const struct ibmock_cqe *cqe)
{
	return cqe->qp->hca->shared->kind != IBMOCK_EFA || (cqe->qp->transport == IBMOCK_UD && cqe->receive);
}

void ibmock_held_free(struct ibmock_held *held)
{
	held->cqe.qp->held[held->cqe.receive] -= held->ordered;
	list_remove(&held->link);
	free(held);
}

/*
 * A QP's own receive queue is a ring, and only its oldest entry makes room. So a completion takes that
 * entry from those that it overtakes, which are the held ones before end.
 */
static void overtake(struct ibmock_cq *cq, struct ibmock_cqe *cqe, struct list *end)
{
	for (struct list *at = end->prev; cqe->recv && !cqe->qp->rq->is_srq && at != &cq->held;
	     at = at->prev) {
		struct ibmock_cqe *older = &container_of(at, struct ibmock_held, link)->cqe;
		struct ibmock_recv *entry = older->recv;

		if (entry && older->qp == cqe->qp) {
			older->recv = cqe->recv;
			cqe->recv = entry;
		}
	}
}

bool ibmock_held_keep(struct ibmock_cq *cq, struct ibmock_cqe *cqe, const struct ibmock_hold *hold)
{
	bool delayed = hold && hold->delay_us && !cqe->wc.status;
	struct ibmock_held *held;
	struct ibmock_cqe copy;

	if (!delayed && !cqe->qp->held[cqe->receive] && !cqe->wc.status) {
		overtake(cq, cqe, &cq->held);
		return false;
	}
	held = cqe->wc.status ? NULL : malloc(sizeof(*held));
	if (!held) {
		/* An error comes after all that its QP completed before. */
		copy = *cqe;
		ibmock_held_release(cq, copy.qp);
		ibmock_cq_append(cq, &copy);
		return true;
	}
	*held = (struct ibmock_held){ .cqe = *cqe,
				      .release_at = NEVER,
				      .ordered = in_order(cqe) && !(delayed && hold->illegal) };
	if (delayed) {
		held->due_ns = (cqe->time_ns ?: now_ns()) + hold->delay_us * NS_PER_US;
		held->release_at = hold->window ? cq->appended + hold->window : NEVER;
		cq->release_at = min_u64(cq->release_at, held->release_at);
		ibmock_timer_set(&cq->timer, held->due_ns);
	}
	cqe->qp->held[cqe->receive] += held->ordered;
	list_append(&cq->held, &held->link);
	return true;
}

void ibmock_held_release(struct ibmock_cq *cq, const struct ibmock_qp *qp)
{
	uint64_t now = now_ns(), next_due = NEVER;

	cq->release_at = NEVER;
	list_for_each(held, &cq->held, struct ibmock_held, link)
		held->cqe.qp->passed_over[held->cqe.receive] = false;
	list_for_each(held, &cq->held, struct ibmock_held, link) {
		bool *behind = &held->cqe.qp->passed_over[held->cqe.receive];

		if (*behind)
			continue;
		if (held->cqe.qp == qp || held->due_ns <= now || held->release_at <= cq->appended) {
			overtake(cq, &held->cqe, &held->link);
			ibmock_cq_append(cq, &held->cqe);
			ibmock_held_free(held);
		} else {
			*behind = held->ordered;
			next_due = min_u64(next_due, held->due_ns);
			cq->release_at = min_u64(cq->release_at, held->release_at);
		}
	}
	ibmock_timer_set(&cq->timer, next_due);
}
