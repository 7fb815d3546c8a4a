// SPDX-License-Identifier: BSD-3-Clause
/* The requester: a message's packets, what the rules do to them, and retransmission. */
#include <stdlib.h>

#include "hca/send.h"

#define INFINITE_RNR_RETRY 7
#define MULTICAST_QPN 0xffffff
#define RESENT_WINDOW 16 /* packets that follow a lost one before the loss is noticed */
#define NAK_RNR 0x20
#define NAK_SEQUENCE 0x60
#define SHORTEST_PAUSE_NS 500
#define LONGEST_PAUSE_NS (10 * NS_PER_MS)
/* An unreliable message is dropped if its receiver has been stopped, with no room, for this long. */
#define STOPPED_NS NS_PER_S

/* One try at a request. */
struct
try {
	struct ibmock_qp *qp;
	struct ibmock_work *work;
	struct ibmock_progress *progress;
	bool reliable;
	int count;
	struct iovec local[1 + IBMOCK_MAX_SGE]; /* the buffers start at the second */
};

/* Functions here that return bool say whether the request can go on to its next stage. */

void ibmock_request_fail(struct ibmock_work *work, enum ibmock_error error)
{
	work->progress->error = error;
	work->progress->finished = true;
	free(work->progress->reason);
	work->progress->reason = strdup(ibmock_reason());
}

static bool fail(struct try *try, enum ibmock_error error)
{
	ibmock_request_fail(try->work, error);
	return false;
}

static bool wait_until(struct try *try, enum ibmock_wait wait, uint64_t due_ns)
{
	try->progress->wait = wait;
	try->progress->due_ns = due_ns;
	return false;
}

static uint64_t scaled(uint64_t ns)
{
	return (uint64_t)((double)ns * ibmock_config.time_scale);
}

static uint64_t bytes_before(const struct try *try, uint32_t packet)
{
	return min_u64((uint64_t)packet << try->qp->mtu_shift, try->work->length);
}

static inline void account(struct try *try, struct ibmock_run run, enum ibmock_journey journey)
{
	const struct ibmock_work *work = try->work;
	struct ibmock_qp *qp = try->qp;
	uint64_t bytes = work->length;

	if (unlikely(run.count != (work->op->answered ? work->replies : work->packets)))
		bytes = bytes_before(try, run.first + run.count) - bytes_before(try, run.first);
	if (run.flow == IBMOCK_FLOW_DATA) {
		ibmock_qp_count(qp, IBMOCK_TX_PACKETS, run.count);
		ibmock_qp_count(qp, IBMOCK_TX_BYTES, work->op->answered ? 0 : bytes);
		if (unlikely(run.attempt || journey == IBMOCK_DISCARDED))
			ibmock_qp_count(qp, IBMOCK_RETRANSMITS, journey == IBMOCK_DISCARDED ? run.count : 1);
	} else if (run.flow == IBMOCK_FLOW_RESPONSE && journey == IBMOCK_ARRIVED) {
		ibmock_qp_count(qp, IBMOCK_RX_PACKETS, run.count);
		ibmock_qp_count(qp, IBMOCK_RX_BYTES, bytes);
	}
	if (unlikely(ibmock_tap_on))
		ibmock_tap_packets(qp, work, &run, journey);
}

static void nak(struct try *try, uint32_t packet, uint8_t syndrome)
{
	if (ibmock_tap_on && try->reliable && syndrome)
		ibmock_tap_nak(try->qp, try->work, packet, syndrome);
}

/* An unreliable message has gone as far as it will. */
static bool give_up(struct try *try, enum ibmock_wait why)
{
	if (why != IBMOCK_WAIT_LOSS) {
		ibmock_qp_count(try->qp, IBMOCK_UNDELIVERED, 1);
		ibmock_info("QP %u: a %s to QP %u is dropped; it would have to wait for %s",
			    try->qp->ibv.qp_num, try->work->op->name, try->qp->route.qpn,
			    ibmock_wait_texts[why]);
	}
	try->progress->finished = true;
	return false;
}

/* Uses up one retry, which progress since the last loss has restored. */
static bool retry(struct try *try)
{
	struct ibmock_progress *progress = try->progress;
	struct ibmock_qp *qp = try->qp;

	if (progress->retries++ < qp->attr.retry_cnt)
		return true;
	ibmock_route_explain(qp, progress->wait);
	ibmock_reason_set("no answer to %u tries; %s", progress->retries, ibmock_reason());
	return fail(try, qp->transport == IBMOCK_SRD ? IBMOCK_ERR_UNRESPONSIVE : IBMOCK_ERR_RETRIES);
}

/* No answer will come. After a random loss the first retries do not wait for the QP's timer. */
COLD static bool unanswered(struct try *try, enum ibmock_wait why, bool lasting)
{
	struct ibmock_progress *progress = try->progress;
	const struct ibv_qp_attr *attr = &try->qp->attr;

	if (!try->reliable)
		return give_up(try, why);
	if (try->qp->transport == IBMOCK_SRD &&
	    !(BIT(why) & (BIT(IBMOCK_WAIT_LOSS) | BIT(IBMOCK_WAIT_OWN_PORT) | BIT(IBMOCK_WAIT_PEER_PORT)))) {
		ibmock_route_explain(try->qp, why);
		return fail(try, IBMOCK_ERR_NO_DESTINATION);
	}
	if (why == IBMOCK_WAIT_LOSS && progress->sent + progress->answered > progress->acknowledged) {
		progress->acknowledged = progress->sent + progress->answered;
		progress->retries = 0;
	}
	progress->wait = why;
	if (!lasting && progress->retries + 2 < attr->retry_cnt) {
		retry(try);
		return false;
	}
	progress->timing_out = true;
	return wait_until(try, why, attr->timeout ? now_ns() + scaled(4096ULL << attr->timeout) : NEVER);
}

/* Waits a little, and the longer the longer it has waited already. */
static bool pause_for(struct try *try, enum ibmock_wait wait, uint64_t longest_ns)
{
	struct ibmock_progress *progress = try->progress;
	uint64_t now = now_ns();

	if (!progress->stalled_ns)
		progress->stalled_ns = now;
	if (!try->reliable && now - progress->stalled_ns > STOPPED_NS)
		return give_up(try, wait);
	return wait_until(try, wait,
			  now + min_u64(SHORTEST_PAUSE_NS + (now - progress->stalled_ns) / 4, longest_ns));
}

COLD static bool not_ready(struct try *try, uint8_t timer, bool forced)
{
	struct ibmock_progress *progress = try->progress;
	unsigned int code = timer ? timer : 32, most = try->qp->attr.rnr_retry;
	uint64_t wait_ns = scaled((code % 2 && code > 1 ? 15 : 10) * NS_PER_US << code / 2);
	/* With no limit the number of tries does not show, so they come sooner than the timer says. */
	bool probes = most == INFINITE_RNR_RETRY && !forced;

	if (!try->reliable)
		return give_up(try, forced ? IBMOCK_WAIT_LOSS : IBMOCK_WAIT_RNR);
	progress->retries = 0;
	if (!probes || !progress->stalled_ns ||
	    (now_ns() - progress->stalled_ns) / wait_ns >= progress->rnr_tries) {
		ibmock_qp_count(try->qp, IBMOCK_RNR_NAKS, 1);
		nak(try, 0, NAK_RNR | timer);
		if (progress->rnr_tries++ >= most && most != INFINITE_RNR_RETRY)
			return fail(try,
				    ibmock_because(IBMOCK_ERR_RNR_RETRIES, "QP %u %s in %u tries",
						   try->qp->route.qpn,
						   forced ? "was made to refuse it" : "had no receive posted",
						   progress->rnr_tries));
	}
	return probes ? pause_for(try, IBMOCK_WAIT_RNR, max_u64(wait_ns, NS_PER_MS))
		      : wait_until(try, IBMOCK_WAIT_RNR, now_ns() + wait_ns);
}

COLD static bool lose(struct try *try, struct ibmock_run one, bool lasting)
{
	struct ibmock_progress *progress = try->progress;
	uint32_t behind = one.flow == IBMOCK_FLOW_DATA ? try->work->packets - one.first - 1 : 0;

	account(try, one, IBMOCK_DROPPED);
	if (behind && try->qp->transport == IBMOCK_RC && !lasting) {
		account(try,
			(struct ibmock_run){ one.flow, one.first + 1, min_u64(behind, RESENT_WINDOW), 0 },
			IBMOCK_DISCARDED);
		nak(try, one.first, NAK_SEQUENCE);
	}
	unanswered(try, IBMOCK_WAIT_LOSS, lasting);
	/* The request's last packet goes again, to ask for the answer. */
	if (one.flow != IBMOCK_FLOW_DATA) {
		progress->reply_attempt++;
		progress->sent--;
	}
	progress->attempt++;
	return false;
}

static void flip(struct try *try, uint32_t packet, uint32_t bit)
{
	struct ibmock_damage *damage = &try->progress->damage;
	uint64_t start = bytes_before(try, packet), size = bytes_before(try, packet + 1) - start;
	uint64_t *flips = size ? realloc(damage->flips, (damage->flip_count + 1) * sizeof(*flips)) : NULL;

	if (flips) {
		damage->flips = flips;
		flips[damage->flip_count++] = start * 8 + bit % (size * 8);
	}
}

/* Applies the fate of a packet that is not lost. False if it has none, and has not gone yet. */
COLD static bool befall(struct try *try, struct ibmock_run one, const struct ibmock_fate *fate)
{
	struct ibmock_progress *progress = try->progress;

	if (!fate->duplicate && !fate->corrupt && !fate->delay_ns && !fate->scatter_us &&
	    !fate->reorder.delay_us)
		return false;
	if (fate->corrupt && one.flow == (try->work->op->answered ? IBMOCK_FLOW_RESPONSE : IBMOCK_FLOW_DATA))
		flip(try, one.first, fate->bit);
	if (fate->duplicate) {
		ibmock_qp_count(try->qp, IBMOCK_DUPLICATES, 1);
		progress->damage.duplicated = try->qp->transport == IBMOCK_UD;
	}
	if (fate->scatter_us && try->work->op->kind == IBMOCK_OP_WRITE)
		progress->damage.scatter_us = fate->scatter_us;
	if (fate->delay_ns) {
		progress->posted_ns = progress->posted_ns ? progress->posted_ns : now_ns();
		wait_until(try, IBMOCK_WAIT_DELAY, progress->posted_ns + fate->delay_ns);
	} else if (fate->reorder.delay_us && !ibmock_connected(try->qp->transport) && !progress->member) {
		progress->overtakers = fate->reorder.window ? fate->reorder.window : UINT16_MAX;
		wait_until(try, IBMOCK_WAIT_DELAY, now_ns() + fate->reorder.delay_us * NS_PER_US);
	}
	return true;
}

/* Takes the packets of a flow through the rules, as far as the first that something happens to. */
static inline bool pass(struct try *try, enum ibmock_flow flow, uint32_t total, uint32_t *done,
			uint32_t *attempt)
{
	struct ibmock_run run = { flow, *done, total - *done, *attempt };
	struct ibmock_fate fate;

	if (unlikely(!run.count))
		return true;
	if (unlikely(try->qp->route.plan)) {
		fate = (struct ibmock_fate){ 0 };
		run.count = ibmock_inject_packets(try->qp, try->work, &run, &fate);
	}
	if (likely(run.count))
		account(try, run, IBMOCK_ARRIVED);
	*done += run.count;
	if (likely(*done == total))
		return true;

	*attempt = run.count ? 0 : *attempt;
	run = (struct ibmock_run){ flow, *done, 1, *attempt };
	if (fate.drop)
		return lose(try, run, fate.lasting);
	if (fate.rnr) {
		account(try, run, IBMOCK_ARRIVED);
		++*attempt;
		return not_ready(try, try->qp->attr.min_rnr_timer, true);
	}
	if (befall(try, run, &fate)) {
		account(try, run, IBMOCK_ARRIVED);
		*attempt = ++*done < total ? 0 : *attempt;
	}
	return false;
}

COLD static void apply_flips(const struct try *try, const struct iovec *list, uint64_t from, uint64_t to)
{
	const struct ibmock_damage *damage = &try->progress->damage;

	for (uint32_t i = 0; i < damage->flip_count; i++) {
		uint64_t at = damage->flips[i] / 8;
		uint8_t byte;

		if (at < from || at >= to)
			continue;
		ibmock_iov_gather(&byte, list, at, 1);
		byte ^= 1 << damage->flips[i] % 8;
		ibmock_iov_scatter(list, at, &byte, 1);
	}
}

COLD static enum ibmock_wait respond_corrupted(struct try *try, struct ibmock_delivery *delivery)
{
	uint32_t from = *delivery->placed;
	struct iovec copy[2] = { [1] = { NULL, try->work->length } };
	enum ibmock_wait wait;

	if (try->work->op->answered) {
		wait = ibmock_respond(delivery);
		apply_flips(try, delivery->local, from, *delivery->placed);
		return wait;
	}
	copy[1].iov_base = malloc(copy[1].iov_len);
	if (!copy[1].iov_base)
		return IBMOCK_WAIT_BUSY;
	ibmock_iov_gather(copy[1].iov_base, delivery->local, 0, copy[1].iov_len);
	apply_flips(try, &copy[1], 0, copy[1].iov_len);
	delivery->local = &copy[1];
	delivery->local_count = 1;
	wait = ibmock_respond(delivery);
	delivery->local = NULL;
	free(copy[1].iov_base);
	return wait;
}

COLD static bool refused(struct try *try, const struct ibmock_delivery *delivery, enum ibmock_wait wait)
{
	if (wait == IBMOCK_WAIT_BUSY)
		return pause_for(try, wait, LONGEST_PAUSE_NS);
	if (wait == IBMOCK_WAIT_RNR)
		return not_ready(try, delivery->rnr_timer, false);
	if (wait == IBMOCK_WAIT_PSN)
		nak(try, 0, NAK_SEQUENCE);
	if (wait && try->progress->retries)
		account(try, (struct ibmock_run){ IBMOCK_FLOW_DATA, 0, 1, try->progress->retries },
			IBMOCK_UNHEARD);
	if (wait)
		return unanswered(try, wait, true);
	nak(try, 0, ibmock_errors[delivery->error].nak);
	if (try->reliable)
		return fail(try, delivery->error);
	ibmock_warn("QP %u: QP %u discards a %s: %s", try->qp->ibv.qp_num, try->qp->route.qpn,
		    try->work->op->name, ibmock_reason());
	ibmock_qp_count(try->qp, IBMOCK_UNDELIVERED, 1);
	try->progress->finished = true;
	return false;
}

/* Has the responder place the bytes from *placed to end, and with whole finish with the request. */
static inline bool deliver(struct try *try, uint32_t *placed, uint32_t end, bool whole)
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
	wait = unlikely(progress->damage.flip_count) ? respond_corrupted(try, &delivery)
						     : ibmock_respond(&delivery);
	if (unlikely(wait || delivery.error))
		return refused(try, &delivery, wait);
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
	uint32_t end = bytes_before(try, kind == IBMOCK_OP_READ ? progress->answered : progress->sent);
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
		wait_until(try, IBMOCK_WAIT_DELAY, now_ns() + progress->damage.scatter_us * NS_PER_US);
	}
	return false;
}

static inline bool deliver_request(struct try *try)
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
	progress->delivered = true;
	return true;
}

static inline bool take_answer(struct try *try)
{
	struct ibmock_progress *progress = try->progress;
	struct ibmock_work *work = try->work;

	if (!pass(try, work->op->answered ? IBMOCK_FLOW_RESPONSE : IBMOCK_FLOW_ACK, work->replies,
		  &progress->answered, &progress->reply_attempt))
		return false;
	if (work->op->kind == IBMOCK_OP_ATOMIC) {
		ibmock_iov_scatter(try->local + 1, 0, &progress->result, sizeof(progress->result));
		if (unlikely(progress->damage.flip_count))
			apply_flips(try, try->local + 1, 0, work->length);
	}
	return work->op->kind != IBMOCK_OP_READ || progress->placed == work->length ||
	       deliver(try, &progress->placed, work->length, false);
}

static inline void attempt(struct try *try, const struct ibmock_address *address, uint32_t qpn)
{
	struct ibmock_progress *progress = try->progress;
	struct ibmock_work *work = try->work;
	enum ibmock_wait blocked = ibmock_route_find(try->qp, address, qpn);
	bool repeats = progress->delivered && progress->sent < work->packets;

	if (unlikely(blocked)) {
		account(try,
			(struct ibmock_run){ IBMOCK_FLOW_DATA, min_u64(progress->sent, work->packets - 1), 1,
					     progress->retries },
			IBMOCK_UNHEARD);
		unanswered(try, blocked, true);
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
			fail(try, IBMOCK_ERR_BIND);
	} else if ((window = ibmock_mw_invalidable(ibmock_home, work->imm, try->qp->shared, false))) {
		ibmock_key_kill(window);
	} else {
		fail(try, IBMOCK_ERR_BIND);
	}
}

COLD static bool too_long(struct try *try, uint32_t most)
{
	return fail(try,
		    ibmock_because(IBMOCK_ERR_LOCAL_LENGTH, "it has %lu bytes, and %s %u", try->work->length,
				   try->work->op->kind == IBMOCK_OP_ATOMIC ? "must have" : "the limit is",
				   most));
}

COLD static bool consult_rules(struct try *try)
{
	struct ibmock_progress *progress = try->progress;

	progress->status = ibmock_inject_error(try->qp, try->work);
	if (progress->status)
		return fail(try, IBMOCK_ERR_INJECTED);
	ibmock_inject_completion(try->qp, try->work, false, &progress->damage.send_hold);
	if (try->work->op->receives)
		ibmock_inject_completion(try->qp, try->work, true, &progress->damage.recv_hold);
	return true;
}

/* Checks the request, and gives it its place in the QP's flows. */
static inline bool start(struct try *try)
{
	struct ibmock_work *work = try->work;
	struct ibmock_qp *qp = try->qp;
	enum ibmock_op_kind kind = work->op->kind;
	uint32_t most = kind == IBMOCK_OP_SEND ? qp->max_send_size : qp->hca->profile->max_rdma_size;
	uint32_t packets = work->length ? ((work->length - 1) >> qp->mtu_shift) + 1 : 1;

	try->progress->started = true;
	work->index = qp->next_index++;
	if (unlikely(kind == IBMOCK_OP_LOCAL)) {
		run_local(try);
		return false;
	}
	if (unlikely(kind == IBMOCK_OP_ATOMIC ? work->length != 8 : work->length > most))
		return too_long(try, kind == IBMOCK_OP_ATOMIC ? 8 : most);
	if (unlikely(work->op->answered && !qp->attr.max_rd_atomic))
		return fail(try, ibmock_because(IBMOCK_ERR_LOCAL_OPERATION, "max_rd_atomic of the QP is 0"));
	work->packets = work->op->answered ? 1 : packets;
	work->replies = work->op->answered ? packets : 1;
	work->psn = qp->psn;
	work->seq = qp->next_seq;
	work->reply_seq = qp->next_reply_seq;
	qp->psn = (qp->psn + packets) & IBMOCK_PSN_MASK;
	qp->next_seq += work->packets;
	qp->next_reply_seq += work->replies;
	ibmock_route_find(qp, work->address, work->dest_qpn);
	return likely(!qp->route.plan) || consult_rules(try);
}

static bool is_due(struct try *try)
{
	struct ibmock_progress *progress = try->progress;

	if (now_ns() < progress->due_ns)
		return false;
	progress->due_ns = 0;
	progress->overtakers = 0;
	if (progress->timing_out) {
		progress->timing_out = false;
		ibmock_qp_count(try->qp, IBMOCK_TIMEOUTS, 1);
		retry(try);
	}
	return true;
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
			if (!is_due(&try))
				return false;
			continue;
		}
		/* The buffers are looked up at each try, since hardware reads them as late. */
		try.count = ibmock_request_buffers(qp, work, try.local + 1);
		if (unlikely(try.count < 0))
			fail(&try, IBMOCK_ERR_LOCAL_PROTECTION);
		else if (unlikely(work->address->device == IBMOCK_MULTICAST) && qp->transport == IBMOCK_UD)
			attempt_multicast(&try);
		else
			attempt(&try, work->address, work->dest_qpn);
	}
	return true;
}
