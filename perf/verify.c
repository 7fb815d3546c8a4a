/* SPDX-License-Identifier: BSD-3-Clause */
/* Decides what each buffer of a flow must hold at each moment, and compares. */
#include "perf/verify.h"

#include "perf/rings.h"

#include <string.h>

static bool is_atomic(const struct perf_flow *flow)
{
	return perf_test_is_atomic(flow->options->test);
}

/* Whether messages or puts land in this end's rx ring. */
static bool is_receiver(const struct perf_flow *flow)
{
	return flow->op->recv && (flow->server || flow->options->test->pattern == PERF_PINGPONG);
}

static uint64_t load_word(const struct perf_slot *slot)
{
	return slot->buffer.size == sizeof(uint32_t) ? *(const uint32_t *)slot->data
						     : *(const uint64_t *)slot->data;
}

static void store_word(void *word, size_t size, uint64_t value)
{
	memcpy(word, size == sizeof(uint32_t) ? (void *)&(uint32_t){ (uint32_t)value } : &value, size);
}

/* What the server offers to get seq. */
static struct perf_key source_key(const struct perf_flow *flow, uint64_t seq)
{
	return (struct perf_key){ flow->seed, 2 * flow->index + 1, seq % flow->rx.count };
}

void perf_verify_expect(struct perf_flow *flow, struct perf_slot *slot, uint64_t seq)
{
	slot->seq = seq;
	slot->key = perf_flow_key(flow, false, seq);
	slot->arrived = false;
	perf_buffer_poison(&slot->buffer, &slot->key);
}

void perf_verify_open(struct perf_flow *flow)
{
	const struct perf_options *options = flow->options;

	flow->model = (struct perf_model){ options->test->op, flow->seed, flow->index, flow->rx.count,
					   options->size };
	perf_ledger_reset(&flow->ledger, flow->position);
	for (size_t i = 0; i < flow->tx.count; i++)
		perf_buffer_set_guards(&flow->tx.slots[i].buffer);
	for (uint64_t seq = flow->position; seq < flow->position + flow->rx.count; seq++) {
		struct perf_slot *slot = perf_ring_slot(&flow->rx, seq);

		perf_buffer_set_guards(&slot->buffer);
		if (is_receiver(flow)) {
			perf_verify_expect(flow, slot, seq);
		} else if (flow->server && is_atomic(flow)) {
			store_word(slot->data, options->size, perf_model_value(&flow->model, seq));
		} else if (flow->server) {
			slot->key = source_key(flow, seq);
			perf_buffer_fill(&slot->buffer, &slot->key);
		}
	}
}

void perf_verify_load(struct perf_flow *flow, struct perf_slot *slot)
{
	uint64_t operand, reply;

	slot->arrived = false;
	slot->remote = perf_rings_remote(flow, slot->seq);
	if (is_atomic(flow)) {
		perf_model_operands(&flow->model, slot->seq, &operand, &reply);
		store_word(&slot->operand, slot->buffer.size, operand);
		store_word(slot->data, slot->buffer.size, reply);
	} else if (flow->op->fetches) {
		slot->key = source_key(flow, slot->seq);
		perf_buffer_poison(&slot->buffer, &slot->key);
	} else {
		slot->key = perf_flow_key(flow, true, slot->seq);
		perf_buffer_fill(&slot->buffer, &slot->key);
	}
}

/* Counts the bytes of the iterations before end, once each, though a reconnect may repeat some. */
static bool credit(struct perf_flow *flow, uint64_t end)
{
	uint64_t bytes = atomic_load_explicit(&flow->validated_bytes, memory_order_relaxed);

	if (end > flow->credited) {
		atomic_store_explicit(&flow->validated_bytes,
				      bytes + (end - flow->credited) * flow->options->size,
				      memory_order_relaxed);
		flow->credited = end;
	}
	return true;
}

static bool check_buffer(struct perf_flow *flow, const struct perf_slot *slot, bool whole)
{
	struct perf_why why;

	return perf_buffer_check(&slot->buffer, &slot->key, whole, &why) ||
	       perf_flow_wrong(flow, slot->seq, "%s", why.text);
}

bool perf_verify_received(struct perf_flow *flow, struct perf_slot *slot)
{
	uint64_t turn = flow->retired++;
	struct perf_why why;

	if (!check_buffer(flow, slot, true))
		return false;
	if (!perf_ledger_add(&flow->ledger, slot->seq, flow->goal, &why))
		return perf_flow_wrong(flow, slot->seq, "%s", why.text);
	perf_verify_expect(flow, slot, turn + flow->rx.count);
	flow->done = flow->ledger.next;
	return credit(flow, flow->done);
}

static bool check_reply(struct perf_flow *flow, const struct perf_slot *slot)
{
	struct perf_why why;

	return (perf_model_check_reply(&flow->model, slot->seq, load_word(slot), &why) &&
		perf_buffer_check_guards(&slot->buffer, &why)) ||
	       perf_flow_wrong(flow, slot->seq, "%s", why.text);
}

bool perf_verify_fetched(struct perf_flow *flow, struct perf_slot *slot)
{
	if (!(is_atomic(flow) ? check_reply(flow, slot) : check_buffer(flow, slot, true)))
		return false;
	flow->confirmed = flow->done = slot->seq + 1;
	return credit(flow, flow->done);
}

static bool check_words(struct perf_flow *flow, uint64_t posted, uint64_t confirmed)
{
	struct perf_why why;

	for (uint64_t seq = confirmed; seq < confirmed + flow->rx.count; seq++) {
		const struct perf_slot *slot = perf_ring_slot(&flow->rx, seq);

		if (!perf_model_check_word(&flow->model, seq, seq < posted, load_word(slot), &why) ||
		    !perf_buffer_check_guards(&slot->buffer, &why))
			return perf_flow_wrong(
				flow, seq < posted || seq < flow->rx.count ? seq : seq - flow->rx.count, "%s",
				why.text);
	}
	return flow->op->fetches || credit(flow, confirmed);
}

/* A message that was cut off may have come in part; one that completed, on either end, must be whole. */
static bool check_landing(struct perf_flow *flow, uint64_t posted, uint64_t confirmed)
{
	for (size_t i = 0; i < flow->rx.count; i++) {
		const struct perf_slot *slot = &flow->rx.slots[i];

		if (slot->arrived && slot->seq >= posted)
			return perf_flow_wrong(flow, slot->seq, "the message came, but was never sent");
		if (!check_buffer(flow, slot, slot->arrived || slot->seq < confirmed))
			return false;
	}
	return flow->done <= posted || perf_flow_wrong(flow, posted, "the message came, but was never sent");
}

static bool check_unretired_fetches(struct perf_flow *flow)
{
	const struct perf_slot *slot = flow->tx.tail;

	for (size_t i = 0; i < flow->tx.used; i++, slot = slot->next)
		if (is_atomic(flow) ? slot->arrived && !check_reply(flow, slot)
				    : !check_buffer(flow, slot, slot->arrived))
			return false;
	return true;
}

bool perf_verify_at_rest(struct perf_flow *flow, uint64_t posted, uint64_t confirmed)
{
	if (flow->op->fetches && !check_unretired_fetches(flow))
		return false;
	if (is_receiver(flow))
		return check_landing(flow, posted, confirmed);
	return !flow->server || !is_atomic(flow) || check_words(flow, posted, confirmed);
}
