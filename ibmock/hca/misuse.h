/* SPDX-License-Identifier: BSD-3-Clause */
/* The checks of "ibmock run --check": mistakes that hardware hides. Findings go to the event log. */
#ifndef IBMOCK_HCA_MISUSE_H
#define IBMOCK_HCA_MISUSE_H

#include "hca/qp.h"

/* The calls below, but for the first, are made only while this is set. */
extern NEARBY bool ibmock_misuse_on;

void ibmock_misuse_start(bool on);

/* A request is accepted, and has not started. Under the send queue's lock. */
void ibmock_misuse_send(struct ibmock_qp *qp, const struct ibmock_work *work);
/* The QP's own queue has new receives. Under that queue's lock. */
void ibmock_misuse_receives(struct ibmock_qp *qp);
/* Whether a payload can land in these ranges. Under the CQ's lock. */
bool ibmock_misuse_may_land(struct ibmock_qp *qp, uint64_t wr_id, const struct iovec *ranges, int count);
/* The program takes a completion. Under the CQ's lock. */
void ibmock_misuse_polled(const struct ibmock_cqe *cqe);

/* The rest needs the control lock, but for the last. The QP has come to RTR: */
void ibmock_misuse_ready(struct ibmock_qp *qp);
/* The QP's work is discarded, by a reset or its destruction. */
void ibmock_misuse_forget(struct ibmock_qp *qp);
void ibmock_misuse_revoke(struct ibmock_mr *mr, const char *call);
void ibmock_misuse_count(enum ibmock_object kind, int change);
/* What the context still owns is leaked. */
void ibmock_misuse_closing(struct ibmock_context *context);
void ibmock_misuse_exit(void);

#endif
