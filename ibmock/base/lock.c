// SPDX-License-Identifier: BSD-3-Clause
#include "base/lock.h"

#include <sched.h>

#define SPIN_ROUNDS 64
#define YIELD_ROUNDS 1024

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
		nanosleep(&(struct timespec){ .tv_nsec = 50 * NS_PER_US }, NULL);
	}
}

void ibmock_lock_contended(struct ibmock_lock *lock)
{
	unsigned int round = 0;

	while (load_relaxed(&lock->held) || atomic_exchange_explicit(&lock->held, true, memory_order_acquire))
		ibmock_backoff(&round);
}
