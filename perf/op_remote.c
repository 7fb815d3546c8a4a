/* SPDX-License-Identifier: BSD-3-Clause */
/* Operations on the peer's memory: put, get and the atomics. */
#include "perf/op_remote.h"

#include "perf/quirks.h"
#include "perf/rings.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define SPINS_PER_YIELD 4096

/* Rung in turn. Any two differ in four bits, so a damaged bell never sounds like another. */
static const uint8_t tones[] = { 0x0f, 0x33, 0x55 };

static struct perf_bells *bells_of(const struct perf_flow *flow)
{
	return (struct perf_bells *)flow->link.memory;
}

/* The last byte of the message; without -V a put ping-pong counts in it, as ucx_perftest does. */
static uint8_t *marker_of(const struct perf_slot *slot)
{
	const ucp_dt_iov_t *segment = &slot->buffer.segments[slot->buffer.count - 1];

	while (!segment->length)
		segment--;
	return (uint8_t *)segment->buffer + segment->length - 1;
}

/* Waits until the peer changes the byte from old. Memory raises no event, so this never sleeps. */
static uint8_t await_change(struct perf_flow *flow, const uint8_t *byte, uint8_t old)
{
	uint8_t value;

	for (unsigned int spins = 1;
	     (value = __atomic_load_n(byte, __ATOMIC_ACQUIRE)) == old && perf_flow_running(flow); spins++) {
		if (!flow->options->idle_responder)
			ucp_worker_progress(flow->link.worker);
		else if (spins % SPINS_PER_YIELD == 0)
			sched_yield();
	}
	return value;
}

bool perf_bell_ring(struct perf_flow *flow)
{
	struct perf_link *link = &flow->link;
	const uint8_t *tone = &bells_of(flow)->tones[++link->bells_rung % sizeof(tones)];
	ucs_status_ptr_t request;

	if (!perf_flow_flush(flow))
		return false;
	flow->confirmed = flow->posted;
	request = ucp_put_nbx(link->ep, tone, 1, link->remote_memory + offsetof(struct perf_bells, mailbox),
			      link->rkey, &(ucp_request_param_t){ 0 });
	if (UCS_PTR_IS_PTR(request))
		ucp_request_free(request);
	if (UCS_PTR_IS_ERR(request))
		return perf_flow_error(flow, UCS_PTR_STATUS(request), "a put");
	/* An end that makes no progress while it waits must see the bell off first. */
	return !flow->options->idle_responder || perf_flow_flush(flow);
}

bool perf_bell_await(struct perf_flow *flow)
{
	uint8_t old = tones[flow->link.bells_heard % sizeof(tones)];
	uint8_t expected = tones[++flow->link.bells_heard % sizeof(tones)];
	uint8_t tone = await_change(flow, &bells_of(flow)->mailbox, old);

	if (tone != old && tone != expected)
		return perf_flow_wrong(flow, flow->done,
				       "the byte that announces a put: expected %02x, actual %02x", expected,
				       tone);
	return perf_flow_running(flow);
}

static bool rma_open(struct perf_flow *flow)
{
	if (flow->options->iov[0] && UCP_API_VERSION < UCP_VERSION(1, 16))
		return perf_flow_refuse(flow, "UCX %d.%d puts and gets only contiguous buffers",
					UCP_API_MAJOR, UCP_API_MINOR);
	bells_of(flow)->mailbox = tones[0];
	memcpy(bells_of(flow)->tones, tones, sizeof(tones));
	*marker_of(flow->rx.slots) = (uint8_t)(flow->position - 1);
	return true;
}

static ucs_status_ptr_t put_send(struct perf_flow *flow, struct perf_slot *slot)
{
	if (flow->options->test->pattern == PERF_PINGPONG && !flow->options->validate)
		*marker_of(slot) = (uint8_t)slot->seq;
	return ucp_put_nbx(flow->link.ep, slot->data, slot->count, slot->remote, flow->link.rkey,
			   &slot->param);
}

static void put_recv(struct perf_flow *flow, struct perf_slot *slot)
{
	if (flow->options->idle_responder && flow->tx.used)
		perf_slot_await(flow, perf_ring_slot(&flow->tx, flow->posted - 1));
	if (flow->options->validate)
		slot->arrived = perf_bell_await(flow);
	else
		await_change(flow, marker_of(slot), (uint8_t)(slot->seq - 1));
}

static ucs_status_ptr_t get_send(struct perf_flow *flow, struct perf_slot *slot)
{
	return ucp_get_nbx(flow->link.ep, slot->data, slot->count, slot->remote, flow->link.rkey,
			   &slot->param);
}

static void on_own_request_done(void *request, ucs_status_t status, void *slot)
{
	(void)request;
	perf_slot_complete(slot, status, "an operation");
}

static bool supply_requests(struct perf_flow *flow)
{
	ucp_context_attr_t attr = { .field_mask = UCP_ATTR_FIELD_REQUEST_SIZE };
	ucs_status_t status = ucp_context_query(flow->link.context, &attr);
	struct perf_link *link = &flow->link;

	if (status != UCS_OK)
		return perf_flow_error(flow, status, "asking for the size of a request");
	link->request_size = roundup(attr.request_size, sizeof(max_align_t));
	link->requests = perf_must(calloc(flow->tx.count + 1, link->request_size));
	for (size_t i = 0; i < flow->tx.count; i++) {
		ucp_request_param_t *param = &flow->tx.slots[i].param;

		/* UCX's part lies before the pointer. Without the flag it would free an add's request. */
		param->request = link->requests + (i + 1) * link->request_size;
		param->op_attr_mask |= UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
		param->cb.send = on_own_request_done;
	}
	return true;
}

static bool atomic_open(struct perf_flow *flow)
{
	for (size_t i = 0; i < flow->tx.count; i++) {
		struct perf_slot *slot = &flow->tx.slots[i];

		slot->param.datatype = ucp_dt_make_contig(slot->buffer.size);
		slot->param.reply_buffer = slot->data;
		if (flow->op->fetches)
			slot->param.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
	}
	return !perf_quirks_atomics_can_fail(flow->options) || supply_requests(flow);
}

static ucs_status_ptr_t atomic_send(struct perf_flow *flow, struct perf_slot *slot)
{
	if (flow->link.requests)
		memset((uint8_t *)slot->param.request - flow->link.request_size, 0, flow->link.request_size);
	return ucp_atomic_op_nbx(flow->link.ep, flow->op->atomic, &slot->operand, 1, slot->remote,
				 flow->link.rkey, &slot->param);
}

#define RMA_OP .features = UCP_FEATURE_RMA, .failover = true, .open = rma_open
#define ATOMIC_OP(name) .atomic = UCP_ATOMIC_OP_##name, .open = atomic_open, .send = atomic_send

const struct perf_op perf_op_put = { RMA_OP, .send = put_send, .recv = put_recv };
const struct perf_op perf_op_get = { RMA_OP, .send = get_send, .fetches = true };
const struct perf_op perf_op_add = { ATOMIC_OP(ADD) };
const struct perf_op perf_op_fadd = { ATOMIC_OP(ADD), .fetches = true };
const struct perf_op perf_op_swap = { ATOMIC_OP(SWAP), .fetches = true };
const struct perf_op perf_op_cswap = { ATOMIC_OP(CSWAP), .fetches = true };
