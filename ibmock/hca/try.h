/* SPDX-License-Identifier: BSD-3-Clause */
/* What requester.c, retry.c and fate.c share. Those that return bool say whether the request can go on. */
#ifndef IBMOCK_HCA_TRY_H
#define IBMOCK_HCA_TRY_H

#include "hca/send.h"

#define IBMOCK_NAK_RNR 0x20
#define IBMOCK_NAK_SEQUENCE 0x60

/* One try at a request. */
struct
try {
	struct ibmock_qp *qp;
	struct ibmock_work *work;
	struct ibmock_progress *progress;
	bool reliable;
	int count;
	struct iovec local[1 + IBMOCK_MAX_SGE]; /* the buffers start at the second */
};

/* retry.c: no answer will come. After a random loss the first retries do not wait for the QP's timer. */
bool ibmock_try_unanswered(struct try *try, enum ibmock_wait why, bool lasting) COLD;
/* The responder has no receive, or is forced to say so. */
bool ibmock_try_not_ready(struct try *try, uint8_t timer, bool forced) COLD;
/* The responder has not acted on the delivery, or has found an error. */
bool ibmock_try_refused(struct try *try, const struct ibmock_delivery *delivery, enum ibmock_wait wait) COLD;
/* Whether the request's wait is over. */
bool ibmock_try_due(struct try *try);

/* fate.c: the packet is lost. */
bool ibmock_try_lose(struct try *try, struct ibmock_run one, bool lasting) COLD;
/* Keeps the rule's text in progress->reason, in case the retries run out. */
void ibmock_try_blame(struct try *try, const struct ibmock_rule *rule) COLD;
/* Applies the fate of a packet that is not lost. False if it has none, and has not gone yet. */
bool ibmock_try_befall(struct try *try, struct ibmock_run one, const struct ibmock_fate *fate) COLD;
/* Flips the message's corrupted bits that lie in this range of the list. */
void ibmock_try_flip(const struct try *try, const struct iovec *list, uint64_t from, uint64_t to) COLD;
/* ibmock_respond() for a message with such bits. */
enum ibmock_wait ibmock_try_corrupted(struct try *try, struct ibmock_delivery *delivery) COLD;

HOT bool try_fail(struct try *try, enum ibmock_error error)
{
	ibmock_request_fail(try->work, error);
	return false;
}

HOT bool try_wait(struct try *try, enum ibmock_wait wait, uint64_t due_ns)
{
	try->progress->wait = wait;
	try->progress->due_ns = due_ns;
	return false;
}

HOT uint64_t try_bytes_before(const struct try *try, uint32_t packet)
{
	return min_u64((uint64_t)packet << try->qp->mtu_shift, try->work->length);
}

HOT void try_account(struct try *try, struct ibmock_run run, enum ibmock_journey journey)
{
	const struct ibmock_work *work = try->work;
	struct ibmock_qp *qp = try->qp;
	uint64_t bytes = work->length;

	if (unlikely(run.count != (work->op->answered ? work->replies : work->packets)))
		bytes = try_bytes_before(try, run.first + run.count) - try_bytes_before(try, run.first);
	if (run.flow == IBMOCK_FLOW_DATA) {
		ibmock_qp_count(qp, IBMOCK_TX_PACKETS, run.count);
		ibmock_qp_count(qp, IBMOCK_TX_BYTES, work->op->answered ? 0 : bytes);
		if (unlikely(run.attempt || journey == IBMOCK_DISCARDED))
			ibmock_qp_count(qp, IBMOCK_RETRANSMITS, journey == IBMOCK_DISCARDED ? run.count : 1);
	} else if (run.flow == IBMOCK_FLOW_RESPONSE && journey == IBMOCK_ARRIVED) {
		ibmock_qp_count(qp, IBMOCK_RX_PACKETS, run.count);
		ibmock_qp_count(qp, IBMOCK_RX_BYTES, bytes);
	}
	if (unlikely(ibmock_tap_on))
		ibmock_tap_packets(qp, work, &run, journey);
}

HOT void try_nak(struct try *try, uint32_t packet, uint8_t syndrome)
{
	if (ibmock_tap_on && try->reliable && syndrome)
		ibmock_tap_nak(try->qp, try->work, packet, syndrome);
}

#endif
