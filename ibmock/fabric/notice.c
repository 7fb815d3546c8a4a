// SPDX-License-Identifier: BSD-3-Clause
/* Listeners share the bits of one bitmap; a notice's own flags say whether it was meant. */
#include "fabric/heap.h"
#include "fabric/service.h"

static struct list listeners[IBMOCK_NOTICE_BITS];

void ibmock_listen(struct ibmock_listener *listener)
{
	static uint32_t next;
	uint32_t index = next++ % IBMOCK_NOTICE_BITS;

	if (!listeners[index].next)
		list_init(&listeners[index]);
	listener->notice->index = index;
	list_append(&listeners[index], &listener->link);
}

void ibmock_unlisten(struct ibmock_listener *listener)
{
	list_remove(&listener->link);
}

static void handle_bit(struct list *head)
{
	/* A handler may remove any listener, so each search starts afresh. */
	for (struct list *at = head->next; at && at != head;) {
		struct ibmock_listener *listener = container_of(at, struct ibmock_listener, link);
		uint32_t flags = atomic_exchange(&listener->notice->flags, 0);

		if (flags)
			listener->handle(listener, flags);
		at = flags ? head->next : at->next;
	}
}

void ibmock_notices_handle(void)
{
	for (uint32_t word = 0; word < ARRAY_SIZE(ibmock_home->notices); word++) {
		if (!atomic_load(&ibmock_home->notices[word]))
			continue;
		for (uint64_t bits = atomic_exchange(&ibmock_home->notices[word], 0); bits; bits &= bits - 1)
			handle_bit(&listeners[word * 64 + __builtin_ctzll(bits)]);
	}
}

void ibmock_notices_forget(void)
{
	for (uint32_t i = 0; i < IBMOCK_NOTICE_BITS; i++)
		if (listeners[i].next)
			list_init(&listeners[i]);
}

void ibmock_notify(struct ibmock_home *owner, struct ibmock_notice *notice, uint32_t flags)
{
	uint32_t index = notice->index % IBMOCK_NOTICE_BITS;

	/* No step is skipped for being done already: who did it may have died before the next. */
	atomic_fetch_or(&notice->flags, flags);
	atomic_fetch_or(&owner->notices[index / 64], 1ULL << index % 64);
	ibmock_member_wake(owner->id);
}
