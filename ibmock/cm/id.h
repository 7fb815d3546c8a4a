/* SPDX-License-Identifier: BSD-3-Clause */
/* Ids, and the commands on them. A command that fails returns an errno value and leaves a reason. */
#ifndef IBMOCK_CM_ID_H
#define IBMOCK_CM_ID_H

#include <errno.h>

#include "cm/wire.h"
#include "trace/log.h"

#define IBMOCK_CM_MAX_IDS 65536 /* librdmacm indexes no more */

/* STATE(constant, text) */
#define IBMOCK_CM_STATES(STATE)                              \
	STATE(IDLE, "has no address")                        \
	STATE(BOUND, "is bound, with no destination")        \
	STATE(LISTENING, "listens")                          \
	STATE(ADDRESSED, "has no route yet")                 \
	STATE(ROUTED, "has a route, and no connection")      \
	STATE(REQ_SENT, "waits for the peer to accept")      \
	STATE(REQ_RECEIVED, "has a request to answer")       \
	STATE(REP_SENT, "waits for the peer to confirm")     \
	STATE(REP_RECEIVED, "has a response to confirm")     \
	STATE(CONNECTED, "is connected")                     \
	STATE(DREQ_SENT, "is disconnecting")                 \
	STATE(DREQ_RECEIVED, "was disconnected by its peer") \
	STATE(TIMEWAIT, "is disconnected")                   \
	STATE(ENDED, "has ended its exchange with the peer")

enum ibmock_cm_state {
#define STATE(constant, text) IBMOCK_ID_##constant,
	IBMOCK_CM_STATES(STATE)
#undef STATE
};

#define IN_STATE(state) BIT(IBMOCK_ID_##state)

struct ibmock_cm_id {
	uint32_t number; /* a serial number above the handle, so that late messages miss a new id */
	uint64_t uid;	 /* librdmacm's; 0 in a new connection until it is accepted */
	struct ibmock_cm_channel *channel; /* NULL until the program reads its connection request */
	struct list link;
	struct list events, groups;
	uint32_t events_reported;
	enum ibmock_cm_state state;

	struct ibmock_cm_end local, remote;
	struct ibmock_cm_terms terms;
	struct ibmock_binding *binding;
	bool reuse;
	int one_family, ack_timeout; /* options; -1 unless set */

	struct ibmock_cm_name other;
	struct list watched; /* while the peer's death would matter */
	struct ibmock_timer timer;
	uint32_t psn, remote_psn, remote_qpn;
	uint8_t responder_resources, initiator_depth, retry_count, rnr_retry_count;
};

struct ibmock_cm_group {
	struct list link;    /* among all */
	struct list sibling; /* among its id's */
	struct ibmock_cm_id *id;
	struct in6_addr ip;
	uint32_t handle, events_reported;
};

static inline uint32_t ibmock_id_handle(const struct ibmock_cm_id *id)
{
	return id->number % IBMOCK_CM_MAX_IDS;
}

static inline bool ibmock_id_datagram(const struct ibmock_cm_id *id)
{
	return id->terms.qp_type == IBV_QPT_UD;
}

/* id.c */
int ibmock_id_create(uint16_t space, uint8_t qp_type, struct ibmock_cm_id **id);
void ibmock_id_free(struct ibmock_cm_id *id);
/* Moves the id and its unread events. */
void ibmock_id_move(struct ibmock_cm_id *id, struct ibmock_cm_channel *channel);
struct ibmock_cm_id *ibmock_id_by_handle(uint32_t handle);
struct ibmock_cm_id *ibmock_id_by_number(uint32_t number);
void ibmock_ids_forget(void);
/* EINVAL unless the id is in one of these states. */
int ibmock_id_expect(const struct ibmock_cm_id *id, unsigned int states);
int ibmock_id_set_option(struct ibmock_cm_id *id, const struct rdma_ucm_set_option *option);
unsigned int ibmock_id_binding_flags(const struct ibmock_cm_id *id);
/* Queues an event, which the caller may fill in further. NULL if the program is not to hear of it. */
struct ibmock_cm_event *ibmock_id_raise(struct ibmock_cm_id *id, enum ibmock_cm_event_type type, int status);
void ibmock_cm_event_free(struct ibmock_cm_event *event);

/* resolve.c */
int ibmock_id_bind(struct ibmock_cm_id *id, const struct sockaddr_in6 *address);
int ibmock_id_listen(struct ibmock_cm_id *id);
int ibmock_id_resolve_address(struct ibmock_cm_id *id, const struct rdma_ucm_resolve_ip *command);
int ibmock_id_resolve_route(struct ibmock_cm_id *id);

/* path.c */
uint8_t ibmock_id_timeout(const struct ibmock_cm_id *id);
uint32_t ibmock_id_qkey(const struct ibmock_cm_id *id);
/* The way from the id to this destination. */
struct ib_uverbs_ah_attr ibmock_id_way(const struct ibmock_cm_id *id, const union ibv_gid *gid, uint16_t lid);
struct ib_uverbs_ah_attr ibmock_id_way_to_peer(const struct ibmock_cm_id *id);
void ibmock_id_query(const struct ibmock_cm_id *id, struct rdma_ucm_query_route_resp *route);
int ibmock_id_qp_attributes(const struct ibmock_cm_id *id, uint32_t state, struct ib_uverbs_qp_attr *attr);

/* connect.c. Starting again, in a forked child, forgets the parent's connections. */
int ibmock_connections_start(void);
int ibmock_id_connect(struct ibmock_cm_id *id, const struct rdma_ucm_connect *command);
int ibmock_id_accept(struct ibmock_cm_id *id, const struct rdma_ucm_accept *command);
int ibmock_id_reject(struct ibmock_cm_id *id, const struct rdma_ucm_reject *command);
int ibmock_id_disconnect(struct ibmock_cm_id *id);
int ibmock_id_notify(struct ibmock_cm_id *id, uint32_t event);
/* Tells the peer, turns down the requests that a listener has not read, and frees the id. */
void ibmock_id_destroy(struct ibmock_cm_id *id);

/* multicast.c */
int ibmock_id_join(struct ibmock_cm_id *id, const struct rdma_ucm_join_ip_mcast *command, uint32_t *handle);
struct ibmock_cm_group *ibmock_cm_group_find(uint32_t handle);
void ibmock_cm_group_leave(struct ibmock_cm_group *group);

#endif
