// SPDX-License-Identifier: BSD-3-Clause
/*
 * A short cut for the commonest request: a short send or write like the one before it. When one goes
 * straight through and no rule touches it, the responder leaves a note of what it found. While
 * nothing that the note rests on has changed, the next needs only its own checks. Whatever is
 * unusual returns false, with nothing done that may not be done again, and takes the long way.
 */
#include "hca/complete.h"
#include "hca/misuse.h"
#include "hca/visitor.h"

#define MOST_PIECES 4

enum way {
	DATAGRAM,
	CONNECTED,
	WRITE
};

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
	bool writes = work->op->opcode == IBV_WR_RDMA_WRITE && bound && !ibmock_tap_on;
	struct ibmock_cq *owner_cq = qp->express.owner_cq;

	if (qp->route.plan || ibmock_misuse_on || (work->op->kind != IBMOCK_OP_SEND && !writes) ||
	    work->op->wc_flags & IBV_WC_WITH_INV || work->address->device < 0 || !list_empty(&qp->queue) ||
	    !list_empty(&qp->loose) || bound != ibmock_connected(qp->transport) ||
	    (bound && load_relaxed(&target->mtu) != qp->mtu_shift))
		return;
	ibmock_cq_hold(&owner_cq, guest->here ? guest->local->recv_cq : NULL);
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
		.owner_cq = owner_cq,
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

#pragma GCC unroll 2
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
#pragma GCC unroll 2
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
	struct ibmock_express *note = &qp->express;

	describe(&note->arrival, note, wr, length);
	ibmock_cq_commit(note->owner_cq, ibmock_receive_cqe(note->owner, id, &note->arrival), NULL);
}

HOT bool datagram_here(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const struct payload *payload,
		       uint32_t grh)
{
	struct ibmock_express *note = &qp->express;
	struct ibmock_qp *owner = note->owner;
	struct ibmock_rq *rq = &owner->own_rq;
	const struct ibmock_recv *recv = ibmock_recv_at(rq, rq->oldest);
	char *to;

	if (unlikely(load_acquire(&recv->state) != IBMOCK_RECV_POSTED))
		return false;
	to = ibmock_receive_room(&note->to, ibmock_home, owner->pd, recv->sge, recv->count,
				 note->headroom + payload->length);
	if (unlikely(!to || !ibmock_rq_credit_here(note->rq, qp->transport)))
		return false;
	if (grh)
		memcpy(to, note->grh, IBMOCK_GRH_SIZE);
	copy_payload(to + note->headroom, payload);
	count(qp->route.target->endpoint.counters[IBMOCK_BANK_RECV].value, IBMOCK_RX_PACKETS, 1,
	      payload->length);
	ibmock_receive_foresee(rq, rq->oldest, note->headroom + payload->length);
	complete_here(qp, wr, rq->oldest, payload->length);
	return true;
}

HOT void fill_slot(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const struct payload *payload,
		   uint32_t grh, const struct ibmock_claim *claim, uint32_t id)
{
	const struct ibmock_express *note = &qp->express;
	struct ibmock_arrival *arrival = &claim->slot->arrival;

	if (grh)
		memcpy(claim->payload, note->grh, IBMOCK_GRH_SIZE);
	copy_payload(claim->payload + grh, payload);
	*arrival = note->arrival;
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
		      bool here)
{
	struct ibmock_express *note = &qp->express;
	struct ibmock_shared_qp *target = qp->route.target;
	struct ibmock_offer offer;
	struct ibmock_claim claim;
	bool taken;
	char *to;

	if (unlikely(ibmock_rq_peek(note->host, note->rq, &offer, 1)))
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
	return taken;
}

/* A write that may have to wait for an earlier payload takes the long way. */
HOT bool write_range(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const struct payload *payload,
		     struct ibmock_visit *visit)
{
	const struct ibmock_express *note = &qp->express;
	struct ibv_sge asked = { wr->wr.rdma.remote_addr, payload->length, wr->wr.rdma.rkey };
	struct ibmock_use use = { qp->route.target->pd, qp->route.qpn, IBV_ACCESS_REMOTE_WRITE };
	struct iovec range;
	struct ibmock_copy what = { .to_peer = true,
				    .direct = ibmock_is_here(note->local),
				    .key = asked.lkey,
				    .local = payload->piece,
				    .remote = &range,
				    .local_count = payload->count,
				    .remote_count = 1,
				    .end = asked.length };

	return ibmock_key_allows(note->host, &asked, use, &range) &&
	       !ibmock_unlanded_possible(note->host, asked.lkey) &&
	       !ibmock_memory_copy(qp->route.peer, visit, &what);
}

/* During a visit, or under the lock of the target's receive CQ. */
HOT bool target_is_as_noted(const struct ibmock_qp *qp, enum way way)
{
	const struct ibmock_route *route = &qp->route;
	const struct ibmock_shared_qp *target = route->target;

	return likely(
		atomic_load(&ibmock_fabric->qpns[route->qpn]) == route->entry &&
		atomic_load(&target->state) == qp->express.state &&
		load_relaxed(&target->version) == qp->express.version &&
		(way == DATAGRAM || !((qp->psn - load_relaxed(&target->expected_psn)) & IBMOCK_PSN_MASK)));
}

HOT uint32_t packets_of(const struct ibmock_qp *qp, const struct payload *payload, enum way way)
{
	return way == DATAGRAM ? 1 : ibmock_packets_of(qp, payload->length);
}

/* Only a write uses the visit. */
HOT bool respond(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const typeof(wr->wr.ud) *ud,
		 const struct payload *payload, struct ibmock_visit *visit, enum way way, bool here)
{
	struct ibmock_shared_qp *target;
	uint32_t packets;

	if (way == DATAGRAM)
		return datagram(qp, wr, ud->ah, payload, here);
	if (unlikely(!(way == WRITE ? write_range(qp, wr, payload, visit)
				    : fill_receive(qp, wr, payload, here))))
		return false;
	target = qp->route.target;
	packets = packets_of(qp, payload, way);
	store_relaxed(&target->expected_psn, qp->psn + packets);
	count(target->endpoint.counters[IBMOCK_BANK_PEER].value, IBMOCK_RX_PACKETS, packets, payload->length);
	return true;
}

HOT bool deliver_away(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const typeof(wr->wr.ud) *ud,
		      const struct payload *payload, enum way way)
{
	struct ibmock_visit *visit = ibmock_visit_begin(qp->express.host, qp->route.qpn);
	bool sent;

	if (unlikely(!visit))
		return false;
	sent = target_is_as_noted(qp, way) && (way == WRITE || likely(!ibmock_is_here(qp->express.local))) &&
	       respond(qp, wr, ud, payload, visit, way, false);
	ibmock_visit_end(visit);
	return sent;
}

/*
 * Stopping the target and deregistering a receive's region both take the receive CQ's lock, so that
 * does in place of a visit. Only an SRQ needs one too, since resizing frees its cells.
 */
HOT bool deliver_here(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const typeof(wr->wr.ud) *ud,
		      const struct payload *payload, enum way way)
{
	struct ibmock_cq *cq = qp->express.owner_cq;
	struct ibmock_visit *visit = NULL;
	bool sent;

	if (unlikely(load_relaxed(&cq->poller) != &ibmock_thread))
		return false;
	ibmock_lock(&cq->lock);
	sent = target_is_as_noted(qp, way) && (way == DATAGRAM || !qp->route.target->has_srq ||
					       (visit = ibmock_visit_begin(ibmock_home, qp->route.qpn)));
	if (likely(sent)) {
		ibmock_cq_absorb(cq);
		sent = respond(qp, wr, ud, payload, NULL, way, true);
	}
	if (visit)
		ibmock_visit_end(visit);
	ibmock_unlock(&cq->lock);
	return sent;
}

HOT bool send_pieces(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const typeof(wr->wr.ud) *ud,
		     enum way way, bool here, uint32_t pieces)
{
	struct payload payload;
	uint32_t packets;

	payload.count = pieces;
	if (unlikely(!is_like_the_last(qp, wr, ud, way != DATAGRAM, here) ||
		     !find_payload(qp, wr, &payload) || !ibmock_inject_spares_next(qp, payload.length) ||
		     !(here ? deliver_here(qp, wr, ud, &payload, way)
			    : deliver_away(qp, wr, ud, &payload, way))))
		return false;

	packets = packets_of(qp, &payload, way);
	qp->next_index++;
	ibmock_flows_advance(qp, packets, 1);
	count(qp->shared->endpoint.counters[IBMOCK_BANK_SEND].value, IBMOCK_TX_PACKETS, packets,
	      payload.length);
	add_relaxed(&qp->shared->sends_posted, 1);
	qp->unsignaled++;
	if (wr->send_flags & IBV_SEND_SIGNALED || qp->signals_all) {
		struct ibmock_cq *cq = qp->send_cq;

		ibmock_lock(&cq->lock);
		ibmock_send_commit(cq,
				   ibmock_send_cqe(qp, wr->wr_id,
						   way == WRITE ? IBV_WC_RDMA_WRITE : IBV_WC_SEND,
						   payload.length),
				   NULL);
		ibmock_unlock(&cq->lock);
	}
	return true;
}

/* The same code many times, each with less to keep in registers. */
#define VARIANT(name, way, here, pieces)                                              \
	NOINLINE static bool name(struct ibmock_qp *qp, const struct ibv_send_wr *wr, \
				  const typeof(wr->wr.ud) *ud)                        \
	{                                                                             \
		return send_pieces(qp, wr, ud, way, here, pieces);                    \
	}
#define VARIANTS(name, way, here)            \
	VARIANT(name##_whole, way, here, 1)  \
	VARIANT(name##_headed, way, here, 2) \
	VARIANT(name##_gathered, way, here, wr->num_sge)

/* clang-format off */
VARIANTS(connected_here, CONNECTED, true)
VARIANTS(connected_away, CONNECTED, false)
VARIANTS(datagram_here, DATAGRAM, true)
VARIANTS(datagram_away, DATAGRAM, false)
VARIANT(write_anywhere, WRITE, false, wr->num_sge)

#define SEND(name) (wr->num_sge == 1 ? name##_whole(qp, wr, ud) : \
		    wr->num_sge == 2 ? name##_headed(qp, wr, ud) : name##_gathered(qp, wr, ud))
/* clang-format on */

/* Direct calls: an indirect one is slow where the kernel guards against speculation. */
static bool send_variant(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const typeof(wr->wr.ud) *ud)
{
	if (!qp->express.bound)
		return qp->express.owner ? SEND(datagram_here) : SEND(datagram_away);
	if (qp->express.opcode == IBV_WR_RDMA_WRITE)
		return write_anywhere(qp, wr, ud);
	return qp->express.owner ? SEND(connected_here) : SEND(connected_away);
}

bool ibmock_express_send(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const typeof(wr->wr.ud) *ud)
{
	if (unlikely(ibmock_tap_on))
		return ibmock_tap_express(qp, wr, ud, send_variant);
	return send_variant(qp, wr, ud);
}
