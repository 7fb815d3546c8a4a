/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps time for port-down and event rules, and raises the events with their consequences. */
#include <errno.h>
#include <stdlib.h>

#include "fault/schedule.h"
#include "hca/injector.h"

static void fire(UNUSED struct ibmock_timer *timer)
{
	ibmock_inject_events_run();
}

static void replan(UNUSED struct ibmock_timer *timer)
{
	ibmock_fabric_changed();
}

static struct ibmock_timer timer, replan_timer;

/* How far this process has got with one rule. */
struct progress {
	uint64_t id;   /* of a fabric rule */
	uint64_t seen; /* the occurrences that it has acted on */
	bool overdue;  /* the next is due, but what it concerns does not exist yet */
};

static struct progress *own_progress, fabric_progress[IBMOCK_MAX_RULES];

void ibmock_inject_events_soon(uint64_t due_ns)
{
	ibmock_timer_set(&timer, due_ns);
}

void ibmock_inject_replan_at(uint64_t due_ns)
{
	ibmock_timer_set(&replan_timer, due_ns);
}

int ibmock_inject_events_start(void)
{
	struct ibmock_book *book = ibmock_home_book(ibmock_home);
	struct ibmock_fabric_rule *slot;

	timer = (struct ibmock_timer){ .fire = fire };
	replan_timer = (struct ibmock_timer){ .fire = replan };
	free(own_progress);
	own_progress = calloc(book ? book->scheduled + 1 : 1, sizeof(*own_progress));
	if (!own_progress)
		return ibmock_because(ENOMEM, "out of memory for the rules");
	ibmock_flaps_catch_up();

	/* The fabric's past events are not for a newcomer, but a port that is held down is. */
	for (unsigned int next = 0; (slot = ibmock_rules_next(&next));) {
		if (!ibmock_rule_scheduled(&slot->entry.rule))
			continue;
		fabric_progress[next - 1].id = load_relaxed(&slot->id);
		fabric_progress[next - 1].seen = ibmock_occurrences(atomic_load(&slot->entry.step));
		if (rule_has(&slot->entry.rule, PROC))
			ibmock_flap_apply(&slot->entry, ibmock_home);
	}
	/* Now, so that what is overdue does not depend on when the service thread first runs. */
	ibmock_inject_events_run();
	return 0;
}

/* One occurrence of an event rule. */
struct occurrence {
	struct ibmock_entry *entry;
	uint64_t number;
	enum ibv_event_type type;
	enum ibmock_effect effect;
	bool overdue, struck;
};

/* Called before the event is raised: the program may not outlive it. */
static void note(struct occurrence *event, const struct ibmock_hca *hca)
{
	struct ibmock_scene scene = { .device = (int)hca->index };
	struct ibmock_rule exact;

	if (event->struck)
		return;
	event->struck = true;
	atomic_fetch_add(&event->entry->fired, 1);
	ibmock_schedule_exact(&exact, event->entry, event->number, ibmock_home->name);
	ibmock_inject_note(event->entry, &exact, &scene);
}

static bool can_strike(const struct occurrence *event, const struct ibmock_qp *qp)
{
	const struct ibmock_rule *rule = &event->entry->rule;
	uint32_t state = atomic_load(&qp->shared->state);

	if (state < (event->overdue ? IBV_QPS_RTS : IBV_QPS_RTR) || state == IBV_QPS_ERR ||
	    !rule_allows(rule, DEV, qp->hca->index) || !rule_allows(rule, QP, qp->transport) ||
	    rule_or(rule, QPI, qp->shared->index) != qp->shared->index)
		return false;
	switch (event->effect) {
	case IBMOCK_TELL_QP:
		return ibmock_connected(qp->transport);
	case IBMOCK_FAIL_RESPONDER:
		return qp->transport == IBMOCK_RC;
	case IBMOCK_FAIL_SRQ_USER:
		return qp->rq->is_srq;
	case IBMOCK_FAIL_SRQ:
		return qp->rq->is_srq && !atomic_load(&qp->rq->shared->failed);
	case IBMOCK_DISARM_SRQ:
		return qp->rq->is_srq && atomic_load(&qp->rq->shared->limit);
	default:
		return true;
	}
}

static void strike_qp(struct occurrence *event, struct ibmock_qp *qp)
{
	struct ibmock_srq *srq = qp->rq->is_srq ? container_of(qp->rq, struct ibmock_srq, rq) : NULL;

	if (!can_strike(event, qp))
		return;
	note(event, qp->hca);
	if (event->effect == IBMOCK_TELL_QP) {
		ibmock_qp_event(qp, event->type);
	} else if (event->effect == IBMOCK_FAIL_CQ) {
		ibmock_lock(&qp->send_cq->lock);
		if (!qp->send_cq->failed)
			ibmock_cq_fail(qp->send_cq);
		ibmock_unlock(&qp->send_cq->lock);
	} else if (srq && event->effect == IBMOCK_FAIL_SRQ) {
		ibmock_srq_fail(srq);
	} else if (srq && event->effect == IBMOCK_DISARM_SRQ) {
		if (atomic_exchange(&srq->rq.shared->limit, 0))
			ibmock_events_raise(&to_context(srq->ibv.context)->events,
					    (struct ibv_async_event){ .element.srq = &srq->ibv,
								      .event_type = event->type },
					    &srq->owned.events);
	} else {
		ibmock_qp_fail(qp,
			       event->effect == IBMOCK_FAIL_SRQ_USER ? IBMOCK_NO_EVENT : (int)event->type);
	}
}

static void strike_qps(struct occurrence *event, struct ibmock_context *context)
{
	list_for_each(qp, &context->owned[IBMOCK_QP], struct ibmock_qp, owned.link) {
		if (ibmock_inherited(&qp->owned))
			continue;
		if (event->effect == IBMOCK_FAIL_DEVICE)
			ibmock_qp_fail(qp, IBMOCK_NO_EVENT);
		else
			strike_qp(event, qp);
	}
}

static void strike_device(struct occurrence *event, struct ibmock_hca *hca)
{
	bool down = ibmock_port_changes(ibmock_home, hca->index) % 2;

	if (event->effect == IBMOCK_LOWER_PORT || (event->effect == IBMOCK_RAISE_PORT && down)) {
		note(event, hca);
		ibmock_port_set(ibmock_home, hca->index, event->effect == IBMOCK_LOWER_PORT);
		return;
	}
	if (event->effect == IBMOCK_RAISE_PORT && !ibmock_port_active(ibmock_home, hca->index))
		return;
	if (event->effect >= IBMOCK_TELL_PORT) {
		note(event, hca);
		list_for_each(context, &hca->contexts, struct ibmock_context, link)
			context->fatal |= event->effect == IBMOCK_FAIL_DEVICE;
		ibmock_hca_event(hca, event->type);
	}
	if (event->effect < IBMOCK_TELL_PORT || event->effect == IBMOCK_FAIL_DEVICE)
		list_for_each(context, &hca->contexts, struct ibmock_context, link)
			strike_qps(event, context);
}

/* Returns whether the event found something to act on. With only, it looks no further than that QP. */
static bool raise_event(struct ibmock_entry *entry, const struct progress *progress, struct ibmock_qp *only)
{
	const struct ibmock_word *type = rule_word(&entry->rule, TYPE);
	struct occurrence event = {
		entry, progress->seen, type->value, type->extra, progress->overdue, false
	};

	if (only && event.effect < IBMOCK_TELL_PORT)
		strike_qp(&event, only);
	for (unsigned int device = 0; !only && device < ibmock_fabric->spec.count; device++)
		if (rule_allows(&entry->rule, DEV, device) && !list_empty(&ibmock_hcas[device].contexts))
			strike_device(&event, &ibmock_hcas[device]);
	return event.struck;
}

static void move_on(struct progress *progress)
{
	progress->seen++;
	progress->overdue = false;
}

/* Of the events that find nothing to act on, a process's own rule keeps the last. */
static void catch_up(struct ibmock_entry *entry, struct ibmock_home *home, struct progress *progress)
{
	uint64_t occurrences;

	ibmock_timer_set(&timer, ibmock_flap_run(entry, home));
	occurrences = ibmock_occurrences(atomic_load(&entry->step));
	if (entry->rule.action != IBMOCK_DO_EVENT || !ibmock_rule_names(&entry->rule, ibmock_home->name))
		return;
	if (progress->overdue && progress->seen + 1 < occurrences)
		move_on(progress);
	while (progress->seen < occurrences) {
		if (!raise_event(entry, progress, NULL)) {
			progress->overdue = home;
			progress->seen = occurrences - progress->overdue;
			return;
		}
		move_on(progress);
	}
}

void ibmock_inject_events_run(void)
{
	struct ibmock_book *book = ibmock_home_book(ibmock_home);
	struct ibmock_fabric_rule *slot;

	for (uint32_t i = 0; book && i < book->scheduled; i++)
		catch_up(&book->entry[i], ibmock_home, &own_progress[i]);
	for (unsigned int next = 0; (slot = ibmock_rules_next(&next));) {
		struct progress *progress = &fabric_progress[next - 1];
		uint64_t id = load_relaxed(&slot->id);

		if (progress->id != id)
			*progress = (struct progress){ .id = id };
		if (ibmock_rule_scheduled(&slot->entry.rule))
			catch_up(&slot->entry, NULL, progress);
	}
}

void ibmock_inject_overdue(struct ibmock_qp *qp)
{
	struct ibmock_book *book = ibmock_home_book(ibmock_home);

	for (uint32_t i = 0; book && i < book->scheduled; i++) {
		struct progress *progress = &own_progress[i];

		if (progress->overdue && raise_event(&book->entry[i], progress, qp))
			move_on(progress);
	}
}
