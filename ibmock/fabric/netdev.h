/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * roce:NETDEV: devices that follow a network interface. Such a device belongs to the namespace that
 * has the interface, and the members there keep its addresses and its port up to date.
 */
#ifndef IBMOCK_FABRIC_NETDEV_H
#define IBMOCK_FABRIC_NETDEV_H

#include <netinet/in.h>

#include "fabric/fabric.h"
#include "fabric/heap.h"

static inline struct in6_addr ibmock_ip_mapped(__be32 ipv4)
{
	return (struct in6_addr){ .s6_addr32 = { 0, 0, htonl(0xffff), ipv4 } };
}

/* The interface that the device follows, or NULL. */
static inline const char *ibmock_netdev_name(unsigned int device)
{
	const char *name = ibmock_fabric->spec.spec[device].netdev;

	return *name ? name : NULL;
}

/* Whether this member lists the device. */
static inline bool ibmock_netdev_visible(unsigned int device)
{
	return !ibmock_netdev_name(device) ||
	       load_acquire(&ibmock_fabric->devices[device].network) == ibmock_home->network;
}

/* netdev.c. These need the control lock. Failures leave a reason. */

/* For a new member. ENODEV if that leaves it with no device at all. */
int ibmock_netdevs_start(void);
/* Catches up with the kernel now, and not at the next tick. */
void ibmock_netdevs_sync(void);
/*
 * Asks the kernel's routes for the device and the source address with which to reach an address.
 * If *device is one already, only checks that it has a route.
 */
int ibmock_netdev_route(const struct in6_addr *to, uint32_t scope, int *device, struct in6_addr *source);

#endif
