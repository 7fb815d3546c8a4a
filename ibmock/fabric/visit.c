// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/visit.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/system.h"

/* How long to wait for a visitor whose state /proc does not show. A copy takes a few milliseconds. */
#define UNKNOWN_PATIENCE_NS (2 * NS_PER_S)
#define ROUNDS_BEFORE_LOOKING 128

THREAD_LOCAL struct ibmock_visitor ibmock_visitor;

static uint32_t visitor_of(uint64_t state)
{
	return state >> 32;
}

/* Frees the record if its visitor is dead. */
static bool over(struct ibmock_visit *visit, uint64_t state)
{
	if (!visitor_of(state) || atomic_load(&visit->state) != state)
		return true;
	if (ibmock_member_alive(visitor_of(state)))
		return false;
	atomic_compare_exchange_strong(&visit->state, &state, (uint32_t)state);
	return true;
}

struct ibmock_visit *ibmock_visit_search(struct ibmock_home *host, uint32_t qpn)
{
	if (!ibmock_visitor.tid) {
		static _Atomic uint32_t threads;

		ibmock_visitor.tid = gettid();
		ibmock_visitor.slot = (ibmock_home->id + 37 * atomic_fetch_add(&threads, 1)) % IBMOCK_VISITS;
	}
	for (uint32_t i = 0; i < IBMOCK_VISITS; i++) {
		uint32_t slot = (ibmock_visitor.slot + i) % IBMOCK_VISITS;
		struct ibmock_visit *visit = &host->visits[slot];

		if (over(visit, atomic_load(&visit->state)) && ibmock_visit_try(visit, qpn)) {
			ibmock_visitor.slot = slot;
			return visit;
		}
	}
	return NULL;
}

/* The letter that /proc gives for the visiting thread, or 0. */
static char thread_state(const struct ibmock_visit *visit, uint64_t state)
{
	UNCANCELLABLE;
	struct ibmock_peer *peer = ibmock_peer_get(visitor_of(state));
	char path[64], text[128] = "", *name_end;
	int fd = -1;

	if (peer && peer->home->pid_namespace && peer->home->pid_namespace == ibmock_home->pid_namespace) {
		snprintf(path, sizeof(path), "/proc/%d/task/%u/stat", peer->home->pid,
			 load_relaxed(&visit->tid));
		fd = open(path, O_RDONLY | O_CLOEXEC);
	}
	ibmock_peer_put(peer);
	if (fd < 0)
		return 0;
	name_end = read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') : NULL;
	close(fd);
	return name_end ? name_end[2] : 0;
}

static bool is_stopped(char letter)
{
	return letter == 'T' || letter == 't';
}

/*
 * Waits until the visit ends or, with copying, until that copy does. A stopped thread is not in the
 * kernel, and the copy that it starts when it goes on has been called off.
 */
static void await(struct ibmock_visit *visit, uint64_t state, uint32_t copying)
{
	uint64_t deadline = now_ns() + UNKNOWN_PATIENCE_NS;

	for (unsigned int round = 0;
	     !over(visit, state) && (!copying || atomic_load(&visit->copying) == copying);
	     ibmock_backoff(&round)) {
		char letter;

		if (round < ROUNDS_BEFORE_LOOKING)
			continue;
		letter = thread_state(visit, state);
		if (is_stopped(letter) || (letter != 'R' && letter != 'D' && now_ns() > deadline))
			return;
	}
}

/* Returns the copy's number if there is one in progress. */
static uint32_t revoke_visit(struct ibmock_visit *visit)
{
	uint32_t copying;

	atomic_store(&visit->revoked, 1);
	copying = atomic_load(&visit->copying);
	return copying % 2 ? copying : 0;
}

static void call_off(struct ibmock_visit *visit)
{
	__atomic_store_n(&visit->local.iov_len, 0, __ATOMIC_SEQ_CST);
}

void ibmock_visits_revoke_key(uint32_t key)
{
	for (struct ibmock_visit *visit = ibmock_home->visits; visit < ibmock_home->visits + IBMOCK_VISITS;
	     visit++) {
		uint64_t state = atomic_load(&visit->state);
		uint32_t copying = visitor_of(state) ? revoke_visit(visit) : 0,
			 used = atomic_load(&visit->key);

		if (copying && (!used || used == key)) {
			call_off(visit);
			await(visit, state, copying);
		}
	}
}

void ibmock_visits_revoke_qp(uint32_t qpn)
{
	for (struct ibmock_visit *visit = ibmock_home->visits; visit < ibmock_home->visits + IBMOCK_VISITS;
	     visit++) {
		uint64_t state = atomic_load(&visit->state);
		uint32_t visited = atomic_load(&visit->qpn);

		/* A visit names its QP just after it begins. */
		if (!visitor_of(state) || (visited && visited != qpn))
			continue;
		if (revoke_visit(visit))
			call_off(visit);
		await(visit, state, 0);
	}
}

/* The lock holds the visitor's id, the visit's ticket less its top bits, and the index of its record. */
static uint64_t lock_word(const struct ibmock_home *home, const struct ibmock_visit *visit, uint64_t state)
{
	return (uint64_t)visitor_of(state) << 32 | (uint32_t)(state * IBMOCK_VISITS) | (visit - home->visits);
}

static void interrupt(struct ibmock_visit *visit, uint64_t state)
{
	uint32_t copying = revoke_visit(visit);

	if (copying) {
		call_off(visit);
		await(visit, state, copying);
	}
}

/* A stopped holder starts its operation afresh when it goes on. The host's own copy cannot be called off. */
COLD static bool take_from_stopped(struct ibmock_peer *host, uint64_t own)
{
	uint64_t holder = atomic_load(&host->home->atomic_lock);
	struct ibmock_visit *visit = &host->home->visits[holder % IBMOCK_VISITS];
	uint64_t state = atomic_load(&visit->state);

	if (!holder || lock_word(host->home, visit, state) != holder || visitor_of(state) == host->id ||
	    !is_stopped(thread_state(visit, state)))
		return false;
	/* Before, since we may stop too; and after, since it may have gone on and locked again. */
	interrupt(visit, state);
	if (!atomic_compare_exchange_strong(&host->home->atomic_lock, &holder, own))
		return false;
	interrupt(visit, state);
	return true;
}

bool ibmock_visit_lock_atomics(struct ibmock_peer *host, struct ibmock_visit *visit)
{
	uint64_t own = lock_word(host->home, visit, load_relaxed(&visit->state));

	for (unsigned int round = 0; round < ROUNDS_BEFORE_LOOKING; ibmock_backoff(&round)) {
		uint64_t holder = atomic_load(&host->home->atomic_lock);

		if ((!holder || !ibmock_member_alive(visitor_of(holder))) &&
		    atomic_compare_exchange_strong(&host->home->atomic_lock, &holder, own))
			return true;
	}
	return take_from_stopped(host, own);
}

void ibmock_visit_unlock_atomics(struct ibmock_peer *host, struct ibmock_visit *visit)
{
	uint64_t own = lock_word(host->home, visit, load_relaxed(&visit->state));

	atomic_compare_exchange_strong(&host->home->atomic_lock, &own, 0);
}

void ibmock_grace_begin(struct ibmock_grace *grace)
{
	for (unsigned int i = 0; i < IBMOCK_VISITS; i++)
		grace->state[i] = atomic_load(&ibmock_home->visits[i].state);
}

bool ibmock_grace_over(struct ibmock_grace *grace)
{
	for (unsigned int i = 0; i < IBMOCK_VISITS; i++)
		if (!over(&ibmock_home->visits[i], grace->state[i]))
			return false;
	return true;
}
