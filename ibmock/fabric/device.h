/* SPDX-License-Identifier: BSD-3-Clause */
/* The fabric's devices: their addresses, the state of their ports, and multicast groups. */
#ifndef IBMOCK_FABRIC_DEVICE_H
#define IBMOCK_FABRIC_DEVICE_H

#include "fabric/fabric.h"

#define IBMOCK_NO_DEVICE (-1)
#define IBMOCK_MULTICAST (-2)
#define IBMOCK_MAX_GROUPS 64	 /* of a device */
#define IBMOCK_MAX_GROUP_SIZE 56 /* QPs of a device in one group */

/* Gives a fabric with no members these devices. */
void ibmock_devices_init(const struct ibmock_device_list *list);

/* The index of the device with this name, or IBMOCK_NO_DEVICE with a reason that lists the names. */
int ibmock_device_find(const char *name);

/* The device that packets from device from with this address reach, IBMOCK_MULTICAST or IBMOCK_NO_DEVICE. */
int ibmock_device_resolve(unsigned int from, const struct ibv_ah_attr *address);

/* The index of gid in the device's table, or -1. */
int ibmock_gid_index(unsigned int device, const union ibv_gid *gid);
bool ibmock_gid_empty(const union ibv_gid *gid);
bool ibmock_gid_is_ipv4(const union ibv_gid *gid);
bool ibmock_gid_multicast(const union ibv_gid *gid);
bool ibmock_lid_multicast(uint16_t lid);

/* Changes the fabric's port, or with a home that member's view of it. Members get their events. */
void ibmock_port_set(struct ibmock_home *home, unsigned int device, bool down);
void ibmock_port_mute(struct ibmock_home *home, unsigned int device, bool muted);
/* How often that port has gone down or up; and the same change, which fails if that count has moved on. */
uint32_t ibmock_port_changes(const struct ibmock_home *home, unsigned int device);
bool ibmock_port_set_since(struct ibmock_home *home, unsigned int device, bool down, uint32_t changes);

/* What the member with this home, or with NULL the fabric, sees; and whether packets pass for it. */
bool ibmock_port_active(const struct ibmock_home *home, unsigned int device);
bool ibmock_port_passes(const struct ibmock_home *home, unsigned int device);

/* mcast.c. Attaching twice is attaching once. Failures leave a reason. */
int ibmock_group_attach(const struct ibmock_endpoint *endpoint, const union ibv_gid *gid, uint16_t lid);
int ibmock_group_detach(uint32_t qpn, const union ibv_gid *gid, uint16_t lid);
bool ibmock_groups_hold(uint32_t qpn);
void ibmock_groups_leave(uint32_t qpn);
/* The QP at this place in the table if it is in the group at that address, else 0; *device gets its device.
 */
uint32_t ibmock_group_member(uint32_t place, unsigned int from, const struct ibv_ah_attr *address,
			     int *device);

#endif
