/* SPDX-License-Identifier: BSD-3-Clause */
/* The byte stream. It has no message boundaries, so a receive goes on until its buffer is full. */
#include "perf/flow.h"

#include <sys/param.h>

static void on_received(void *request, ucs_status_t status, size_t length, void *arg)
{
	struct perf_slot *slot = arg;

	ucp_request_free(request);
	slot->flow->link.piece = length;
	perf_slot_complete(slot, status, "a receive");
	slot->arrived = false;
}

static bool stream_open(struct perf_flow *flow)
{
	for (size_t i = 0; i < flow->rx.count; i++)
		flow->rx.slots[i].param.cb.recv_stream = on_received;
	return true;
}

static void stream_close(struct perf_flow *flow)
{
	if (flow->link.chunk)
		ucp_stream_data_release(flow->link.ep, flow->link.chunk);
	flow->link.chunk = NULL;
}

static ucs_status_ptr_t stream_send(struct perf_flow *flow, struct perf_slot *slot)
{
	return ucp_stream_send_nbx(flow->link.ep, slot->data, slot->count, &slot->param);
}

/* These two take the next piece of the message, from offset on, and return its length. */
static size_t receive_piece(struct perf_flow *flow, struct perf_slot *slot, size_t offset)
{
	struct perf_link *link = &flow->link;
	unsigned int count = perf_buffer_rest(&slot->buffer, offset, link->rest);
	bool iov = flow->options->iov[1];
	ucs_status_ptr_t request;

	request = ucp_stream_recv_nbx(link->ep, iov ? link->rest : link->rest->buffer,
				      iov ? count : link->rest->length, &link->piece, &slot->param);
	if (UCS_PTR_IS_ERR(request))
		return perf_flow_error(flow, UCS_PTR_STATUS(request), "a receive");
	slot->busy = UCS_PTR_IS_PTR(request);
	return perf_slot_await(flow, slot) ? link->piece : 0;
}

static size_t borrow_piece(struct perf_flow *flow, struct perf_slot *slot, size_t offset)
{
	struct perf_link *link = &flow->link;
	size_t length;

	if (!link->chunk) {
		ucs_status_ptr_t chunk;

		perf_flow_wait_while(flow, !(chunk = ucp_stream_recv_data_nb(link->ep, &link->chunk_length)));
		if (UCS_PTR_IS_ERR(chunk))
			return perf_flow_error(flow, UCS_PTR_STATUS(chunk), "a receive");
		if (!chunk)
			return 0;
		link->chunk = chunk;
		link->chunk_used = 0;
	}
	length = MIN(link->chunk_length - link->chunk_used, slot->buffer.size - offset);
	if (flow->options->validate)
		perf_buffer_scatter(&slot->buffer, offset, (uint8_t *)link->chunk + link->chunk_used, length);
	link->chunk_used += length;
	if (link->chunk_used == link->chunk_length)
		stream_close(flow);
	return length;
}

static void stream_recv(struct perf_flow *flow, struct perf_slot *slot)
{
	size_t offset = 0;

	while (offset < slot->buffer.size && perf_flow_running(flow))
		offset += (flow->options->recv_data ? borrow_piece : receive_piece)(flow, slot, offset);
	if (offset >= slot->buffer.size)
		perf_slot_received(slot, UCS_OK, offset);
}

static void stream_check_strays(struct perf_flow *flow, bool idle)
{
	size_t length;

	if (idle && (flow->link.chunk || UCS_PTR_IS_PTR(ucp_stream_recv_data_nb(flow->link.ep, &length))))
		perf_flow_wrong(flow, flow->done, "more bytes came than were sent; likely a duplicate");
}

const struct perf_op perf_op_stream = {
	.features = UCP_FEATURE_STREAM,
	.open = stream_open,
	.close = stream_close,
	.send = stream_send,
	.recv = stream_recv,
	.check_strays = stream_check_strays,
};
