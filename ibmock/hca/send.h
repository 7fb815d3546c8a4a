/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The way of a work request: post.c checks it, queue.c keeps it while it waits and completes it,
 * requester.c sends its packets through the fault rules and retries, and responder.c does the other
 * adapter's work. All of these need the send queue's lock.
 */
#ifndef IBMOCK_HCA_SEND_H
#define IBMOCK_HCA_SEND_H

#include "fabric/memory.h"
#include "hca/tap.h"

/* queue.c: runs a new request, or keeps a copy of it for later. */
void ibmock_queue_submit(struct ibmock_qp *qp, struct ibmock_work *work);
/* Lets the kept requests go as far as they can. */
void ibmock_queue_run(struct ibmock_qp *qp);
/* Flushes, or with discard forgets, all of them. */
void ibmock_queue_flush(struct ibmock_qp *qp, bool discard);

/* requester.c: true when the request has finished, perhaps in error; else progress says what it waits for. */
bool ibmock_request_run(struct ibmock_qp *qp, struct ibmock_work *work);
/* Gives the request an error, and the present reason. */
void ibmock_request_fail(struct ibmock_work *work, enum ibmock_error error);

/* Finds the request's local buffers. Returns how many, or -1 with a reason. */
HOT int ibmock_request_buffers(const struct ibmock_qp *qp, const struct ibmock_work *work,
			       struct iovec found[IBMOCK_MAX_SGE])
{
	int count = 0;

	if (!(work->flags & IBV_SEND_INLINE))
		return ibmock_keys_resolve(ibmock_home, work->sge, work->length,
					   (struct ibmock_use){ .pd = qp->pd, .access = work->op->local },
					   found);
	for (uint32_t i = 0; i < work->sge_count; i++)
		if (work->sge[i].length)
			found[count++] =
				(struct iovec){ (void *)(uintptr_t)work->sge[i].addr, work->sge[i].length };
	return count;
}

HOT uint32_t ibmock_packets_of(const struct ibmock_qp *qp, uint64_t length)
{
	return length ? ((length - 1) >> qp->mtu_shift) + 1 : 1;
}

/* One of the counts is 1, and the other that of the PSNs. */
HOT void ibmock_flows_advance(struct ibmock_qp *qp, uint32_t packets, uint32_t replies)
{
	qp->psn = (qp->psn + packets + replies - 1) & IBMOCK_PSN_MASK;
	qp->next_seq += packets;
	qp->next_reply_seq += replies;
}

/* express.c: sends and completes the request, or returns false and has done nothing. */
bool ibmock_express_send(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const typeof(wr->wr.ud) *ud);

/* route.c */
void ibmock_route_refresh(struct ibmock_qp *qp, const struct ibmock_address *address, uint32_t qpn);
/* For datagrams: sets the route and its note aside. True if it has those for this other QP in their place. */
bool ibmock_route_switch(struct ibmock_qp *qp, uint32_t qpn);
void ibmock_route_forget(struct ibmock_qp *qp);
/* Leaves the reason why nothing comes back on the route. */
void ibmock_route_explain(const struct ibmock_qp *qp, enum ibmock_wait wait);

/* Points qp->route at this QP, and returns what blocks the way, if anything. */
HOT enum ibmock_wait ibmock_route_find(struct ibmock_qp *qp, const struct ibmock_address *address,
				       uint32_t qpn)
{
	const struct ibmock_route *route = &qp->route;

	if (unlikely(route->qpn != qpn || route->asked != address->device || !route->peer ||
		     route->epoch != load_acquire(&ibmock_fabric->epoch) ||
		     route->entry != load_relaxed(&ibmock_fabric->qpns[qpn]) ||
		     !ibmock_peer_alive(route->peer)))
		ibmock_route_refresh(qp, address, qpn);
	return route->blocked;
}

/* A message, or a part of one, at the other end of qp->route. */
struct ibmock_delivery {
	struct ibmock_qp *qp;
	struct ibmock_work *work;
	struct iovec *local; /* the entry before the first is free, for a GRH */
	unsigned int local_count;
	uint32_t *placed, end; /* the bytes of the message from *placed to end are to land */
	bool whole;	       /* and then the responder is done with it */
	uint64_t waited_ns;    /* for room at the responder */

	enum ibmock_error error; /* what the responder found, with a reason */
	uint8_t rnr_timer;
	bool duplicate;
};

/* responder.c: returns IBMOCK_WAIT_NONE if the responder has acted on it, and otherwise why not. */
enum ibmock_wait ibmock_respond(struct ibmock_delivery *delivery);

#endif
