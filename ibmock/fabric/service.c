// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/service.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system.h"
#include "fabric/memory.h"
#include "trace/log.h"

/* While timers keep being set the thread ticks, so that setting one costs no system call. */
#define TICK_NS (500 * NS_PER_US)

uint32_t ibmock_generation;

static pthread_mutex_t control = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static unsigned int control_depth;
static int holders_cancellation;
static const struct ibmock_service_ops *service_ops;
static _Atomic uint64_t sleeps_until; /* 0 while awake */
static atomic_bool timers_busy;
static _Atomic uint32_t own_id;

struct start {
	sem_t claimed;
	uint32_t id;
	int err;
	char reason[256];
};

/* A cancelled thread must not take the lock with it. */
static bool hold_control(int err)
{
	if (!err && !control_depth++)
		holders_cancellation = ibmock_cancellation_off();
	return !err;
}

void ibmock_control_lock(void)
{
	hold_control(pthread_mutex_lock(&control));
}

bool ibmock_control_trylock(void)
{
	return hold_control(pthread_mutex_trylock(&control));
}

void ibmock_control_unlock(void)
{
	if (!--control_depth)
		ibmock_cancellation_restore(&holders_cancellation);
	pthread_mutex_unlock(&control);
}

void ibmock_service_wake_by(uint64_t due_ns)
{
	uint64_t until = atomic_load(&sleeps_until);

	store_relaxed(&timers_busy, true);
	if (until > due_ns + TICK_NS && atomic_compare_exchange_strong(&sleeps_until, &until, 0))
		ibmock_member_wake(load_relaxed(&own_id));
}

static void doze(struct ibmock_member *member, uint32_t bell)
{
	uint64_t tick = now_ns() + TICK_NS, due = atomic_load(&ibmock_timers_due_ns);
	uint64_t until = atomic_exchange(&timers_busy, false) ? tick : max_u64(due, tick - TICK_NS / 2);
	struct timespec deadline = to_timespec(until);

	atomic_store(&sleeps_until, until);
	if (atomic_load(&ibmock_timers_due_ns) >= due || until <= tick)
		syscall(SYS_futex, &member->bell, FUTEX_WAIT_BITSET, bell, until == NEVER ? NULL : &deadline,
			NULL, FUTEX_BITSET_MATCH_ANY);
	atomic_store(&sleeps_until, 0);
}

_Noreturn static void serve(uint32_t id)
{
	struct ibmock_member *member = &ibmock_fabric->members[IBMOCK_SLOT(id)];

	for (uint32_t epoch = 0;;) {
		uint32_t bell = atomic_load(&member->bell);

		/* Not under the control lock: its holder may be waiting for the same answer from the asker.
		 */
		if (ibmock_member_alive(id))
			ibmock_memory_serve();
		ibmock_control_lock();
		if (epoch != atomic_load(&ibmock_fabric->epoch)) {
			epoch = atomic_load(&ibmock_fabric->epoch);
			service_ops->changed();
		}
		ibmock_notices_handle();
		ibmock_timers_run();
		ibmock_control_unlock();
		doze(member, bell);
	}
}

static void *service_thread(void *arg)
{
	struct start *start = arg;
	uint32_t id = 0;
	int err = ibmock_member_claim(&id);

	prctl(PR_SET_NAME, "ibmock");
	start->id = id;
	start->err = err;
	snprintf(start->reason, sizeof(start->reason), "%s", ibmock_reason());
	sem_post(&start->claimed);
	if (err)
		return NULL;
	/* The starter has the lock until it knows whether the process has joined. */
	ibmock_control_lock();
	err = load_relaxed(&own_id) != id;
	ibmock_control_unlock();
	if (!err)
		serve(id);
	pthread_mutex_unlock(&ibmock_fabric->members[IBMOCK_SLOT(id)].alive);
	return NULL;
}

static int start_thread(uint32_t *id)
{
	struct start start = { 0 };
	sigset_t all, saved;
	pthread_t thread;
	int err;

	sem_init(&start.claimed, 0, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	errno = pthread_create(&thread, NULL, service_thread, &start);
	err = errno ? ibmock_because_errno("cannot start the service thread") : 0;
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (err)
		return err;
	pthread_detach(thread);
	while (sem_wait(&start.claimed))
		;
	*id = start.id;
	return start.err ? ibmock_because(start.err, "%s", start.reason) : 0;
}

static void describe(struct ibmock_home *home, uint32_t id)
{
	struct stat namespace;

	home->id = id;
	home->pid = getpid();
	home->pid_namespace = stat("/proc/self/ns/pid", &namespace) ? 0 : namespace.st_ino;
	home->network = stat("/proc/thread-self/ns/net", &namespace) ? 1 : namespace.st_ino;
	home->address = (uintptr_t)home;
	home->seed = ibmock_config.seed;
	snprintf(home->program, sizeof(home->program), "%s", program_invocation_short_name);
}

int ibmock_service_start(const struct ibmock_service_ops *ops)
{
	uint32_t id = 0;
	int err;

	service_ops = ops;
	ibmock_members_reclaim();
	err = start_thread(&id);
	if (err)
		return err;
	err = ibmock_heap_create(id);
	if (!err) {
		describe(ibmock_home, id);
		err = ops->joining();
	}
	if (err) {
		ibmock_member_remove(id);
		ibmock_home = NULL;
		return err;
	}
	store_relaxed(&own_id, id);
	ibmock_member_publish(id);
	return 0;
}

void ibmock_service_leave(void)
{
	uint32_t id = load_relaxed(&own_id);

	/* A child made by vfork() or clone() has not run the fork handlers. */
	if (!id || ibmock_home->pid != getpid())
		return;
	store_relaxed(&own_id, 0);
	ibmock_member_remove(id);
	ibmock_members_reclaim();
	/* Kept, so that threads which still run wait for the end and do not see their calls fail. */
	ibmock_control_lock();
}

void ibmock_service_forked(void)
{
	control = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	control_depth = 0;
	ibmock_cancellation_restore(&holders_cancellation);
	ibmock_generation++;
	store_relaxed(&own_id, 0);
	store_relaxed(&sleeps_until, 0);
	ibmock_home = NULL;
	ibmock_visitor.tid = 0;
	ibmock_memory_forked();
	ibmock_peers_forget();
	ibmock_notices_forget();
	ibmock_timers_forget();
}
