/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Active messages. They arrive through a handler and in no promised order, so with -V the header
 * starts with the sequence number, and each message takes whichever slot has waited longest.
 */
#include "perf/flow.h"

#include "perf/verify.h"

#include <stdlib.h>
#include <string.h>

#define AM_ID 1

/* Keeps a header's bytes apart from those of every payload. */
#define HEADER_SENDER (2 * PERF_MAX_THREADS)

/* A message, or the announcement of a rendezvous. */
struct perf_arrival {
	STAILQ_ENTRY(perf_arrival) queue;
	uint64_t seq;
	bool rendezvous;
	void *data;
};

static size_t header_size(const struct perf_flow *flow)
{
	return flow->options->header_size + (flow->options->validate ? sizeof(uint64_t) : 0);
}

static struct perf_key header_key(const struct perf_flow *flow, bool sending, uint64_t seq)
{
	struct perf_key key = perf_flow_key(flow, sending, seq);

	key.sender += HEADER_SENDER;
	return key;
}

static bool check_header(struct perf_flow *flow, const uint8_t *header, size_t length, uint64_t *seq)
{
	size_t size = flow->options->header_size, right;
	struct perf_why why;
	struct perf_key key;

	if (length != header_size(flow))
		return perf_flow_wrong(flow, *seq, "expected a header of %zu bytes, but %zu came",
				       header_size(flow), length);
	if (!flow->options->validate)
		return true;
	memcpy(seq, header, sizeof(*seq));
	header += sizeof(*seq);
	key = header_key(flow, false, *seq);
	right = perf_payload_match(&key, 0, header, size);
	if (right == size)
		return true;
	perf_payload_explain(&key, header, size, right, &why);
	return perf_flow_wrong(flow, *seq, "header: %s", why.text);
}

static void on_received(void *request, ucs_status_t status, size_t length, void *slot)
{
	ucp_request_free(request);
	perf_slot_received(slot, status, length);
}

static void deliver(struct perf_flow *flow, struct perf_slot *slot, const struct perf_arrival *arrival)
{
	ucs_status_ptr_t request;

	if (flow->options->validate && arrival->seq != slot->seq)
		perf_verify_expect(flow, slot, arrival->seq);
	if (!arrival->rendezvous) {
		if (flow->options->validate || flow->options->am_copy)
			perf_buffer_scatter(&slot->buffer, 0, arrival->data, slot->buffer.size);
		perf_slot_complete(slot, UCS_OK, "a receive");
		return;
	}
	slot->busy = true;
	request =
		ucp_am_recv_data_nbx(flow->link.worker, arrival->data, slot->data, slot->count, &slot->param);
	if (UCS_PTR_IS_ERR(request))
		perf_slot_received(slot, UCS_PTR_STATUS(request), 0);
}

/* No slot waits for the message yet. */
static void keep(struct perf_flow *flow, const struct perf_arrival *arrival, size_t length)
{
	struct perf_arrival *kept;

	if (!arrival->rendezvous && !flow->options->validate) {
		if (flow->options->am_copy)
			perf_buffer_scatter(&flow->rx.slots->buffer, 0, arrival->data, length);
		flow->link.early++;
		return;
	}
	kept = perf_must(malloc(sizeof(*kept) + (arrival->rendezvous ? 0 : length)));
	*kept = *arrival;
	if (!arrival->rendezvous && length)
		kept->data = memcpy(kept + 1, arrival->data, length);
	STAILQ_INSERT_TAIL(&flow->link.arrivals, kept, queue);
}

static ucs_status_t on_message(void *arg, const void *header, size_t header_length, void *data, size_t length,
			       const ucp_am_recv_param_t *param)
{
	struct perf_flow *flow = arg;
	struct perf_link *link = &flow->link;
	struct perf_arrival arrival = { .seq = flow->done,
					.rendezvous = param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV,
					.data = data };

	if (link->closing || !check_header(flow, header, header_length, &arrival.seq))
		return UCS_OK;
	if (length != flow->options->size) {
		perf_flow_wrong(flow, arrival.seq, "expected %zu bytes, but %zu came",
				(size_t)flow->options->size, length);
		return UCS_OK;
	}
	if (link->waiting) {
		struct perf_slot *slot = link->first_waiting;

		link->first_waiting = slot->next;
		link->waiting--;
		deliver(flow, slot, &arrival);
	} else {
		keep(flow, &arrival, length);
	}
	return arrival.rendezvous ? UCS_INPROGRESS : UCS_OK;
}

static void prepare_slots(struct perf_flow *flow)
{
	size_t spacing = flow->options->validate ? header_size(flow) : 0;

	flow->link.headers = perf_must(calloc(1, spacing * flow->tx.count + header_size(flow) + 1));
	for (size_t i = 0; i < flow->tx.count; i++) {
		struct perf_slot *slot = &flow->tx.slots[i];

		slot->header = flow->link.headers + i * spacing;
		/* UCX cannot fail over a rendezvous. */
		if (flow->options->recovery == PERF_RECOVER_FAILOVER) {
			slot->param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
			slot->param.flags = UCP_AM_SEND_FLAG_EAGER;
		}
	}
	for (size_t i = 0; i < flow->rx.count; i++) {
		flow->rx.slots[i].param.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
		flow->rx.slots[i].param.cb.recv_am = on_received;
	}
}

static bool am_open(struct perf_flow *flow)
{
	ucp_am_handler_param_t handler = {
		.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
			      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
		.id = AM_ID,
		.flags = UCP_AM_FLAG_WHOLE_MSG,
		.cb = on_message,
		.arg = flow,
	};
	ucp_worker_attr_t attr = { .field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER };
	ucs_status_t status;

	STAILQ_INIT(&flow->link.arrivals);
	status = ucp_worker_query(flow->link.worker, &attr);
	if (status == UCS_OK && header_size(flow) > attr.max_am_header)
		return perf_flow_refuse(flow, "these transports allow -H %zu at most",
					attr.max_am_header -
						(header_size(flow) - (size_t)flow->options->header_size));
	prepare_slots(flow);
	if (status == UCS_OK)
		status = ucp_worker_set_am_recv_handler(flow->link.worker, &handler);
	return status == UCS_OK || perf_flow_error(flow, status, "setting the message handler");
}

static struct perf_arrival *take_arrival(struct perf_link *link)
{
	struct perf_arrival *arrival = STAILQ_FIRST(&link->arrivals);

	if (arrival)
		STAILQ_REMOVE_HEAD(&link->arrivals, queue);
	return arrival;
}

static void am_close(struct perf_flow *flow)
{
	struct perf_link *link = &flow->link;

	for (struct perf_arrival *arrival; (arrival = take_arrival(link)); free(arrival))
		if (arrival->rendezvous)
			ucp_am_data_release(link->worker, arrival->data);
	for (; link->waiting; link->waiting--, link->first_waiting = link->first_waiting->next)
		link->first_waiting->busy = false;
}

static ucs_status_ptr_t am_send(struct perf_flow *flow, struct perf_slot *slot)
{
	if (flow->options->validate) {
		struct perf_key key = header_key(flow, true, slot->seq);

		memcpy(slot->header, &slot->seq, sizeof(slot->seq));
		perf_payload_fill(&key, 0, slot->header + sizeof(slot->seq), flow->options->header_size);
	}
	return ucp_am_send_nbx(flow->link.ep, AM_ID, slot->header, header_size(flow), slot->data, slot->count,
			       &slot->param);
}

static void am_recv(struct perf_flow *flow, struct perf_slot *slot)
{
	struct perf_link *link = &flow->link;
	struct perf_arrival *arrival = take_arrival(link);

	if (arrival) {
		deliver(flow, slot, arrival);
		free(arrival);
	} else if (link->early) {
		link->early--;
	} else {
		slot->busy = true;
		if (!link->waiting++)
			link->first_waiting = slot;
	}
}

static void am_check_strays(struct perf_flow *flow, bool idle)
{
	if (idle && !STAILQ_EMPTY(&flow->link.arrivals))
		perf_flow_wrong(flow, STAILQ_FIRST(&flow->link.arrivals)->seq,
				"the message was delivered twice");
}

const struct perf_op perf_op_am = {
	.features = UCP_FEATURE_AM,
	.failover = true,
	.open = am_open,
	.close = am_close,
	.send = am_send,
	.recv = am_recv,
	.check_strays = am_check_strays,
};
