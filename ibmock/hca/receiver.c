// SPDX-License-Identifier: BSD-3-Clause
/* The owner's side of an arrival: the payload lands, and the receive completes. */
#include <string.h>

#include "fabric/memory.h"
#include "hca/complete.h"
#include "hca/misuse.h"

static void count(struct ibmock_qp *qp, enum ibmock_counter counter, uint64_t amount)
{
	add_relaxed(&qp->shared->endpoint.counters[IBMOCK_BANK_RECV].value[counter], amount);
}

COLD static void report(struct ibmock_qp *qp, struct ibmock_cqe *cqe, enum ibmock_error error)
{
	const struct ibmock_error_class *class = &ibmock_errors[error];

	ibmock_cqe_fail(cqe, class->responder, error);
	count(qp, error == IBMOCK_ERR_FLUSH ? IBMOCK_FLUSHES : IBMOCK_ERRORS, 1);
	if (error != IBMOCK_ERR_FLUSH)
		ibmock_warn_about(&class->responder, "QP %u: receive %#lx completes with %s: %s",
				  qp->ibv.qp_num, cqe->wc.wr_id, ibmock_status_name(class->responder),
				  ibmock_reason());
}

HOT void complete(struct ibmock_qp *qp, uint32_t id, const struct ibmock_arrival *arrival,
		  enum ibmock_error error, const struct ibmock_hold *hold, uint64_t time_ns)
{
	struct ibmock_cqe *cqe = ibmock_receive_cqe(qp, id, arrival);

	cqe->time_ns = time_ns;
	if (unlikely(error))
		report(qp, cqe, error);
	ibmock_cq_commit(qp->recv_cq, cqe, hold);
}

enum ibmock_error ibmock_receive_check(const struct ibmock_home *home, uint32_t pd, const struct ibv_sge *sge,
				       uint32_t sge_count, uint64_t length, struct iovec *found,
				       int *found_count)
{
	uint64_t room = ibmock_sge_total(sge, sge_count);

	if (unlikely(length > room))
		return ibmock_because(IBMOCK_ERR_RECV_LENGTH,
				      "the message needs %lu bytes, and the receive has %lu", length, room);
	*found_count = ibmock_keys_resolve(
		home, sge, length, (struct ibmock_use){ .pd = pd, .access = IBV_ACCESS_LOCAL_WRITE }, found);
	return likely(*found_count >= 0) ? IBMOCK_OK : IBMOCK_ERR_RECV_PROTECTION;
}

static void scatter_carefully(const struct iovec *to, size_t skip, const char *from, size_t size)
{
	for (; size; to++) {
		size_t start = min_u64(skip, to->iov_len), part = min_u64(to->iov_len - start, size);

		ibmock_memory_write_safely((char *)to->iov_base + start, from, part);
		skip -= start;
		from += part;
		size -= part;
	}
}

COLD static enum ibmock_error fail_receive(struct ibmock_qp *qp, enum ibmock_error error)
{
	if (ibmock_errors[error].fatal & BIT(qp->transport) && qp->hca->shared->kind != IBMOCK_EFA)
		ibmock_qp_condemn(ibmock_home, qp->shared, error);
	return error;
}

NOINLINE static enum ibmock_error land_in_pieces(struct ibmock_qp *qp, uint32_t id, uint32_t length,
						 const struct iovec *payload, uint32_t size)
{
	const struct ibmock_recv *recv = ibmock_recv_at(qp->rq, id);
	struct iovec to[IBMOCK_MAX_SGE];
	size_t at = length - size;
	int entries;
	enum ibmock_error error = ibmock_receive_check(ibmock_home, qp->rq->shared->pd, recv->sge,
						       recv->count, length, to, &entries);

	if (unlikely(error))
		return fail_receive(qp, error);
	if (unlikely(ibmock_misuse_on) && !ibmock_misuse_may_land(qp, recv->wr_id, to, entries))
		return IBMOCK_OK;
	/* NOLINTBEGIN(clang-analyzer-core.CallAndMessage): the payload's entries add up to size */
	for (; at < length; at += payload++->iov_len) {
		if (unlikely(qp->recv_cq->careful))
			scatter_carefully(to, at, payload->iov_base, payload->iov_len);
		else
			ibmock_iov_scatter(to, at, payload->iov_base, payload->iov_len);
	}
	/* NOLINTEND(clang-analyzer-core.CallAndMessage) */
	return IBMOCK_OK;
}

/* The payload is the last size bytes of the message; a GRH that was not sent is left as it is. */
HOT enum ibmock_error land(struct ibmock_qp *qp, uint32_t id, uint32_t length, const struct iovec *payload,
			   uint32_t size)
{
	const struct ibmock_recv *recv = ibmock_recv_at(qp->rq, id);
	char *to = ibmock_receive_room(&qp->landing, ibmock_home, qp->rq->shared->pd, recv->sge, recv->count,
				       length);

	if (unlikely(!to || !size || payload->iov_len != size || qp->recv_cq->careful || ibmock_misuse_on))
		return land_in_pieces(qp, id, length, payload, size);
	ibmock_copy_bytes(to + length - size, payload->iov_base, size);
	ibmock_receive_foresee(qp->rq, id, min_u64(length, 128));
	return IBMOCK_OK;
}

HOT bool bind_oldest(struct ibmock_qp *qp, const struct ibmock_arrival *arrival, const struct iovec *payload,
		     const struct ibmock_hold *hold, uint64_t time_ns)
{
	enum ibmock_error error = arrival->error;
	uint32_t id = qp->rq->oldest;

	if (load_acquire(&ibmock_recv_at(qp->rq, id)->state) != IBMOCK_RECV_POSTED ||
	    unlikely(load_relaxed(&qp->shared->error)))
		return false;
	count(qp, IBMOCK_RX_PACKETS, !(arrival->flags & IBMOCK_SLOT_WRITE));
	count(qp, IBMOCK_RX_BYTES, arrival->size - (arrival->wc_flags & IBV_WC_GRH ? IBMOCK_GRH_SIZE : 0));
	if (unlikely(error))
		fail_receive(qp, ibmock_because(error, "an error rule failed it"));
	else if (!(arrival->flags & IBMOCK_SLOT_WRITE))
		error = land(qp, id, arrival->length, payload, arrival->size);
	complete(qp, id, arrival, error, hold, time_ns);
	return true;
}

bool ibmock_receive_datagram(struct ibmock_qp *qp, const struct ibmock_arrival *arrival,
			     const struct iovec *payload, const struct ibmock_hold *hold)
{
	return load_acquire(&ibmock_recv_at(qp->rq, qp->rq->oldest)->state) == IBMOCK_RECV_POSTED &&
	       ibmock_rq_credit_here(qp->rq->shared, qp->transport) &&
	       bind_oldest(qp, arrival, payload, hold, 0);
}

COLD static void recall_reason(struct ibmock_qp *qp, const struct ibmock_arrival *arrival)
{
	const struct ibmock_recv *recv = ibmock_recv_at(qp->rq, arrival->id);
	struct iovec to[IBMOCK_MAX_SGE];
	int entries;

	ibmock_reason_set("%s, from QP %u", ibmock_errors[arrival->error].name, arrival->src_qp);
	if (arrival->error != IBMOCK_ERR_RECV_ACCESS)
		ibmock_receive_check(ibmock_home, qp->rq->shared->pd, recv->sge, recv->count, arrival->length,
				     to, &entries);
}

HOT void complete_taken(struct ibmock_qp *qp, const struct ibmock_arrival *arrival,
			const struct iovec *payload, const struct ibmock_hold *hold, uint64_t time_ns)
{
	enum ibmock_error error = arrival->error;

	/* The sender has seen it posted, but ThreadSanitizer cannot follow that through another process. */
	if (unlikely(load_acquire(&ibmock_recv_at(qp->rq, arrival->id)->state) != IBMOCK_RECV_POSTED))
		return;
	if (unlikely(error))
		recall_reason(qp, arrival);
	else if (arrival->size)
		error = land(qp, arrival->id, arrival->length, payload, arrival->size);
	complete(qp, arrival->id, arrival, error, hold, time_ns);
}

void ibmock_receive_taken(struct ibmock_qp *qp, const struct ibmock_arrival *arrival,
			  const struct iovec *payload, const struct ibmock_hold *hold)
{
	complete_taken(qp, arrival, payload, hold, 0);
}

HOT struct ibmock_qp *addressee(const struct ibmock_cq *cq, const struct ibmock_arrival *arrival)
{
	struct ibmock_qp *qp = load_relaxed(&ibmock_qps[arrival->qp % IBMOCK_MAX_QPNS]);

	return likely(qp && qp->recv_cq == cq && ibmock_qp_tag(qp->shared) == arrival->qp) ? qp : NULL;
}

void ibmock_receive_slot(struct ibmock_cq *cq, const struct ibmock_slot *slot, const char *payload)
{
	const struct ibmock_arrival *arrival = &slot->arrival;
	struct ibmock_qp *qp = addressee(cq, arrival);
	const struct ibmock_hold *hold = arrival->flags & IBMOCK_SLOT_HELD ? &slot->hold : NULL;
	struct iovec bytes = { (void *)payload, arrival->size };
	uint64_t time_ns = cq->shared->timestamps || hold ? slot->time_ns : 0;

	if (unlikely(!qp))
		return;
	if (load_relaxed(&qp->rq->shared->cells))
		complete_taken(qp, arrival, &bytes, hold, time_ns);
	else if (!bind_oldest(qp, arrival, &bytes, hold, time_ns))
		add_relaxed(&qp->rq->shared->skew, -1);
}

bool ibmock_receive_is_for(const struct ibmock_cq *cq, const struct ibmock_arrival *arrival,
			   uint32_t position)
{
	const struct ibmock_qp *qp = addressee(cq, arrival);

	if (!qp)
		return false;
	return !qp->rq->is_srq || ibmock_rq_taker(qp->rq, ibmock_recv_at(qp->rq, arrival->id)) ==
					  ibmock_datagram_taker(qp->ibv.qp_num, position);
}

static void flush_one(struct ibmock_qp *qp, uint32_t id, bool discard)
{
	if (!discard) {
		complete(qp, id, &(struct ibmock_arrival){ 0 }, IBMOCK_ERR_FLUSH, NULL, 0);
		return;
	}
	store_release(&ibmock_recv_at(qp->rq, id)->state, IBMOCK_RECV_FREE);
	if (!qp->rq->is_srq)
		add_relaxed(&qp->rq->shared->completed, 1);
}

static bool is_posted(const struct ibmock_rq *rq, uint32_t id)
{
	return load_relaxed(&ibmock_recv_at(rq, id)->state) == IBMOCK_RECV_POSTED;
}

void ibmock_receive_flush(struct ibmock_qp *qp, bool discard)
{
	struct ibmock_rq *rq = qp->rq;

	ibmock_cq_absorb_carefully(qp->recv_cq);
	atomic_fetch_add(&qp->shared->incarnation, 1);
	if (rq->is_srq) {
		for (uint32_t id = 0, end = atomic_exchange(&qp->shared->holding, 0) ? rq->max_wr : 0;
		     id < end; id++)
			if (is_posted(rq, id) &&
			    ibmock_rq_taker(rq, ibmock_recv_at(rq, id)) % IBMOCK_MAX_QPNS == qp->ibv.qp_num)
				flush_one(qp, id, discard);
		return;
	}
	ibmock_rq_withdraw(rq);
	for (uint32_t i = 0, id = rq->oldest; i < rq->max_wr; i++, id = id + 1 == rq->max_wr ? 0 : id + 1)
		if (is_posted(rq, id))
			flush_one(qp, id, discard);
	rq->oldest = rq->cursor;
}
