// SPDX-License-Identifier: BSD-3-Clause
/*
 * A short send has completed for its sender while its payload is still in the inbox. No program may
 * be able to tell, so a later copy that could overlap it waits until the owner has taken it.
 */
#include "hca/visitor.h"

void ibmock_unlanded_widen(struct ibmock_shared_cq *cq, uint64_t start, uint64_t end)
{
	uint64_t lowest = atomic_load(&cq->lowest), highest = atomic_load(&cq->highest);

	while (start < lowest && !atomic_compare_exchange_weak(&cq->lowest, &lowest, start))
		;
	while (end > highest && !atomic_compare_exchange_weak(&cq->highest, &highest, end))
		;
}

static bool spans(const struct ibmock_shared_cq *cq, const struct iovec *remote, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		if ((uintptr_t)remote[i].iov_base < load_relaxed(&cq->highest) &&
		    (uintptr_t)remote[i].iov_base + remote[i].iov_len > load_relaxed(&cq->lowest))
			return true;
	return false;
}

/* Only what had arrived when the request first looked counts, or other senders could hold it up for ever. */
static bool is_behind(struct ibmock_guest *guest, uint32_t offset, const struct iovec *remote,
		      unsigned int count)
{
	struct ibmock_progress *progress = guest->work->progress;
	struct ibmock_shared_cq *cq = ibmock_at(guest->host, offset);
	struct ibmock_inbox *inbox;
	uint32_t head, tail;

	if (!spans(cq, remote, count))
		return false;
	inbox = ibmock_at(guest->host, atomic_load(&cq->inbox));
	head = load_acquire(&inbox->head) >> 32;
	tail = load_relaxed(&inbox->tail) >> 32;
	if (progress->behind_cq != offset && head == tail)
		return false;
	if (progress->behind_cq != offset)
		progress->behind_position = tail;
	progress->behind_cq = offset;
	guest->obstacle = cq;
	return progress->behind_position - head - 1 < tail - head;
}

static uint32_t next_cq(const struct ibmock_home *host, uint32_t offset)
{
	return atomic_load(&((struct ibmock_shared_cq *)ibmock_at(host, offset))->next);
}

bool ibmock_guest_overlaps(struct ibmock_guest *guest, const struct iovec *remote, unsigned int count,
			   uint32_t key)
{
	uint32_t first, at;

	if (guest->work->op->kind == IBMOCK_OP_SEND)
		return is_behind(guest, guest->target->cq, remote, count);
	if (likely(!ibmock_unlanded_possible(guest->host, key)))
		return false;
	/* The CQs before the one that it last waited for are done with. */
	first = atomic_load(&guest->host->receivers);
	for (at = first; at && at != guest->work->progress->behind_cq;)
		at = next_cq(guest->host, at);
	for (at = at ? at : first; at; at = next_cq(guest->host, at))
		if (is_behind(guest, at, remote, count))
			return true;
	return false;
}
