// SPDX-License-Identifier: BSD-3-Clause
/* The requester: takes a message's packets through the rules to the responder, and its answer back. */
#include <stdlib.h>

#include "hca/try.h"

#define MULTICAST_QPN 0xffffff

void ibmock_request_fail(struct ibmock_work *work, enum ibmock_error error)
{
	work->progress->error = error;
	work->progress->finished = true;
	free(work->progress->reason);
	work->progress->reason = strdup(ibmock_reason());
}

/* Takes the packets of a flow through the rules, as far as the first that something happens to. */
HOT bool pass(struct try *try, enum ibmock_flow flow, uint32_t total, uint32_t *done, uint32_t *attempt)
{
	struct ibmock_run run = { flow, *done, total - *done, *attempt };
	const struct ibmock_plan *plan = try->qp->route.plan;
	struct ibmock_fate fate;

	if (unlikely(!run.count))
		return true;
	if (unlikely(plan)) {
		fate = (struct ibmock_fate){ 0 };
		run.count = ibmock_inject_packets(try->qp, try->work, &run, &fate);
	}
	if (likely(run.count))
		try_account(try, run, IBMOCK_ARRIVED);
	*done += run.count;
	if (likely(!plan || *done == total))
		return true;

	*attempt = run.count ? 0 : *attempt;
	run = (struct ibmock_run){ flow, *done, 1, *attempt };
	if ((fate.drop || fate.rnr) && try->reliable)
		ibmock_try_blame(try, fate.cause);
	if (fate.drop)
		return ibmock_try_lose(try, run, fate.lasting);
	if (fate.rnr) {
		try_account(try, run, IBMOCK_ARRIVED);
		++*attempt;
		return ibmock_try_not_ready(try, try->qp->attr.min_rnr_timer, true);
	}
	if (ibmock_try_befall(try, run, &fate)) {
		try_account(try, run, IBMOCK_ARRIVED);
		*attempt = ++*done < total ? 0 : *attempt;
	}
	return false;
}

/* Has the responder place the bytes from *placed to end, and with whole finish with the request. */
HOT bool deliver(struct try *try, uint32_t *placed, uint32_t end, bool whole)
{
	struct ibmock_progress *progress = try->progress;
	struct ibmock_delivery delivery = { .qp = try->qp,
					    .work = try->work,
					    .local = try->local + 1,
					    .local_count = try->count,
					    .end = end,
					    .whole = whole };
	enum ibmock_wait wait;

	delivery.placed = placed;
	if (unlikely(progress->stalled_ns))
		delivery.waited_ns = now_ns() - progress->stalled_ns;
	wait = unlikely(progress->damage.flip_count) ? ibmock_try_corrupted(try, &delivery)
						     : ibmock_respond(&delivery);
	if (unlikely(wait || delivery.error))
		return ibmock_try_refused(try, &delivery, wait);
	if (unlikely(delivery.duplicate) && whole) {
		ibmock_qp_count(try->qp, IBMOCK_DUPLICATES, 1);
		ibmock_warn(
			"QP %u: QP %u is past PSN %u, so it acknowledges the %s as a duplicate and discards it",
			try->qp->ibv.qp_num, try->qp->route.qpn, try->work->psn, try->work->op->name);
	}
	progress->stalled_ns = 0;
	return true;
}

/* The packets before a loss that lasts have landed, as they would on hardware. */
COLD static void place_part(struct try *try)
{
	struct ibmock_progress *progress = try->progress, saved = *progress;
	enum ibmock_op_kind kind = try->work->op->kind;
	uint32_t end = try_bytes_before(try, kind == IBMOCK_OP_READ ? progress->answered : progress->sent);
	bool cut = try->qp->route.epoch != load_relaxed(&ibmock_fabric->epoch);

	if ((kind != IBMOCK_OP_READ && (kind != IBMOCK_OP_WRITE || progress->delivered)) || progress->error ||
	    progress->damage.scatter_us || end <= progress->placed || end == try->work->length ||
	    !(progress->timing_out || progress->finished || (cut && !progress->due_ns)))
		return;
	if (!deliver(try, &progress->placed, end, false) && !progress->error) {
		saved.placed = progress->placed;
		*progress = saved;
	}
}

/* Adaptive routing lets the end of a write land before its start. */
COLD static bool deliver_scattered(struct try *try)
{
	struct ibmock_progress *progress = try->progress;
	uint32_t length = try->work->length, half = length / 2;

	if (progress->tail_placed == length)
		return deliver(try, &progress->placed, max_u64(half, progress->placed), true);
	progress->tail_placed = max_u64(progress->tail_placed, half);
	if (deliver(try, &progress->tail_placed, length, false)) {
		progress->tail_placed = length;
		try_wait(try, IBMOCK_WAIT_DELAY, now_ns() + progress->damage.scatter_us * NS_PER_US);
	}
	return false;
}

HOT bool deliver_request(struct try *try)
{
	struct ibmock_progress *progress = try->progress;
	struct ibmock_work *work = try->work;
	/* Under rules a read is checked now, and its bytes move when its responses have passed. */
	bool later = work->op->kind == IBMOCK_OP_READ && try->qp->route.plan;

	if (unlikely(progress->damage.scatter_us)
		    ? !deliver_scattered(try)
		    : !deliver(try, &progress->placed, later ? 0 : work->length, true))
		return false;
	if (unlikely(progress->damage.duplicated))
		deliver(try, &progress->placed, work->length, true);
	if (unlikely(progress->refused))
		try_account(try, (struct ibmock_run){ IBMOCK_FLOW_DATA, 0, work->packets, 1 },
			    IBMOCK_ARRIVED);
	progress->delivered = true;
	return true;
}

HOT bool take_answer(struct try *try)
{
	struct ibmock_progress *progress = try->progress;
	struct ibmock_work *work = try->work;

	if (!pass(try, work->op->answered ? IBMOCK_FLOW_RESPONSE : IBMOCK_FLOW_ACK, work->replies,
		  &progress->answered, &progress->reply_attempt))
		return false;
	if (work->op->kind == IBMOCK_OP_ATOMIC) {
		ibmock_iov_scatter(try->local + 1, 0, &progress->result, sizeof(progress->result));
		if (unlikely(progress->damage.flip_count))
			ibmock_try_flip(try, try->local + 1, 0, work->length);
	}
	return work->op->kind != IBMOCK_OP_READ || progress->placed == work->length ||
	       deliver(try, &progress->placed, work->length, false);
}

HOT void attempt(struct try *try, const struct ibmock_address *address, uint32_t qpn)
{
	struct ibmock_progress *progress = try->progress;
	struct ibmock_work *work = try->work;
	enum ibmock_wait blocked = ibmock_route_find(try->qp, address, qpn);
	bool repeats = progress->delivered && progress->sent < work->packets;

	if (unlikely(blocked)) {
		try_account(try,
			    (struct ibmock_run){ IBMOCK_FLOW_DATA, min_u64(progress->sent, work->packets - 1),
						 1, progress->retries },
			    IBMOCK_UNHEARD);
		ibmock_try_unanswered(try, blocked, true);
		return;
	}
	if (likely(pass(try, IBMOCK_FLOW_DATA, work->packets, &progress->sent, &progress->attempt))) {
		if (unlikely(repeats))
			ibmock_qp_count(try->qp, IBMOCK_DUPLICATES, 1);
		if (!progress->delivered && !deliver_request(try))
			return;
		if (!try->reliable || likely(take_answer(try))) {
			progress->finished = true;
			return;
		}
	}
	place_part(try);
}

/* Each member of the group gets a packet of its own. */
COLD static void attempt_multicast(struct try *try)
{
	struct ibmock_progress *progress = try->progress;
	struct ibmock_address address = *try->work->address;
	uint32_t qpn = 0, top = try->work->dest_qpn == MULTICAST_QPN
					? load_relaxed(&ibmock_fabric->attachment_top)
					: 0;

	/* The place counts from 1. */
	for (progress->member += !progress->member; !qpn && progress->member <= top; progress->member += !qpn)
		qpn = ibmock_group_member(progress->member - 1, try->qp->hca->index, &address.attr,
					  &address.device);
	if (!qpn) {
		progress->finished = true;
		return;
	}
	attempt(try, &address, qpn);
	if (progress->finished) {
		progress->member++;
		progress->sent = progress->placed = progress->attempt = progress->damage.flip_count = 0;
		progress->finished = progress->delivered = progress->damage.duplicated = false;
		progress->stalled_ns = 0;
	}
}

COLD static void run_local(struct try *try)
{
	const struct ibmock_work *work = try->work;
	struct ibmock_key *window;

	try->progress->finished = true;
	if (work->op->opcode == IBV_WR_BIND_MW) {
		if (!ibmock_mw_bind(&work->bind, try->qp->shared))
			try_fail(try, IBMOCK_ERR_BIND);
	} else if ((window = ibmock_mw_invalidable(ibmock_home, work->imm, try->qp->shared, false))) {
		ibmock_key_kill(window);
	} else {
		try_fail(try, IBMOCK_ERR_BIND);
	}
}

COLD static bool too_long(struct try *try, uint32_t most)
{
	return try_fail(
		try,
		ibmock_because(IBMOCK_ERR_LOCAL_LENGTH, "it has %lu bytes, and %s %u", try->work->length,
			       try->work->op->kind == IBMOCK_OP_ATOMIC ? "must have" : "the limit is", most));
}

COLD static bool consult_rules(struct try *try)
{
	struct ibmock_progress *progress = try->progress;

	progress->status = ibmock_inject_request(try->qp, try->work);
	return !progress->status || try_fail(try, IBMOCK_ERR_INJECTED);
}

/* Checks the request, and gives it its place in the QP's flows. */
HOT bool start(struct try *try)
{
	struct ibmock_work *work = try->work;
	struct ibmock_qp *qp = try->qp;
	enum ibmock_op_kind kind = work->op->kind;
	uint32_t most = kind == IBMOCK_OP_SEND ? qp->max_send_size : qp->hca->profile->max_rdma_size;
	uint32_t packets = ibmock_packets_of(qp, work->length);

	try->progress->started = true;
	work->index = qp->next_index++;
	if (unlikely(kind == IBMOCK_OP_LOCAL)) {
		run_local(try);
		return false;
	}
	if (unlikely(kind == IBMOCK_OP_ATOMIC ? work->length != 8 : work->length > most))
		return too_long(try, kind == IBMOCK_OP_ATOMIC ? 8 : most);
	if (unlikely(work->op->answered && !qp->attr.max_rd_atomic))
		return try_fail(try,
				ibmock_because(IBMOCK_ERR_LOCAL_OPERATION, "max_rd_atomic of the QP is 0"));
	work->packets = work->op->answered ? 1 : packets;
	work->replies = work->op->answered ? packets : 1;
	work->psn = qp->psn;
	work->seq = qp->next_seq;
	work->reply_seq = qp->next_reply_seq;
	ibmock_flows_advance(qp, work->packets, work->replies);
	ibmock_route_find(qp, work->address, work->dest_qpn);
	return ibmock_inject_spares(qp, work) || consult_rules(try);
}

bool ibmock_request_run(struct ibmock_qp *qp, struct ibmock_work *work)
{
	struct ibmock_progress *progress = work->progress;
	struct try try;

	try.qp = qp;
	try.work = work;
	try.progress = progress;
	try.reliable = qp->transport == IBMOCK_RC || qp->transport == IBMOCK_SRD;
	if (!progress->started && !start(&try))
		return true;
	while (!progress->finished) {
		if (unlikely(progress->due_ns)) {
			if (!ibmock_try_due(&try))
				return false;
			continue;
		}
		/* The buffers are looked up at each try, since hardware reads them as late. */
		try.count = ibmock_request_buffers(qp, work, try.local + 1);
		if (unlikely(try.count < 0))
			try_fail(&try, IBMOCK_ERR_LOCAL_PROTECTION);
		else if (unlikely(work->address->device == IBMOCK_MULTICAST) && qp->transport == IBMOCK_UD)
			attempt_multicast(&try);
		else
			attempt(&try, work->address, work->dest_qpn);
	}
	return true;
}
