/* SPDX-License-Identifier: BSD-3-Clause */
/* Other members, and this one, as seen from this process. */
#ifndef IBMOCK_FABRIC_PEER_H
#define IBMOCK_FABRIC_PEER_H

#include <linux/futex.h>

#include "base/lock.h"
#include "fabric/fabric.h"

struct ibmock_peer {
	struct ibmock_home *home;
	struct ibmock_member *member;
	uint32_t id, tid;
	bool self;
	_Atomic uint32_t refs;
	struct ibmock_peer *next_free;

	/* The way into its memory, which is way.c's. */
	_Atomic int way;
	int memory_fd;
	uint64_t memory_inode;
};

/* A reference to a live member, or NULL. */
struct ibmock_peer *ibmock_peer_get(uint32_t id);
void ibmock_peer_put(struct ibmock_peer *peer);
/* Forgets all peers: in a forked child, and for an observer that turns to another fabric. */
void ibmock_peers_forget(void);

/* Calls visit for each live member. */
void ibmock_peers_each(void (*visit)(struct ibmock_peer *peer, void *arg), void *arg);

/* The thread that holds the slot. The kernel clears this when that thread dies or its process execs. */
static inline uint32_t ibmock_member_holder(const struct ibmock_member *member)
{
	return __atomic_load_n(&member->alive.__data.__lock, __ATOMIC_RELAXED) & FUTEX_TID_MASK;
}

static inline bool ibmock_peer_alive(const struct ibmock_peer *peer)
{
	return ibmock_member_holder(peer->member) == peer->tid && load_relaxed(&peer->member->id) == peer->id;
}

#endif
