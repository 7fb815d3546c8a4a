// SPDX-License-Identifier: BSD-3-Clause
/*
 * The fabric's table of bound ports. Each network namespace has its own port numbers. Writers hold
 * the fabric's lock and store the member last; an entry whose member has died is free.
 */
#include <errno.h>
#include <string.h>

#include "cm/address.h"
#include "fabric/netdev.h"
#include "trace/log.h"

#define FIRST_EPHEMERAL 32768
#define EPHEMERALS 28232
#define HOST_SPACE 0 /* no port space has this number */

#define for_each_way(binding, port)                                                                  \
	for (struct ibmock_binding *binding = ibmock_fabric->bindings[(port) % IBMOCK_BINDING_SETS], \
				   *binding##_end = (binding) + IBMOCK_BINDING_WAYS;                 \
	     (binding) < binding##_end; (binding)++)

/* The live member that has the entry for this port, or 0. */
static uint32_t holder(const struct ibmock_binding *binding, uint16_t space, uint16_t port)
{
	uint32_t member = load_acquire(&binding->member);

	return member && binding->port == port && binding->space == space && ibmock_member_alive(member)
		       ? member
		       : 0;
}

static bool same_family(const struct in6_addr *a, const struct in6_addr *b)
{
	return IN6_IS_ADDR_V4MAPPED(a) == IN6_IS_ADDR_V4MAPPED(b);
}

/* Gives the kernel's errors, which differ from those of sockets where a wildcard is involved. */
static int conflict(const struct ibmock_binding *wanted)
{
	for_each_way(other, wanted->port)
	{
		unsigned int both = load_relaxed(&wanted->flags) & load_relaxed(&other->flags);

		if (!holder(other, wanted->space, wanted->port) || other->network != wanted->network ||
		    (other->member == ibmock_home->id && other->owner == wanted->owner))
			continue;
		if (both & IBMOCK_BINDING_REUSE ||
		    (both & IBMOCK_BINDING_ONE_FAMILY && !same_family(&wanted->ip, &other->ip)))
			continue;
		if (ibmock_ip_any(&wanted->ip) || ibmock_ip_any(&other->ip))
			return ibmock_because(EADDRNOTAVAIL, "port %u is in use", wanted->port);
		if (IN6_ARE_ADDR_EQUAL(&wanted->ip, &other->ip))
			return ibmock_because(EADDRINUSE, "port %u is in use", wanted->port);
	}
	return 0;
}

static struct ibmock_binding *vacancy(uint16_t port)
{
	for_each_way(binding, port) if (!load_relaxed(&binding->member)) return binding;
	for_each_way(binding, port) if (!ibmock_member_alive(load_relaxed(&binding->member))) return binding;
	return NULL;
}

static void publish(struct ibmock_binding *binding, const struct ibmock_binding *wanted)
{
	atomic_store(&binding->member, 0);
	binding->ip = wanted->ip;
	binding->network = wanted->network;
	binding->owner = wanted->owner;
	binding->space = wanted->space;
	binding->port = wanted->port;
	store_relaxed(&binding->flags, load_relaxed(&wanted->flags));
	store_release(&binding->member, ibmock_home->id);
}

static int insert(const struct ibmock_binding *wanted, struct ibmock_binding **binding)
{
	int err = conflict(wanted);

	if (err)
		return err;
	*binding = vacancy(wanted->port);
	if (!*binding)
		return ibmock_because(EADDRNOTAVAIL, "the fabric's table of bound ports is full");
	publish(*binding, wanted);
	return 0;
}

static bool full(void)
{
	for (unsigned int set = 0; set < IBMOCK_BINDING_SETS; set++)
		if (vacancy(set))
			return false;
	return true;
}

static int insert_anywhere(struct ibmock_binding *wanted, struct ibmock_binding **binding)
{
	unsigned int flags = wanted->flags;

	wanted->flags &= ~IBMOCK_BINDING_REUSE;
	for (unsigned int left = full() ? 0 : EPHEMERALS; left; left--) {
		wanted->port = FIRST_EPHEMERAL + ibmock_fabric->port_cursor++ % EPHEMERALS;
		if (!insert(wanted, binding)) {
			(*binding)->flags = flags;
			return 0;
		}
	}
	return ibmock_because(EADDRNOTAVAIL, "no port is free; a fabric holds %u bound ids",
			      IBMOCK_BINDING_SETS * IBMOCK_BINDING_WAYS);
}

int ibmock_binding_take(uint16_t space, struct ibmock_cm_end *end, unsigned int flags, uint32_t owner,
			struct ibmock_binding **binding)
{
	struct ibmock_binding wanted = { .ip = end->ip,
					 .network = ibmock_home->network,
					 .owner = owner,
					 .space = space,
					 .port = end->port,
					 .flags = flags };
	int err = ibmock_fabric_lock();

	if (err)
		return err;
	err = end->port ? insert(&wanted, binding) : insert_anywhere(&wanted, binding);
	ibmock_fabric_unlock();
	if (!err)
		end->port = wanted.port;
	return err;
}

/* A listener shares its port with nobody. */
int ibmock_binding_listen(struct ibmock_binding *binding)
{
	int err = ibmock_fabric_lock();
	unsigned int flags = binding->flags;

	if (err)
		return err;
	binding->flags = flags & ~IBMOCK_BINDING_REUSE;
	err = conflict(binding);
	binding->flags = err ? flags : binding->flags | IBMOCK_BINDING_LISTENS;
	ibmock_fabric_unlock();
	return err;
}

void ibmock_binding_release(struct ibmock_binding *binding)
{
	uint32_t self = ibmock_home->id;

	/* A process that has left the fabric at exit may have lost the entry already. */
	atomic_compare_exchange_strong(&binding->member, &self, 0);
}

static bool accepts(const struct ibmock_binding *binding, const struct ibmock_cm_end *end)
{
	unsigned int flags = load_acquire(&binding->flags);

	if (!(flags & IBMOCK_BINDING_LISTENS) || (end->network && end->network != binding->network))
		return false;
	if (!ibmock_ip_any(&binding->ip))
		return IN6_ARE_ADDR_EQUAL(&binding->ip, &end->ip);
	return !(flags & IBMOCK_BINDING_ONE_FAMILY) || same_family(&binding->ip, &end->ip);
}

/* Takes no lock: the listener's process checks the request again. */
bool ibmock_binding_find(uint16_t space, const struct ibmock_cm_end *end, uint32_t *member, uint32_t *owner)
{
	uint32_t here = ibmock_home->network;

	*member = 0;
	for_each_way(binding, end->port)
	{
		uint32_t its = holder(binding, space, end->port);

		if (its && accepts(binding, end) && (!*member || binding->network == here)) {
			*member = its;
			*owner = binding->owner;
		}
	}
	return *member;
}

static uint16_t host_key(const struct in6_addr *ip)
{
	return ntohs(ip->s6_addr16[7]) + ip->s6_addr[14];
}

/* The entry outlives the process that made it, since others may be left in its namespace. */
static struct ibmock_binding *host_entry(const struct in6_addr *ip)
{
	for_each_way(binding, host_key(ip)) if (load_acquire(&binding->member) &&
						binding->space == HOST_SPACE &&
						IN6_ARE_ADDR_EQUAL(&binding->ip, ip)) return binding;
	return NULL;
}

void ibmock_host_record(const struct in6_addr *ip)
{
	struct ibmock_binding *binding, wanted = {
		.ip = *ip, .network = ibmock_home->network, .space = HOST_SPACE, .port = host_key(ip)
	};

	if (ibmock_fabric_lock())
		return;
	binding = host_entry(ip);
	if (binding) {
		binding->network = wanted.network;
		store_release(&binding->member, ibmock_home->id);
	} else if ((binding = vacancy(wanted.port))) {
		publish(binding, &wanted);
	}
	ibmock_fabric_unlock();
}

uint32_t ibmock_host_find(const struct in6_addr *ip)
{
	const struct ibmock_binding *binding = host_entry(ip);

	return binding ? binding->network : 0;
}
