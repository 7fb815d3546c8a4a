// SPDX-License-Identifier: BSD-3-Clause
/* Asynchronous events and completion events. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/system.h"
#include "hca/hca.h"

#define WARN_AFTER_ROUNDS 20000 /* about two seconds */

struct pending {
	struct list link;
	struct ibv_async_event event;
	_Atomic uint32_t *unacked;
};

int ibmock_events_init(struct ibmock_events *events)
{
	*events = (struct ibmock_events){ .fd = eventfd(0, EFD_CLOEXEC) };
	list_init(&events->queue);
	if (events->fd >= 0)
		return 0;
	ibmock_warn("cannot make a descriptor for events: %m");
	return errno;
}

void ibmock_events_fini(struct ibmock_events *events)
{
	list_for_each(pending, &events->queue, struct pending, link)
		free(pending);
	close(events->fd);
}

/*
 * The descriptor's count is above 0 whenever the queue has events. A reader takes the count,
 * which blocks just as the kernel's descriptor would, and puts it back if it leaves events behind.
 */
static void ring(struct ibmock_events *events)
{
	UNCANCELLABLE;

	eventfd_write(events->fd, 1);
}

void ibmock_events_raise(struct ibmock_events *events, struct ibv_async_event event,
			 _Atomic uint32_t *unacked)
{
	struct pending *pending = malloc(sizeof(*pending));

	if (!pending) {
		ibmock_warn("no memory for an event");
		return;
	}
	*pending = (struct pending){ .event = event, .unacked = unacked };
	ibmock_lock(&events->lock);
	list_append(&events->queue, &pending->link);
	ring(events);
	ibmock_unlock(&events->lock);
}

/* Takes the count without blocking, whatever mode the program has chosen. */
static void silence(struct ibmock_events *events)
{
	UNCANCELLABLE;
	eventfd_t count;

	if (preadv2(events->fd, &(struct iovec){ &count, sizeof(count) }, 1, -1, RWF_NOWAIT) < 0 &&
	    errno != EAGAIN && poll(&(struct pollfd){ .fd = events->fd, .events = POLLIN }, 1, 0) == 1)
		eventfd_read(events->fd, &count);
}

int ibmock_events_read(struct ibmock_events *events, struct ibv_async_event *event)
{
	struct pending *pending = NULL;
	eventfd_t count;

	while (!pending) {
		if (read(events->fd, &count, sizeof(count)) < 0)
			return errno;
		ibmock_lock(&events->lock);
		if (!list_empty(&events->queue)) {
			pending = container_of(events->queue.next, struct pending, link);
			list_remove(&pending->link);
			if (pending->unacked)
				atomic_fetch_add(pending->unacked, 1);
		}
		if (list_empty(&events->queue))
			silence(events);
		else
			ring(events);
		ibmock_unlock(&events->lock);
	}
	*event = pending->event;
	free(pending);
	return 0;
}

static void drop_unread(struct ibmock_events *events, _Atomic uint32_t *unacked)
{
	bool dropped = false;

	ibmock_lock(&events->lock);
	list_for_each(pending, &events->queue, struct pending, link) {
		if (pending->unacked == unacked) {
			list_remove(&pending->link);
			free(pending);
			dropped = true;
		}
	}
	if (dropped && list_empty(&events->queue))
		silence(events);
	ibmock_unlock(&events->lock);
}

void ibmock_events_ack(_Atomic uint32_t *unacked, unsigned int count)
{
	atomic_fetch_sub(unacked, count);
}

void ibmock_events_retire(struct ibv_context *context, struct ibmock_events *events,
			  _Atomic uint32_t *unacked)
{
	for (unsigned int round = 0;;) {
		int32_t left;

		drop_unread(events, unacked);
		left = (int32_t)atomic_load(unacked);
		if (left <= 0 || to_context(context)->closing)
			return;
		if (round == WARN_AFTER_ROUNDS)
			ibmock_warn(
				"destroying a CQ, QP or SRQ waits until the program acknowledges %d event%s",
				left, left == 1 ? "" : "s");
		ibmock_control_unlock();
		ibmock_backoff(&round);
		ibmock_control_lock();
	}
}

void ibmock_hca_event(struct ibmock_hca *hca, enum ibv_event_type type)
{
	struct ibv_async_event event = { .event_type = type,
					 .element.port_num = type != IBV_EVENT_DEVICE_FATAL };

	list_for_each(context, &hca->contexts, struct ibmock_context, link)
		ibmock_events_raise(&context->events, event, NULL);
}
