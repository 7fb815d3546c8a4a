/* SPDX-License-Identifier: BSD-3-Clause */
#include "hca/inject_plan.h"

#include <stdlib.h>

#include "fault/schedule.h"

#define NOTICE_NS NS_PER_S
#define LONGEST_REACH 1024
#define ANSWERED (BIT(IBMOCK_OP_READ) | BIT(IBMOCK_OP_ATOMIC))

#define AT(site) BIT(IBMOCK_AT_##site)

/* The sites at which the action means something on this transport. */
static uint32_t possible_sites(const struct ibmock_rule *rule, enum ibmock_transport transport)
{
	bool reliable = transport == IBMOCK_RC || transport == IBMOCK_SRD;
	uint32_t sites = AT(DATA) | AT(SEND) | AT(RECV) | (reliable ? AT(ACK) | AT(RESPONSE) : 0);

	switch (rule->action) {
	case IBMOCK_DO_RNR:
		return reliable ? sites : 0;
	case IBMOCK_DO_REORDER:
		return ibmock_connected(transport) ? sites & ~AT(DATA) : sites;
	case IBMOCK_DO_SCATTER:
		return transport == IBMOCK_UD ? 0 : sites;
	case IBMOCK_DO_ERROR:
		return (ibmock_rule_status_transports(rule, IBMOCK_AT_SEND) & BIT(transport) ? AT(SEND) : 0) |
		       (ibmock_rule_status_transports(rule, IBMOCK_AT_RECV) & BIT(transport) ? AT(RECV) : 0);
	default:
		return sites;
	}
}

/* A rule whose time is far off is left out, and the routes are planned again shortly before it comes. */
static bool dormant(const struct ibmock_entry *entry)
{
	uint64_t opens_ns = entry->start_ns + rule_get(&entry->rule, AT);

	if (!rule_has(&entry->rule, AT) || opens_ns < now_ns() + NOTICE_NS)
		return false;
	ibmock_inject_replan_at(opens_ns - NOTICE_NS);
	return true;
}

static uint32_t sites_on_route(const struct ibmock_entry *entry, const struct ibmock_qp *qp)
{
	const struct ibmock_rule *rule = &entry->rule;
	uint32_t sites = entry->sites & possible_sites(rule, qp->transport), back = AT(ACK) | AT(RESPONSE);
	int near = (int)qp->hca->index, far = qp->route.device;

	if (!sites || !rule_allows(rule, QP, qp->transport) || !rule_or(rule, RATE, 1) ||
	    rule_or(rule, QPI, qp->shared->index) != qp->shared->index || dormant(entry))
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
		plan->count = plan->sites = plan->reach = plan->counts = 0;
	ibmock_inject_each(qp->route.peer, qp->shared->index, consider, qp);
	plan = qp->fault_state;
	qp->route.plan = plan && plan->count ? plan : NULL;
	qp->lull = (struct ibmock_lull){ .plan = qp->route.plan };
}

void ibmock_inject_forget(struct ibmock_qp *qp)
{
	free(qp->fault_state);
	qp->fault_state = qp->route.plan = qp->lull.plan = NULL;
}

static uint64_t *end_for(struct ibmock_lull *lull, enum ibmock_site site)
{
	if (site == IBMOCK_AT_DATA)
		return &lull->seq_end;
	return site <= IBMOCK_AT_RESPONSE ? &lull->reply_end : &lull->index_end;
}

/* Narrows the lull, which starts at the request, to what one more rule spares. */
static void narrow(struct ibmock_lull *lull, struct link *link, const struct ibmock_work *work)
{
	struct ibmock_lull start = { .seq_end = work->seq,
				     .reply_end = work->reply_seq,
				     .index_end = work->index };
	uint32_t least = link->sizes >> 32, most = link->sizes;

	if (!(link->ops & BIT(work->op->kind))) {
		lull->ops &= ~link->ops;
	} else if (work->length < least) {
		lull->most = min_u64(lull->most, least - 1);
	} else if (work->length > most) {
		lull->least = max_u64(lull->least, most + 1);
	} else {
		for (uint32_t sites = link->sites; sites; sites &= sites - 1) {
			enum ibmock_site site = __builtin_ctz(sites);
			uint64_t first = *end_for(&start, site), *end = end_for(lull, site);

			if (site == (work->op->answered ? IBMOCK_AT_ACK : IBMOCK_AT_RESPONSE))
				lull->ops &= work->op->answered ? ANSWERED : ~ANSWERED;
			else
				*end = ibmock_judge_spares(
					&link->judge, (struct ibmock_spot){ site, 0, first }, *end - first);
		}
	}
}

bool ibmock_inject_find_lull(struct ibmock_qp *qp, const struct ibmock_work *work)
{
	struct ibmock_plan *plan = qp->lull.plan;
	struct ibmock_lull *lull = &qp->lull;
	bool outlived = work->seq >= lull->seq_end || work->reply_seq >= lull->reply_end ||
			work->index >= lull->index_end;

	if (plan->counts || work->packets + work->replies > LONGEST_REACH)
		return false;
	/* Looking ahead is wasted if the next request is of another kind, or goes elsewhere. */
	plan->reach = outlived ? min_u64(2 * plan->reach + 1, LONGEST_REACH) : 1;
	*lull = (struct ibmock_lull){ .plan = plan,
				      .ops = UINT32_MAX,
				      .most = UINT32_MAX,
				      .seq_end = work->seq + work->packets + plan->reach - 1,
				      .reply_end = work->reply_seq + work->replies + plan->reach - 1,
				      .index_end = work->index + plan->reach };
	for (struct link *link = plan->link; link < end_of(plan); link++)
		narrow(lull, link, work);
	return ibmock_lull_covers(lull, work);
}

void ibmock_inject_note_lull(struct ibmock_qp *qp, const struct ibmock_work *work)
{
	struct ibmock_lull *lull = &qp->lull;
	uint64_t sends =
		min_u64((lull->seq_end - work->seq) / work->packets, lull->reply_end - work->reply_seq);

	lull->express_end =
		ibmock_lull_covers(lull, work) ? min_u64(lull->index_end, work->index + sends) : 0;
	lull->express_span = min_u64(lull->most, (uint64_t)work->packets << qp->mtu_shift) - lull->least;
}
