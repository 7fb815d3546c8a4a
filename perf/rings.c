/* SPDX-License-Identifier: BSD-3-Clause */
/* Decides how many slots and buffers a test needs. Both ends come to the same layout. */
#include "perf/rings.h"

#include <stdlib.h>
#include <sys/param.h>

#define PAGE 4096
#define GUARD 64

/* An add returns nothing, so only a flush shows that it is done. This many go between flushes. */
#define ADDS_PER_FLUSH 256

static size_t rx_count(const struct perf_options *options)
{
	if (perf_test_is_message(options->test))
		return options->window;
	if (!options->validate)
		return 1;
	if (options->test->op == PERF_OP_ADD)
		return MAX(options->window, ADDS_PER_FLUSH);
	/* With one source more than there are slots, no slot gets the same data twice in a row. */
	return options->window + (options->test->op == PERF_OP_GET);
}

/* Returns the offset at which the ring's buffers end. */
static size_t init_ring(struct perf_ring *ring, const struct perf_options *options, bool iov, size_t count,
			size_t offset)
{
	size_t buffers = options->validate ? count : 1, guard = options->validate ? GUARD : 0;

	*ring = (struct perf_ring){ .count = count, .offset = offset, .whole_size = options->size };
	if (iov)
		ring->layout = (struct perf_layout){ options->sizes.item, options->sizes.count,
						     options->stride, guard };
	else
		ring->layout = (struct perf_layout){ &ring->whole_size, 1, 0, guard };
	ring->span = options->validate ? perf_layout_span(&ring->layout) : 0;
	ring->slots = perf_must(calloc(count, sizeof(*ring->slots)));
	ring->segments = perf_must(calloc(buffers * ring->layout.count, sizeof(*ring->segments)));
	return roundup(offset + buffers * perf_layout_span(&ring->layout), PAGE);
}

size_t perf_rings_init(struct perf_flow *flow)
{
	const struct perf_options *options = flow->options;
	size_t end = init_ring(&flow->tx, options, options->iov[0], options->window, PAGE);

	return init_ring(&flow->rx, options, options->iov[1], rx_count(options), end);
}

void perf_rings_fini(struct perf_flow *flow)
{
	free(flow->tx.slots);
	free(flow->tx.segments);
	free(flow->rx.slots);
	free(flow->rx.segments);
}

static void on_sent(void *request, ucs_status_t status, void *slot)
{
	ucp_request_free(request);
	perf_slot_complete(slot, status, "an operation");
}

/* The receiving operations replace the callback with one of their own type. */
static void describe(struct perf_flow *flow, struct perf_slot *slot, bool iov)
{
	const struct perf_options *options = flow->options;
	ucp_request_param_t *param = &slot->param;

	slot->data = iov ? slot->buffer.segments : slot->buffer.segments->buffer;
	slot->count = iov ? slot->buffer.count : slot->buffer.size;
	param->op_attr_mask =
		UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_DATATYPE;
	param->cb.send = on_sent;
	param->user_data = slot;
	param->datatype = iov ? ucp_dt_make_iov() : ucp_dt_make_contig(1);
	if (options->test->pattern != PERF_PINGPONG)
		param->op_attr_mask |= UCP_OP_ATTR_FLAG_MULTI_SEND;
	if (options->prereg) {
		param->op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
		param->memh = flow->link.memh;
	}
}

static void place_ring(struct perf_flow *flow, struct perf_ring *ring, bool iov)
{
	ring->head = ring->tail = perf_ring_slot(ring, flow->position);
	ring->used = 0;
	for (size_t i = 0; i < ring->count; i++) {
		struct perf_slot *slot = &ring->slots[i];

		*slot = (struct perf_slot){ .flow = flow, .next = perf_ring_slot(ring, i + 1) };
		if (i && !ring->span)
			slot->buffer = ring->slots->buffer;
		else
			perf_buffer_place(&slot->buffer, &ring->layout,
					  flow->link.memory + ring->offset + i * ring->span,
					  ring->segments + i * ring->layout.count);
		describe(flow, slot, iov);
	}
}

void perf_rings_place(struct perf_flow *flow)
{
	place_ring(flow, &flow->tx, flow->options->iov[0]);
	place_ring(flow, &flow->rx, flow->options->iov[1]);
	flow->link.ready = true;
}

uint64_t perf_rings_remote(const struct perf_flow *flow, uint64_t seq)
{
	const struct perf_ring *ring = &flow->rx;

	return flow->link.remote_memory + ring->offset + seq % ring->count * ring->span + ring->layout.guard;
}
