/* SPDX-License-Identifier: BSD-3-Clause */
/* The sender's side of a CQ's inbox, during a visit. */
#ifndef IBMOCK_HCA_CLAIM_H
#define IBMOCK_HCA_CLAIM_H

#include "hca/cq.h"

#define IBMOCK_INBOX_CLOSED 1
#define IBMOCK_SLOTS_AHEAD 4
#define IBMOCK_FORESEEN_MAX 1024 /* the processor sees a longer copy coming by itself */

/* The slot position in an inbox's head or tail. */
HOT uint32_t ibmock_mark_position(uint64_t mark)
{
	return mark >> 32;
}

HOT char *ibmock_inbox_stage(struct ibmock_inbox *inbox, uint32_t position)
{
	return (char *)&inbox->slot[inbox->mask + 1] + (position & (inbox->stage_size - 1));
}

/* How much of the staging area a payload takes. */
HOT uint32_t ibmock_inbox_staged(uint32_t size)
{
	return size > IBMOCK_SLOT_INLINE ? align_up(size, 64) : 0;
}

struct ibmock_claim {
	struct ibmock_inbox *inbox;
	struct ibmock_slot *slot;
	char *payload;
	uint32_t position, stage_end;
};

HOT bool ibmock_inbox_fits(const struct ibmock_inbox *inbox, uint64_t tail, uint64_t head)
{
	return (int32_t)(ibmock_mark_position(tail) - ibmock_mark_position(head)) <= (int32_t)inbox->room &&
	       (int32_t)((uint32_t)tail - (uint32_t)head) <= (int32_t)inbox->stage_size;
}

/*
 * Starts to fetch the cache lines of a later arrival, which is likely to be as long as the one that
 * ends at mark. A sender leaves out the nearest, which the owner is about to watch.
 */
HOT void ibmock_inbox_foresee(struct ibmock_inbox *inbox, uint64_t mark, uint32_t size, uint32_t ahead,
			      bool writes)
{
	const char *slot = (char *)&inbox->slot[(ibmock_mark_position(mark) + ahead - 1) & inbox->mask];
	uint32_t staged = ibmock_inbox_staged(size);

	fetch_line(slot, writes);
	if (likely(offsetof(struct ibmock_slot, payload) + size <= 64))
		return;
	if (!staged)
		fetch_line(slot + 64, writes);
	for (uint32_t at = 0; staged <= IBMOCK_FORESEEN_MAX && at < staged; at += 64)
		fetch_line(ibmock_inbox_stage(inbox, mark + (ahead - 1) * staged + at), writes);
}

/* Claims a slot with room for a payload of this size, or fails. The owner watches it, so write it all at
 * once. */
HOT bool ibmock_inbox_claim(struct ibmock_home *host, struct ibmock_shared_cq *cq, uint32_t size,
			    struct ibmock_claim *claim)
{
	struct ibmock_inbox *inbox = ibmock_at(host, atomic_load(&cq->inbox));
	uint32_t staged = ibmock_inbox_staged(size), start;
	uint64_t tail = load_relaxed(&inbox->tail), next;

	do {
		/* A payload does not wrap around. */
		start = tail;
		if ((start & (inbox->stage_size - 1)) + staged > inbox->stage_size)
			start = align_up(start, inbox->stage_size);
		next = (uint64_t)(ibmock_mark_position(tail) + 1) << 32 | (uint32_t)(start + staged);
		if (unlikely(tail & IBMOCK_INBOX_CLOSED))
			return false;
		if (unlikely(!ibmock_inbox_fits(inbox, next, load_acquire(&inbox->head_seen)))) {
			uint64_t head = load_acquire(&inbox->head);

			if (!ibmock_inbox_fits(inbox, next, head))
				return false;
			store_release(&inbox->head_seen, head);
		}
	} while (!atomic_compare_exchange_weak(&inbox->tail, &tail, next));
	claim->inbox = inbox;
	claim->position = ibmock_mark_position(tail);
	claim->slot = &inbox->slot[claim->position & inbox->mask];
	ibmock_inbox_foresee(inbox, next, size, IBMOCK_SLOTS_AHEAD, true);
	claim->stage_end = start + staged;
	claim->payload = staged ? ibmock_inbox_stage(inbox, start) : claim->slot->payload;
	return true;
}

HOT void ibmock_inbox_publish(struct ibmock_home *host, struct ibmock_shared_cq *cq,
			      const struct ibmock_claim *claim)
{
	struct ibmock_inbox *inbox = claim->inbox;
	const struct ibmock_arrival *arrival = &claim->slot->arrival;
	uint32_t wanted = IBMOCK_ARMED | IBMOCK_WATCHED;
	uint32_t before = load_relaxed(&inbox->last);

	if (arrival->flags & IBMOCK_SLOT_SOLICITED || arrival->error)
		wanted |= IBMOCK_ARMED_SOLICITED;
	if (unlikely(cq->timestamps))
		claim->slot->time_ns = now_ns();
	if (unlikely(before != claim->position))
		before = load_relaxed(&inbox->slot[(claim->position - 1) & inbox->mask].sequence);
	claim->slot->stage_end = claim->stage_end;
	store_release(&claim->slot->sequence, claim->position + 1);
	store_relaxed(&inbox->last, claim->position + 1);
	if (unlikely(before != claim->position))
		atomic_store(&inbox->gap, 1);
	if (cq->has_channel)
		fence(memory_order_seq_cst);
	if (unlikely(load_relaxed(&cq->armed) & wanted))
		ibmock_notify(host, &cq->notice, IBMOCK_CQ_LOOK);
}

/*
 * A datagram's QP outlives its senders, so a receive must not be lost with one. The sender fills the slot
 * and says so here before it takes the receive; should it die, the owner publishes the slot.
 */
HOT void ibmock_inbox_filled(const struct ibmock_claim *claim)
{
	store_release(&claim->slot->sequence, claim->position + IBMOCK_SLOT_FILLED);
}

/* If the receive has gone to another sender meanwhile, the slot names no QP. Returns has_receive. */
HOT bool ibmock_inbox_settle(struct ibmock_home *host, struct ibmock_shared_cq *cq,
			     const struct ibmock_claim *claim, bool has_receive)
{
	if (unlikely(!has_receive))
		claim->slot->arrival.qp = 0;
	ibmock_inbox_publish(host, cq, claim);
	return has_receive;
}

#endif
