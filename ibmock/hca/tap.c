// SPDX-License-Identifier: BSD-3-Clause
#include "hca/tap.h"

#include <stdio.h>
#include <string.h>

#include "trace/events.h"

bool ibmock_tap_on;

void ibmock_tap_start(void)
{
	struct ibmock_writer writer = {
		.member = ibmock_home->id,
		.pid = ibmock_home->pid,
		.devices = ibmock_fabric->spec.count,
	};

	if (!ibmock_config.job || !*ibmock_config.job)
		return;
	memcpy(writer.name, ibmock_home->name, sizeof(writer.name));
	memcpy(writer.program, ibmock_home->program, sizeof(writer.program));
	snprintf(writer.fabric, sizeof(writer.fabric), "%s", ibmock_config.fabric);
	for (unsigned int i = 0; i < writer.devices; i++)
		writer.ipv4[i] = ibmock_fabric->devices[i].ipv4;
	ibmock_tap_on = ibmock_events_open(ibmock_config.job, &writer) & IBMOCK_TRACE_PACKETS;
}

static uint8_t device_byte(int device)
{
	if (device == IBMOCK_MULTICAST)
		return IBMOCK_EVENT_GROUP;
	return device < 0 ? IBMOCK_EVENT_NOWHERE : device;
}

static void describe_flow(struct ibmock_event *event, const struct ibmock_qp *qp,
			  const struct ibmock_work *work)
{
	event->device = qp->hca->index;
	event->peer_device = device_byte(qp->route.device);
	event->transport = qp->transport;
	event->qpn = qp->ibv.qp_num;
	event->peer_qpn = qp->route.qpn;
	event->peer = qp->route.peer ? qp->route.peer->id : 0;
	event->mtu_shift = qp->mtu_shift;
	if (work) {
		event->opcode = work->op->opcode;
		event->psn = work->psn;
	}
}

static uint64_t payload_bytes(const struct ibmock_qp *qp, const struct ibmock_work *work,
			      const struct ibmock_run *run)
{
	if (run->flow != (work->op->answered ? IBMOCK_FLOW_RESPONSE : IBMOCK_FLOW_DATA))
		return 0;
	return min_u64((uint64_t)(run->first + run->count) << qp->mtu_shift, work->length) -
	       min_u64((uint64_t)run->first << qp->mtu_shift, work->length);
}

static void add_to_bin(unsigned int device, uint64_t bytes, uint32_t packets)
{
	struct ibmock_bin *bin = ibmock_event_bin(device);

	bin->bytes += bytes;
	bin->packets += packets;
}

void ibmock_tap_packets(struct ibmock_qp *qp, const struct ibmock_work *work, const struct ibmock_run *run,
			enum ibmock_journey journey)
{
	bool request = run->flow == IBMOCK_FLOW_DATA;
	struct ibmock_event *event = ibmock_event_begin(IBMOCK_EVENT_PACKETS, true, NULL);

	describe_flow(event, qp, work);
	event->flow = run->flow;
	event->outcome = journey;
	event->flags = (run->attempt ? IBMOCK_EVENT_RESENT : 0) |
		       (work->flags & IBV_SEND_SOLICITED ? IBMOCK_EVENT_SOLICITED : 0);
	event->imm = request ? work->imm : work->index + 1;
	event->key = work->op->remote ? work->rkey : work->qkey;
	if (work->op->remote)
		event->remote_addr = work->remote_addr;
	if (work->op->kind != IBMOCK_OP_ATOMIC) {
		event->first = run->first;
		event->count = run->count;
		event->length = work->length;
	} else if (request) {
		event->compare_add = work->compare_add;
		event->swap = work->swap;
	} else if (work->progress) {
		event->swap = work->progress->result;
	}
	if (run->flow != IBMOCK_FLOW_ACK) {
		uint64_t bytes = journey == IBMOCK_ARRIVED ? payload_bytes(qp, work, run) : 0;

		add_to_bin(event->device, bytes, run->count);
		if (qp->route.device >= 0 && event->peer_device != event->device)
			add_to_bin(event->peer_device, bytes, run->count);
	}
	ibmock_event_commit(event, IBMOCK_RANK_PLAIN);
}

void ibmock_tap_nak(struct ibmock_qp *qp, const struct ibmock_work *work, uint32_t packet, uint8_t syndrome)
{
	struct ibmock_event *event = ibmock_event_begin(IBMOCK_EVENT_NAK, true, NULL);

	describe_flow(event, qp, work);
	event->flow = IBMOCK_FLOW_ACK;
	event->outcome = syndrome;
	event->psn = work->psn + packet;
	event->imm = work->index;
	ibmock_event_commit(event, IBMOCK_RANK_PLAIN);
}

void ibmock_tap_completion(const struct ibmock_cqe *cqe)
{
	bool error = cqe->wc.status != IBV_WC_SUCCESS && cqe->wc.status != IBV_WC_WR_FLUSH_ERR;
	struct ibmock_event *event =
		ibmock_event_begin(IBMOCK_EVENT_COMPLETION, true, error ? ibmock_reason() : NULL);

	event->flags = cqe->receive ? IBMOCK_EVENT_RECEIVE : 0;
	event->device = cqe->qp->hca->index;
	event->transport = cqe->qp->transport;
	event->qpn = cqe->qp->ibv.qp_num;
	event->outcome = cqe->wc.status;
	event->wr_id = cqe->wc.wr_id;
	if (cqe->wc.status == IBV_WC_SUCCESS) {
		event->opcode = cqe->wc.opcode;
		event->byte_len = cqe->wc.byte_len;
	}
	if (error)
		ibmock_event_bin(event->device)->errors++;
	ibmock_event_commit(event, error ? IBMOCK_RANK_ALARM : IBMOCK_RANK_PLAIN);
}

void ibmock_tap_port(const struct ibmock_hca *hca)
{
	struct ibmock_event *event = ibmock_event_begin(IBMOCK_EVENT_PORT, true, NULL);

	event->device = hca->index;
	if (!ibmock_port_active(ibmock_home, hca->index))
		event->outcome = IBMOCK_PORT_DOWN;
	else if (!ibmock_port_passes(ibmock_home, hca->index))
		event->outcome = IBMOCK_PORT_SILENT;
	ibmock_event_commit(event, IBMOCK_RANK_ALARM);
}

void ibmock_tap_fault(const char *rule, int device, struct ibmock_qp *qp, const struct ibmock_work *work,
		      const struct ibmock_run *run, uint32_t packet)
{
	struct ibmock_event *event = ibmock_event_begin(IBMOCK_EVENT_FAULT, true, rule);

	event->device = device_byte(device);
	if (qp)
		describe_flow(event, qp, work);
	if (run) {
		event->flags = IBMOCK_EVENT_ON_PACKET;
		event->flow = run->flow;
		event->psn += packet;
	}
	if (event->device != IBMOCK_EVENT_NOWHERE)
		ibmock_event_bin(event->device)->faults++;
	ibmock_event_commit(event, IBMOCK_RANK_FAULT);
}
