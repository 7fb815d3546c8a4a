/* SPDX-License-Identifier: BSD-3-Clause */
/* What the tests of the connection manager share. */
#ifndef TESTS_VERBS_SUPPORT_CM_H
#define TESTS_VERBS_SUPPORT_CM_H

#include <rdma/rdma_verbs.h>

#include "support.h"

#define PORT 7471
#define REJ_TIMEOUT 4
#define REJ_NO_LISTENER 8
#define REJ_CONSUMER 28

/* Rows for a case that calls use_kind(): the fabric is two devices of each kind in turn. */
extern const char *const kinds[2];
void use_kind(void);

/* For the calls that return -1 and set errno. */
#define expect_errno(call, error)               \
	do {                                    \
		errno = 0;                      \
		assert_int_equal(call, -1);     \
		assert_int_equal(errno, error); \
	} while (0)

/* The result is good for the next few calls. */
struct sockaddr *ip_port(const char *ip, uint16_t port);
const char *ip_text(const struct sockaddr *address);
const char *device_of(const struct rdma_cm_id *id);

/* A copy of an event that has been acknowledged. */
struct heard {
	struct rdma_cm_event event;
	uint8_t data[256];
};

struct heard expect_cm_at(const char *file, int line, struct rdma_cm_id *id, enum rdma_cm_event_type type,
			  int status);
/* The next event on the id's channel. TIMEWAIT_EXIT is passed over unless it is what is expected. */
#define expect_cm(id, type, status) expect_cm_at(AT, id, RDMA_CM_EVENT_##type, status)
#define expect_no_cm(id) require(!readable((id)->channel->fd, QUIET_MS))

struct rdma_event_channel *cm_channel(void);
/* Each of these ids has a channel of its own. */
struct rdma_cm_id *cm_id(enum rdma_port_space space);
struct rdma_cm_id *cm_listen(enum rdma_port_space space, const char *ip);
struct rdma_cm_id *cm_route(enum rdma_port_space space, const char *from, const char *to);
/* Gives the id a QP, CQs, a buffer as its context, and one posted receive. */
void cm_equip(struct rdma_cm_id *id);
/* A new id that has a QP and has sent its request. */
struct rdma_cm_id *cm_dial(const char *from, const char *to);
/* Reads a request, and accepts it on a channel of its own. */
struct rdma_cm_id *cm_answer(struct rdma_cm_id *listener);

struct link {
	struct rdma_cm_id *listener, *client, *server;
};

/* An established connection within this process. */
struct link cm_link(const char *from, const char *to);

/* One message with a pattern. Receiving checks it and posts the next receive. */
void cm_send(struct rdma_cm_id *id, uint32_t seed);
void cm_send_to(struct rdma_cm_id *id, struct rdma_ud_param to, uint32_t seed);
struct ibv_wc cm_receive(struct rdma_cm_id *id, uint32_t seed);

#endif
