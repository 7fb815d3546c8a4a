/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The messages between connection managers. The sender knows when one is lost and repeats it, which
 * stands for the timers of both sides; so a message arrives once or is given up.
 */
#ifndef IBMOCK_CM_WIRE_H
#define IBMOCK_CM_WIRE_H

#include "cm/address.h"
#include "cm/channel.h"
#include "fabric/service.h"

/* What Linux uses: 4.096 us * 2^20 between tries. */
#define IBMOCK_CM_TIMEOUT_NS (4096ULL << 20)
#define IBMOCK_CM_TRIES 16

/* Named as in the InfiniBand specification. SIDR finds a UD QP. */
enum ibmock_cm_kind {
	IBMOCK_CM_REQ,
	IBMOCK_CM_REP,
	IBMOCK_CM_RTU,
	IBMOCK_CM_REJ,
	IBMOCK_CM_DREQ,
	IBMOCK_CM_DREP,
	IBMOCK_CM_SIDR_REQ,
	IBMOCK_CM_SIDR_REP,
	IBMOCK_CM_KINDS
};

/* What both sides of a connection take from its request. */
struct ibmock_cm_terms {
	uint16_t space;
	uint8_t qp_type, tos, timeout;
};

struct ibmock_cm_message {
	uint8_t kind;
	bool lost;	 /* the sender has given up, so the receiver's timer runs out too */
	uint16_t reason; /* of a REJ, or the status of a SIDR_REP */
	uint32_t psn;
	struct ibmock_cm_name from, to; /* a request finds its listener on the way */
	struct ibmock_cm_end source, destination;
	struct ibmock_cm_terms terms;
	struct rdma_ucm_conn_param param;
	struct rdma_ucm_ece ece;
};

enum ibmock_cm_outcome {
	IBMOCK_CM_DELIVERED,
	IBMOCK_CM_NOBODY_THERE,
	IBMOCK_CM_GIVEN_UP
};

struct ibmock_cm_wire_ops {
	void (*receive)(const struct ibmock_cm_message *message);
	/* Whether a message that has to be repeated still matters. */
	bool (*wanted)(const struct ibmock_cm_message *message);
	/* May be called before ibmock_cm_send() returns. */
	void (*sent)(const struct ibmock_cm_message *message, enum ibmock_cm_outcome outcome);
};

/* Gives this member a mailbox, unless it has one. */
int ibmock_cm_wire_start(const struct ibmock_cm_wire_ops *ops);
void ibmock_cm_send(const struct ibmock_cm_message *message);
/* Hands what has arrived to ops->receive now, without waiting for the service thread. */
void ibmock_cm_receive(void);

#endif
