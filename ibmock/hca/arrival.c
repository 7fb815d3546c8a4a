// SPDX-License-Identifier: BSD-3-Clause
/* The responder's work for a message that consumes a receive. */
#include <errno.h>
#include <stdlib.h>

#include "hca/visitor.h"

/*
 * Hardware drops a datagram that finds no receive. But its receivers have a core each, and seldom
 * fall a whole queue behind; one that has completions to poll gets this long to post more.
 */
#define LAG_NS (50 * NS_PER_MS)
#define ROCE_IPV6 1
#define ROCE_IPV4 2

/* A message on its way into a receive. */
struct message {
	struct ibmock_arrival arrival;
	const struct iovec *payload;
	const struct ibmock_hold *hold;
	char grh[IBMOCK_GRH_SIZE];
};

static void describe_datagram(const struct ibmock_guest *guest, struct message *message)
{
	const struct ibv_ah_attr *to = &guest->work->address->attr;
	const struct ibmock_hca *hca = guest->qp->hca;
	struct iovec *before = guest->delivery->local - 1;

	message->arrival.length += IBMOCK_GRH_SIZE;
	if (!to->is_global || hca->shared->kind == IBMOCK_EFA)
		return;
	/* RoCE has no service level, and adapters report the kind of network header in its place. */
	if (hca->shared->kind == IBMOCK_ROCE)
		message->arrival.sl = ibmock_gid_is_ipv4(&to->grh.dgid) ? ROCE_IPV4 : ROCE_IPV6;
	ibmock_grh_build(message->grh, hca, to, guest->work->length);
	*before = (struct iovec){ message->grh, IBMOCK_GRH_SIZE };
	message->payload = before;
	message->arrival.size += IBMOCK_GRH_SIZE;
	message->arrival.wc_flags |= IBV_WC_GRH;
}

static void describe(const struct ibmock_guest *guest, struct message *message, bool write)
{
	const struct ibmock_work *work = guest->work;
	const struct ibmock_hca *hca = guest->qp->hca;

	message->payload = guest->delivery->local;
	message->hold = &work->progress->damage.recv_hold;
	message->arrival = (struct ibmock_arrival){
		.qp = guest->tag,
		.length = work->length,
		.imm = work->imm,
		.src_qp = guest->qp->ibv.qp_num,
		.slid = hca->shared->kind == IBMOCK_EFA ? hca->index : hca->shared->lid,
		.size = write || work->length > IBMOCK_STAGE_MAX ? 0 : work->length,
		.sl = work->address->attr.sl,
		.wc_flags = work->op->wc_flags,
		.flags = (work->flags & IBV_SEND_SOLICITED ? IBMOCK_SLOT_SOLICITED : 0) |
			 (write ? IBMOCK_SLOT_WRITE : 0) | (message->hold->delay_us ? IBMOCK_SLOT_HELD : 0),
	};
	if (guest->qp->transport == IBMOCK_UD)
		describe_datagram(guest, message);
}

static enum ibmock_wait no_receive(struct ibmock_guest *guest, struct ibmock_shared_rq *rq)
{
	struct ibmock_shared_qp *target = guest->target;
	uint32_t posted, completed;

	guest->delivery->rnr_timer = load_relaxed(&target->min_rnr_timer);
	if (guest->here || (guest->qp->transport != IBMOCK_UD && guest->qp->transport != IBMOCK_UC))
		return IBMOCK_WAIT_RNR;
	posted = load_relaxed(&rq->posted);
	completed = load_relaxed(&rq->completed);
	if (posted == completed || load_relaxed(&target->given_up) == posted + completed)
		return IBMOCK_WAIT_RNR;
	if (guest->delivery->waited_ns < LAG_NS)
		return IBMOCK_WAIT_BUSY;
	store_relaxed(&target->given_up, posted + completed);
	return IBMOCK_WAIT_RNR;
}

static void fill_slot(const struct ibmock_claim *claim, const struct message *message)
{
	uint32_t size = message->arrival.size;

	if (likely(size && size == message->payload->iov_len))
		ibmock_copy_bytes(claim->payload, message->payload->iov_base, size);
	else
		ibmock_iov_gather(claim->payload, message->payload, 0, size);
	claim->slot->arrival = message->arrival;
	if (unlikely(message->hold->delay_us)) {
		claim->slot->hold = *message->hold;
		claim->slot->time_ns = now_ns();
	}
}

/* The thread that polls the CQ completes the receive itself. */
static bool complete_here(const struct ibmock_guest *guest, const struct message *message, bool bound)
{
	struct ibmock_qp *owner = guest->local;
	bool completed = true;

	ibmock_lock(&owner->recv_cq->lock);
	ibmock_cq_absorb(owner->recv_cq);
	if (bound)
		ibmock_receive_taken(owner, &message->arrival, message->payload, message->hold);
	else
		completed =
			ibmock_receive_datagram(owner, &message->arrival, message->payload, message->hold);
	ibmock_unlock(&owner->recv_cq->lock);
	return completed;
}

/* For a queue whose owner chooses the receive. */
static enum ibmock_wait arrive_unbound(struct ibmock_guest *guest, struct ibmock_shared_rq *rq,
				       struct message *message, const struct iovec *range)
{
	struct ibmock_claim claim;
	enum ibmock_wait wait;
	bool credited;

	message->arrival.error = guest->work->progress->damage.refusal;
	if ((range || !guest->here) && !ibmock_rq_credit(rq, false))
		return no_receive(guest, rq);
	if (range && (wait = ibmock_guest_copy(guest, range, 1, guest->work->rkey)))
		return wait;
	if (guest->here) {
		credited = complete_here(guest, message, false);
	} else {
		if (!ibmock_inbox_claim(guest->host, ibmock_guest_cq(guest), message->arrival.size, &claim))
			return IBMOCK_WAIT_BUSY;
		fill_slot(&claim, message);
		ibmock_inbox_filled(&claim);
		credited = ibmock_inbox_settle(guest->host, ibmock_guest_cq(guest), &claim,
					       ibmock_rq_credit(rq, true));
	}
	if (range && credited)
		ibmock_guest_count(guest);
	return likely(credited) ? IBMOCK_WAIT_NONE : no_receive(guest, rq);
}

/* Fills and completes a receive that is ours. Whatever makes this wait, the receive stays ours. */
static enum ibmock_wait fill(struct ibmock_guest *guest, const struct ibmock_offer *offer, uint32_t pd,
			     struct message *message, const struct iovec *range)
{
	struct ibmock_arrival *arrival = &message->arrival;
	bool here = guest->here, claimed = false;
	enum ibmock_error error = ibmock_inject_refusal(guest->work);
	struct ibmock_key *window = NULL;
	struct iovec to[IBMOCK_MAX_SGE];
	struct ibmock_claim claim;
	enum ibmock_wait wait;
	int count = 0;

	arrival->id = offer->id;
	if (!range && !error)
		error = ibmock_receive_check(guest->host, pd, offer->sge, offer->count, arrival->length, to,
					     &count);
	if (unlikely(arrival->wc_flags & IBV_WC_WITH_INV) && !error &&
	    !(window = ibmock_mw_invalidable(guest->host, arrival->imm, guest->target, true)))
		error = IBMOCK_ERR_RECV_ACCESS;
	if (unlikely(error || *guest->delivery->placed))
		arrival->size = 0;
	if (arrival->size && !here) {
		claimed = ibmock_inbox_claim(guest->host, ibmock_guest_cq(guest), arrival->size, &claim);
		for (int i = 0; i < count; i++)
			ibmock_unlanded_add(ibmock_guest_cq(guest), to[i].iov_base, to[i].iov_len);
		if (!claimed)
			arrival->size = 0;
	}
	if (!arrival->size && !error) {
		wait = range ? ibmock_guest_copy(guest, range, 1, guest->work->rkey)
			     : ibmock_guest_copy(guest, to, count,
						 count == 1 && offer->count && offer->sge->length
							 ? offer->sge->lkey
							 : 0);
		if (wait)
			return wait;
	}
	if (!here && !claimed && !ibmock_inbox_claim(guest->host, ibmock_guest_cq(guest), 0, &claim))
		return IBMOCK_WAIT_BUSY;

	arrival->error = error;
	if (unlikely(error))
		ibmock_guest_fail(guest, error);
	else
		ibmock_guest_count(guest);
	/* Only this QP's peer can use the window, so no other copy is in progress. */
	if (unlikely(window))
		atomic_store(&window->key, 0);
	if (here) {
		complete_here(guest, message, true);
	} else {
		fill_slot(&claim, message);
		ibmock_inbox_publish(guest->host, ibmock_guest_cq(guest), &claim);
	}
	return IBMOCK_WAIT_NONE;
}

/* Finds the next receive, and warns the owner that it may be taken. */
static enum ibmock_wait choose(struct ibmock_guest *guest, struct ibmock_shared_rq *rq,
			       struct ibmock_offer *offer)
{
	int err = ibmock_rq_peek(guest->host, rq, offer, IBMOCK_MAX_SGE);

	if (unlikely(err))
		return err == ENOENT ? no_receive(guest, rq) : IBMOCK_WAIT_BUSY;
	store_relaxed(&guest->target->holding, 1);
	return likely(ibmock_qp_tag(guest->target) == guest->tag) ? IBMOCK_WAIT_NONE : IBMOCK_WAIT_AGAIN;
}

static enum ibmock_wait take(struct ibmock_guest *guest, struct ibmock_shared_rq *rq,
			     struct ibmock_offer *offer)
{
	enum ibmock_wait wait;

	do
		wait = choose(guest, rq, offer);
	while (!wait && !ibmock_rq_take(guest->host, rq, offer, guest->target->endpoint.qpn));
	return wait;
}

/* A datagram for an SRQ of another process: the receive is taken last. */
static enum ibmock_wait arrive_shared(struct ibmock_guest *guest, struct ibmock_shared_rq *rq,
				      struct message *message)
{
	struct ibmock_shared_cq *cq = ibmock_guest_cq(guest);
	struct ibmock_arrival *arrival = &message->arrival;
	struct iovec to[IBMOCK_MAX_SGE];
	struct ibmock_offer offer;
	struct ibmock_claim claim;
	enum ibmock_wait wait = choose(guest, rq, &offer);
	bool taken;
	int count;

	if (wait)
		return wait;
	if (!ibmock_inbox_claim(guest->host, cq, arrival->size, &claim))
		return IBMOCK_WAIT_BUSY;
	arrival->id = offer.id;
	arrival->error = ibmock_inject_refusal(guest->work);
	if (likely(!arrival->error))
		arrival->error = ibmock_receive_check(guest->host, rq->pd, offer.sge, offer.count,
						      arrival->length, to, &count);
	fill_slot(&claim, message);
	ibmock_inbox_filled(&claim);
	taken = ibmock_rq_take(guest->host, rq, &offer,
			       ibmock_datagram_taker(guest->target->endpoint.qpn, claim.position));
	if (taken && unlikely(arrival->error))
		ibmock_guest_fail(guest, arrival->error);
	else if (taken)
		ibmock_guest_count(guest);
	return ibmock_inbox_settle(guest->host, cq, &claim, taken) ? IBMOCK_WAIT_NONE : IBMOCK_WAIT_AGAIN;
}

static enum ibmock_wait arrive_bound(struct ibmock_guest *guest, struct ibmock_shared_rq *rq,
				     struct message *message, const struct iovec *range)
{
	struct ibmock_qp *qp = guest->qp;
	struct ibmock_offer fresh,
		*offer = unlikely(qp->taken) && qp->taken_from == guest->tag ? qp->taken : &fresh;
	enum ibmock_wait wait = offer == &fresh ? take(guest, rq, offer) : IBMOCK_WAIT_NONE;

	if (wait)
		return wait;
	wait = fill(guest, offer, rq->pd, message, range);
	if (unlikely(wait)) {
		if (!qp->taken)
			qp->taken = malloc(sizeof(*qp->taken));
		if (qp->taken && offer == &fresh)
			memcpy(qp->taken, offer,
			       offsetof(struct ibmock_offer, sge) + offer->count * sizeof(*offer->sge));
		qp->taken_from = guest->tag;
		qp->express.epoch = 0;
		return wait;
	}
	qp->taken_from = 0;
	if (ibmock_connected(qp->transport))
		store_release(&guest->target->holding, 0);
	return IBMOCK_WAIT_NONE;
}

enum ibmock_wait ibmock_guest_arrive(struct ibmock_guest *guest, const struct iovec *range)
{
	struct ibmock_shared_rq *rq = ibmock_at(guest->host, guest->target->rq);
	struct message message;
	enum ibmock_wait wait;

	describe(guest, &message, range);
	if (!load_relaxed(&rq->cells))
		wait = arrive_unbound(guest, rq, &message, range);
	else if (guest->qp->transport == IBMOCK_UD && !guest->here)
		wait = arrive_shared(guest, rq, &message);
	else
		wait = arrive_bound(guest, rq, &message, range);
	if (!wait && !guest->delivery->error)
		ibmock_express_note(guest, &message.arrival);
	return wait;
}
