/* SPDX-License-Identifier: BSD-3-Clause */
/* What each kind of device offers. ibv_query_device() reports these, and the verbs enforce them. */
#ifndef IBMOCK_FABRIC_PROFILE_H
#define IBMOCK_FABRIC_PROFILE_H

#include "fabric/layout.h"

#define IBMOCK_MAX_SGE 32
#define IBMOCK_MAX_RD_ATOMIC 16

/* SRD is IBV_QPT_DRIVER to a program. */
enum ibmock_transport {
	IBMOCK_RC,
	IBMOCK_UC,
	IBMOCK_UD,
	IBMOCK_SRD,
	IBMOCK_TRANSPORTS
};

struct ibmock_profile {
	struct ibv_device_attr device; /* counts of objects hold for each process */
	struct ibv_port_attr port;
	enum ibv_node_type node_type;
	enum ibv_transport_type transport_type;
	uint32_t transports; /* BIT(enum ibmock_transport) */
	uint32_t send_flags; /* enum ibv_send_flags */
	uint32_t max_inline;
	uint32_t max_recv_sge;
	uint32_t max_send_size; /* of a send; port.max_msg_sz bounds it too */
	uint32_t max_rdma_size;
	uint32_t qpn_limit;
	bool signals_all; /* refuses unsignaled sends */
};

extern const struct ibmock_profile ibmock_profiles[]; /* by enum ibmock_kind */
/* A port has the first pkey_tbl_len: the default partition, as a full and a limited member, and another. */
extern const uint16_t ibmock_pkeys[];
extern const char *const ibmock_transport_names[IBMOCK_TRANSPORTS];

#endif
