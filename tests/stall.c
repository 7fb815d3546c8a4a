/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * For scripts/stall: puts threads to sleep between any two blocks of the library's code, as a busy
 * machine may. Blocks that seldom run are the likeliest, since load alone hardly ever hits them.
 */
#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"
#include "fault/book.h"

#define PLACES 65536
#define MOST_VISITS 4000 /* that lower a block's odds */
#define ODDS 300	 /* against a stall in a block that runs for the first time */
#define HALVINGS 8	 /* of the longest stall, at most */
#define LONGEST_NS (30 * NS_PER_MS)
#define ALLOWANCE_NS (300 * NS_PER_MS) /* after which a thread sleeps for a quarter of its time at most */

static bool loaded; /* before that a sanitizer may call dlsym(), and cannot yet read the clock */
static _Atomic uint32_t visits[PLACES];
static THREAD_LOCAL struct sleeper {
	uint64_t random, since_ns, slept_ns;
} self;

/* The clock is the seed: no seed could make a race between processes repeat. */
static uint64_t random_below(uint64_t limit)
{
	if (!self.since_ns)
		self.random = self.since_ns = now_ns();
	return (ibmock_mix(self.random++) >> 32) * limit >> 32;
}

static COLD void stall(void)
{
	uint64_t ns = random_below(LONGEST_NS >> random_below(HALVINGS));
	struct timespec time = to_timespec(ns);
	int saved = errno;

	if (self.slept_ns > ALLOWANCE_NS + (now_ns() - self.since_ns) / 4)
		return;
	self.slept_ns += ns;
	/* nanosleep() would let the thread be cancelled. */
	syscall(SYS_nanosleep, &time, NULL);
	errno = saved;
}

/* The compiler calls this in each block, under -fsanitize-coverage=trace-pc. */
void __sanitizer_cov_trace_pc(void);
void __sanitizer_cov_trace_pc(void)
{
	_Atomic uint32_t *place = &visits[(uintptr_t)__builtin_return_address(0) / 8 % PLACES];
	uint64_t count = load_relaxed(place);

	if (count < MOST_VISITS)
		store_relaxed(place, count + 1);
	if (loaded && !random_below(ODDS * (1 + count / 4)))
		stall();
}

static void forked(void)
{
	self = (struct sleeper){ 0 };
}

__attribute__((constructor)) static void at_load(void)
{
	pthread_atfork(NULL, NULL, forked);
	loaded = true;
}
