/* SPDX-License-Identifier: BSD-3-Clause */
/* How a flow waits, keeps step with its peer, and stops. */
#include "perf/flow.h"

#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <stdarg.h>

/* Calls to UCX between two looks at the side channel, which cost a system call each. A long wait has more. */
#define LEAST_BURST 128
#define MOST_BURST 8192

static bool arm(struct perf_flow *flow)
{
	ucs_status_t status = ucp_worker_arm(flow->link.worker);

	if (status != UCS_OK && status != UCS_ERR_BUSY)
		perf_flow_error(flow, status, "arming the worker");
	return status == UCS_OK;
}

/*
 * Sleep comes in stages, with the caller's condition checked between them, for two reasons. Verbs
 * raise no event for a completion that came just before the arming, and ucp_worker_arm() does not look
 * for one. And ucp_worker_progress() can complete a request, and still return 0.
 */
void perf_flow_progress_or_sleep(struct perf_flow *flow, enum perf_idle *idle)
{
	struct pollfd events = { .fd = flow->link.event_fd, .events = POLLIN };

	if (*idle == PERF_IDLE_SURE) {
		/* The time limit serves to notice a stop. Progress here would hide a lost wake-up. */
		while (perf_flow_running(flow) && poll(&events, 1, 20) <= 0)
			continue;
		*idle = PERF_IDLE_NOT;
	}
	if (ucp_worker_progress(flow->link.worker))
		*idle = PERF_IDLE_NOT;
	else if (*idle == PERF_IDLE_ARMED || arm(flow))
		++*idle;
}

void perf_slot_complete(struct perf_slot *slot, ucs_status_t status, const char *what)
{
	slot->busy = false;
	slot->arrived = status == UCS_OK;
	if (status != UCS_OK)
		perf_flow_error(slot->flow, status, what);
}

void perf_slot_received(struct perf_slot *slot, ucs_status_t status, size_t length)
{
	if (status == UCS_ERR_MESSAGE_TRUNCATED)
		perf_flow_wrong(slot->flow, slot->seq, "expected %zu bytes, but more came",
				slot->buffer.size);
	else if (status == UCS_OK && length != slot->buffer.size)
		perf_flow_wrong(slot->flow, slot->seq, "expected %zu bytes, but %zu came", slot->buffer.size,
				length);
	perf_slot_complete(slot, status, "a receive");
}

bool perf_flow_flush(struct perf_flow *flow)
{
	ucs_status_ptr_t request;
	ucs_status_t status;

	if (!perf_flow_running(flow))
		return false;
	request = ucp_ep_flush_nbx(flow->link.ep, &(ucp_request_param_t){ 0 });
	status = UCS_PTR_STATUS(request);
	if (UCS_PTR_IS_PTR(request)) {
		perf_flow_wait_while(flow, (status = ucp_request_check_status(request)) == UCS_INPROGRESS);
		ucp_request_free(request);
	}
	return perf_flow_running(flow) && (status == UCS_OK || perf_flow_error(flow, status, "a flush"));
}

/* The peer may need this end to acknowledge, to resend, or to carry out emulated puts and atomics. */
static void serve_peer(struct perf_flow *flow, unsigned int burst)
{
	unsigned int events = 0;

	for (unsigned int i = 0; i < burst; i++)
		events += ucp_worker_progress(flow->link.worker);
	if (events)
		return;
	if (!flow->options->sleep) {
		sched_yield();
	} else if (arm(flow)) {
		struct pollfd sources[] = { { flow->link.event_fd, POLLIN, 0 },
					    { flow->control->fd, POLLIN, 0 } };

		poll(sources, PERF_COUNT(sources), 10);
	}
}

bool perf_flow_exchange(struct perf_flow *flow, json_t *message, bool progress)
{
	bool cut = *flow->stop & PERF_STOP_CUT;

	json_object_set_new(message, "cut", json_integer(cut));
	perf_control_send(flow->control, perf_flow_channel(flow), message);
	json_decref(flow->reply);
	flow->reply = NULL;
	for (unsigned int burst = LEAST_BURST; !perf_flow_failed(flow);
	     burst += burst < MOST_BURST && !flow->options->sleep ? LEAST_BURST : 0) {
		bool serving = progress && flow->link.worker && perf_flow_running(flow);

		flow->reply = perf_control_take(flow->control, perf_flow_channel(flow), serving ? 0 : 1);
		if (flow->reply)
			break;
		if (serving)
			serve_peer(flow, burst);
	}
	if (perf_json_number(flow->reply, "cut")) {
		cut = true;
		*flow->stop |= PERF_STOP_CUT;
	}
	return !cut && !perf_flow_failed(flow);
}

static void locate(const struct perf_flow *flow, uint64_t seq, struct perf_why *where)
{
	if (seq < flow->measured_from)
		perf_why_set(where, "warm-up iteration %" PRIu64, seq);
	else
		perf_why_set(where, "iteration %" PRIu64, seq - flow->measured_from);
	if (flow->options->threads > 1)
		perf_why_prefix(where, "thread %u", flow->index);
}

bool perf_flow_error(struct perf_flow *flow, ucs_status_t status, const char *what)
{
	static const char *const advice[] = { [PERF_RECOVER_PEER] = " with error handling (-e)",
					      [PERF_RECOVER_FAILOVER] = " with -efailover; use -e",
					      [PERF_RECOVER_NONE] = "" };
	bool first = !flow->position && flow->posted <= 1 && !flow->reconnects;
	bool lane = status != UCS_ERR_INVALID_PARAM && status != UCS_ERR_NO_MEMORY;
	struct perf_why where;

	if (flow->link.closing || !perf_flow_running(flow))
		return false;
	/* UCX cancels an operation for which it has no protocol, so that shows on the very first one. */
	if (first && (status == UCS_ERR_UNSUPPORTED || (status == UCS_ERR_CANCELED && flow->posted)))
		return perf_flow_refuse(flow, "UCX has no protocol for it on these transports%s",
					advice[flow->options->recovery]);
	if (lane && flow->options->recovery == PERF_RECOVER_PEER) {
		perf_control_cut(flow->control, perf_flow_channel(flow));
		return false;
	}
	locate(flow, perf_meter_done(&flow->meter), &where);
	perf_control_fail(flow->control, PERF_TRANSPORT, "%s: %s failed: %s%s", where.text, what,
			  ucs_status_string(status), lane ? "; -e reconnects after a lane has failed" : "");
	return false;
}

bool perf_flow_wrong(struct perf_flow *flow, uint64_t seq, const char *format, ...)
{
	bool echo = flow->options->test->pattern == PERF_PINGPONG && !flow->server;
	struct perf_why where, what;
	va_list args;

	va_start(args, format);
	vsnprintf(what.text, sizeof(what.text), format, args);
	va_end(args);
	locate(flow, seq, &where);
	perf_control_fail(flow->control, PERF_WRONG_DATA, "wrong data: %s%s: %s (seed %" PRIu64 ")",
			  where.text, echo ? ", in the echo" : "", what.text, flow->seed);
	return false;
}

/* Cuts the connection, so that both ends take it down and learn the reason on the way. */
bool perf_flow_refuse(struct perf_flow *flow, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(flow->refusal.text, sizeof(flow->refusal.text), format, args);
	va_end(args);
	perf_control_cut(flow->control, perf_flow_channel(flow));
	return false;
}
