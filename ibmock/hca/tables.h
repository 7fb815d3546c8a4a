/* SPDX-License-Identifier: BSD-3-Clause */
/* What the specification says of each operation and each class of error. */
#ifndef IBMOCK_HCA_TABLES_H
#define IBMOCK_HCA_TABLES_H

#include "fabric/profile.h"

enum ibmock_op_kind {
	IBMOCK_OP_SEND,
	IBMOCK_OP_WRITE,
	IBMOCK_OP_READ,
	IBMOCK_OP_ATOMIC,
	IBMOCK_OP_LOCAL
};

struct ibmock_op {
	const char *name;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_opcode wc_opcode;
	enum ibmock_op_kind kind;
	uint8_t transports;    /* BIT(enum ibmock_transport); none in a row that is not an operation */
	uint8_t local, remote; /* the access that it needs */
	uint8_t wc_flags;      /* of the receive completion */
	bool receives;	       /* consumes a receive */
	bool answered;	       /* data comes back */
	uint32_t send_ops_flag;
};

#define IBMOCK_OPS (IBV_WR_SEND_WITH_INV + 1)
extern const struct ibmock_op ibmock_ops[IBMOCK_OPS];

enum ibmock_error {
	IBMOCK_OK,
	IBMOCK_ERR_FLUSH,
	/* Found by the requester. */
	IBMOCK_ERR_LOCAL_LENGTH,
	IBMOCK_ERR_LOCAL_PROTECTION,
	IBMOCK_ERR_LOCAL_OPERATION,
	IBMOCK_ERR_BIND,
	IBMOCK_ERR_RETRIES,
	IBMOCK_ERR_RNR_RETRIES,
	IBMOCK_ERR_INJECTED,
	/* Found by the responder. */
	IBMOCK_ERR_INVALID_REQUEST,
	IBMOCK_ERR_MALFORMED,
	IBMOCK_ERR_REMOTE_ACCESS,
	IBMOCK_ERR_REMOTE_OPERATION,
	IBMOCK_ERR_RECV_LENGTH,
	IBMOCK_ERR_RECV_PROTECTION,
	IBMOCK_ERR_RECV_ACCESS,
	/* SRD's. */
	IBMOCK_ERR_UNRESPONSIVE,
	IBMOCK_ERR_NO_DESTINATION,
	IBMOCK_ERROR_CLASSES
};

#define IBMOCK_NO_EVENT (-1)

struct ibmock_error_class {
	const char *name;
	enum ibv_wc_status requester; /* a reliable requester's completion */
	enum ibv_wc_status responder; /* of the receive that it consumed; success if it takes none */
	int event;		      /* that an RC responder gets */
	uint8_t fatal;		      /* BIT(transport) whose responder goes to the error state */
	uint8_t nak;		      /* AETH syndrome; 0 if none is sent */
	uint8_t efa_code;	      /* vendor_err on EFA, where programs act on it */
};

extern const struct ibmock_error_class ibmock_errors[IBMOCK_ERROR_CLASSES];

/* IBV_WC_RETRY_EXC_ERR is "RETRY_EXC_ERR". */
const char *ibmock_status_name(enum ibv_wc_status status);

#endif
