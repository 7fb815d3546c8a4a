/* SPDX-License-Identifier: BSD-3-Clause */
/* A sender's visit to the responder: what responder.c and arrival.c share. */
#ifndef IBMOCK_HCA_VISITOR_H
#define IBMOCK_HCA_VISITOR_H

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
	uint32_t tag, version, state; /* of the target, when it was checked */
};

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
/* Whether a small send from this QP may have yet to land in one of the ranges. */
bool ibmock_guest_overlaps(struct ibmock_guest *guest, const struct iovec *remote, unsigned int count);

HOT void ibmock_unlanded_add(struct ibmock_unlanded *unlanded, const struct ibmock_claim *claim,
			     const struct iovec *to, int count)
{
	for (int i = 0; i < count; i++) {
		uint64_t start = (uintptr_t)to[i].iov_base;

		unlanded->low = unlanded->high ? min_u64(unlanded->low, start) : start;
		unlanded->high = max_u64(unlanded->high, start + to[i].iov_len);
	}
	unlanded->position = claim->position + 1;
}

/* express.c: the message has arrived, so the next like it may take the short cut. */
void ibmock_express_note(const struct ibmock_guest *guest, const struct ibmock_arrival *arrival);

#endif
