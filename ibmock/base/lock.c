// SPDX-License-Identifier: BSD-3-Clause
#include "base/lock.h"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system.h"

#define SPIN_ROUNDS 64
#define YIELD_ROUNDS 1024
#define STREAK 2048 /* saves more than ending the favour costs */

THREAD_LOCAL char ibmock_thread;

static atomic_bool favours;

void ibmock_locks_prepare(void)
{
	store_relaxed(&favours, !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0));
}

static void nap(long ns)
{
	UNCANCELLABLE;

	nanosleep(&(struct timespec){ .tv_nsec = ns }, NULL);
}

void ibmock_backoff(unsigned int *round)
{
	if (++*round < SPIN_ROUNDS) {
#if defined(__x86_64__)
		__builtin_ia32_pause();
#elif defined(__aarch64__)
		__asm__ volatile("yield");
#endif
	} else if (*round < YIELD_ROUNDS) {
		sched_yield();
	} else {
		nap(50 * NS_PER_US);
	}
}

static void end_favour(struct ibmock_lock *lock)
{
	unsigned int round = 0;

	atomic_store(&lock->favoured, NULL);
	/* If a filter installed since then refuses the barrier, time has the same effect. */
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0)) {
		store_relaxed(&favours, false);
		nap(10 * NS_PER_MS);
	}
	while (load_acquire(&lock->inside))
		ibmock_backoff(&round);
}

void ibmock_lock_plainly(struct ibmock_lock *lock)
{
	static THREAD_LOCAL uint16_t mark;
	static _Atomic uint16_t marks;
	unsigned int round = 0;

	while (atomic_exchange_explicit(&lock->held, true, memory_order_acquire))
		while (load_relaxed(&lock->held))
			ibmock_backoff(&round);
	if (unlikely(load_relaxed(&lock->favoured)))
		end_favour(lock);
	lock->by_held = true;
	if (unlikely(!mark))
		mark = atomic_fetch_add(&marks, 1) + 1;
	lock->streak = lock->last == mark ? lock->streak + 1 : 0;
	lock->last = mark;
	if (unlikely(lock->streak == STREAK) && load_relaxed(&favours) &&
	    (!lock->regular || lock->regular == &ibmock_thread)) {
		lock->regular = &ibmock_thread;
		store_relaxed(&lock->favoured, lock->regular);
	}
}
