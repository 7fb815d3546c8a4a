/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernel's interfaces, addresses and routes, through libnl, which is loaded on first use. */
#ifndef IBMOCK_FABRIC_NETLINK_H
#define IBMOCK_FABRIC_NETLINK_H

#include "fabric/netdev.h"

struct ibmock_interface {
	uint32_t index; /* 0 if there is none of that name */
	uint32_t mtu, carrier_changes;
	bool running;
	unsigned int count;
	struct in6_addr addresses[IBMOCK_MAX_GIDS - 1]; /* IPv4 is mapped */
};

/* These need the control lock. Failures leave a reason. */

/* Starts to follow the calling thread's namespace; again in a forked child. */
int ibmock_netlink_open(void);
/* Takes in the changes that the kernel has reported. */
int ibmock_netlink_update(void);
void ibmock_netlink_interface(const char *name, struct ibmock_interface *interface);
/* *index is the interface to leave by, or 0 for any; it and source get the kernel's choice. */
int ibmock_netlink_route(const struct in6_addr *to, uint32_t *index, struct in6_addr *source);

#endif
