// SPDX-License-Identifier: BSD-3-Clause
/* The table of members. A slot belongs to whoever holds its robust mutex. */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fabric/device.h"
#include "fabric/heap.h"
#include "fabric/job.h"
#include "fabric/memory.h"
#include "fabric/peer.h"
#include "trace/log.h"

static struct ibmock_member *member_of(uint32_t id)
{
	return &ibmock_fabric->members[IBMOCK_SLOT(id)];
}

bool ibmock_member_alive(uint32_t id)
{
	struct ibmock_member *member = member_of(id);

	return id && load_acquire(&member->id) == id &&
	       ibmock_member_holder(member) == load_relaxed(&member->tid);
}

void ibmock_member_wake(uint32_t id)
{
	struct ibmock_member *member = member_of(id);

	atomic_fetch_add(&member->bell, 1);
	syscall(SYS_futex, &member->bell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void ibmock_fabric_changed(void)
{
	atomic_fetch_add(&ibmock_fabric->epoch, 1);
	for (uint32_t slot = 0; slot < atomic_load(&ibmock_fabric->member_top); slot++)
		if (atomic_load(&ibmock_fabric->members[slot].id))
			ibmock_member_wake(slot);
}

/* Keeps the counts of the slot's last member, and frees its QP numbers and its files. */
static void clear(struct ibmock_member *member)
{
	uint32_t id = member->file;
	struct ibmock_home *home = load_relaxed(&member->id) ? ibmock_heap_map(id) : NULL;

	atomic_store(&member->id, 0);
	if (home) {
		struct ibmock_counters sum[IBMOCK_MAX_DEVICES] = { 0 };

		ibmock_home_count(home, sum);
		for (unsigned int device = 0; device < IBMOCK_MAX_DEVICES; device++)
			ibmock_counters_add(&ibmock_fabric->devices[device].departed, &sum[device]);
		ibmock_job_settle(home);
		ibmock_heap_unmap(home);
	}
	ibmock_qpns_release(id);
	ibmock_memory_reclaim(id);
	ibmock_heap_unlink(id);
	member->file = 0;
}

/* Takes a slot that no live process holds. *left says whether a dead one had left it so. */
static bool take(struct ibmock_member *member, bool *left)
{
	int err = pthread_mutex_trylock(&member->alive);

	if (err == EOWNERDEAD)
		err = pthread_mutex_consistent(&member->alive);
	*left = !err && member->file;
	if (*left) {
		/* Our thread may have the dead one's number, in another PID namespace. */
		atomic_store(&member->tid, UINT32_MAX);
		clear(member);
	}
	return !err;
}

unsigned int ibmock_members_reclaim(void)
{
	unsigned int count = 0;
	bool left;

	for (uint32_t slot = 0; slot < atomic_load(&ibmock_fabric->member_top); slot++) {
		struct ibmock_member *member = &ibmock_fabric->members[slot];

		if (!ibmock_member_holder(member) && take(member, &left)) {
			count += left;
			pthread_mutex_unlock(&member->alive);
		}
	}
	return count;
}

int ibmock_member_claim(uint32_t *id)
{
	bool left;

	for (uint32_t slot = 0; slot < IBMOCK_MAX_MEMBERS; slot++) {
		struct ibmock_member *member = &ibmock_fabric->members[slot];

		if (ibmock_member_holder(member) || !take(member, &left))
			continue;
		raise_to(&ibmock_fabric->member_top, slot + 1);
		do
			*id = (atomic_fetch_add(&ibmock_fabric->serial, 1) + 1) * IBMOCK_MAX_MEMBERS + slot;
		while (*id == slot);
		member->file = *id;
		atomic_store(&member->tid, ibmock_member_holder(member));
		return 0;
	}
	return ibmock_because(EUSERS, "fabric '%s' has its %u processes already", ibmock_config.fabric,
			      IBMOCK_MAX_MEMBERS);
}

void ibmock_member_publish(uint32_t id)
{
	atomic_store(&member_of(id)->id, id);
}

void ibmock_member_remove(uint32_t id)
{
	if (member_of(id)->file == id)
		clear(member_of(id));
}
