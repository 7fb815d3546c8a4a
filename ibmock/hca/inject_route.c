/* SPDX-License-Identifier: BSD-3-Clause */
/* What the rules of a route do to packets and completions. */
#include "fault/schedule.h"
#include "hca/inject_plan.h"

/* Rules look this far ahead at a time, so that one which stops at every packet wastes little of the others'
 * work. */
#define LOOKAHEAD 64
#define SHORTEST_SCATTERED 16 /* bytes; a word lands in one piece */

/* Whether the action can do anything to this packet of the message. */
static bool bites(const struct link *link, enum ibmock_site site, const struct ibmock_work *work,
		  uint32_t packet)
{
	/* A request that goes again only to ask for its answer is not executed again. */
	bool fresh = !work->progress->delivered;

	switch (link->action) {
	case IBMOCK_DO_RNR:
		/* A write takes its receive with its last packet. */
		return fresh && work->op->receives &&
		       packet == (work->op->kind == IBMOCK_OP_SEND ? 0 : work->packets - 1);
	case IBMOCK_DO_CORRUPT:
		return work->length && (work->op->answered ? site == IBMOCK_AT_RESPONSE : fresh);
	case IBMOCK_DO_REORDER:
		return fresh && !work->progress->member;
	case IBMOCK_DO_SCATTER:
		return fresh && work->op->kind == IBMOCK_OP_WRITE && work->length >= SHORTEST_SCATTERED &&
		       !packet;
	default:
		return true;
	}
}

static struct ibmock_hold hold_of(const struct ibmock_rule *rule, uint64_t ns)
{
	bool reorder = rule->action == IBMOCK_DO_REORDER;

	return (struct ibmock_hold){ .delay_us = ns / NS_PER_US,
				     .window = reorder ? rule_or(rule, WINDOW, IBMOCK_DEFAULT_WINDOW) : 0,
				     .illegal = rule_get(rule, ILLEGAL) };
}

/* Returns whether the packet is gone, so that no later rule meets it. */
static bool add_to_fate(struct ibmock_fate *fate, const struct ibmock_rule *rule, uint64_t value)
{
	fate->cause = rule;
	switch (rule->action) {
	case IBMOCK_DO_DROP:
		fate->lasting = ibmock_rule_lasts(rule);
		return fate->drop = true;
	case IBMOCK_DO_RNR:
		return fate->rnr = true;
	case IBMOCK_DO_DELAY:
		fate->delay_ns = value;
		break;
	case IBMOCK_DO_CORRUPT:
		fate->corrupt = true;
		fate->bit = value;
		break;
	case IBMOCK_DO_DUPLICATE:
		fate->duplicate = true;
		break;
	case IBMOCK_DO_REORDER:
		fate->reorder = hold_of(rule, value);
		break;
	default:
		fate->scatter_us = value / NS_PER_US;
	}
	return false;
}

/* Each action strikes a packet at most once, and one that is delayed is not reordered as well. */
static bool decide_packet(const struct ibmock_scene *scene, struct ibmock_spot spot, struct ibmock_fate *fate)
{
	uint32_t done = 0;
	uint64_t value;

	for (struct link *link = scene->qp->route.plan->link; link < end_of(scene->qp->route.plan); link++) {
		if ((done & BIT(link->action)) || !applies(link, spot.site, scene->work) ||
		    !bites(link, spot.site, scene->work, scene->packet) ||
		    !ibmock_inject_strikes(&link->judge, spot, scene, &value))
			continue;
		done |= BIT(link->action) | (link->action == IBMOCK_DO_DELAY ? BIT(IBMOCK_DO_REORDER) : 0);
		if (add_to_fate(fate, &link->judge.entry->rule, value))
			break;
	}
	return done;
}

/* How many of the run's first count packets pass untouched. */
static uint32_t decide_run(struct ibmock_qp *qp, const struct ibmock_work *work, const struct ibmock_run *run,
			   uint32_t count, struct ibmock_fate *fate)
{
	enum ibmock_site site = (enum ibmock_site)run->flow;
	uint64_t first = (site == IBMOCK_AT_DATA ? work->seq : work->reply_seq) + run->first;

	if (!(qp->route.plan->sites & BIT(site)))
		return count;
	for (uint32_t at = 0; at < count;) {
		struct ibmock_spot spot = { site, at ? 0 : run->attempt, first + at };
		uint64_t span = min_u64(count - at, LOOKAHEAD), clear = span;

		for (struct link *link = qp->route.plan->link; link < end_of(qp->route.plan); link++)
			if (applies(link, site, work))
				clear = ibmock_judge_skip(&link->judge, spot, clear) - spot.seq;
		at += clear;
		if (clear == span)
			continue;

		struct ibmock_scene scene = { (int)qp->hca->index, qp, work, run, run->first + at };

		if (decide_packet(&scene, (struct ibmock_spot){ site, at ? 0 : run->attempt, first + at },
				  fate))
			return at;
		at++;
	}
	return count;
}

/* Cuts the run short where a rule is to start. A port-down or an event starts when the next packet comes. */
static uint32_t until_next_start(struct ibmock_plan *plan, uint32_t count)
{
	for (struct link *link = plan->link; link < end_of(plan); link++) {
		struct ibmock_entry *entry = link->judge.entry;
		uint64_t left = link->counts ? ibmock_schedule_packets_left(entry) : NEVER;

		if (!left && ibmock_rule_scheduled(&entry->rule)) {
			ibmock_flap_begin(entry, link->home);
			ibmock_inject_events_soon(1);
			return 0;
		}
		count = left ? min_u64(count, left) : count;
	}
	return count;
}

static void count_packets(struct ibmock_plan *plan, uint32_t packets)
{
	plan->counts = false;
	for (struct link *link = plan->link; link < end_of(plan); link++) {
		struct ibmock_entry *entry = link->judge.entry;
		uint64_t unopened = 0;

		if (!link->counts)
			continue;
		atomic_fetch_add_explicit(&entry->packets, packets, memory_order_relaxed);
		if (!ibmock_rule_scheduled(&entry->rule) && !ibmock_schedule_packets_left(entry))
			atomic_compare_exchange_strong(&entry->opened_ns, &unopened, now_ns());
		link->counts = ibmock_schedule_counts(entry);
		plan->counts |= link->counts;
	}
}

uint32_t ibmock_inject_packets(struct ibmock_qp *qp, const struct ibmock_work *work,
			       const struct ibmock_run *run, struct ibmock_fate *fate)
{
	struct ibmock_plan *plan = qp->route.plan;
	uint32_t count, passed;

	if (!plan->counts || run->flow == IBMOCK_FLOW_ACK)
		return decide_run(qp, work, run, run->count, fate);
	count = until_next_start(plan, run->count);
	if (!count)
		return 0;
	passed = decide_run(qp, work, run, count, fate);
	count_packets(plan, passed + (passed < count) - !!run->attempt);
	return passed;
}

/* The first error rule, or else the first other rule, that strikes one of the request's completions. */
static const struct ibmock_rule *decide_work(struct ibmock_qp *qp, const struct ibmock_work *work,
					     enum ibmock_site site, bool error, uint64_t *value)
{
	struct ibmock_scene scene = { (int)qp->hca->index, qp, work, NULL, 0 };
	struct ibmock_spot spot = { site, 0, work->index };

	if (!(qp->route.plan->sites & BIT(site)) || (site == IBMOCK_AT_RECV && !work->op->receives))
		return NULL;
	for (struct link *link = qp->route.plan->link; link < end_of(qp->route.plan); link++)
		if ((link->action == IBMOCK_DO_ERROR) == error && applies(link, site, work) &&
		    ibmock_judge_skip(&link->judge, spot, 1) == spot.seq &&
		    ibmock_inject_strikes(&link->judge, spot, &scene, value))
			return &link->judge.entry->rule;
	return NULL;
}

/* The error that a responder finds when a completion at the site has this status, if there is one. */
static enum ibmock_error responder_error(enum ibmock_site site, enum ibv_wc_status status)
{
	for (enum ibmock_error error = IBMOCK_ERR_INVALID_REQUEST; error <= IBMOCK_ERR_RECV_ACCESS; error++)
		if (status == (site == IBMOCK_AT_SEND ? ibmock_errors[error].requester
						      : ibmock_errors[error].responder))
			return error;
	return IBMOCK_OK;
}

enum ibv_wc_status ibmock_inject_request(struct ibmock_qp *qp, const struct ibmock_work *work)
{
	struct ibmock_damage *damage = &work->progress->damage;
	const struct ibmock_rule *rule;
	char text[IBMOCK_RULE_SIZE];
	uint64_t value;

	for (enum ibmock_site site = IBMOCK_AT_SEND; site <= IBMOCK_AT_RECV; site++) {
		rule = decide_work(qp, work, site, true, &value);
		if (!rule)
			continue;
		damage->refusal = responder_error(site, rule_word(rule, STATUS)->value);
		ibmock_rule_print(text, rule);
		if (damage->refusal) {
			damage->refuser = strdup(text);
			return IBV_WC_SUCCESS;
		}
		return ibmock_because(rule_word(rule, STATUS)->value, "the rule '%s' failed it", text);
	}
	if (work->flags & IBV_SEND_SIGNALED && (rule = decide_work(qp, work, IBMOCK_AT_SEND, false, &value)))
		damage->send_hold = hold_of(rule, value);
	if ((rule = decide_work(qp, work, IBMOCK_AT_RECV, false, &value)))
		damage->recv_hold = hold_of(rule, value);
	return IBV_WC_SUCCESS;
}
