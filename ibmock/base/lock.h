/* SPDX-License-Identifier: BSD-3-Clause */
/* The data path's lock, between threads of one process. Zeroed memory is an open lock. */
#ifndef IBMOCK_BASE_LOCK_H
#define IBMOCK_BASE_LOCK_H

#include "base/util.h"

struct ibmock_lock {
	atomic_bool held;
};

/* One round of waiting for another thread or process: spins at first, then gives the core away. */
void ibmock_backoff(unsigned int *round);

void ibmock_lock_contended(struct ibmock_lock *lock);

static inline void ibmock_lock(struct ibmock_lock *lock)
{
	if (unlikely(atomic_exchange_explicit(&lock->held, true, memory_order_acquire)))
		ibmock_lock_contended(lock);
}

static inline void ibmock_unlock(struct ibmock_lock *lock)
{
	store_release(&lock->held, false);
}

#endif
