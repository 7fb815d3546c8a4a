/* SPDX-License-Identifier: BSD-3-Clause */
/* Tagged messages. UCP matches them in the order sent, so the n-th receive must get the n-th message. */
#include "perf/flow.h"

#include <inttypes.h>

/* With -V the bits above the mask carry the sequence number, so even an empty message is told apart. */
#define TAG UINT64_C(0x1b0c)
#define TAG_BITS 16
#define VALIDATED_MASK ((UINT64_C(1) << TAG_BITS) - 1)

static ucp_tag_t tag_of(const struct perf_flow *flow, const struct perf_slot *slot)
{
	return flow->options->validate ? slot->seq << TAG_BITS | TAG : TAG;
}

static ucp_tag_t mask_of(const struct perf_flow *flow)
{
	if (flow->options->wildcard)
		return 0;
	return flow->options->validate ? VALIDATED_MASK : UINT64_MAX;
}

static void received(struct perf_slot *slot, ucs_status_t status, const ucp_tag_recv_info_t *info)
{
	ucp_tag_t expected = tag_of(slot->flow, slot);

	if (status == UCS_OK && info->sender_tag != expected)
		perf_flow_wrong(slot->flow, slot->seq,
				"tag: expected %#" PRIx64 ", actual %#" PRIx64 "; likely %s", expected,
				info->sender_tag, "a message that was lost, repeated, overtaken or damaged");
	perf_slot_received(slot, status, status == UCS_OK ? info->length : 0);
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *arg)
{
	struct perf_slot *slot = arg;

	slot->request = NULL;
	received(slot, status, info);
	ucp_request_free(request);
}

static bool tag_open(struct perf_flow *flow)
{
	for (size_t i = 0; i < flow->rx.count; i++) {
		ucp_request_param_t *param = &flow->rx.slots[i].param;

		param->cb.recv = on_received;
		/* Not every release fills in tag and length for a receive that completes at once. */
		if (flow->options->validate)
			param->op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
	}
	return true;
}

static void tag_close(struct perf_flow *flow)
{
	for (size_t i = 0; i < flow->rx.count; i++)
		if (flow->rx.slots[i].request)
			ucp_request_cancel(flow->link.worker, flow->rx.slots[i].request);
}

static ucs_status_ptr_t tag_send(struct perf_flow *flow, struct perf_slot *slot)
{
	return ucp_tag_send_nbx(flow->link.ep, slot->data, slot->count, tag_of(flow, slot), &slot->param);
}

static ucs_status_ptr_t tag_send_sync(struct perf_flow *flow, struct perf_slot *slot)
{
	return ucp_tag_send_sync_nbx(flow->link.ep, slot->data, slot->count, tag_of(flow, slot),
				     &slot->param);
}

static void tag_recv(struct perf_flow *flow, struct perf_slot *slot)
{
	ucp_tag_t mask = mask_of(flow);
	ucp_tag_recv_info_t info;
	ucs_status_ptr_t request;

	if (flow->options->unexpected) {
		perf_flow_wait_while(flow, !ucp_tag_probe_nb(flow->link.worker, TAG, mask, 0, &info));
		if (!perf_flow_running(flow))
			return;
	}
	slot->busy = true;
	request = ucp_tag_recv_nbx(flow->link.worker, slot->data, slot->count, TAG, mask, &slot->param);
	if (!UCS_PTR_IS_PTR(request))
		perf_slot_received(slot, UCS_PTR_STATUS(request), slot->buffer.size);
	else if (slot->busy)
		slot->request = request;
}

static void tag_check_strays(struct perf_flow *flow, bool idle)
{
	ucp_tag_recv_info_t info;

	if (ucp_tag_probe_nb(flow->link.worker, 0, 0, 0, &info) &&
	    (idle || (info.sender_tag & VALIDATED_MASK) != TAG))
		perf_flow_wrong(flow, flow->done,
				"a message that nobody sent: %zu bytes, tag %#" PRIx64 "; likely %s",
				info.length, info.sender_tag, idle ? "a duplicate" : "a damaged tag");
}

#define TAG_OP                                                                               \
	.features = UCP_FEATURE_TAG, .open = tag_open, .close = tag_close, .recv = tag_recv, \
	.check_strays = tag_check_strays

const struct perf_op perf_op_tag = { TAG_OP, .send = tag_send };
const struct perf_op perf_op_tag_sync = { TAG_OP, .send = tag_send_sync };
