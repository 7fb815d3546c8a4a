/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Membership, and the service thread: it proves that the process is alive, answers notices from
 * peers, and runs timers when the program does not poll.
 *
 * Locks are taken in this order: control, send queue, receive queue, CQ, the rest.
 */
#ifndef IBMOCK_FABRIC_SERVICE_H
#define IBMOCK_FABRIC_SERVICE_H

#include "base/list.h"
#include "fabric/peer.h"

/* Counts forks, so that a child can tell its parent's objects from its own. */
extern NEARBY uint32_t ibmock_generation;

/* The process-wide, recursive lock of the control path. Timers and notice handlers run under it. */
void ibmock_control_lock(void);
bool ibmock_control_trylock(void);
void ibmock_control_unlock(void);

struct ibmock_service_ops {
	int (*joining)(void);  /* ibmock_home exists, and peers cannot see it yet */
	void (*changed)(void); /* the fabric's epoch has moved */
};

/* Makes this process a member of the attached fabric. Needs the control lock. Fails with a reason. */
int ibmock_service_start(const struct ibmock_service_ops *ops);
/* Leaves the fabric, at exit. */
void ibmock_service_leave(void);
/* Forgets the parent's membership, in a forked child. */
void ibmock_service_forked(void);
/* Makes the service thread look at the timers no later than about due_ns. */
void ibmock_service_wake_by(uint64_t due_ns);

/* notice.c: the owner's side of a notice, which lies in its heap. These need the control lock. */
struct ibmock_listener {
	struct ibmock_notice *notice;
	void (*handle)(struct ibmock_listener *listener, uint32_t flags);
	struct list link;
};

void ibmock_listen(struct ibmock_listener *listener);
void ibmock_unlisten(struct ibmock_listener *listener);
void ibmock_notices_handle(void);
void ibmock_notices_forget(void);

/* Has the owner's service thread call the handler with flags. Takes no lock, and never waits. */
void ibmock_notify(struct ibmock_home *owner, struct ibmock_notice *notice, uint32_t flags);

/* timer.c. A zeroed timer with fire set is ready for use. */
struct ibmock_timer {
	void (*fire)(struct ibmock_timer *timer);
	uint64_t due_ns; /* 0 unless set */
	struct list link;
};

extern _Atomic uint64_t ibmock_timers_due_ns; /* NEVER when none is set */

/* Makes the timer fire at due_ns, or earlier if it is set already. Under any lock. */
void ibmock_timer_set(struct ibmock_timer *timer, uint64_t due_ns);
/* Under the control lock, the timer is not running afterwards either. */
void ibmock_timer_cancel(struct ibmock_timer *timer);
/* Fires those that are due, unless another thread has the control lock. Needs no other lock held. */
void ibmock_timers_run(void);
void ibmock_timers_forget(void);

#endif
