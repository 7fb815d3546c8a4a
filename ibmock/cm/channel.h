/* SPDX-License-Identifier: BSD-3-Clause */
/* Event channels. All of cm/ below cm.h needs the control lock. */
#ifndef IBMOCK_CM_CHANNEL_H
#define IBMOCK_CM_CHANNEL_H

#include <netinet/in.h>
#include <rdma/rdma_user_cm.h>

#include "base/list.h"
#include "cm/cm.h"

/* enum rdma_cm_event_type, whose header cannot be included beside the kernel's. */
enum ibmock_cm_event_type {
	IBMOCK_CM_ADDR_RESOLVED = 0,
	IBMOCK_CM_ADDR_ERROR = 1,
	IBMOCK_CM_ROUTE_RESOLVED = 2,
	IBMOCK_CM_CONNECT_REQUEST = 4,
	IBMOCK_CM_CONNECT_RESPONSE = 5,
	IBMOCK_CM_UNREACHABLE = 7,
	IBMOCK_CM_REJECTED = 8,
	IBMOCK_CM_ESTABLISHED = 9,
	IBMOCK_CM_DISCONNECTED = 10,
	IBMOCK_CM_MULTICAST_JOIN = 12,
	IBMOCK_CM_MULTICAST_ERROR = 13,
	IBMOCK_CM_TIMEWAIT_EXIT = 15,
	IBMOCK_CM_USER = 18,
	IBMOCK_CM_INTERNAL = 19,
};

struct ibmock_cm_event {
	struct list link;		 /* in the channel */
	struct list sibling;		 /* among its id's */
	struct ibmock_cm_id *id;	 /* the listener, for a connection request */
	struct ibmock_cm_id *child;	 /* of a connection request */
	struct ibmock_cm_group *group;	 /* of a multicast event */
	struct rdma_ucm_event_resp body; /* as the program reads it */
};

/*
 * The program holds one end of a socket pair, which has bytes to read while there are events. Its
 * inode identifies the channel however the descriptor is duplicated, and the other end hangs up
 * when the last copy is closed.
 */
struct ibmock_cm_channel {
	struct ibmock_cm_channel *next; /* in its hash chain, which it never leaves */
	_Atomic uint64_t inode;		/* 0 while the structure is free */
	ino_t bell_inode;
	int bell;
	pid_t pid;
	uint32_t generation;
	struct list link;
	struct list events, ids;
};

/* The channels that this process opened. */
extern struct list ibmock_cm_channels;

int ibmock_cm_channel_create(int flags, int *fd);
/* It must have no ids left. */
void ibmock_cm_channel_destroy(struct ibmock_cm_channel *channel);
/* These take no lock. */
struct ibmock_cm_channel *ibmock_cm_channel_find(dev_t filesystem, ino_t inode);
struct ibmock_cm_channel *ibmock_cm_channel_of(int fd);
/* Whether every descriptor of it has been closed. */
bool ibmock_cm_channel_abandoned(const struct ibmock_cm_channel *channel);

void ibmock_cm_channel_push(struct ibmock_cm_channel *channel, struct ibmock_cm_event *event);
/* Makes fd, a descriptor of the channel, unreadable if no event is left. */
void ibmock_cm_channel_settle(const struct ibmock_cm_channel *channel, int fd);
/* Blocks as the descriptor does, so not under the lock. */
int ibmock_cm_channel_wait(int fd);

#endif
