// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/device.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "fabric/profile.h"
#include "fabric/sysfs.h"
#include "trace/log.h"

#define GUID_BASE 0x0269626d6f630000ULL /* locally administered */
#define IPV4_BASE 0x7f000100U
#define LOOPBACK_IFINDEX 1
#define FIRST_MULTICAST_LID 0xc000

static void init_device(struct ibmock_device *device, unsigned int index,
			const struct ibmock_device_spec *spec)
{
	enum ibmock_kind kind = spec->kind;
	struct ibmock_gid *gid = device->gids;

	snprintf(device->name, sizeof(device->name), "mock%u", index % IBMOCK_MAX_DEVICES);
	device->kind = kind;
	device->lid = kind == IBMOCK_IB ? index + 1 : 0;
	device->guid = htobe64(GUID_BASE + index + 1);
	device->ipv4 = *spec->netdev ? 0 : htonl(IPV4_BASE + index + 1);
	device->mtu = ibmock_profiles[kind].port.active_mtu;
	device->network = 0;
	if (device->link_down)
		device->port.changes += device->port.changes % 2;
	device->link_down = false;
	memset(device->gids, 0, sizeof(device->gids));
	gid[0].gid.global.subnet_prefix = htobe64(0xfe80ULL << 48);
	gid[0].gid.global.interface_id = device->guid;
	if (kind != IBMOCK_ROCE)
		return;
	gid[0].type = IBV_GID_TYPE_ROCE_V2;
	if (*spec->netdev)
		return;
	gid[1].gid.global.interface_id = htobe64(0xffffULL << 32 | ntohl(device->ipv4));
	gid[1].type = IBV_GID_TYPE_ROCE_V2;
	gid[0].ifindex = gid[1].ifindex = LOOPBACK_IFINDEX;
}

void ibmock_devices_init(const struct ibmock_device_list *list)
{
	for (unsigned int i = 0; i < list->count; i++)
		init_device(&ibmock_fabric->devices[i], i, &list->spec[i]);
	ibmock_fabric->spec = *list;
}

int ibmock_device_find(const char *name)
{
	unsigned int count = ibmock_fabric->spec.count;

	for (unsigned int i = 0; name && i < count; i++)
		if (!strcasecmp(name, ibmock_fabric->devices[i].name))
			return (int)i;
	return ibmock_because(IBMOCK_NO_DEVICE, "there is no device '%s'; the fabric has mock0%s%s",
			      name ? name : "",
			      count > 2	  ? " to "
			      : count > 1 ? " and "
					  : "",
			      count > 1 ? ibmock_fabric->devices[count - 1].name : "");
}

bool ibmock_gid_empty(const union ibv_gid *gid)
{
	return !gid->global.subnet_prefix && !gid->global.interface_id;
}

int ibmock_gid_index(unsigned int device, const union ibv_gid *gid)
{
	for (int i = 0; i < IBMOCK_MAX_GIDS && !ibmock_gid_empty(gid); i++)
		if (!memcmp(&ibmock_fabric->devices[device].gids[i].gid, gid, sizeof(*gid)))
			return i;
	return -1;
}

bool ibmock_gid_is_ipv4(const union ibv_gid *gid)
{
	return !gid->global.subnet_prefix && be64toh(gid->global.interface_id) >> 32 == 0xffff;
}

bool ibmock_gid_multicast(const union ibv_gid *gid)
{
	return gid->raw[0] == 0xff || (ibmock_gid_is_ipv4(gid) && gid->raw[12] >> 4 == 0xe);
}

bool ibmock_lid_multicast(uint16_t lid)
{
	return lid >= FIRST_MULTICAST_LID && lid != UINT16_MAX;
}

int ibmock_device_resolve(unsigned int from, const struct ibv_ah_attr *address)
{
	uint32_t kind = ibmock_fabric->devices[from].kind;
	bool by_lid = kind == IBMOCK_IB;

	if (by_lid ? ibmock_lid_multicast(address->dlid) : ibmock_gid_multicast(&address->grh.dgid))
		return IBMOCK_MULTICAST;
	for (unsigned int i = 0; i < ibmock_fabric->spec.count; i++) {
		/* Two devices can have one link-local address; the sender's own then wins. */
		unsigned int to = (from + i) % ibmock_fabric->spec.count;
		const struct ibmock_device *device = &ibmock_fabric->devices[to];

		if (device->kind == kind && (!by_lid || device->lid == address->dlid) &&
		    ((by_lid && !address->is_global) || ibmock_gid_index(to, &address->grh.dgid) >= 0))
			return (int)to;
	}
	return IBMOCK_NO_DEVICE;
}

static struct ibmock_port *port_of(const struct ibmock_home *home, unsigned int device)
{
	return home ? (struct ibmock_port *)&home->ports[device] : &ibmock_fabric->devices[device].port;
}

uint32_t ibmock_port_changes(const struct ibmock_home *home, unsigned int device)
{
	return atomic_load(&port_of(home, device)->changes);
}

bool ibmock_port_set_since(struct ibmock_home *home, unsigned int device, bool down, uint32_t changes)
{
	if (changes % 2 == down)
		return ibmock_port_changes(home, device) == changes;
	if (!atomic_compare_exchange_strong(&port_of(home, device)->changes, &changes, changes + 1))
		return false;
	if (!home)
		ibmock_sysfs_update(device);
	ibmock_fabric_changed();
	return true;
}

void ibmock_port_set(struct ibmock_home *home, unsigned int device, bool down)
{
	ibmock_port_set_since(home, device, down, ibmock_port_changes(home, device));
}

void ibmock_port_mute(struct ibmock_home *home, unsigned int device, bool muted)
{
	if (atomic_exchange(&port_of(home, device)->muted, muted) != muted)
		ibmock_fabric_changed();
}

bool ibmock_port_active(const struct ibmock_home *home, unsigned int device)
{
	return !((ibmock_port_changes(home, device) | ibmock_port_changes(NULL, device)) & 1);
}

bool ibmock_port_passes(const struct ibmock_home *home, unsigned int device)
{
	return ibmock_port_active(home, device) && !atomic_load(&port_of(home, device)->muted) &&
	       !atomic_load(&port_of(NULL, device)->muted);
}
