/* SPDX-License-Identifier: BSD-3-Clause */
/* IP addresses, the devices that they stand for, and the fabric's port numbers. */
#ifndef IBMOCK_CM_ADDRESS_H
#define IBMOCK_CM_ADDRESS_H

#include <netinet/in.h>

#include "fabric/device.h"
#include "fabric/heap.h"

/* One end of a connection. It travels between processes in a request. */
struct ibmock_cm_end {
	struct in6_addr ip; /* IPv4 is mapped */
	uint32_t scope;
	uint16_t family;  /* 0 until it has an address */
	uint16_t port;	  /* in host order */
	int device;	  /* IBMOCK_NO_DEVICE for a wildcard or a group */
	uint32_t network; /* the namespace that has the address; 0 if each one has */
	union ibv_gid gid;
};

/* address.c. Failures leave a reason. The kernel's ABI passes both families as sockaddr_in6. */
int ibmock_end_import(struct ibmock_cm_end *end, const struct sockaddr_in6 *address);
void ibmock_end_export(const struct ibmock_cm_end *end, struct sockaddr_in6 *address);
bool ibmock_ip_any(const struct in6_addr *ip);
bool ibmock_ip_multicast(const struct in6_addr *ip);

struct ibmock_end_text {
	char text[INET6_ADDRSTRLEN + 8];
};

struct ibmock_end_text ibmock_end_text(const struct ibmock_cm_end *end);

/* Finds the device of an address that this process may bind. */
int ibmock_end_locate(struct ibmock_cm_end *local);
/* Finds the device of remote, and a device and an address for local unless it has them. */
int ibmock_end_route(struct ibmock_cm_end *local, struct ibmock_cm_end *remote);
/* Makes this namespace's addresses known to the fabric's other namespaces. */
void ibmock_addresses_announce(void);

/* An id, anywhere in the fabric. */
struct ibmock_cm_name {
	uint32_t member, id;
};

enum ibmock_binding_flag {
	IBMOCK_BINDING_REUSE = BIT(0),
	IBMOCK_BINDING_ONE_FAMILY = BIT(1),
	IBMOCK_BINDING_LISTENS = BIT(2),
};

/* binding.c. Takes the end's port in this port space, or picks one if that is 0. */
int ibmock_binding_take(uint16_t space, struct ibmock_cm_end *end, unsigned int flags, uint32_t owner,
			struct ibmock_binding **binding);
int ibmock_binding_change(struct ibmock_binding *binding, unsigned int flags);
void ibmock_binding_release(struct ibmock_binding *binding);
/* The member that listens at the end, and the owner that it gave; zeros if there is none. */
struct ibmock_cm_name ibmock_binding_find(uint16_t space, const struct ibmock_cm_end *end);

/* Records that this namespace has the address, and finds the one that has; 0 if none. */
void ibmock_host_record(const struct in6_addr *ip);
uint32_t ibmock_host_find(const struct in6_addr *ip);

#endif
