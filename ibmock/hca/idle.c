// SPDX-License-Identifier: BSD-3-Clause
#include "hca/idle.h"

#include <sched.h>
#include <sys/resource.h>

#define LEAST_PATIENCE 64 /* empty polls */
#define LONE_PATIENCE 4096
#define MOST_PATIENCE 16384
#define YIELDS_PER_LOOK 8
#define DISTANT_NS (5 * NS_PER_MS)
#define TIME_SLICE_NS (500 * NS_PER_US)

THREAD_LOCAL struct ibmock_idler ibmock_idler;

/* Whether no other thread has had this one's core since the last call. */
static bool is_alone(void)
{
	static THREAD_LOCAL long switches;
	long before = switches;
	struct rusage usage;

	if (getrusage(RUSAGE_THREAD, &usage))
		return false;
	switches = usage.ru_nivcsw;
	return switches == before;
}

/*
 * CI machines have fewer cores than pollers, so a poller gives its core away. Another poller soon
 * gives it back. A compiler keeps it for a whole time slice, and then it pays to spin for longer; so
 * it does when nobody takes the core, since a message that comes during the system call waits for it.
 */
void ibmock_idle_give_way(void)
{
	static THREAD_LOCAL unsigned int yields;
	uint64_t start = now_ns(), patience = ibmock_idler.patience;

	sched_yield();
	if (now_ns() - start > TIME_SLICE_NS)
		patience = min_u64(patience * 4, MOST_PATIENCE);
	else if (++yields % YIELDS_PER_LOOK == 0 && is_alone())
		patience = min_u64(patience * 8, LONE_PATIENCE);
	else
		patience -= patience / 8;
	ibmock_idler.patience = max_u64(patience, LEAST_PATIENCE);
	ibmock_idler.empty_polls = 0;
}

/* Reading the clock costs more than a poll, so a distant timer is left to the service thread. */
void ibmock_idle_run_timers(uint64_t due_ns)
{
	uint64_t now = now_ns();

	if (due_ns <= now)
		ibmock_timers_run();
	else if (due_ns - now > DISTANT_NS)
		ibmock_idler.distant_ns = due_ns;
}
