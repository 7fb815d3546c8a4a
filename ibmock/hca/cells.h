/* SPDX-License-Identifier: BSD-3-Clause */
/* How the owner of a receive queue offers receives, and how senders take them. */
#ifndef IBMOCK_HCA_CELLS_H
#define IBMOCK_HCA_CELLS_H

#include <errno.h>

#include "hca/rq.h"

/* Takers that are not QPs. */
#define IBMOCK_TAKER_MOVED 1
#define IBMOCK_TAKER_WITHDRAWN 2
#define IBMOCK_CELLS_AHEAD 12

/* A cell is copied in whole words, since another thread may be reading or writing it. */
typedef uint64_t __attribute__((may_alias, aligned(4))) ibmock_cell_word;

HOT void ibmock_cell_store(void *to, uint64_t word)
{
	__atomic_store_n((uint64_t *)to, word, __ATOMIC_RELAXED);
}

HOT uint64_t ibmock_cell_load(const void *from)
{
	return __atomic_load_n((const uint64_t *)from, __ATOMIC_RELAXED);
}

HOT struct ibmock_cell *ibmock_cell_at(struct ibmock_cells *cells, uint32_t position)
{
	return (struct ibmock_cell *)(cells->cell + (size_t)(position & cells->mask) * cells->stride);
}

/* The state of a cell that waits for a taker. */
HOT uint64_t ibmock_cell_offered(uint32_t position)
{
	return (uint64_t)(position + 1) << 32;
}

/* The owner's side, under the queue's lock. A slow sender may still be reading; it then fails to take the
 * cell. */
HOT void ibmock_cell_offer(struct ibmock_cells *cells, const struct ibmock_recv *recv, uint32_t id,
			   uint32_t count)
{
	uint32_t position = recv->position;
	struct ibmock_cell *cell = ibmock_cell_at(cells, position);

	fetch_to_write(ibmock_cell_at(cells, position + IBMOCK_CELLS_AHEAD));
	ibmock_cell_store(&cell->id, (uint64_t)count << 32 | id);
	for (uint32_t i = 0; i < count; i++) {
		ibmock_cell_store(&cell->sge[i].addr, recv->sge[i].addr);
		ibmock_cell_store(&cell->sge[i].length, *(const ibmock_cell_word *)&recv->sge[i].length);
	}
	store_release(&cell->state, ibmock_cell_offered(position));
}

/* The receive whose cell is about to be reused may be taken and not yet complete. */
HOT void ibmock_rq_remember_taker(struct ibmock_rq *rq, uint32_t position)
{
	struct ibmock_cell *cell = ibmock_cell_at(rq->cells, position);
	struct ibmock_recv *recv = ibmock_recv_at(rq, cell->id);
	uint64_t state = load_acquire(&cell->state);

	if (state >> 32 == ibmock_cell_offered(recv->position) >> 32)
		recv->taker = state;
}

/* The sender's side, during a visit. */
struct ibmock_offer {
	struct ibmock_cells *cells;
	struct ibmock_cell *cell;
	uint32_t position, id, count;
	struct ibv_sge sge[IBMOCK_MAX_SGE];
};

/* Copies the next receive, up to most entries of it. Returns 0, ENOENT if there is none, or EBUSY during a
 * resize. */
HOT int ibmock_rq_peek(struct ibmock_home *host, struct ibmock_shared_rq *rq, struct ibmock_offer *found,
		       uint32_t most)
{
	struct ibmock_cells *cells = ibmock_at(host, atomic_load(&rq->cells));
	uint32_t position = load_relaxed(&cells->head);
	struct ibmock_cell *cell;
	uint64_t header;

	for (;;) {
		uint64_t state = load_acquire(&(cell = ibmock_cell_at(cells, position))->state);
		int32_t ahead = (int32_t)((uint32_t)(state >> 32) - (position + 1));

		if (likely(state == ibmock_cell_offered(position)))
			break;
		if (ahead < 0)
			return atomic_load(&rq->cells) == (char *)cells - (char *)host ? ENOENT : EBUSY;
		if (!ahead && (uint32_t)state == IBMOCK_TAKER_MOVED)
			return EBUSY;
		position += ahead ? ahead - cells->mask : 1;
	}
	header = ibmock_cell_load(&cell->id);
	found->cells = cells;
	found->cell = cell;
	found->position = position;
	found->id = header;
	found->count = min_u64(header >> 32, most);
	for (uint32_t i = 0; i < found->count; i++) {
		uint64_t rest = ibmock_cell_load(&cell->sge[i].length);

		found->sge[i] = (struct ibv_sge){ ibmock_cell_load(&cell->sge[i].addr), rest, rest >> 32 };
	}
	return 0;
}

/* False if another sender was faster. */
HOT bool ibmock_rq_take(struct ibmock_home *host, struct ibmock_shared_rq *rq,
			const struct ibmock_offer *found, uint32_t qpn)
{
	uint64_t state = ibmock_cell_offered(found->position);
	uint32_t limit;

	if (unlikely(!atomic_compare_exchange_strong(&found->cell->state, &state, state | qpn)))
		return false;
	fetch_to_write(ibmock_cell_at(found->cells, found->position + IBMOCK_CELLS_AHEAD));
	store_relaxed(&found->cells->head, found->position + 1);
	limit = load_relaxed(&rq->limit);
	if (unlikely(limit) && (int32_t)(atomic_load(&rq->posted) - found->position - 1) < (int32_t)limit &&
	    atomic_compare_exchange_strong(&rq->limit, &limit, 0))
		ibmock_notify(host, &rq->notice, 1);
	return true;
}

/* A QP's datagrams have many senders, so the taker of an SRQ's receive names the inbox slot too. */
static inline uint32_t ibmock_datagram_taker(uint32_t qpn, uint32_t position)
{
	return position * IBMOCK_MAX_QPNS + qpn;
}

/* For a queue without cells: whether a receive is left for one more arrival; with take, reserves it. */
HOT bool ibmock_rq_credit(struct ibmock_shared_rq *rq, bool take)
{
	uint32_t arrivals = load_relaxed(&rq->arrivals);

	do {
		if (unlikely((int32_t)(load_acquire(&rq->credit) - arrivals) <= 0)) {
			uint32_t credit = load_acquire(&rq->posted) - load_acquire(&rq->skew);

			if ((int32_t)(credit - arrivals) <= 0)
				return false;
			store_release(&rq->credit, credit);
		}
	} while (take && !atomic_compare_exchange_weak(&rq->arrivals, &arrivals, arrivals + 1));
	return true;
}

/* The same for a sender in the owner's process, under the CQ's lock. Only SRD must not lose what others were
 * promised. */
HOT bool ibmock_rq_credit_here(struct ibmock_shared_rq *rq, enum ibmock_transport transport)
{
	if (unlikely(transport == IBMOCK_SRD))
		return ibmock_rq_credit(rq, true);
	add_relaxed(&rq->skew, 1);
	return true;
}

#endif
