/* SPDX-License-Identifier: BSD-3-Clause */
/* Where the adapter tells the event log what happens. */
#ifndef IBMOCK_HCA_TAP_H
#define IBMOCK_HCA_TAP_H

#include "hca/inject.h"

/* The calls below, but for the first, are made only while this is set. */
extern NEARBY bool ibmock_tap_on;

/* The process joins: ibmock_home exists. Called again in a forked child that joins. */
void ibmock_tap_start(void);

enum ibmock_journey {
	IBMOCK_ARRIVED,
	IBMOCK_DROPPED,	  /* by a rule */
	IBMOCK_UNHEARD,	  /* nobody was there to take them */
	IBMOCK_DISCARDED, /* out of sequence, behind a lost packet */
};

/*
 * Packets of a request or of its answer, before the responder acts on them. qp->route leads to the
 * other end. run->attempt is not 0 if the first was sent before. Under the send queue's lock.
 */
void ibmock_tap_packets(struct ibmock_qp *qp, const struct ibmock_work *work, const struct ibmock_run *run,
			enum ibmock_journey journey);
/* Runs express.c's short cut, and logs all that it does as one entry. Under the send queue's lock. */
typedef bool ibmock_express_fn(struct ibmock_qp *qp, const struct ibv_send_wr *wr,
			       const typeof(wr->wr.ud) *ud);
bool ibmock_tap_express(struct ibmock_qp *qp, const struct ibv_send_wr *wr, const typeof(wr->wr.ud) *ud,
			ibmock_express_fn *send);
/* A NAK or RNR NAK with this AETH syndrome, for the request's packet with this index. */
void ibmock_tap_nak(struct ibmock_qp *qp, const struct ibmock_work *work, uint32_t packet, uint8_t syndrome);
/* A completion becomes visible. Under the CQ's lock. */
void ibmock_tap_completion(const struct ibmock_cqe *cqe);
/* The port, as this process sees it, has changed. Under the control lock. */
void ibmock_tap_port(const struct ibmock_hca *hca);

/*
 * A rule, with this text, takes effect. With a run, it hits the packet with this index in the message.
 * qp, work and run may be NULL, and device, which counts only without a QP, IBMOCK_NO_DEVICE.
 */
void ibmock_tap_fault(const char *rule, int device, struct ibmock_qp *qp, const struct ibmock_work *work,
		      const struct ibmock_run *run, uint32_t packet);

#endif
