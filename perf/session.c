/* SPDX-License-Identifier: BSD-3-Clause */
/* Both ends run this same sequence of exchanges; the client sets each round's goal. */
#include "perf/session.h"

#include "perf/drive.h"
#include "perf/lanes.h"
#include "perf/link.h"
#include "perf/rings.h"
#include "perf/verify.h"

#include <sys/param.h>

#define WARMUP_S 0.1
#define NO_LIMIT (UINT64_C(1) << 62)

/* A run that is bounded by time looks at the clock between rounds of about this length. */
#define ROUND_S 0.1
#define ROUND_GROWTH 8

struct session {
	struct perf_flow *flow;
	size_t memory_size;
	bool connected, lost, measuring;
	uint64_t round_size; /* of the last round, and how long it took */
	double round_s;
};

static void note_connection(struct session *session)
{
	struct perf_flow *flow = session->flow;
	json_t *lanes = perf_lanes_in_use(flow);
	const char *main_lane = json_string_value(json_array_get(lanes, 0));

	perf_json_unite(flow->transports, lanes);
	if (session->lost) {
		flow->reconnects++;
		if (flow->report)
			perf_report_reconnect(flow->report, flow->index, main_lane ? main_lane : "?");
	} else {
		perf_lanes_mark_tried(flow, main_lane);
	}
	json_decref(lanes);
	if (!flow->meter.origin.ticks)
		perf_meter_open(&flow->meter);
	session->connected = true;
	flow->activity = flow->options->idle_responder
				 ? "with -o, which needs a transport with native operations"
				 : "in the test";
}

static bool connect_flow(struct session *session)
{
	struct perf_flow *flow = session->flow;
	char device[PERF_DEVICE_NAME];

	flow->done = flow->posted = flow->retired = flow->position;
	/* Messages are never confirmed: that a send has completed says nothing about its receive. */
	flow->confirmed = perf_test_is_message(flow->options->test) ? 0 : flow->position;
	if (session->lost && !perf_lanes_choose(flow, device))
		return false;
	if (perf_link_open(flow, session->lost ? device : NULL, session->memory_size) &&
	    flow->options->validate) {
		perf_verify_open(flow);
		flow->link.primed = true;
	}
	flow->steps += !session->lost;
	if (!perf_flow_exchange(flow, perf_link_address(flow), false))
		return false;
	perf_link_connect(flow, flow->reply);
	if (!perf_flow_exchange(flow, json_object(), true))
		return false;
	note_connection(session);
	return true;
}

/* Tells the peer how far this end got, and hears the same. */
static bool compare_notes(struct perf_flow *flow, bool progress)
{
	return perf_flow_exchange(flow,
				  json_pack("{sI sI sI so}", "done", (json_int_t)flow->done, "posted",
					    (json_int_t)flow->posted, "confirmed",
					    (json_int_t)flow->confirmed, "refusal",
					    perf_json_text(flow->refusal.text)),
				  progress);
}

/* After compare_notes(), with nothing in flight: checks the memory, and moves on to where the work ended. */
static void take_stock(struct perf_flow *flow)
{
	bool judge = flow->options->test->pattern == PERF_STREAM ? flow->server : flow->client;

	if (flow->link.primed)
		perf_verify_at_rest(flow, perf_json_number(flow->reply, "posted"),
				    perf_json_number(flow->reply, "confirmed"));
	flow->position = judge ? flow->done : perf_json_number(flow->reply, "done");
}

static void disconnect_flow(struct session *session)
{
	struct perf_flow *flow = session->flow;

	flow->activity = "since the connection was lost: no lane works";
	perf_link_silence(flow);
	compare_notes(flow, false);
	if (perf_flow_failed(flow))
		return;
	if (!*flow->refusal.text)
		perf_why_set(&flow->refusal, "%s", perf_json_string(flow->reply, "refusal"));
	take_stock(flow);
	perf_link_close(flow);
	*flow->stop &= ~(unsigned int)PERF_STOP_CUT;
	session->connected = false;
	session->lost = true;
}

/* Threads start to measure together, or the sum of their rates would mean nothing. */
static void end_warmup(struct perf_flow *flow)
{
	flow->measured_from = flow->position;
	for (--*flow->warming; *flow->warming && perf_flow_running(flow); flow->steps++)
		ucp_worker_progress(flow->link.worker);
}

static uint64_t choose_goal(struct session *session)
{
	struct perf_flow *flow = session->flow;
	const struct perf_options *options = flow->options;
	double left_s = options->duration_s, fits;
	uint64_t limit;

	if (flow->position < flow->goal)
		return flow->goal;
	if (flow->measured_from == PERF_UNSET) {
		if (flow->position < options->warmup &&
		    (!flow->position || perf_seconds() < flow->meter.origin.seconds + WARMUP_S))
			return MIN(2 * flow->position + 1, options->warmup);
		end_warmup(flow);
	}
	limit = options->iterations ? flow->measured_from + options->iterations : NO_LIMIT;
	if (options->duration_s == 0)
		return limit;
	if (session->measuring)
		left_s -= perf_seconds() - flow->meter.start.seconds;
	if (left_s <= 0)
		return flow->position;
	fits = (double)session->round_size *
	       MIN(MIN(left_s, ROUND_S) / MAX(session->round_s, 1e-9), ROUND_GROWTH);
	return MIN(flow->position + (uint64_t)fits + 1, limit);
}

static bool agree_on_goal(struct session *session)
{
	struct perf_flow *flow = session->flow;
	bool agreed;

	if (flow->client)
		flow->goal = choose_goal(session);
	agreed = perf_flow_exchange(flow,
				    json_pack("{sI sI}", "goal", (json_int_t)flow->goal, "measured_from",
					      (json_int_t)flow->measured_from),
				    true);
	if (!flow->client) {
		flow->goal = perf_json_number(flow->reply, "goal");
		flow->measured_from = perf_json_number(flow->reply, "measured_from");
	}
	return agreed;
}

static bool run_round(struct session *session)
{
	struct perf_flow *flow = session->flow;
	double begin = perf_seconds();
	bool whole;

	if (!session->measuring && flow->measured_from != PERF_UNSET) {
		session->measuring = true;
		perf_meter_start(&flow->meter);
	}
	perf_drive_round(flow);
	perf_meter_stop(&flow->meter);
	session->round_size = flow->goal - flow->position;
	session->round_s = perf_seconds() - begin;
	whole = compare_notes(flow, !(flow->options->idle_responder && perf_drive_is_passive(flow)));
	/* A damaged tag matches no receive, so at first it looks like a hang. */
	if (flow->options->validate && flow->op->check_strays)
		flow->op->check_strays(flow, whole);
	if (whole)
		take_stock(flow);
	return whole;
}

/* Neither end may see the other go, or UCX would report an error. */
static void close_flow(struct perf_flow *flow)
{
	flow->activity = "while closing";
	flow->link.closing = true;
	perf_flow_exchange(flow, json_object(), false);
	if (perf_flow_failed(flow))
		return;
	*flow->stop &= ~(unsigned int)PERF_STOP_CUT;
	perf_link_silence(flow);
	perf_link_close(flow);
}

void perf_session_run(struct perf_flow *flow)
{
	struct session session = { .flow = flow, .memory_size = perf_rings_init(flow) };

	while (!perf_flow_failed(flow) && !*flow->refusal.text) {
		if ((session.connected || connect_flow(&session)) && agree_on_goal(&session)) {
			if (flow->position >= flow->goal) {
				close_flow(flow);
				break;
			}
			if (run_round(&session))
				continue;
		}
		if (!perf_flow_failed(flow))
			disconnect_flow(&session);
	}
	if (flow->client && flow->measured_from == PERF_UNSET)
		--*flow->warming;
	if (!perf_flow_failed(flow))
		perf_rings_fini(flow);
}
