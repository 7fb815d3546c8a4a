/* SPDX-License-Identifier: BSD-3-Clause */
/* A sender's visit to the responder: what responder.c and arrival.c share. */
#ifndef IBMOCK_HCA_VISITOR_H
#define IBMOCK_HCA_VISITOR_H

#include "hca/claim.h"
#include "hca/send.h"

/* Not a reason to wait: the host has revoked something, so everything is checked again. */
#define IBMOCK_WAIT_AGAIN ((enum ibmock_wait)UINT8_MAX)

struct ibmock_guest {
	struct ibmock_delivery *delivery;
	struct ibmock_qp *qp;
	const struct ibmock_work *work;
	struct ibmock_peer *peer;
	struct ibmock_home *host;
	struct ibmock_shared_qp *target;
	struct ibmock_visit *visit;
	struct ibmock_qp *local;	   /* the target, if it is this process's */
	bool here;			   /* and ibmock_is_here() */
	struct ibmock_shared_cq *obstacle; /* whose arrivals it waits for */
	uint32_t tag, version, state;	   /* of the target, when it was checked */
};

/*
 * Whether this thread may write the QP's memory itself. Its poller can unmap registered buffers at any
 * time, as UCX does before it destroys a QP, so other threads go the way of other processes.
 */
HOT bool ibmock_is_here(const struct ibmock_qp *local)
{
	return local && load_relaxed(&local->recv_cq->poller) == &ibmock_thread;
}

static inline struct ibmock_shared_cq *ibmock_guest_cq(const struct ibmock_guest *guest)
{
	return ibmock_at(guest->host, guest->target->cq);
}

/* responder.c: copies the delivery's bytes between its buffers and these of the host's. */
enum ibmock_wait ibmock_guest_copy(struct ibmock_guest *guest, const struct iovec *remote, unsigned int count,
				   uint32_t key);
/* The responder has found an error, which may end its QP. Returns IBMOCK_WAIT_NONE. */
enum ibmock_wait ibmock_guest_fail(struct ibmock_guest *guest, enum ibmock_error error);
void ibmock_guest_count(const struct ibmock_guest *guest);

/* arrival.c: consumes and completes a receive. For a write, range is where its bytes go; else NULL. */
enum ibmock_wait ibmock_guest_arrive(struct ibmock_guest *guest, const struct iovec *range);

/* unlanded.c: whether an earlier payload may have yet to land in one of the ranges, which are the key's. */
bool ibmock_guest_overlaps(struct ibmock_guest *guest, const struct iovec *remote, unsigned int count,
			   uint32_t key);
void ibmock_unlanded_widen(struct ibmock_shared_cq *cq, uint64_t start, uint64_t end) COLD;

/* Whether the memory of a valid key may hold receives. */
HOT bool ibmock_unlanded_possible(const struct ibmock_home *host, uint32_t key)
{
	const struct ibmock_key *entry = ibmock_key_entry(host, key);

	return load_relaxed(&entry->receives) || load_relaxed(&entry->window);
}

/* A payload for this range is about to be published. */
HOT void ibmock_unlanded_add(struct ibmock_shared_cq *cq, const void *start, size_t size)
{
	if (unlikely((uintptr_t)start < load_relaxed(&cq->lowest) ||
		     (uintptr_t)start + size > load_relaxed(&cq->highest)))
		ibmock_unlanded_widen(cq, (uintptr_t)start, (uintptr_t)start + size);
}

/* express.c: the message has arrived, so the next like it may take the short cut. */
void ibmock_express_note(const struct ibmock_guest *guest, const struct ibmock_arrival *arrival);

#endif
