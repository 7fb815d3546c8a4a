/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A sender does the responder's work itself, in the host's heap and memory. It announces that in
 * a visit, which gives the host two promises without a lock that a stopped sender could keep:
 * freed blocks are not reused under a visitor, and a copy can be called off.
 */
#ifndef IBMOCK_FABRIC_VISIT_H
#define IBMOCK_FABRIC_VISIT_H

#include "fabric/heap.h"
#include "fabric/peer.h"

struct ibmock_visitor {
	uint32_t tid, slot;
};

extern THREAD_LOCAL struct ibmock_visitor ibmock_visitor;

struct ibmock_visit *ibmock_visit_search(struct ibmock_home *host, uint32_t qpn);

static inline bool ibmock_visit_try(struct ibmock_visit *visit, uint32_t qpn)
{
	uint64_t state = (uint32_t)load_relaxed(&visit->state);

	if (!atomic_compare_exchange_strong(&visit->state, &state,
					    (uint64_t)ibmock_home->id << 32 | (uint32_t)(state + 1)))
		return false;
	store_relaxed(&visit->tid, ibmock_visitor.tid);
	store_relaxed(&visit->qpn, qpn);
	return true;
}

/* NULL if the host has no room for one more. Load what leads to a block only after this, with atomic_load().
 */
static inline struct ibmock_visit *ibmock_visit_begin(struct ibmock_home *host, uint32_t qpn)
{
	struct ibmock_visit *visit = &host->visits[ibmock_visitor.slot];

	return likely(ibmock_visitor.tid && ibmock_visit_try(visit, qpn)) ? visit
									  : ibmock_visit_search(host, qpn);
}

static inline void ibmock_visit_end(struct ibmock_visit *visit)
{
	store_relaxed(&visit->qpn, 0);
	store_release(&visit->state, (uint32_t)load_relaxed(&visit->state));
}

/* Serializes the atomic operations on a host. False if the holder is slow: try again later. */
bool ibmock_visit_lock_atomics(struct ibmock_peer *host, struct ibmock_visit *visit);
void ibmock_visit_unlock_atomics(struct ibmock_peer *host, struct ibmock_visit *visit);

/* The host's side. After the key is dead, or the QP closed: when these return, nothing more lands. */
void ibmock_visits_revoke_key(uint32_t key);
void ibmock_visits_revoke_qp(uint32_t qpn);

/* The visits in progress at one moment. */
struct ibmock_grace {
	uint64_t state[IBMOCK_VISITS];
};

void ibmock_grace_begin(struct ibmock_grace *grace);
bool ibmock_grace_over(struct ibmock_grace *grace);

#endif
