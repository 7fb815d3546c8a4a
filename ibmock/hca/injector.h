/* SPDX-License-Identifier: BSD-3-Clause */
/* What the files behind inject.h share. */
#ifndef IBMOCK_HCA_INJECTOR_H
#define IBMOCK_HCA_INJECTOR_H

#include "fabric/rules.h"
#include "fault/decide.h"
#include "hca/inject.h"

/* inject.c */
extern uint64_t ibmock_inject_name; /* the hash of this process's */

#define IBMOCK_NO_QPI UINT64_MAX

/*
 * Calls visit for the rules that can concern a QP's traffic to peer, which may be NULL: this process's,
 * the fabric's, then those that only the peer carries. home holds the entry, and is NULL for the fabric.
 */
typedef void ibmock_entry_fn(struct ibmock_entry *entry, struct ibmock_home *home, void *arg);
void ibmock_inject_each(const struct ibmock_peer *peer, uint64_t qpi, ibmock_entry_fn *visit, void *arg);

void ibmock_inject_judge(struct ibmock_judge *judge, struct ibmock_entry *entry,
			 const struct ibmock_home *home, uint32_t qpi);
/* Whether the rule's names and devices fit what this process sends to peer, from one device to another. */
bool ibmock_inject_fits(const struct ibmock_rule *rule, const struct ibmock_peer *peer, int from, int to);

/* Where a fault struck. Any of the pointers may be NULL. */
struct ibmock_scene {
	int device;
	struct ibmock_qp *qp;
	const struct ibmock_work *work;
	const struct ibmock_run *run;
	uint32_t packet;
};

/* Asks the judge; if the rule strikes, counts, records and traces that. */
bool ibmock_inject_strikes(struct ibmock_judge *judge, struct ibmock_spot spot,
			   const struct ibmock_scene *scene, uint64_t *value);
/* The same bookkeeping for a fault that no judge decides. */
void ibmock_inject_note(const struct ibmock_entry *cause, const struct ibmock_rule *exact,
			const struct ibmock_scene *scene);

/* inject_call.c */
void ibmock_inject_calls_start(void);

/* inject_event.c */
int ibmock_inject_events_start(void);
/* Takes the steps and raises the events that are due. Needs the control lock. */
void ibmock_inject_events_run(void);
/* Has that done at due_ns. Under any lock. */
void ibmock_inject_events_soon(uint64_t due_ns);
/* Has the routes planned again at due_ns. Under any lock. */
void ibmock_inject_replan_at(uint64_t due_ns);

#endif
