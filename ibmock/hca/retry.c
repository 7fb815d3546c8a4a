// SPDX-License-Identifier: BSD-3-Clause
/* What the requester does when a request does not get through: its timers and retry counts. */
#include "hca/try.h"

#define INFINITE_RNR_RETRY 7
#define SHORTEST_PAUSE_NS 500
#define LONGEST_PAUSE_NS (10 * NS_PER_MS)
/* An unreliable message is dropped if its receiver has been stopped, with no room, for this long. */
#define STOPPED_NS NS_PER_S

static uint64_t scaled(uint64_t ns)
{
	return (uint64_t)((double)ns * ibmock_config.time_scale);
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

static bool run_out(struct try *try, enum ibmock_error error, bool by_rule)
{
	if (by_rule && try->progress->reason)
		ibmock_reason_set("%s; the rule is: %s", ibmock_reason(), try->progress->reason);
	return try_fail(try, error);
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
	return run_out(try, qp->transport == IBMOCK_SRD ? IBMOCK_ERR_UNRESPONSIVE : IBMOCK_ERR_RETRIES,
		       progress->wait == IBMOCK_WAIT_LOSS);
}

bool ibmock_try_unanswered(struct try *try, enum ibmock_wait why, bool lasting)
{
	struct ibmock_progress *progress = try->progress;
	const struct ibv_qp_attr *attr = &try->qp->attr;

	if (!try->reliable)
		return give_up(try, why);
	if (try->qp->transport == IBMOCK_SRD &&
	    !(BIT(why) & (BIT(IBMOCK_WAIT_LOSS) | BIT(IBMOCK_WAIT_OWN_PORT) | BIT(IBMOCK_WAIT_PEER_PORT)))) {
		ibmock_route_explain(try->qp, why);
		return try_fail(try, IBMOCK_ERR_NO_DESTINATION);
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
	return try_wait(try, why, attr->timeout ? now_ns() + scaled(4096ULL << attr->timeout) : NEVER);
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
	return try_wait(try, wait,
			now + min_u64(SHORTEST_PAUSE_NS + (now - progress->stalled_ns) / 4, longest_ns));
}

bool ibmock_try_not_ready(struct try *try, uint8_t timer, bool forced)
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
		if (progress->refused)
			try_account(try, (struct ibmock_run){ IBMOCK_FLOW_DATA, 0, 1, 1 }, IBMOCK_ARRIVED);
		progress->refused = !forced;
		ibmock_qp_count(try->qp, IBMOCK_RNR_NAKS, 1);
		try_nak(try, 0, IBMOCK_NAK_RNR | timer);
		if (progress->rnr_tries++ >= most && most != INFINITE_RNR_RETRY)
			return run_out(
				try,
				ibmock_because(IBMOCK_ERR_RNR_RETRIES, "QP %u %s in %u tries",
					       try->qp->route.qpn,
					       forced ? "was made to refuse it" : "had no receive posted",
					       progress->rnr_tries),
				forced);
	}
	return probes ? pause_for(try, IBMOCK_WAIT_RNR, max_u64(wait_ns, NS_PER_MS))
		      : try_wait(try, IBMOCK_WAIT_RNR, now_ns() + wait_ns);
}

bool ibmock_try_refused(struct try *try, const struct ibmock_delivery *delivery, enum ibmock_wait wait)
{
	if (wait == IBMOCK_WAIT_BUSY)
		return pause_for(try, wait, LONGEST_PAUSE_NS);
	if (wait == IBMOCK_WAIT_RNR)
		return ibmock_try_not_ready(try, delivery->rnr_timer, false);
	if (wait == IBMOCK_WAIT_PSN)
		try_nak(try, 0, IBMOCK_NAK_SEQUENCE);
	if (wait && try->progress->retries)
		try_account(try, (struct ibmock_run){ IBMOCK_FLOW_DATA, 0, 1, try->progress->retries },
			    IBMOCK_UNHEARD);
	if (wait)
		return ibmock_try_unanswered(try, wait, true);
	try_nak(try, 0, ibmock_errors[delivery->error].nak);
	if (try->reliable)
		return try_fail(try, delivery->error);
	ibmock_warn("QP %u: QP %u discards a %s: %s", try->qp->ibv.qp_num, try->qp->route.qpn,
		    try->work->op->name, ibmock_reason());
	ibmock_qp_count(try->qp, IBMOCK_UNDELIVERED, 1);
	try->progress->finished = true;
	return false;
}

bool ibmock_try_due(struct try *try)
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
