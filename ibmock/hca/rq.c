// SPDX-License-Identifier: BSD-3-Clause
/* Making, resizing and emptying receive queues. */
#include <errno.h>
#include <stdlib.h>

#include "hca/cells.h"

static size_t cells_size(const struct ibmock_cells *cells)
{
	return sizeof(*cells) + (size_t)(cells->mask + 1) * cells->stride;
}

static struct ibmock_cells *cells_new(uint32_t max_wr, uint32_t max_sge, uint32_t position)
{
	struct ibmock_cells shape = {
		.mask = round_up_pow2(max_wr + IBMOCK_CELLS_AHEAD) - 1,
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
		ibmock_cell_at(cells, position + i)->state =
			ibmock_cell_offered(position + i - shape.mask - 1) | IBMOCK_TAKER_WITHDRAWN;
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

/* Takes the cells that no sender has, oldest first. Returns the position of the first. */
static uint32_t take_rest(struct ibmock_rq *rq, uint32_t taker)
{
	uint32_t end = load_relaxed(&rq->shared->posted), first = end;

	for (uint32_t position = end - rq->cells->mask - 1; position != end; position++) {
		uint64_t state = ibmock_cell_offered(position);

		if (state &&
		    atomic_compare_exchange_strong(&ibmock_cell_at(rq->cells, position)->state, &state,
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
	first = take_rest(rq, IBMOCK_TAKER_MOVED);
	for (uint32_t position = first - old->mask - 1; position != first; position++)
		if ((uint32_t)ibmock_cell_at(old, position)->state > IBMOCK_TAKER_WITHDRAWN)
			ibmock_rq_remember_taker(rq, position);
	for (uint32_t position = first; position != end; position++) {
		uint32_t id = ibmock_cell_at(old, position)->id;

		ibmock_cell_offer(cells, ibmock_recv_at(rq, id), id, ibmock_recv_at(rq, id)->count);
	}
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
	} else if (!(uint32_t)atomic_load(&ibmock_cell_at(rq->cells, posted - 1)->state)) {
		take_rest(rq, IBMOCK_TAKER_WITHDRAWN);
	}
}

uint32_t ibmock_rq_taker(const struct ibmock_rq *rq, const struct ibmock_recv *recv)
{
	uint64_t state = atomic_load(&ibmock_cell_at(rq->cells, recv->position)->state);

	return recv->taker || state >> 32 != ibmock_cell_offered(recv->position) >> 32 ? recv->taker
										       : (uint32_t)state;
}
