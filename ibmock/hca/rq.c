// SPDX-License-Identifier: BSD-3-Clause
#include "hca/rq.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "hca/mr.h"

/* Takers that are not QPs. */
#define MOVED 1
#define WITHDRAWN 2
#define CELLS_AHEAD 3

typedef uint64_t __attribute__((may_alias, aligned(4))) word;

/* Copies into and out of a cell, which another thread may be reading or writing. */
static void words_store(void *to, const void *from, size_t count)
{
	for (size_t i = 0; i < count; i++)
		__atomic_store_n((uint64_t *)to + i, ((const word *)from)[i], __ATOMIC_RELAXED);
}

static void words_load(void *to, const void *from, size_t count)
{
	for (size_t i = 0; i < count; i++)
		((word *)to)[i] = __atomic_load_n((const uint64_t *)from + i, __ATOMIC_RELAXED);
}

static size_t cells_size(const struct ibmock_cells *cells)
{
	return sizeof(*cells) + (size_t)(cells->mask + 1) * cells->stride;
}

static struct ibmock_cell *cell_at(struct ibmock_cells *cells, uint32_t position)
{
	return (struct ibmock_cell *)(cells->cell + (size_t)(position & cells->mask) * cells->stride);
}

static uint64_t offered(uint32_t position)
{
	return (uint64_t)(position + 1) << 32;
}

static struct ibmock_cells *cells_new(uint32_t max_wr, uint32_t max_sge, uint32_t position)
{
	struct ibmock_cells shape = {
		.mask = round_up_pow2(max_wr + CELLS_AHEAD) - 1,
		.stride = align_up(sizeof(struct ibmock_cell) + max_sge * sizeof(struct ibv_sge), 64)
	};
	struct ibmock_cells *cells = ibmock_heap_alloc(cells_size(&shape));

	if (!cells)
		return NULL;
	cells->mask = shape.mask;
	cells->stride = shape.stride;
	cells->head = position;
	/* As if the round before had been taken. */
	for (uint32_t i = 0; position && i <= shape.mask; i++)
		cell_at(cells, position + i)->state = offered(position + i - shape.mask - 1) | WITHDRAWN;
	return cells;
}

int ibmock_rq_init(struct ibmock_rq *rq, uint32_t pd, bool has_cells)
{
	rq->stride = sizeof(struct ibmock_recv) + rq->max_sge * sizeof(struct ibv_sge);
	rq->pool = calloc(max_u64(rq->room, 1), rq->stride);
	if (!rq->pool)
		return ibmock_because(ENOMEM, "out of memory");
	rq->shared = ibmock_heap_alloc(sizeof(*rq->shared));
	rq->cells = rq->shared && has_cells ? cells_new(rq->max_wr, rq->max_sge, 0) : NULL;
	if (!rq->shared || (has_cells && !rq->cells))
		return ENOMEM;
	rq->shared->pd = pd;
	rq->shared->cells = has_cells ? ibmock_offset(rq->cells) : 0;
	return 0;
}

void ibmock_rq_fini(struct ibmock_rq *rq)
{
	if (rq->cells)
		ibmock_heap_free(rq->cells, cells_size(rq->cells));
	ibmock_heap_free(rq->shared, sizeof(*rq->shared));
	free(rq->pool);
}

/* A QP's own receives complete in order, so only the next id can be free. */
HOT struct ibmock_recv *find_free(struct ibmock_rq *rq, uint32_t *id)
{
	uint32_t at = rq->cursor;

	do {
		struct ibmock_recv *recv = ibmock_recv_at(rq, *id = at);

		at = at + 1 >= rq->max_wr ? 0 : at + 1;
		if (likely(load_acquire(&recv->state) == IBMOCK_RECV_FREE && rq->max_wr)) {
			rq->cursor = at;
			return recv;
		}
	} while (rq->is_srq && at != rq->cursor);
	return NULL;
}

static void offer(struct ibmock_cells *cells, const struct ibmock_recv *recv, uint32_t id)
{
	struct ibmock_cell *cell = cell_at(cells, recv->position);

	/* A sender that is slow may still be reading; it then fails to take the cell. */
	words_store(&cell->id, (uint32_t[]){ id, recv->count }, 1);
	words_store(cell->sge, recv->sge, recv->count * sizeof(*recv->sge) / 8);
	store_release(&cell->state, offered(recv->position));
	fetch_to_write(cell_at(cells, recv->position + CELLS_AHEAD));
}

/* The receive whose cell is about to be reused may be taken and not yet complete. */
static void remember_taker(struct ibmock_rq *rq, uint32_t position)
{
	struct ibmock_cell *cell = cell_at(rq->cells, position);
	struct ibmock_recv *recv = ibmock_recv_at(rq, cell->id);
	uint64_t state = load_acquire(&cell->state);

	if (state >> 32 == offered(recv->position) >> 32)
		recv->taker = state;
}

static void mark_region(struct ibmock_rq *rq, uint32_t key, uint64_t mark)
{
	struct ibmock_key *entry = ibmock_key_entry(ibmock_home, key);

	if (entry && atomic_load(&entry->key) == key) {
		atomic_store(&entry->receives, 1);
		rq->marked = mark;
	}
}

HOT void fill(struct ibmock_rq *rq, struct ibmock_recv *recv, const struct ibv_recv_wr *wr)
{
	uint64_t changes = (uint64_t)load_relaxed(&ibmock_home->key_changes) << 32;
	const struct ibv_sge *sge = wr->sg_list;
	int count = wr->num_sge;

	recv->wr_id = wr->wr_id;
	recv->count = count;
	for (int i = 0; i < count; i++) {
		recv->sge[i] = sge[i];
		if (unlikely(rq->marked != (changes | sge[i].lkey)))
			mark_region(rq, sge[i].lkey, changes | sge[i].lkey);
	}
}

int ibmock_rq_post(struct ibmock_rq *rq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad, const char *call)
{
	uint32_t position = load_relaxed(&rq->shared->posted), id;
	int err = 0;

	for (; wr; wr = wr->next, position++) {
		bool fits = (uint32_t)wr->num_sge <= rq->max_sge;
		struct ibmock_recv *recv = likely(fits) ? find_free(rq, &id) : NULL;

		if (unlikely(!recv)) {
			*bad = wr;
			err = fits ? ibmock_refuse(
					     ENOMEM,
					     "%s: the queue is full: %u receives are posted or not yet polled",
					     call, rq->max_wr)
				   : ibmock_refuse(EINVAL, "%s: num_sge is %d, and the queue allows %u", call,
						   wr->num_sge, rq->max_sge);
			break;
		}
		if (rq->is_srq)
			remember_taker(rq, position);
		fill(rq, recv, wr);
		recv->position = position;
		recv->taker = 0;
		store_release(&recv->state, IBMOCK_RECV_POSTED);
		if (rq->cells)
			offer(rq->cells, recv, id);
	}
	store_release(&rq->shared->posted, position);
	return err;
}

/* Takes the cells that no sender has, oldest first. Returns the position of the first. */
static uint32_t take_rest(struct ibmock_rq *rq, uint32_t taker)
{
	uint32_t end = load_relaxed(&rq->shared->posted), first = end;

	for (uint32_t position = end - rq->cells->mask - 1; position != end; position++) {
		uint64_t state = offered(position);

		if (state &&
		    atomic_compare_exchange_strong(&cell_at(rq->cells, position)->state, &state,
						   state | taker) &&
		    first == end)
			first = position;
	}
	return first;
}

int ibmock_rq_resize(struct ibmock_rq *rq, uint32_t max_wr)
{
	uint32_t end = load_relaxed(&rq->shared->posted), first;
	struct ibmock_cells *old = rq->cells, *cells = cells_new(max_wr, rq->max_sge, end);

	if (!cells)
		return ENOMEM;
	first = take_rest(rq, MOVED);
	for (uint32_t position = first - old->mask - 1; position != first; position++)
		if ((uint32_t)cell_at(old, position)->state > WITHDRAWN)
			remember_taker(rq, position);
	for (uint32_t position = first; position != end; position++)
		offer(cells, ibmock_recv_at(rq, cell_at(old, position)->id), cell_at(old, position)->id);
	cells->head = first;
	rq->cells = cells;
	rq->max_wr = max_wr;
	atomic_store(&rq->shared->cells, ibmock_offset(cells));
	ibmock_heap_free(old, cells_size(old));
	return 0;
}

void ibmock_rq_withdraw(struct ibmock_rq *rq)
{
	struct ibmock_shared_rq *shared = rq->shared;
	uint32_t posted = load_relaxed(&shared->posted), arrivals = atomic_load(&shared->arrivals);

	if (!rq->cells) {
		atomic_store(&shared->skew, posted - arrivals);
		atomic_store(&shared->credit, arrivals);
	} else if (!(uint32_t)atomic_load(&cell_at(rq->cells, posted - 1)->state)) {
		take_rest(rq, WITHDRAWN);
	}
}

uint32_t ibmock_rq_taker(const struct ibmock_rq *rq, const struct ibmock_recv *recv)
{
	uint64_t state = atomic_load(&cell_at(rq->cells, recv->position)->state);

	return recv->taker || state >> 32 != offered(recv->position) >> 32 ? recv->taker : (uint32_t)state;
}

int ibmock_rq_peek(struct ibmock_home *host, struct ibmock_shared_rq *rq, struct ibmock_offer *found)
{
	struct ibmock_cells *cells = ibmock_at(host, atomic_load(&rq->cells));
	uint32_t position = load_relaxed(&cells->head), header[2] = { 0 };
	struct ibmock_cell *cell;

	for (;;) {
		uint64_t state = load_acquire(&(cell = cell_at(cells, position))->state);
		int32_t ahead = (int32_t)((uint32_t)(state >> 32) - (position + 1));

		if (likely(state == offered(position)))
			break;
		if (ahead < 0)
			return atomic_load(&rq->cells) == (char *)cells - (char *)host ? ENOENT : EBUSY;
		if (!ahead && (uint32_t)state == MOVED)
			return EBUSY;
		position += ahead ? ahead - cells->mask : 1;
	}
	words_load(header, &cell->id, 1);
	found->cells = cells;
	found->cell = cell;
	found->position = position;
	found->id = header[0];
	found->count = min_u64(header[1], IBMOCK_MAX_SGE);
	words_load(found->sge, cell->sge, found->count * sizeof(*found->sge) / 8);
	return 0;
}

bool ibmock_rq_take(struct ibmock_home *host, struct ibmock_shared_rq *rq, const struct ibmock_offer *found,
		    uint32_t qpn)
{
	uint64_t state = offered(found->position);
	uint32_t limit;

	if (unlikely(!atomic_compare_exchange_strong(&found->cell->state, &state, state | qpn)))
		return false;
	store_relaxed(&found->cells->head, found->position + 1);
	fetch_to_write(cell_at(found->cells, found->position + CELLS_AHEAD));
	limit = load_relaxed(&rq->limit);
	if (unlikely(limit) && (int32_t)(atomic_load(&rq->posted) - found->position - 1) < (int32_t)limit &&
	    atomic_compare_exchange_strong(&rq->limit, &limit, 0))
		ibmock_notify(host, &rq->notice, 1);
	return true;
}

bool ibmock_rq_credit(struct ibmock_shared_rq *rq, bool take)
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
