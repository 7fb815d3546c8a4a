// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/peer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fabric/memory.h"
#include "trace/log.h"

/*
 * The table holds a reference to each entry. Structures are reused and never freed, so a look-up
 * takes its reference first and checks afterwards that it has the right member.
 */
static struct ibmock_peer *_Atomic peers[IBMOCK_MAX_MEMBERS];
static struct ibmock_peer *spare;
static struct ibmock_lock table_lock, spare_lock;

static bool try_hold(struct ibmock_peer *peer)
{
	uint32_t refs = load_relaxed(&peer->refs);

	while (refs && !atomic_compare_exchange_weak(&peer->refs, &refs, refs + 1))
		;
	return refs;
}

static void release(struct ibmock_peer *peer)
{
	ibmock_memory_close(peer);
	if (!peer->self)
		ibmock_heap_unmap(peer->home);
	ibmock_lock(&spare_lock);
	peer->next_free = spare;
	spare = peer;
	ibmock_unlock(&spare_lock);
}

void ibmock_peer_put(struct ibmock_peer *peer)
{
	if (peer && atomic_fetch_sub(&peer->refs, 1) == 1)
		release(peer);
}

/* Drops the mappings of the dead, whose files take space for as long as anyone has one. */
static void sweep(void)
{
	for (uint32_t slot = 0; slot < atomic_load(&ibmock_fabric->member_top); slot++) {
		struct ibmock_peer *peer = load_relaxed(&peers[slot]);

		if (peer && !ibmock_peer_alive(peer)) {
			store_relaxed(&peers[slot], NULL);
			ibmock_peer_put(peer);
		}
	}
}

static void meet(uint32_t id)
{
	struct ibmock_member *member = &ibmock_fabric->members[IBMOCK_SLOT(id)];
	bool self = ibmock_home && ibmock_home->id == id;
	struct ibmock_home *home = self ? ibmock_home : ibmock_heap_map(id);
	struct ibmock_peer *peer;

	if (!home) {
		if (ibmock_member_alive(id))
			ibmock_warn("cannot open the heap of member %u in %s: %s", id, ibmock_fabric_path,
				    strerror(errno));
		return;
	}
	ibmock_lock(&spare_lock);
	peer = spare ? spare : calloc(1, sizeof(*peer));
	spare = peer ? peer->next_free : NULL;
	ibmock_unlock(&spare_lock);
	if (!peer) {
		if (!self)
			ibmock_heap_unmap(home);
		return;
	}
	peer->home = home;
	peer->member = member;
	peer->id = id;
	peer->tid = load_relaxed(&member->tid);
	peer->self = self;
	store_release(&peer->refs, 1);
	store_release(&peers[IBMOCK_SLOT(id)], peer);
}

static struct ibmock_peer *find(uint32_t id)
{
	struct ibmock_peer *peer = load_acquire(&peers[IBMOCK_SLOT(id)]);

	if (!peer || !try_hold(peer))
		return NULL;
	if (peer->id == id && ibmock_peer_alive(peer))
		return peer;
	ibmock_peer_put(peer);
	return NULL;
}

struct ibmock_peer *ibmock_peer_get(uint32_t id)
{
	struct ibmock_peer *peer = find(id);

	if (peer || !ibmock_member_alive(id))
		return peer;
	ibmock_lock(&table_lock);
	sweep();
	if (!load_relaxed(&peers[IBMOCK_SLOT(id)]))
		meet(id);
	ibmock_unlock(&table_lock);
	return find(id);
}

void ibmock_peers_forget(void)
{
	table_lock = spare_lock = (struct ibmock_lock){ .held = false };
	for (uint32_t slot = 0; slot < IBMOCK_MAX_MEMBERS; slot++) {
		struct ibmock_peer *peer = atomic_exchange(&peers[slot], NULL);

		if (peer && atomic_exchange(&peer->refs, 0))
			release(peer);
	}
}

void ibmock_peers_each(void (*visit)(struct ibmock_peer *peer, void *arg), void *arg)
{
	for (uint32_t slot = 0; slot < atomic_load(&ibmock_fabric->member_top); slot++) {
		struct ibmock_peer *peer = ibmock_peer_get(load_relaxed(&ibmock_fabric->members[slot].id));

		if (peer)
			visit(peer, arg);
		ibmock_peer_put(peer);
	}
}
