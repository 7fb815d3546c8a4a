// SPDX-License-Identifier: BSD-3-Clause
/*
 * A short cut for the commonest request: a short send like the one before it. When a send goes
 * straight through and no rule touches it, the responder leaves a note of what it found. While
 * nothing that the note rests on has changed, the next needs only its own checks. Whatever is
 * unusual returns false, with nothing done, and takes the long way.
 */
#include "hca/complete.h"
#include "hca/misuse.h"
#include "hca/visitor.h"

#define MOST_PIECES 4

struct payload {
	struct iovec piece[MOST_PIECES];
	uint32_t count, length;
};

void ibmock_express_note(const struct ibmock_guest *guest, const struct ibmock_arrival *arrival)
{
	const struct ibmock_work *work = guest->work;
	struct ibmock_shared_qp *target = guest->target;
	struct ibmock_qp *qp = guest->qp;
	struct ibmock_shared_rq *rq = ibmock_at(guest->host, target->rq);
	bool bound = load_relaxed(&rq->cells);

	if (qp->route.plan || ibmock_misuse_on || work->op->kind != IBMOCK_OP_SEND ||
	    work->op->wc_flags & IBV_WC_WITH_INV || work->address->device < 0 || !list_empty(&qp->queue) ||
	    !list_empty(&qp->loose) || bound != ibmock_connected(qp->transport) ||
	    (bound && load_relaxed(&target->mtu) != qp->mtu_shift))
		return;
	qp->express = (struct ibmock_express){
		.epoch = qp->route.epoch,
		.opcode = work->op->opcode,
		.refused_flags = ~qp->hca->profile->send_flags,
		.needed_flags = qp->hca->profile->signals_all && !qp->signals_all ? IBV_SEND_SIGNALED : 0,
		.most_pieces = min_u64(qp->attr.cap.max_send_sge, MOST_PIECES),
		.longest = min_u64(qp->max_send_size, IBMOCK_STAGE_MAX),
		.address = work->address->serial,
		.qkey = work->qkey,
		.version = guest->version,
		.state = guest->state,
		.bound = bound,
		.headroom = arrival->length - work->length,
		.arrival = *arrival,
		.host = guest->host,
		.rq = rq,
		.cq = ibmock_guest_cq(guest),
		.local = guest->local,
		.owner = guest->here ? guest->local : NULL,
		.grh_for = UINT32_MAX,
	};
	if (qp->lull.plan)
		ibmock_inject_note_lull(qp, work);
}

HOT bool is_like_the_last(const struct ibmock_qp *qp, const struct ibv_send_wr *wr,
			  const typeof(wr->wr.ud) *ud, bool bound, bool here)
{
	const struct ibmock_express *note = &qp->express;
	const struct ibmock_shared_qp *shared = qp->shared;

	return note->epoch == load_relaxed(&ibmock_fabric->epoch) && wr->opcode == note->opcode &&
	       (wr->send_flags & (note->refused_flags | note->needed_flags)) == note->needed_flags &&
	       (uint32_t)wr->num_sge <= note->most_pieces && load_relaxed(&shared->state) == IBV_QPS_RTS &&
	       load_relaxed(&shared->sends_posted) - load_acquire(&shared->sends_polled) <
		       qp->attr.cap.max_send_wr &&
	       (bound || (ud->ah && to_ah(ud->ah)->address.serial == note->address &&
			  ud->remote_qpn == qp->route.qpn && ud->remote_qkey == note->qkey &&
			  (int32_t)ud->remote_qkey >= 0)) &&
	       (here || ibmock_peer_alive(qp->route.peer));
}

HOT bool find_payload(struct ibmock_qp *qp, const struct ibv_send_wr *wr, struct payload *payload)
{
	bool is_inline = wr->send_flags & IBV_SEND_INLINE;
	uint64_t length = 0;

	for (uint32_t i = 0; i < payload->count; length += payload->piece[i++].iov_len) {
		const struct ibv_sge *sge = &wr->sg_list[i];
		struct iovec *piece = &payload->piece[i];

		*piece = (struct iovec){ (void *)(uintptr_t)sge->addr, sge->length };
		if (!is_inline && !(piece->iov_base = ibmock_key_recall(&qp->express.from[!!i], ibmock_home,
									sge, sge->length, qp->pd, 0)))
			return false;
	}
	payload->length = length;
	return length <= (is_inline ? qp->attr.cap.max_inline_data : qp->express.longest);
}

HOT void copy_payload(char *to, const struct payload *payload)
{
	for (uint32_t i = 0; i < payload->count; to += payload->piece[i++].iov_len)
		if (payload->piece[i].iov_len)
			ibmock_copy_bytes(to, payload->piece[i].iov_base, payload->piece[i].iov_len);
}

/* Returns how many bytes of GRH go before the payload. */
HOT uint32_t update_grh(struct ibmock_qp *qp, const struct ibv_ah *ah, uint32_t length)
{
	struct ibmock_express *note = &qp->express;

	if (!(note->arrival.wc_flags & IBV_WC_GRH))
		return 0;
	if (note->grh_for != length)
		ibmock_grh_build(note->grh, qp->hca, &to_ah(ah)->address.attr, length);
	note->grh_for = length;
	return IBMOCK_GRH_SIZE;
}

HOT void describe(struct ibmock_arrival *arrival, const struct ibmock_express *note,
		  const struct ibv_send_wr *wr, uint32_t length)
{
	*arrival = note->arrival;
	arrival->length = note->headroom + length;
	arrival->imm = wr->opcode == IBV_WR_SEND ? 0 : wr->invalidate_rkey;
	arrival->flags = wr->send_flags & IBV_SEND_SOLICITED ? IBMOCK_SLOT_SOLICITED : 0;
}

HOT void count(_Atomic uint64_t *counts, enum ibmock_counter of_packets, uint32_t packets, uint32_t bytes)
{
	add_relaxed(&counts[of_packets], packets);
	add_relaxed(&counts[of_packets + 1], bytes);
}

HOT void complete_here(struct ibmock_qp *qp, const struct ibv_send_wr *wr, uint32_t id, uint32_t length)
{
	struct ibmock_qp *owner = qp->express.owner;
	struct ibmock_arrival arrival;

	describe(&arrival, &qp->express, wr, length);
	ibmock_cq_commit(owner->recv_cq, ibmock_receive_cqe(owner, id, &arrival), NULL);
}

HOT bool datagram_here(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const struct payload *payload,
		       uint32_t grh)
{
	struct ibmock_express *note = &qp->express;
	struct ibmock_qp *owner = note->owner;
	struct ibmock_cq *cq = owner->recv_cq;
	const struct ibmock_recv *recv;
	char *to = NULL;

	ibmock_lock(&cq->lock);
	ibmock_cq_absorb(cq);
	recv = ibmock_recv_at(&owner->own_rq, owner->own_rq.oldest);
	if (likely(load_acquire(&recv->state) == IBMOCK_RECV_POSTED))
		to = ibmock_receive_room(&note->to, ibmock_home, owner->pd, recv->sge, recv->count,
					 note->headroom + payload->length);
	if (likely(to) && !ibmock_rq_credit_here(note->rq, qp->transport))
		to = NULL;
	if (likely(to)) {
		if (grh)
			memcpy(to, note->grh, IBMOCK_GRH_SIZE);
		copy_payload(to + note->headroom, payload);
		count(owner->shared->endpoint.counters[IBMOCK_BANK_RECV].value, IBMOCK_RX_PACKETS, 1,
		      payload->length);
		complete_here(qp, wr, owner->own_rq.oldest, payload->length);
		ibmock_receive_foresee(&owner->own_rq, owner->own_rq.oldest,
				       note->headroom + payload->length);
	}
	ibmock_unlock(&cq->lock);
	return to;
}

HOT void fill_slot(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const struct payload *payload,
		   uint32_t grh, const struct ibmock_claim *claim, uint32_t id)
{
	const struct ibmock_express *note = &qp->express;
	struct ibmock_arrival *arrival = &claim->slot->arrival;

	if (grh)
		memcpy(claim->payload, note->grh, IBMOCK_GRH_SIZE);
	copy_payload(claim->payload + grh, payload);
	describe(arrival, note, wr, payload->length);
	arrival->size = grh + payload->length;
	arrival->id = id;
}

HOT bool datagram(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const struct ibv_ah *ah,
		  const struct payload *payload, bool here)
{
	const struct ibmock_express *note = &qp->express;
	uint32_t grh = update_grh(qp, ah, payload->length);
	struct ibmock_claim claim;

	if (here)
		return datagram_here(qp, wr, payload, grh);
	if (!ibmock_rq_credit(note->rq, false) ||
	    !ibmock_inbox_claim(note->host, note->cq, grh + payload->length, &claim))
		return false;
	fill_slot(qp, wr, payload, grh, &claim, 0);
	ibmock_inbox_filled(&claim);
	return ibmock_inbox_settle(note->host, note->cq, &claim, ibmock_rq_credit(note->rq, true));
}

HOT bool fill_receive(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const struct payload *payload,
		      uint32_t packets, bool here)
{
	struct ibmock_express *note = &qp->express;
	struct ibmock_shared_qp *target = qp->route.target;
	struct ibmock_offer offer;
	struct ibmock_claim claim;
	bool taken;
	char *to;

	if (unlikely((qp->psn - load_relaxed(&target->expected_psn)) & IBMOCK_PSN_MASK ||
		     ibmock_rq_peek(note->host, note->rq, &offer)))
		return false;
	to = ibmock_receive_room(&note->to, note->host, note->rq->pd, offer.sge, offer.count,
				 payload->length);
	if (unlikely(!to || (!here && !ibmock_inbox_claim(note->host, note->cq, payload->length, &claim))))
		return false;
	store_relaxed(&target->holding, 1);
	taken = ibmock_qp_tag(target) == note->arrival.qp &&
		ibmock_rq_take(note->host, note->rq, &offer, qp->route.qpn);
	if (!here) {
		ibmock_unlanded_add(note->cq, to, payload->length);
		fill_slot(qp, wr, payload, 0, &claim, offer.id);
		ibmock_inbox_settle(note->host, note->cq, &claim, taken);
	} else if (likely(taken)) {
		copy_payload(to, payload);
		complete_here(qp, wr, offer.id, payload->length);
	}
	store_release(&target->holding, 0);
	if (unlikely(!taken))
		return false;
	store_relaxed(&target->expected_psn, qp->psn + packets);
	count(target->endpoint.counters[IBMOCK_BANK_PEER].value, IBMOCK_RX_PACKETS, packets, payload->length);
	return true;
}

/* In its own process the CQ's lock keeps the receive's region registered. */
HOT bool connected(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const struct payload *payload,
		   uint32_t packets, bool here)
{
	struct ibmock_qp *owner = qp->express.owner;
	bool sent;

	if (!here)
		return fill_receive(qp, wr, payload, packets, false);
	ibmock_lock(&owner->recv_cq->lock);
	ibmock_cq_absorb(owner->recv_cq);
	sent = fill_receive(qp, wr, payload, packets, true);
	ibmock_unlock(&owner->recv_cq->lock);
	return sent;
}

HOT bool send_pieces(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const typeof(wr->wr.ud) *ud,
		     bool bound, bool here, uint32_t pieces)
{
	const struct ibmock_express *note = &qp->express;
	const struct ibmock_route *route = &qp->route;
	struct ibmock_visit *visit;
	struct payload payload;
	uint32_t packets;
	bool sent;

	payload.count = pieces;
	if (unlikely(!is_like_the_last(qp, wr, ud, bound, here) || !find_payload(qp, wr, &payload) ||
		     !ibmock_inject_spares_next(qp, payload.length)))
		return false;
	visit = ibmock_visit_begin(note->host, route->qpn);
	if (unlikely(!visit))
		return false;
	packets = bound ? ibmock_packets_of(qp, payload.length) : 1;
	sent = atomic_load(&ibmock_fabric->qpns[route->qpn]) == route->entry &&
	       atomic_load(&route->target->state) == note->state &&
	       load_relaxed(&route->target->version) == note->version &&
	       ibmock_is_here(note->local) == here &&
	       (bound ? connected(qp, wr, &payload, packets, here)
		      : datagram(qp, wr, ud->ah, &payload, here));
	ibmock_visit_end(visit);
	if (unlikely(!sent))
		return false;

	qp->next_index++;
	ibmock_flows_advance(qp, packets, 1);
	count(qp->shared->endpoint.counters[IBMOCK_BANK_SEND].value, IBMOCK_TX_PACKETS, packets,
	      payload.length);
	add_relaxed(&qp->shared->sends_posted, 1);
	qp->unsignaled++;
	if (wr->send_flags & IBV_SEND_SIGNALED || qp->signals_all) {
		ibmock_lock(&qp->send_cq->lock);
		ibmock_cq_commit(qp->send_cq, ibmock_send_cqe(qp, wr->wr_id, IBV_WC_SEND, payload.length),
				 NULL);
		ibmock_unlock(&qp->send_cq->lock);
	}
	return true;
}

/* The same code eight times, each with less to keep in registers. */
#define VARIANT(name, bound, here, pieces)                                            \
	NOINLINE static bool name(struct ibmock_qp *qp, const struct ibv_send_wr *wr, \
				  const typeof(wr->wr.ud) *ud)                        \
	{                                                                             \
		return send_pieces(qp, wr, ud, bound, here, pieces);                  \
	}
#define VARIANTS(name, bound, here)           \
	VARIANT(name##_whole, bound, here, 1) \
	VARIANT(name##_gathered, bound, here, wr->num_sge)

/* clang-format off */
VARIANTS(connected_here, true, true)
VARIANTS(connected_away, true, false)
VARIANTS(datagram_here, false, true)
VARIANTS(datagram_away, false, false)

#define SEND(name) (wr->num_sge == 1 ? name##_whole(qp, wr, ud) : name##_gathered(qp, wr, ud))
/* clang-format on */

/* Direct calls: an indirect one is slow where the kernel guards against speculation. */
static bool send_variant(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const typeof(wr->wr.ud) *ud)
{
	if (qp->express.bound)
		return qp->express.owner ? SEND(connected_here) : SEND(connected_away);
	return qp->express.owner ? SEND(datagram_here) : SEND(datagram_away);
}

bool ibmock_express_send(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const typeof(wr->wr.ud) *ud)
{
	if (unlikely(ibmock_tap_on))
		return ibmock_tap_express(qp, wr, ud, send_variant);
	return send_variant(qp, wr, ud);
}
