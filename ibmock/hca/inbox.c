// SPDX-License-Identifier: BSD-3-Clause
/*
 * A CQ's inbox. A sender claims a slot, and room for its payload, with one compare-and-swap, and
 * publishes it with one store. One that stops or dies in between leaves a hole. The owner then goes
 * on with a new inbox, and watches the old one until that sender has finished or is gone.
 */
#include <errno.h>
#include <stdlib.h>

#include "fabric/visit.h"
#include "hca/claim.h"
#include "hca/rq.h"

#define MOST_SLOTS 4096
#define LEAST_STAGE (4 * IBMOCK_STAGE_MAX)
#define MOST_STAGE (512U << 10)
#define BATCH 16
#define HOLE_ROUNDS 96

struct retired {
	struct list link;
	struct ibmock_inbox *inbox;
	uint32_t first, end; /* positions that may still be published */
	struct ibmock_grace grace;
};

static size_t size_of(uint32_t slots, uint32_t stage_size)
{
	return sizeof(struct ibmock_inbox) + slots * sizeof(struct ibmock_slot) + stage_size;
}

static struct ibmock_slot *published(struct ibmock_inbox *inbox, uint32_t position)
{
	struct ibmock_slot *slot = &inbox->slot[position & inbox->mask];

	return load_acquire(&slot->sequence) == position + 1 ? slot : NULL;
}

static void deliver(struct ibmock_cq *cq, struct ibmock_inbox *inbox, const struct ibmock_slot *slot)
{
	uint32_t staged = ibmock_inbox_staged(slot->arrival.size);

	ibmock_receive_slot(cq, slot,
			    staged ? ibmock_inbox_stage(inbox, slot->stage_end - staged) : slot->payload);
}

static void free_inbox(struct ibmock_inbox *inbox)
{
	if (inbox)
		ibmock_heap_free(inbox, size_of(inbox->mask + 1, inbox->stage_size));
}

static void free_retired(struct retired *retired)
{
	list_remove(&retired->link);
	free_inbox(retired->inbox);
	free(retired);
}

/* Takes one arrival from the oldest inbox that has one. A slot that is taken gets the sequence after its own.
 */
static bool take_retired(struct ibmock_cq *cq)
{
	struct ibmock_slot *found = NULL;
	struct ibmock_inbox *inbox = NULL;

	/* Newest first: what a sender published before that is in view by the time the older ones are read.
	 */
	for (struct list *at = cq->retired.prev; at != &cq->retired; at = at->prev) {
		struct retired *retired = container_of(at, struct retired, link);

		for (uint32_t position = retired->first; position != retired->end; position++) {
			struct ibmock_slot *slot = &retired->inbox->slot[position & retired->inbox->mask];
			uint32_t ahead = load_acquire(&slot->sequence) - position;

			if (ahead == IBMOCK_SLOT_PUBLISHED) {
				found = slot;
				inbox = retired->inbox;
				break;
			}
			if (ahead == IBMOCK_SLOT_CONSUMED && position == retired->first)
				retired->first++;
		}
	}
	if (found) {
		deliver(cq, inbox, found);
		add_relaxed(&found->sequence, 1);
	}
	return found;
}

/* Every sender that claimed a slot has published it or is dead. */
static void publish_for_the_dead(struct ibmock_cq *cq, struct retired *retired)
{
	for (uint32_t position = retired->first; position != retired->end; position++) {
		struct ibmock_slot *slot = &retired->inbox->slot[position & retired->inbox->mask];

		if (load_acquire(&slot->sequence) == position + IBMOCK_SLOT_FILLED &&
		    ibmock_receive_is_for(cq, &slot->arrival, position))
			store_relaxed(&slot->sequence, position + IBMOCK_SLOT_PUBLISHED);
	}
}

COLD static void drain_retired(struct ibmock_cq *cq)
{
	struct retired *oldest = container_of(cq->retired.next, struct retired, link);
	bool final = ibmock_grace_over(&oldest->grace);

	if (final)
		publish_for_the_dead(cq, oldest);
	while (take_retired(cq))
		;
	if (final || oldest->first == oldest->end)
		free_retired(oldest);
	store_relaxed(&cq->unusual, cq->failed || !list_empty(&cq->retired));
}

static void watch(struct ibmock_cq *cq)
{
	uint32_t position = ibmock_mark_position(cq->head);

	store_release(&cq->next_slot, &cq->inbox->slot[position & cq->inbox->mask]);
	store_relaxed(&cq->next_sequence, position + 1);
	/* Its sender has fetched the one after, at which the owner looks before it returns from a poll. */
	__builtin_prefetch(&cq->inbox->slot[(position + 1) & cq->inbox->mask]);
}

/* Stops when the ring has this many completions. Returns whether arrivals may be left for that reason. */
static bool drain_current(struct ibmock_cq *cq, uint32_t enough)
{
	struct ibmock_inbox *inbox = cq->inbox;
	uint64_t head = cq->head;

	/* Bounded, or a fast sender could keep the poller here. */
	for (uint32_t left = inbox->room; left && load_relaxed(&cq->count) < enough; left--) {
		uint32_t position = ibmock_mark_position(head);
		const struct ibmock_slot *slot = published(inbox, position);

		if (!slot)
			break;
		head = (uint64_t)(position + 1) << 32 | slot->stage_end;
		if (cq->lags)
			ibmock_inbox_foresee(inbox, head, slot->arrival.size, BATCH, false);
		if (unlikely(!list_empty(&cq->retired)))
			drain_retired(cq);
		deliver(cq, inbox, slot);
	}
	if (head != cq->head) {
		cq->head = head;
		store_release(&inbox->head, head);
		watch(cq);
	}
	return load_relaxed(&cq->count) >= enough;
}

COLD static void close_gap(struct ibmock_cq *cq)
{
	uint32_t end;

	atomic_store(&cq->inbox->gap, 0);
	end = ibmock_mark_position(atomic_load(&cq->inbox->tail));
	for (unsigned int round = 0; round < HOLE_ROUNDS; ibmock_backoff(&round)) {
		drain_current(cq, UINT32_MAX);
		if ((int32_t)(ibmock_mark_position(cq->head) - end) >= 0)
			return;
	}
	if (ibmock_inbox_replace(cq, cq->capacity))
		atomic_store(&cq->inbox->gap, 1);
}

HOT void drain(struct ibmock_cq *cq, uint32_t enough)
{
	if (unlikely(!cq->inbox))
		return;
	if (unlikely(!list_empty(&cq->retired)))
		drain_retired(cq);
	cq->lags = drain_current(cq, enough);
	if (unlikely(load_relaxed(&cq->inbox->gap)))
		close_gap(cq);
}

void ibmock_inbox_drain(struct ibmock_cq *cq)
{
	drain(cq, UINT32_MAX);
}

/*
 * A poller that stays on a sender's heels waits for each slot's cache line, and makes the sender wait
 * too. So it takes a batch, and fetches the next. Near an overrun it takes all, so that none is hidden.
 */
void ibmock_inbox_drain_some(struct ibmock_cq *cq, uint32_t wanted)
{
	uint32_t count = load_relaxed(&cq->count), safe, probe;

	drain(cq, max_u64((uint64_t)count + wanted, BATCH));
	if (!cq->lags)
		return;
	safe = min_u64(cq->inbox->room, cq->capacity - load_relaxed(&cq->count)) / 2;
	/* Looking a little earlier keeps to one cache line for many polls. */
	probe = ibmock_mark_position(cq->head) + safe;
	if (published(cq->inbox, safe >= 256 ? probe - probe % 128 : probe))
		ibmock_inbox_drain(cq);
}

void ibmock_inbox_init(struct ibmock_cq *cq)
{
	static struct ibmock_slot never_published;
	static _Atomic uint32_t no_gap;

	list_init(&cq->retired);
	cq->next_slot = &never_published;
	cq->next_sequence = 1;
	cq->gap = &no_gap;
}

static void retire(struct ibmock_cq *cq, struct retired *retired)
{
	retired->inbox = cq->inbox;
	retired->first = ibmock_mark_position(cq->head);
	retired->end = ibmock_mark_position(atomic_fetch_or(&cq->inbox->tail, IBMOCK_INBOX_CLOSED));
	ibmock_grace_begin(&retired->grace);
	list_append(&cq->retired, &retired->link);
	cq->head = (uint64_t)retired->end << 32;
	drain_retired(cq);
}

int ibmock_inbox_replace(struct ibmock_cq *cq, uint32_t entries)
{
	uint32_t room = min_u64(entries, MOST_SLOTS), slots = round_up_pow2(max_u64(room, 4));
	uint32_t stage_size = min_u64(max_u64(slots * 4096UL, LEAST_STAGE), MOST_STAGE);
	struct retired *retired = cq->inbox ? malloc(sizeof(*retired)) : NULL;
	struct ibmock_inbox *inbox =
		cq->inbox && !retired ? NULL : ibmock_heap_alloc(size_of(slots, stage_size));

	if (!inbox) {
		free(retired);
		return ENOMEM;
	}
	if (retired)
		retire(cq, retired);
	/* Positions go on, since senders remember theirs. */
	inbox->mask = slots - 1;
	inbox->room = room;
	inbox->stage_size = stage_size;
	inbox->tail = inbox->head_seen = inbox->head = cq->head;
	inbox->slot[(ibmock_mark_position(cq->head) - 1) & inbox->mask].sequence =
		ibmock_mark_position(cq->head);
	cq->inbox = inbox;
	store_release(&cq->gap, &inbox->gap);
	watch(cq);
	atomic_store(&cq->shared->inbox, ibmock_offset(inbox));
	return 0;
}

void ibmock_inbox_free(struct ibmock_cq *cq)
{
	list_for_each(retired, &cq->retired, struct retired, link)
		free_retired(retired);
	free_inbox(cq->inbox);
}

void ibmock_inbox_nudge(struct ibmock_home *host, struct ibmock_shared_cq *cq)
{
	struct ibmock_inbox *inbox = ibmock_at(host, atomic_load(&cq->inbox));

	/* What fills it may be a hole. */
	atomic_store(&inbox->gap, 1);
	ibmock_notify(host, &cq->notice, IBMOCK_CQ_LOOK);
}
