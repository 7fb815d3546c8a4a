/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The data path's lock, between threads of one process. Zeroed memory is an open lock.
 *
 * A thread that has taken it many times in a row becomes its regular, and then needs no atomic
 * instruction. Any other thread ends that favour with membarrier(), and the regular has to earn it again.
 */
#ifndef IBMOCK_BASE_LOCK_H
#define IBMOCK_BASE_LOCK_H

#include "base/util.h"

struct ibmock_lock {
	void *_Atomic favoured; /* the regular, while the favour lasts */
	atomic_bool inside;	/* the regular is in, or is about to look whether it may be */
	atomic_bool held;
	/* Under the lock. */
	bool by_held;
	uint16_t streak, last;
	void *regular; /* never changes, since only one thread may write `inside` */
};

/* Allows favours. Quick while the process has one thread. */
void ibmock_locks_prepare(void);

/* One round of waiting for another thread or process: spins at first, then gives the core away. */
void ibmock_backoff(unsigned int *round);

void ibmock_lock_plainly(struct ibmock_lock *lock);

extern THREAD_LOCAL char ibmock_thread;

/* Only the regular gets it this way, which makes no call; ibmock_unlock_quickly() undoes that. */
HOT bool ibmock_lock_quickly(struct ibmock_lock *lock)
{
	if (unlikely(load_relaxed(&lock->favoured) != &ibmock_thread))
		return false;
	store_relaxed(&lock->inside, true);
	atomic_signal_fence(memory_order_seq_cst);
	if (likely(load_acquire(&lock->favoured) == &ibmock_thread))
		return true;
	store_release(&lock->inside, false);
	return false;
}

HOT void ibmock_unlock_quickly(struct ibmock_lock *lock)
{
	store_release(&lock->inside, false);
}

HOT void ibmock_lock(struct ibmock_lock *lock)
{
	if (unlikely(!ibmock_lock_quickly(lock)))
		ibmock_lock_plainly(lock);
}

HOT void ibmock_unlock(struct ibmock_lock *lock)
{
	if (likely(!lock->by_held)) {
		ibmock_unlock_quickly(lock);
		return;
	}
	lock->by_held = false;
	store_release(&lock->held, false);
}

#endif
