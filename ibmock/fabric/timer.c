// SPDX-License-Identifier: BSD-3-Clause
/* Timers, in one list by due time. Most are due soon or last, so a search starts at the nearer end. */
#include "fabric/service.h"

_Atomic uint64_t ibmock_timers_due_ns = NEVER;

static struct list timers = LIST_INIT(timers);
static struct ibmock_lock lock;

static struct ibmock_timer *timer_at(struct list *link)
{
	return container_of(link, struct ibmock_timer, link);
}

static void publish_due(void)
{
	atomic_store(&ibmock_timers_due_ns, list_empty(&timers) ? NEVER : timer_at(timers.next)->due_ns);
}

static void unset(struct ibmock_timer *timer)
{
	if (timer->due_ns)
		list_remove(&timer->link);
	timer->due_ns = 0;
}

static struct list *successor(uint64_t due_ns)
{
	for (struct list *early = timers.next, *late = timers.prev;; early = early->next, late = late->prev) {
		if (late == &timers || timer_at(late)->due_ns <= due_ns)
			return late->next;
		if (timer_at(early)->due_ns > due_ns)
			return early;
	}
}

void ibmock_timer_set(struct ibmock_timer *timer, uint64_t due_ns)
{
	if (due_ns == NEVER)
		return;
	ibmock_lock(&lock);
	if (!timer->due_ns || due_ns < timer->due_ns) {
		unset(timer);
		timer->due_ns = max_u64(due_ns, 1);
		list_append(successor(due_ns), &timer->link);
		publish_due();
	}
	ibmock_unlock(&lock);
	ibmock_service_wake_by(due_ns);
}

void ibmock_timer_cancel(struct ibmock_timer *timer)
{
	ibmock_lock(&lock);
	unset(timer);
	publish_due();
	ibmock_unlock(&lock);
}

static struct ibmock_timer *take_due(uint64_t now)
{
	struct ibmock_timer *timer = NULL;

	ibmock_lock(&lock);
	if (!list_empty(&timers) && timer_at(timers.next)->due_ns <= now) {
		timer = timer_at(timers.next);
		unset(timer);
		publish_due();
	}
	ibmock_unlock(&lock);
	return timer;
}

void ibmock_timers_run(void)
{
	uint64_t now = now_ns();

	if (load_relaxed(&ibmock_timers_due_ns) > now || !ibmock_control_trylock())
		return;
	for (struct ibmock_timer *timer; (timer = take_due(now));)
		timer->fire(timer);
	ibmock_control_unlock();
}

void ibmock_timers_forget(void)
{
	/* Another of the parent's threads may have been changing the list. */
	while (!load_relaxed(&lock.held) && !load_relaxed(&lock.inside) && !list_empty(&timers))
		unset(timer_at(timers.next));
	lock = (struct ibmock_lock){ .held = false };
	list_init(&timers);
	publish_due();
}
