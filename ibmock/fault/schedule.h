/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * When port-down and event rules act. Each occurrence takes entry->step through the three phases
 * below, so any process that shares the entry can take the next step, and only one does.
 */
#ifndef IBMOCK_FAULT_SCHEDULE_H
#define IBMOCK_FAULT_SCHEDULE_H

#include "fault/book.h"

enum ibmock_phase {
	IBMOCK_PHASE_WAITING,
	IBMOCK_PHASE_DOWN,
	IBMOCK_PHASE_LAGGING, /* the port is active again and passes nothing yet */
	IBMOCK_PHASES
};

static inline enum ibmock_phase ibmock_phase(uint64_t step)
{
	return step % IBMOCK_PHASES;
}

/* How many occurrences have begun. */
static inline uint64_t ibmock_occurrences(uint64_t step)
{
	return (step + IBMOCK_PHASES - 1) / IBMOCK_PHASES;
}

/* Whether the rule, of any action, has a start to come that depends on packets. */
bool ibmock_schedule_counts(const struct ibmock_entry *entry);

/* How many more packets may pass before the rule, of any action, starts; NEVER if it is not waiting for any.
 */
uint64_t ibmock_schedule_packets_left(const struct ibmock_entry *entry);

/* When the step after this one is due; NEVER if it waits for packets, or there is none. */
uint64_t ibmock_schedule_due_ns(const struct ibmock_entry *entry, uint64_t step);

/* Takes the step after this one, unless another thread has. */
bool ibmock_schedule_advance(struct ibmock_entry *entry, uint64_t step, uint64_t now);

/* The rule that repeats the occurrence, counted from 0, that has just begun. name may be NULL. */
void ibmock_schedule_exact(struct ibmock_rule *exact, const struct ibmock_entry *entry, uint64_t occurrence,
			   const char *name);

#endif
