/* SPDX-License-Identifier: BSD-3-Clause */
/* The rules that can touch a QP's traffic, and what they do to its packets and completions. */
#include <stdlib.h>

#include "fault/schedule.h"
#include "hca/injector.h"

/* Rules look this far ahead at a time, so that one which stops at every packet wastes little of the others'
 * work. */
#define LOOKAHEAD 64
#define SHORTEST_SCATTERED 16 /* bytes; a word lands in one piece */

_Static_assert((int)IBMOCK_FLOW_DATA == IBMOCK_AT_DATA && (int)IBMOCK_FLOW_ACK == IBMOCK_AT_ACK &&
		       (int)IBMOCK_FLOW_RESPONSE == IBMOCK_AT_RESPONSE,
	       "a flow is a site");
_Static_assert(IBMOCK_RC == 0 && IBMOCK_UC == 1 && IBMOCK_UD == 2 && IBMOCK_SRD == 3, "as the words of qp=");
_Static_assert(IBMOCK_OP_SEND == 0 && IBMOCK_OP_WRITE == 1 && IBMOCK_OP_READ == 2 && IBMOCK_OP_ATOMIC == 3,
	       "as the words of op=");

/* One rule on one route. */
struct link {
	uint32_t sites; /* may be none, for a rule that only counts packets */
	uint32_t ops;
	uint64_t sizes;
	enum ibmock_action action;
	bool counts;
	struct ibmock_home *home;
	struct ibmock_judge judge;
};

struct ibmock_plan {
	uint32_t sites;
	uint32_t count, room;
	bool counts;
	struct link link[]; /* in the order of the actions */
};

#define AT(site) BIT(IBMOCK_AT_##site)

/* The sites at which the action means something on this transport. */
static uint32_t possible_sites(const struct ibmock_rule *rule, enum ibmock_transport transport)
{
	bool reliable = transport == IBMOCK_RC || transport == IBMOCK_SRD;
	uint32_t sites = AT(DATA) | AT(SEND) | AT(RECV) | AT(WORK) | (reliable ? AT(ACK) | AT(RESPONSE) : 0);

	switch (rule->action) {
	case IBMOCK_DO_RNR:
		return reliable ? sites : 0;
	case IBMOCK_DO_REORDER:
		return ibmock_connected(transport) ? sites & ~AT(DATA) : sites;
	case IBMOCK_DO_SCATTER:
		return transport == IBMOCK_UD ? 0 : sites;
	case IBMOCK_DO_ERROR:
		return rule_word(rule, STATUS)->extra & BIT(transport) ? sites : 0;
	default:
		return sites;
	}
}

static uint32_t sites_on_route(const struct ibmock_entry *entry, const struct ibmock_qp *qp)
{
	const struct ibmock_rule *rule = &entry->rule;
	uint32_t sites = entry->sites & possible_sites(rule, qp->transport), back = AT(ACK) | AT(RESPONSE);
	int near = (int)qp->hca->index, far = qp->route.device;

	if (!sites || !rule_allows(rule, QP, qp->transport) || !rule_or(rule, RATE, 1) ||
	    rule_or(rule, QPI, qp->shared->index) != qp->shared->index)
		return 0;
	return (ibmock_inject_fits(rule, qp->route.peer, near, far) ? sites & ~back : 0) |
	       (ibmock_inject_fits(rule, qp->route.peer, far, near) ? sites & back : 0);
}

static bool counts_route(const struct ibmock_entry *entry, const struct ibmock_home *home,
			 const struct ibmock_qp *qp)
{
	const struct ibmock_rule *rule = &entry->rule;

	if (!ibmock_schedule_counts(entry))
		return false;
	if (home && ibmock_rule_scheduled(rule))
		return ibmock_rule_names(rule, home->name);
	return ibmock_rule_names(rule, ibmock_home->name) ||
	       (qp->route.peer && ibmock_rule_names(rule, qp->route.peer->home->name));
}

static struct ibmock_plan *with_room(struct ibmock_qp *qp)
{
	struct ibmock_plan *plan = qp->fault_state;
	uint32_t count = plan ? plan->count : 0, room = count ? 2 * count : 2;

	if (plan && count < plan->room)
		return plan;
	plan = realloc(plan, sizeof(*plan) + room * sizeof(struct link));
	if (!plan) {
		ibmock_warn("no memory to apply a fault rule to QP %u", qp->ibv.qp_num);
		return NULL;
	}
	if (!qp->fault_state)
		memset(plan, 0, sizeof(*plan));
	plan->room = room;
	qp->fault_state = plan;
	return plan;
}

static void consider(struct ibmock_entry *entry, struct ibmock_home *home, void *arg)
{
	struct ibmock_qp *qp = arg;
	uint32_t sites = sites_on_route(entry, qp), at;
	bool counts = counts_route(entry, home, qp);
	struct ibmock_plan *plan = sites || counts ? with_room(qp) : NULL;

	if (!plan)
		return;
	for (at = plan->count++; at && plan->link[at - 1].action > entry->rule.action; at--)
		plan->link[at] = plan->link[at - 1];
	plan->link[at] = (struct link){
		.sites = sites,
		.ops = rule_or(&entry->rule, OP, UINT32_MAX),
		.sizes = rule_or(&entry->rule, SIZE, UINT32_MAX),
		.action = entry->rule.action,
		.counts = counts,
		.home = home,
	};
	ibmock_inject_judge(&plan->link[at].judge, entry, home, qp->shared->index);
	plan->sites |= sites;
	plan->counts |= counts;
}

void ibmock_inject_plan(struct ibmock_qp *qp)
{
	struct ibmock_plan *plan = qp->fault_state;

	if (plan)
		plan->count = plan->sites = plan->counts = 0;
	ibmock_inject_each(qp->route.peer, qp->shared->index, consider, qp);
	plan = qp->fault_state;
	qp->route.plan = plan && plan->count ? plan : NULL;
}

void ibmock_inject_forget(struct ibmock_qp *qp)
{
	free(qp->fault_state);
	qp->fault_state = qp->route.plan = NULL;
}

static struct link *end_of(struct ibmock_plan *plan)
{
	return plan->link + plan->count;
}

static bool applies(const struct link *link, enum ibmock_site site, const struct ibmock_work *work)
{
	return (link->sites & BIT(site)) && (link->ops & BIT(work->op->kind)) &&
	       ibmock_in_range(link->sizes, work->length);
}

/* Whether the action can do anything to this packet of the message. */
static bool bites(const struct link *link, enum ibmock_site site, const struct ibmock_work *work,
		  uint32_t packet)
{
	/* A request that goes again only to ask for its answer is not executed again. */
	bool fresh = !work->progress->delivered;

	switch (link->action) {
	case IBMOCK_DO_RNR:
		/* A write takes its receive with its last packet. */
		return fresh && work->op->receives && packet == (work->op->kind == IBMOCK_OP_SEND ? 0 : work->packets - 1);
	case IBMOCK_DO_CORRUPT:
		return work->length && (work->op->answered ? site == IBMOCK_AT_RESPONSE : fresh);
	case IBMOCK_DO_REORDER:
		return fresh && !work->progress->member;
	case IBMOCK_DO_SCATTER:
		return fresh && work->op->kind == IBMOCK_OP_WRITE && work->length >= SHORTEST_SCATTERED && !packet;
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

/* The first rule that strikes the request as a whole. */
static const struct ibmock_rule *decide_work(struct ibmock_qp *qp, const struct ibmock_work *work,
					     enum ibmock_site site, uint64_t *value)
{
	struct ibmock_scene scene = { (int)qp->hca->index, qp, work, NULL, 0 };
	struct ibmock_spot spot = { site, 0, work->index };

	if (!(qp->route.plan->sites & BIT(site)))
		return NULL;
	for (struct link *link = qp->route.plan->link; link < end_of(qp->route.plan); link++)
		if (applies(link, site, work) && ibmock_judge_skip(&link->judge, spot, 1) == spot.seq &&
		    ibmock_inject_strikes(&link->judge, spot, &scene, value))
			return &link->judge.entry->rule;
	return NULL;
}

void ibmock_inject_completion(struct ibmock_qp *qp, const struct ibmock_work *work, bool receive,
			      struct ibmock_hold *hold)
{
	bool exists = receive || (work->flags & IBV_SEND_SIGNALED);
	const struct ibmock_rule *rule;
	uint64_t value;

	rule = exists ? decide_work(qp, work, receive ? IBMOCK_AT_RECV : IBMOCK_AT_SEND, &value) : NULL;
	if (rule)
		*hold = hold_of(rule, value);
}

enum ibv_wc_status ibmock_inject_error(struct ibmock_qp *qp, const struct ibmock_work *work)
{
	char text[IBMOCK_RULE_SIZE];
	uint64_t value;
	const struct ibmock_rule *rule = decide_work(qp, work, IBMOCK_AT_WORK, &value);

	if (!rule)
		return IBV_WC_SUCCESS;
	ibmock_rule_print(text, rule);
	return ibmock_because(rule_word(rule, STATUS)->value, "the rule '%s' failed it", text);
}
