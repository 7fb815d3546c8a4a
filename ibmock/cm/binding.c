// SPDX-License-Identifier: BSD-3-Clause
/*
 * The fabric's table of bound ports. Each network namespace has its own port numbers. There is no lock
 * for a stopped process to keep: a member publishes its entry first, then looks for conflicts, and
 * withdraws if it finds one. An entry whose member has died is free.
 */
#include <errno.h>
#include <string.h>

#include "base/lock.h"
#include "cm/address.h"
#include "fabric/netdev.h"
#include "trace/log.h"

#define FIRST_EPHEMERAL 32768
#define EPHEMERALS 28232
#define HOST_SPACE 0 /* no port space has this number */
#define PATIENCE_NS (100 * NS_PER_MS)

/* Beside enum ibmock_binding_flag. */
#define WRITTEN BIT(3)
#define SETTLED BIT(4)

/* An entry's key, which changes in one store. */
union key {
	uint64_t word;
	struct {
		uint32_t member;
		uint16_t port;
		uint16_t space : 9, flags : 7;
	};
};

struct entry {
	union key key;
	struct ibmock_binding_place place;
};

#define each_way(binding, port)                                                                         \
	for (struct ibmock_binding * (binding) = ibmock_fabric->bindings[(port) % IBMOCK_BINDING_SETS], \
				     *binding##_end = (binding) + IBMOCK_BINDING_WAYS;                  \
	     (binding) < binding##_end; (binding)++)

static union key key_of(const struct ibmock_binding *binding)
{
	return (union key){ atomic_load(&binding->key) };
}

/* Copies the entry if it is for this port, whether or not its member lives. */
static bool read_entry(const struct ibmock_binding *binding, uint16_t space, uint16_t port,
		       struct entry *entry)
{
	do {
		entry->key = key_of(binding);
		if (entry->key.port != port || entry->key.space != space || !(entry->key.flags & WRITTEN))
			return false;
		entry->place = binding->place;
		fence(memory_order_acquire);
	} while (key_of(binding).word != entry->key.word);
	return true;
}

static bool claim(struct ibmock_binding *binding, union key old, const struct entry *entry)
{
	if (!atomic_compare_exchange_strong(&binding->key, &old.word,
					    (union key){ .member = ibmock_home->id }.word))
		return false;
	binding->place = entry->place;
	atomic_store(&binding->key, entry->key.word);
	return true;
}

/* Takes from the dead last, since their namespace's addresses may still be of use. */
static struct ibmock_binding *publish(const struct entry *entry)
{
	for (int from_dead = 0; from_dead < 2; from_dead++)
		each_way(binding, entry->key.port) {
			union key old = key_of(binding);

			if ((from_dead ? !ibmock_member_alive(old.member) : !old.member) &&
			    claim(binding, old, entry))
				return binding;
		}
	return NULL;
}

static bool same_family(const struct in6_addr *a, const struct in6_addr *b)
{
	return IN6_IS_ADDR_V4MAPPED(a) == IN6_IS_ADDR_V4MAPPED(b);
}

/* Gives the kernel's errors, which differ from those of sockets where a wildcard is involved. */
static int clash(const struct entry *a, const struct entry *b)
{
	unsigned int both = a->key.flags & b->key.flags;

	if (a->place.network != b->place.network || both & IBMOCK_BINDING_REUSE ||
	    (both & IBMOCK_BINDING_ONE_FAMILY && !same_family(&a->place.ip, &b->place.ip)))
		return 0;
	if (ibmock_ip_any(&a->place.ip) || ibmock_ip_any(&b->place.ip))
		return EADDRNOTAVAIL;
	return IN6_ARE_ADDR_EQUAL(&a->place.ip, &b->place.ip) ? EADDRINUSE : 0;
}

/* *contested says that the conflict is only with others that are binding at this moment. */
static int conflict(const struct ibmock_binding *own, const struct entry *entry, bool *contested)
{
	struct entry other;
	int err = 0, its;

	*contested = false;
	each_way(binding, entry->key.port) {
		if (binding == own || !read_entry(binding, entry->key.space, entry->key.port, &other) ||
		    !ibmock_member_alive(other.key.member) || !(its = clash(entry, &other)))
			continue;
		err = its;
		*contested = !(other.key.flags & SETTLED);
		if (!*contested)
			break;
	}
	return err ? ibmock_because(err, "port %u is in use", entry->key.port) : 0;
}

static void set_flags(struct ibmock_binding *binding, unsigned int flags)
{
	union key old = key_of(binding), new = old;

	new.flags = flags | WRITTEN | SETTLED;
	/* A process that has left the fabric at exit may have lost the entry already. */
	if (old.member == ibmock_home->id)
		atomic_compare_exchange_strong(&binding->key, &old.word, new.word);
}

/* Two that bind at once may both withdraw, so they try again, with patience. */
static int insert(const struct entry *entry, uint64_t patience_ns, struct ibmock_binding **result)
{
	uint64_t deadline = now_ns() + patience_ns;
	bool contested;

	for (unsigned int round = 0;; ibmock_backoff(&round)) {
		struct ibmock_binding *binding = publish(entry);
		int err;

		if (!binding)
			return ENOSPC;
		err = conflict(binding, entry, &contested);
		if (!err) {
			*result = binding;
			return 0;
		}
		ibmock_binding_release(binding);
		if (!contested || now_ns() >= deadline)
			return err;
	}
}

static int insert_anywhere(struct entry *entry, struct ibmock_binding **binding)
{
	uint32_t first = ibmock_fabric->port_cursor++;
	unsigned int full = 0;
	int err = ENOSPC;

	entry->key.flags &= ~IBMOCK_BINDING_REUSE;
	for (uint32_t i = 0; err && i < EPHEMERALS && full < IBMOCK_BINDING_SETS; i++) {
		entry->key.port = FIRST_EPHEMERAL + (first + i) % EPHEMERALS;
		err = insert(entry, 0, binding);
		full = err == ENOSPC ? full + 1 : 0;
	}
	return err ? ENOSPC : 0;
}

static struct entry new_entry(uint16_t space, uint16_t port, const struct in6_addr *ip, unsigned int flags)
{
	return (struct entry){
		.key = { .member = ibmock_home->id, .port = port, .space = space, .flags = flags | WRITTEN },
		.place = { .ip = *ip, .network = ibmock_home->network },
	};
}

int ibmock_binding_take(uint16_t space, struct ibmock_cm_end *end, unsigned int flags, uint32_t owner,
			struct ibmock_binding **binding)
{
	struct entry entry = new_entry(space, end->port, &end->ip, flags);
	int err;

	entry.place.owner = owner;
	err = end->port ? insert(&entry, PATIENCE_NS, binding) : insert_anywhere(&entry, binding);
	if (err == ENOSPC)
		return ibmock_because(EADDRNOTAVAIL,
				      "no room for the port; a fabric holds up to %u bound ids",
				      IBMOCK_BINDING_SETS * IBMOCK_BINDING_WAYS);
	if (err)
		return err;
	set_flags(*binding, flags);
	end->port = entry.key.port;
	return 0;
}

/* A listener shares its port with nobody. */
int ibmock_binding_change(struct ibmock_binding *binding, unsigned int flags)
{
	struct entry entry = { key_of(binding), binding->place };
	unsigned int before = entry.key.flags;
	bool contested;
	int err = 0;

	if (flags & IBMOCK_BINDING_LISTENS) {
		entry.key.flags = flags &= ~IBMOCK_BINDING_REUSE;
		set_flags(binding, flags & ~IBMOCK_BINDING_LISTENS);
		err = before & IBMOCK_BINDING_REUSE ? conflict(binding, &entry, &contested) : 0;
	}
	set_flags(binding, err ? before : flags);
	return err;
}

void ibmock_binding_release(struct ibmock_binding *binding)
{
	union key old = key_of(binding);

	if (old.member == ibmock_home->id)
		atomic_compare_exchange_strong(&binding->key, &old.word, 0);
}

static bool accepts(const struct entry *entry, const struct ibmock_cm_end *end)
{
	if (!(entry->key.flags & IBMOCK_BINDING_LISTENS) ||
	    (end->network && end->network != entry->place.network))
		return false;
	if (!ibmock_ip_any(&entry->place.ip))
		return IN6_ARE_ADDR_EQUAL(&entry->place.ip, &end->ip);
	return !(entry->key.flags & IBMOCK_BINDING_ONE_FAMILY) || same_family(&entry->place.ip, &end->ip);
}

/* For an address that every namespace has, a listener in this one comes first. */
struct ibmock_cm_name ibmock_binding_find(uint16_t space, const struct ibmock_cm_end *end)
{
	struct ibmock_cm_name found = { 0 };
	struct entry entry;

	each_way(binding, end->port)
		if (read_entry(binding, space, end->port, &entry) && ibmock_member_alive(entry.key.member) &&
		    accepts(&entry, end) && (!found.member || entry.place.network == ibmock_home->network))
			found = (struct ibmock_cm_name){ entry.key.member, entry.place.owner };
	return found;
}

/* The entry outlives the process that made it, since others may be left in its namespace. */
static struct ibmock_binding *find_host(const struct in6_addr *ip, struct entry *entry)
{
	uint16_t port = ntohs(ip->s6_addr16[7]);

	each_way(binding, port)
		if (read_entry(binding, HOST_SPACE, port, entry) && IN6_ARE_ADDR_EQUAL(&entry->place.ip, ip))
			return binding;
	return NULL;
}

void ibmock_host_record(const struct in6_addr *ip)
{
	struct entry old, entry = new_entry(HOST_SPACE, ntohs(ip->s6_addr16[7]), ip, 0);
	struct ibmock_binding *binding = find_host(ip, &old);

	if (!binding)
		publish(&entry);
	else if (old.place.network != entry.place.network)
		claim(binding, old.key, &entry);
	else if (!ibmock_member_alive(old.key.member))
		atomic_compare_exchange_strong(&binding->key, &old.key.word, entry.key.word);
}

uint32_t ibmock_host_find(const struct in6_addr *ip)
{
	struct entry entry;

	return find_host(ip, &entry) ? entry.place.network : 0;
}
