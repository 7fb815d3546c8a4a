/* SPDX-License-Identifier: BSD-3-Clause */
/* What a thread does when its poll finds nothing: it runs the timers that are due, and shares its core. */
#ifndef IBMOCK_HCA_IDLE_H
#define IBMOCK_HCA_IDLE_H

#include "fabric/service.h"

struct ibmock_idler {
	unsigned int empty_polls, patience;
	uint64_t distant_ns; /* a timer that is not worth a look at the clock */
};

extern NEARBY THREAD_LOCAL struct ibmock_idler ibmock_idler;

void ibmock_idle_give_way(void) COLD;
void ibmock_idle_run_timers(uint64_t due_ns);

/* Timers come second, since more may be due when the core comes back. */
HOT void ibmock_idle(void)
{
	uint64_t due_ns;

	if (unlikely(++ibmock_idler.empty_polls > ibmock_idler.patience))
		ibmock_idle_give_way();
	due_ns = load_relaxed(&ibmock_timers_due_ns);
	if (unlikely(due_ns != NEVER && due_ns != ibmock_idler.distant_ns))
		ibmock_idle_run_timers(due_ns);
}

HOT void ibmock_idle_end(void)
{
	ibmock_idler.empty_polls = 0;
}

#endif
