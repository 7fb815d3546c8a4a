// SPDX-License-Identifier: BSD-3-Clause
#include "hca/tap.h"

#include <stdio.h>
#include <string.h>

#include "hca/misuse.h"
#include "trace/events.h"

#define QUICK_BYTES 4096

bool ibmock_tap_on;

/* The send that this thread is taking through the short cut, and the completions that it has made. */
struct express {
	const struct ibmock_qp *qp;
	uint64_t wr_id, receive_id;
	uint8_t flags, folded;
};

static THREAD_LOCAL struct express *express;

void ibmock_tap_start(void)
{
	struct ibmock_writer writer = {
		.member = ibmock_home->id,
		.pid = ibmock_home->pid,
		.devices = ibmock_fabric->spec.count,
	};
	uint32_t flags;

	if (!ibmock_config.job || !*ibmock_config.job)
		return;
	memcpy(writer.name, ibmock_home->name, sizeof(writer.name));
	memcpy(writer.program, ibmock_home->program, sizeof(writer.program));
	snprintf(writer.fabric, sizeof(writer.fabric), "%s", ibmock_config.fabric);
	for (unsigned int i = 0; i < writer.devices; i++)
		writer.ipv4[i] = ibmock_fabric->devices[i].ipv4;
	flags = ibmock_events_open(ibmock_config.job, &writer);
	ibmock_tap_on = flags & IBMOCK_TRACE_PACKETS;
	ibmock_misuse_start(flags & IBMOCK_TRACE_CHECK);
	for (unsigned int i = 0; ibmock_tap_on && i < writer.devices; i++)
		if (!ibmock_hcas[i].active)
			ibmock_tap_port(&ibmock_hcas[i]);
}

static uint8_t device_byte(int device)
{
	if (device == IBMOCK_MULTICAST)
		return IBMOCK_EVENT_GROUP;
	return device < 0 ? IBMOCK_EVENT_NOWHERE : device;
}

HOT void describe_flow(struct ibmock_event *event, const struct ibmock_qp *qp, const struct ibmock_work *work)
{
	event->device = qp->hca->index;
	event->peer_device = device_byte(qp->route.device);
	event->transport = qp->transport;
	event->qpn = qp->ibv.qp_num;
	event->peer_qpn = qp->route.qpn;
	event->peer = qp->route.peer ? qp->route.peer->id : 0;
	event->mtu_shift = qp->mtu_shift;
	if (work)
		event->opcode = work->op->opcode;
}

/* A read that is asked for again goes on from the first response that is missing. */
static uint32_t psn_of(const struct ibmock_work *work, enum ibmock_flow flow, uint32_t packet)
{
	if (flow == IBMOCK_FLOW_ACK)
		return work->psn + work->packets - 1;
	return work->psn +
	       (flow == IBMOCK_FLOW_DATA && work->op->answered ? work->progress->answered : packet);
}

static void describe_read(struct ibmock_event *event, struct ibmock_progress *progress)
{
	if (event->flow == IBMOCK_FLOW_DATA)
		progress->asked_from = progress->answered;
	else
		event->first -= progress->asked_from;
	event->remote_addr += (uint64_t)progress->asked_from << event->mtu_shift;
	event->length -= progress->asked_from << event->mtu_shift;
}

static uint64_t payload_bytes(const struct ibmock_qp *qp, const struct ibmock_work *work,
			      const struct ibmock_run *run)
{
	if (run->flow != (work->op->answered ? IBMOCK_FLOW_RESPONSE : IBMOCK_FLOW_DATA))
		return 0;
	return min_u64((uint64_t)(run->first + run->count) << qp->mtu_shift, work->length) -
	       min_u64((uint64_t)run->first << qp->mtu_shift, work->length);
}

HOT void add_to_bins(const struct ibmock_event *event, uint64_t bytes, uint32_t packets)
{
	struct ibmock_bin *bin = ibmock_event_bin(event->device);

	bin->bytes += bytes;
	bin->packets += packets;
	if (event->peer_device == event->device || event->peer_device >= IBMOCK_EVENT_GROUP)
		return;
	bin = ibmock_event_bin(event->peer_device);
	bin->bytes += bytes;
	bin->packets += packets;
}

void ibmock_tap_packets(struct ibmock_qp *qp, const struct ibmock_work *work, const struct ibmock_run *run,
			enum ibmock_journey journey)
{
	bool request = run->flow == IBMOCK_FLOW_DATA;
	bool quick = !work->progress->wait && journey == IBMOCK_ARRIVED && work->length <= QUICK_BYTES &&
		     !work->op->answered;
	struct ibmock_event *event;

	if (quick && !request && ibmock_event_amend(qp->ibv.qp_num, IBMOCK_EVENT_ACKNOWLEDGED, NULL))
		return;
	event = ibmock_event_begin(IBMOCK_EVENT_PACKETS, NULL);
	describe_flow(event, qp, work);
	event->psn = psn_of(work, run->flow, run->first);
	event->flow = run->flow;
	event->outcome = journey;
	event->flags = (run->attempt ? IBMOCK_EVENT_RESENT : 0) |
		       (work->flags & IBV_SEND_SOLICITED ? IBMOCK_EVENT_SOLICITED : 0);
	if (quick && request && !qp->route.plan && run->count == work->packets)
		event->flags |= IBMOCK_EVENT_QUICK;
	event->imm = request ? work->imm : work->index + 1;
	event->key = work->op->remote ? work->rkey : work->qkey;
	event->remote_addr = work->op->remote ? work->remote_addr : work->wr_id;
	if (work->op->kind != IBMOCK_OP_ATOMIC) {
		event->first = run->first;
		event->count = run->count;
		event->length = work->length;
		event->msn = work->index + 1;
		if (work->op->answered)
			describe_read(event, work->progress);
	} else if (request) {
		event->compare_add = work->compare_add;
		event->swap = work->swap;
	} else {
		event->swap = work->progress->result;
	}
	if (run->flow != IBMOCK_FLOW_ACK)
		add_to_bins(event, journey == IBMOCK_ARRIVED ? payload_bytes(qp, work, run) : 0, run->count);
	ibmock_event_commit(event, IBMOCK_RANK_PLAIN);
}

bool ibmock_tap_express(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const typeof(wr->wr.ud) *ud,
			ibmock_express_fn *send)
{
	bool reliable = qp->transport == IBMOCK_RC || qp->transport == IBMOCK_SRD, sent;
	struct express made = { qp, wr->wr_id, 0, reliable ? IBMOCK_EVENT_ACKNOWLEDGED : 0, reliable };
	uint64_t time_ns, seq = qp->next_seq;
	struct ibmock_event *event;
	uint32_t psn = qp->psn;

	if (wr->opcode != qp->express.opcode || !qp->express.epoch)
		return false;
	/* Before the receiver can see it, so that its completion comes later. */
	time_ns = now_ns();
	express = &made;
	sent = send(qp, wr, ud);
	express = NULL;
	if (!sent)
		return false;
	event = ibmock_event_begin_at(time_ns, made.folded);
	describe_flow(event, qp, NULL);
	event->opcode = wr->opcode;
	event->psn = psn;
	event->flags = made.flags | (wr->send_flags & IBV_SEND_SOLICITED ? IBMOCK_EVENT_SOLICITED : 0);
	event->wr_id = wr->wr_id;
	event->key = qp->express.qkey;
	event->imm = wr->imm_data;
	event->length = ibmock_sge_total(wr->sg_list, wr->num_sge);
	event->msn = qp->next_index;
	if (made.flags & IBMOCK_EVENT_RECEIVED)
		event->receive_id = made.receive_id;
	else
		event->count = qp->next_seq - seq;
	add_to_bins(event, event->length, qp->next_seq - seq);
	ibmock_event_commit(event, IBMOCK_RANK_PLAIN);
	return true;
}

void ibmock_tap_nak(struct ibmock_qp *qp, const struct ibmock_work *work, uint32_t packet, uint8_t syndrome)
{
	struct ibmock_event *event = ibmock_event_begin(IBMOCK_EVENT_NAK, NULL);

	describe_flow(event, qp, work);
	event->flow = IBMOCK_FLOW_ACK;
	event->outcome = syndrome;
	event->psn = work->psn + packet;
	event->imm = work->index;
	ibmock_event_commit(event, IBMOCK_RANK_PLAIN);
}

NOINLINE static void log_completion(const struct ibmock_cqe *cqe)
{
	bool error = cqe->wc.status != IBV_WC_SUCCESS && cqe->wc.status != IBV_WC_WR_FLUSH_ERR;
	struct ibmock_event *event;

	if (!cqe->wc.status && cqe->wc.opcode == IBV_WC_SEND &&
	    ibmock_event_amend(cqe->wc.qp_num, IBMOCK_EVENT_COMPLETED, &cqe->wc.wr_id))
		return;
	event = ibmock_event_begin(IBMOCK_EVENT_COMPLETION, error ? ibmock_reason() : NULL);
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

/* The short cut may also take in arrivals from other QPs, and release completions that were held. */
HOT uint8_t express_flag(const struct ibmock_cqe *cqe)
{
	const struct ibmock_qp *qp = express->qp;

	if (!cqe->receive)
		return cqe->qp == qp && cqe->wc.wr_id == express->wr_id ? IBMOCK_EVENT_COMPLETED : 0;
	return cqe->qp == qp->express.owner && cqe->wc.src_qp == qp->ibv.qp_num && !cqe->qp->held[true]
		       ? IBMOCK_EVENT_RECEIVED
		       : 0;
}

void ibmock_tap_completion(const struct ibmock_cqe *cqe)
{
	uint8_t flag = express && !cqe->wc.status ? express_flag(cqe) & ~express->flags : 0;

	if (!flag) {
		log_completion(cqe);
		return;
	}
	express->flags |= flag;
	express->folded++;
	if (cqe->receive)
		express->receive_id = cqe->wc.wr_id;
}

void ibmock_tap_port(const struct ibmock_hca *hca)
{
	struct ibmock_event *event = ibmock_event_begin(IBMOCK_EVENT_PORT, NULL);

	event->device = hca->index;
	if (!hca->active)
		event->outcome = IBMOCK_PORT_DOWN;
	else if (hca->muted)
		event->outcome = IBMOCK_PORT_SILENT;
	ibmock_event_commit(event, IBMOCK_RANK_ALARM);
}

void ibmock_tap_fault(const char *rule, int device, struct ibmock_qp *qp, const struct ibmock_work *work,
		      const struct ibmock_run *run, uint32_t packet)
{
	struct ibmock_event *event = ibmock_event_begin(IBMOCK_EVENT_FAULT, rule);

	event->device = device_byte(device);
	if (qp)
		describe_flow(event, qp, work);
	if (run) {
		event->flags = IBMOCK_EVENT_ON_PACKET;
		event->flow = run->flow;
		event->psn = psn_of(work, run->flow, packet);
	}
	if (event->device != IBMOCK_EVENT_NOWHERE)
		ibmock_event_bin(event->device)->faults++;
	ibmock_event_commit(event, IBMOCK_RANK_FAULT);
}
