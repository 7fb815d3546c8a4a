// SPDX-License-Identifier: BSD-3-Clause
/* The ring of completions that a program polls, and the events that they raise. */
#include <errno.h>

#include "hca/complete.h"
#include "hca/idle.h"
#include "hca/misuse.h"
#include "hca/tap.h"

#define POISON 0xdeadbeefU

void ibmock_cq_fail(struct ibmock_cq *cq)
{
	if (cq->failed)
		return;
	cq->failed = true;
	cq->plain_below = 0;
	store_relaxed(&cq->unusual, true);
	ibmock_events_raise(
		&to_context(cq->ibv.context)->events,
		(struct ibv_async_event){ .event_type = IBV_EVENT_CQ_ERR, .element.cq = &cq->ibv },
		&cq->owned.events);
	ibmock_notify(ibmock_home, &cq->shared->notice, IBMOCK_CQ_FAILED);
}

/* The work request's entry in its queue is free once the program has seen the completion. */
HOT void retire(const struct ibmock_cqe *cqe)
{
	_Atomic uint32_t *polled = cqe->polled;
	uint32_t frees = cqe->frees;

	if (cqe->recv)
		store_release(&cqe->recv->state, IBMOCK_RECV_FREE);
	store_release(polled, load_relaxed(polled) + frees);
}

HOT void drop_first(struct ibmock_cq *cq, const struct ibmock_cqe *first)
{
	uint32_t count = load_relaxed(&cq->count) - 1;

	/* Starting over keeps a ring that is polled promptly in the cache. */
	cq->first = count && cq->first < cq->capacity ? cq->first + 1 : 0;
	store_relaxed(&cq->count, count);
	retire(first);
}

static void announce(struct ibmock_cq *cq, const struct ibmock_cqe *cqe, uint32_t armed)
{
	if (!ibmock_cqe_wakes(cqe, armed))
		return;
	atomic_fetch_and(&cq->shared->armed, IBMOCK_WATCHED);
	ibmock_events_raise(&to_channel(cq->ibv.channel)->events,
			    (struct ibv_async_event){ .element.cq = &cq->ibv }, &cq->unacked);
}

/* The entry is in place at the end of the ring. */
static void make_visible(struct ibmock_cq *cq, const struct ibmock_cqe *cqe)
{
	uint32_t count = load_relaxed(&cq->count), armed = load_relaxed(&cq->shared->armed);

	if (unlikely(cq->failed || (count == cq->capacity && !cq->ignores_overrun))) {
		if (!cq->failed)
			ibmock_warn("CQ overrun: QP %u adds a completion to a CQ that holds its %u already",
				    cqe->qp->ibv.qp_num, cq->capacity);
		retire(cqe);
		ibmock_cq_fail(cq);
		return;
	}
	store_relaxed(&cq->count, count + 1);
	cq->appended++;
	if (unlikely(ibmock_tap_on))
		ibmock_tap_completion(cqe);
	if (unlikely(armed))
		announce(cq, cqe, armed);
	if (unlikely(count == cq->capacity))
		drop_first(cq, &cq->ring[cq->first]);
}

void ibmock_cq_append(struct ibmock_cq *cq, const struct ibmock_cqe *cqe)
{
	struct ibmock_cqe *last = ibmock_cq_begin(cq);

	*last = *cqe;
	make_visible(cq, last);
}

void ibmock_cq_commit_with_care(struct ibmock_cq *cq, struct ibmock_cqe *cqe, const struct ibmock_hold *hold)
{
	if (cq->shared->timestamps && !cqe->time_ns)
		cqe->time_ns = now_ns();
	if (!((hold && hold->delay_us) || !list_empty(&cq->held)) || !ibmock_held_keep(cq, cqe, hold)) {
		make_visible(cq, cqe);
		if (cq->appended >= cq->release_at)
			ibmock_held_release(cq, NULL);
	}
	cq->plain_below = cq->failed || cq->shared->timestamps || ibmock_tap_on || !list_empty(&cq->held)
				  ? 0
				  : cq->capacity;
}

void ibmock_cqe_fail(struct ibmock_cqe *cqe, enum ibv_wc_status status, unsigned int error)
{
	bool efa = cqe->qp->hca->shared->kind == IBMOCK_EFA;
	struct ibv_wc *wc = &cqe->wc;

	wc->status = status;
	wc->vendor_err = efa ? ibmock_errors[error].efa_code : error;
	/* EFA does report these, and libfabric's provider for it relies on that. */
	if (efa)
		return;
	wc->opcode = (enum ibv_wc_opcode)(cqe->receive ? 0x6b : 0xeb);
	wc->byte_len = wc->imm_data = wc->src_qp = wc->wc_flags = POISON;
	wc->pkey_index = wc->slid = (uint16_t)POISON;
	wc->sl = wc->dlid_path_bits = (uint8_t)POISON;
}

void ibmock_cq_absorb_carefully(struct ibmock_cq *cq)
{
	cq->careful = true;
	ibmock_cq_absorb(cq);
	cq->careful = false;
}

/* Takes completions into wc, or without it one into cq->current. Needs the CQ's lock. */
HOT int hand_over(struct ibmock_cq *cq, int most, struct ibv_wc *wc, bool checks)
{
	int taken = 0;

	for (; taken < most && load_relaxed(&cq->count); taken++) {
		const struct ibmock_cqe *cqe = &cq->ring[cq->first];

		if (wc)
			ibmock_wc_copy(&wc[taken], &cqe->wc);
		else
			cq->current = *cqe;
		if (unlikely(checks))
			ibmock_misuse_polled(cqe);
		drop_first(cq, cqe);
	}
	store_relaxed(&cq->drained, taken < most);
	return taken;
}

static int poll_empty(struct ibmock_cq *cq, int most, struct ibv_wc *wc);

/* With last it may return 0; otherwise that is left to poll_empty(). */
NOINLINE static int take(struct ibmock_cq *cq, int most, struct ibv_wc *wc, bool arrivals, bool last)
{
	int taken;

	ibmock_lock(&cq->lock);
	if (arrivals) {
		ibmock_inbox_drain_some(cq, most > 0 ? most : 0);
		/* A hold may have run out while its completion lay in the inbox. */
		if (unlikely(!load_relaxed(&cq->count) && !list_empty(&cq->held)))
			ibmock_held_release(cq, NULL);
	}
	taken = likely(wc && !ibmock_misuse_on) ? hand_over(cq, most, wc, false)
						: hand_over(cq, most, wc, ibmock_misuse_on);
	if (unlikely(load_relaxed(&cq->shared->armed) & IBMOCK_WATCHED))
		atomic_fetch_and(&cq->shared->armed, ~IBMOCK_WATCHED);
	if (unlikely(cq->failed) && !taken)
		taken = -EOVERFLOW;
	ibmock_unlock(&cq->lock);
	if (unlikely(!taken))
		return last ? 0 : poll_empty(cq, most, wc);
	ibmock_idle_end();
	return taken;
}

/* The same where the ring has completions and nothing else needs doing. It makes no call. */
HOT int take_waiting(struct ibmock_cq *cq, int most, struct ibv_wc *wc)
{
	if (unlikely(!wc || ibmock_misuse_on || load_relaxed(&cq->shared->armed) & IBMOCK_WATCHED ||
		     !ibmock_lock_quickly(&cq->lock)))
		return take(cq, most, wc, false, false);
	most = hand_over(cq, most, wc, false);
	ibmock_unlock_quickly(&cq->lock);
	ibmock_idle_end();
	return most;
}

NOINLINE static int poll_empty(struct ibmock_cq *cq, int most, struct ibv_wc *wc)
{
	bool arrivals;

	/* "Empty" must not be a time slice old: programs act on it, as by closing a connection. */
	ibmock_idle();
	arrivals = ibmock_inbox_ready(cq);
	if (arrivals || load_relaxed(&cq->count))
		return take(cq, most, wc, arrivals, true);
	if (!load_relaxed(&cq->drained))
		store_relaxed(&cq->drained, true);
	return 0;
}

COLD static int poll_inherited(void)
{
	return -ibmock_refuse_inherited("ibv_poll_cq");
}

int ibmock_cq_poll(struct ibmock_cq *cq, int most, struct ibv_wc *wc)
{
	if (ibmock_inherited(&cq->owned))
		return poll_inherited();
	if (unlikely(load_relaxed(&cq->poller) != &ibmock_thread))
		store_relaxed(&cq->poller, &ibmock_thread);
	if (ibmock_inbox_ready(cq))
		return take(cq, most, wc, true, false);
	return load_relaxed(&cq->count) ? take_waiting(cq, most, wc) : poll_empty(cq, most, wc);
}

/* An adapter that is told at arming how far the program has polled does this, and UCX relies on it. */
static void announce_waiting(struct ibmock_cq *cq)
{
	for (uint32_t i = 0; i < load_relaxed(&cq->count); i++) {
		uint32_t armed = atomic_load(&cq->shared->armed);

		if (!(armed & (IBMOCK_ARMED | IBMOCK_ARMED_SOLICITED)))
			return;
		announce(cq, ibmock_cq_entry(cq, i), armed);
	}
}

void ibmock_cq_arm(struct ibmock_cq *cq, bool solicited_only)
{
	if (!cq->ibv.channel)
		return;
	ibmock_lock(&cq->lock);
	/* Only what comes later raises the event. A sender publishes, and then looks at the flag. */
	ibmock_cq_absorb(cq);
	atomic_fetch_or(&cq->shared->armed, solicited_only ? IBMOCK_ARMED_SOLICITED : IBMOCK_ARMED);
	fence(memory_order_seq_cst);
	ibmock_cq_absorb(cq);
	if (ibmock_config.eager_arming && load_relaxed(&cq->drained))
		announce_waiting(cq);
	ibmock_unlock(&cq->lock);
}

void ibmock_cq_purge(struct ibmock_cq *cq, struct ibmock_qp *qp)
{
	uint32_t kept = 0;

	ibmock_lock(&cq->lock);
	list_for_each(held, &cq->held, struct ibmock_held, link) {
		if (held->cqe.qp == qp) {
			retire(&held->cqe);
			ibmock_held_free(held);
		}
	}
	for (uint32_t place = 0; place < load_relaxed(&cq->count); place++) {
		const struct ibmock_cqe *cqe = ibmock_cq_entry(cq, place);

		if (cqe->qp == qp)
			retire(cqe);
		else
			*ibmock_cq_entry(cq, kept++) = *cqe;
	}
	store_relaxed(&cq->count, kept);
	ibmock_unlock(&cq->lock);
}
