/* SPDX-License-Identifier: BSD-3-Clause */
/* One loop for each traffic pattern, over any operation. In loopback a flow plays both parts. */
#include "perf/drive.h"

#include "perf/mock.h"
#include "perf/op_remote.h"
#include "perf/rings.h"
#include "perf/verify.h"

#include <sys/param.h>

/* Shorter pauses are the scheduler's. */
#define STALL_S 0.001

static struct perf_slot *push(struct perf_ring *ring)
{
	struct perf_slot *slot = ring->head;

	ring->head = slot->next;
	ring->used++;
	return slot;
}

/* Waits for the oldest operation of the ring. NULL if the flow stops first. */
static inline struct perf_slot *pop(struct perf_flow *flow, struct perf_ring *ring)
{
	struct perf_slot *slot = ring->tail;

	if (!perf_slot_await(flow, slot))
		return NULL;
	ring->tail = slot->next;
	ring->used--;
	return slot;
}

static inline bool retire_send(struct perf_flow *flow)
{
	struct perf_slot *slot = pop(flow, &flow->tx);

	if (!slot)
		return false;
	if (flow->options->validate)
		return !flow->op->fetches || perf_verify_fetched(flow, slot);
	flow->done += flow->options->test->pattern == PERF_ONE_SIDED;
	return true;
}

static inline bool retire_recv(struct perf_flow *flow)
{
	struct perf_slot *slot = pop(flow, &flow->rx);

	if (!slot)
		return false;
	if (flow->options->validate)
		return perf_verify_received(flow, slot);
	flow->done++;
	return true;
}

static inline bool post_send(struct perf_flow *flow, uint64_t seq)
{
	ucs_status_ptr_t request;
	struct perf_slot *slot;

	if (flow->tx.used == flow->tx.count && !retire_send(flow))
		return false;
	slot = push(&flow->tx);
	slot->seq = seq;
	if (flow->options->validate)
		perf_verify_load(flow, slot);
	flow->posted = seq + 1;
	slot->busy = true;
	request = flow->op->send(flow, slot);
	if (!UCS_PTR_IS_PTR(request))
		perf_slot_complete(slot, UCS_PTR_STATUS(request), "an operation");
	return perf_flow_running(flow);
}

static inline bool post_recv(struct perf_flow *flow, uint64_t seq)
{
	struct perf_slot *slot;

	if (flow->rx.used == flow->rx.count && !retire_recv(flow))
		return false;
	slot = push(&flow->rx);
	slot->seq = seq;
	flow->op->recv(flow, slot);
	return perf_flow_running(flow);
}

static void note_stall(struct perf_flow *flow)
{
	if (!flow->client || flow->options->recovery == PERF_RECOVER_NONE ||
	    perf_meter_longest_s(&flow->meter) < STALL_S)
		return;
	json_decref(flow->traffic_at_stall);
	flow->traffic_at_stall = perf_mock_traffic();
}

static void print_row(struct perf_flow *flow)
{
	struct perf_figures figures;

	flow->meter.row_due = false;
	if (!flow->report || perf_meter_done(&flow->meter) <= flow->measured_from)
		return;
	perf_meter_stop(&flow->meter);
	perf_meter_figures(&flow->meter, flow->options, &figures);
	perf_report_progress(flow->report, flow->index, &figures);
}

static inline void count(struct perf_flow *flow, uint64_t seq)
{
	/* Only the client's times are reported, and the clock costs a tenth of a short message. */
	if (perf_meter_count(&flow->meter, seq, flow->client))
		note_stall(flow);
	if (atomic_load_explicit(&flow->meter.row_due, memory_order_relaxed))
		print_row(flow);
}

static void run_pingpong(struct perf_flow *flow)
{
	bool bell = flow->options->validate && flow->op == &perf_op_put;

	for (uint64_t seq = flow->position; seq < flow->goal; seq++) {
		if (!flow->client && !(post_recv(flow, seq) && retire_recv(flow)))
			return;
		if (!post_send(flow, seq) || (bell && !perf_bell_ring(flow)))
			return;
		if (flow->client && !(post_recv(flow, seq) && retire_recv(flow)))
			return;
		count(flow, seq);
	}
}

/* Streams of messages, and one-sided operations that need nothing from their target. */
static void run_window(struct perf_flow *flow)
{
	bool receives = flow->server && flow->options->test->pattern == PERF_STREAM;

	for (uint64_t seq = flow->position; seq < flow->goal; seq++) {
		if ((flow->client && !post_send(flow, seq)) || (receives && !post_recv(flow, seq)))
			return;
		count(flow, seq);
	}
}

/* The target checks a batch of puts when the bell rings, and rings back when it has room again. */
static bool hand_over(struct perf_flow *flow, uint64_t from, uint64_t to)
{
	if ((flow->client && !perf_bell_ring(flow)) || !perf_bell_await(flow))
		return false;
	for (uint64_t seq = from; flow->server && seq < to; seq++) {
		if (!perf_verify_received(flow, perf_ring_slot(&flow->rx, seq)))
			return false;
		count(flow, seq);
	}
	return flow->client || perf_bell_ring(flow);
}

/* Validated puts and adds, which bring nothing back: each batch fills the target's ring once. */
static void run_batches(struct perf_flow *flow)
{
	for (uint64_t from = flow->position, to; from < flow->goal; from = to) {
		to = MIN(from + flow->rx.count, flow->goal);
		for (uint64_t seq = from; flow->client && seq < to; seq++) {
			if (!post_send(flow, seq))
				return;
			count(flow, seq);
		}
		if (!(flow->op == &perf_op_put ? hand_over(flow, from, to) : perf_flow_flush(flow)))
			return;
		flow->confirmed = flow->posted;
		flow->done = to;
	}
}

bool perf_drive_is_passive(const struct perf_flow *flow)
{
	return !flow->client && flow->options->test->pattern == PERF_ONE_SIDED &&
	       !(flow->options->validate && flow->op == &perf_op_put);
}

void perf_drive_round(struct perf_flow *flow)
{
	enum perf_pattern pattern = flow->options->test->pattern;
	uint64_t gap;

	if (perf_drive_is_passive(flow))
		return;
	if (pattern == PERF_PINGPONG)
		run_pingpong(flow);
	else if (pattern == PERF_ONE_SIDED && flow->options->validate && !flow->op->fetches)
		run_batches(flow);
	else
		run_window(flow);
	while (flow->rx.used && retire_recv(flow))
		flow->steps++;
	while (flow->tx.used && retire_send(flow))
		flow->steps++;
	if (perf_flow_flush(flow) && perf_meter_gap(&flow->meter, &gap))
		note_stall(flow);
}
