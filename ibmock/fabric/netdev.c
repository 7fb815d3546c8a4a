// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/netdev.h"

#include <errno.h>
#include <string.h>

#include "fabric/device.h"
#include "fabric/netlink.h"
#include "fabric/rules.h"
#include "fabric/service.h"
#include "fabric/sysfs.h"
#include "trace/log.h"

#define TICK_NS (20 * NS_PER_MS)
#define ROCE_HEADERS 96 /* that Linux subtracts from the interface's MTU */

static struct ibmock_timer timer;

#define each_follower(device)                                                            \
	for (unsigned int(device) = 0; (device) < ibmock_fabric->spec.count; (device)++) \
		if (ibmock_netdev_name(device))

static bool any_follower(void)
{
	each_follower(device)
		return true;
	return false;
}

static void find_inhabitant(struct ibmock_peer *peer, void *network)
{
	if (peer->home->network == *(uint32_t *)network)
		*(uint32_t *)network = 0;
}

/* Whether the device belongs to another namespace, which has no member left. */
static bool orphaned(unsigned int device)
{
	uint32_t network = load_acquire(&ibmock_fabric->devices[device].network);

	if (!network || network == ibmock_home->network)
		return false;
	ibmock_peers_each(find_inhabitant, &network);
	return network;
}

/* Several namespaces may each have an interface of one name, and then take one device each. */
static bool has_namesake(unsigned int device)
{
	each_follower(other)
		if (other != device && ibmock_netdev_visible(other) &&
		    !strcmp(ibmock_netdev_name(other), ibmock_netdev_name(device)))
			return true;
	return false;
}

static bool lists(const struct ibmock_interface *interface, const union ibv_gid *gid)
{
	for (unsigned int i = 0; i < interface->count; i++)
		if (!memcmp(&interface->addresses[i], gid, sizeof(*gid)))
			return true;
	return false;
}

/* Addresses that stay keep their index. Entry 0 is the device's own. */
static void plan_gids(unsigned int device, const struct ibmock_interface *interface, struct ibmock_gid *gids)
{
	const struct ibmock_gid *old = ibmock_fabric->devices[device].gids;
	unsigned int vacant = 1;

	for (unsigned int i = 0; i < IBMOCK_MAX_GIDS; i++)
		gids[i] = !i || lists(interface, &old[i].gid) ? old[i] : (struct ibmock_gid){ 0 };
	for (unsigned int i = 0; i < interface->count; i++) {
		union ibv_gid gid;

		memcpy(&gid, &interface->addresses[i], sizeof(gid));
		while (vacant < IBMOCK_MAX_GIDS && !ibmock_gid_empty(&gids[vacant].gid))
			vacant++;
		if (vacant < IBMOCK_MAX_GIDS && ibmock_gid_index(device, &gid) < 0)
			gids[vacant] = (struct ibmock_gid){ .gid = gid, .type = IBV_GID_TYPE_ROCE_V2 };
	}
	for (unsigned int i = 0; i < IBMOCK_MAX_GIDS; i++)
		gids[i].ifindex = ibmock_gid_empty(&gids[i].gid) ? 0 : interface->index;
}

static void set_gids(unsigned int index, const struct ibmock_gid *gids)
{
	struct ibmock_device *device = &ibmock_fabric->devices[index];
	__be32 ipv4 = 0;

	for (int i = IBMOCK_MAX_GIDS - 1; i >= 0; i--) {
		if (memcmp(&device->gids[i], &gids[i], sizeof(*gids)) != 0)
			device->gids[i] = gids[i];
		if (ibmock_gid_is_ipv4(&gids[i].gid))
			memcpy(&ipv4, &gids[i].gid.raw[12], sizeof(ipv4));
	}
	device->ipv4 = ipv4;
	device->gid_changes++;
	ibmock_sysfs_update(index);
	ibmock_fabric_changed();
}

static enum ibv_mtu fitting_mtu(uint32_t bytes)
{
	enum ibv_mtu mtu = IBV_MTU_4096;

	while (mtu > IBV_MTU_256 && (128U << mtu) + ROCE_HEADERS > bytes)
		mtu--;
	return mtu;
}

/* Returns whether the device differs from its interface; with apply, also brings it up to date. */
static bool follow(unsigned int index, bool apply)
{
	struct ibmock_device *device = &ibmock_fabric->devices[index];
	struct ibmock_gid gids[IBMOCK_MAX_GIDS];
	struct ibmock_interface interface;
	bool ours = ibmock_netdev_visible(index), flapped, new_gids, down;

	ibmock_netlink_interface(ibmock_netdev_name(index), &interface);
	if (!ours && (load_acquire(&device->network) || !interface.index || has_namesake(index)))
		return false;
	plan_gids(index, &interface, gids);
	new_gids = memcmp(gids, device->gids, sizeof(gids)) != 0;
	flapped = ours && device->carrier_changes != interface.carrier_changes;
	down = !interface.running;
	if (!apply)
		return !ours || new_gids || flapped || device->mtu != fitting_mtu(interface.mtu) ||
		       down != device->link_down || (down && ibmock_port_active(NULL, index));

	ibmock_debug("%s follows %s: link %s, %u carrier changes, MTU %u, %u addresses", device->name,
		     ibmock_netdev_name(index), down ? "down" : "up", interface.carrier_changes,
		     interface.mtu, interface.count);
	device->mtu = fitting_mtu(interface.mtu);
	device->carrier_changes = interface.carrier_changes;
	if (new_gids)
		set_gids(index, gids);
	/* A port that a user took down stays so; one whose link came and went between ticks has both events.
	 */
	if ((down || flapped) && ibmock_port_active(NULL, index)) {
		/* A link that was down from the start is no fault. */
		if (ours)
			ibmock_count_fault(ibmock_home, (int)index);
		device->link_down = true;
		ibmock_port_set(NULL, index, true);
	}
	if (!down && device->link_down)
		ibmock_port_set(NULL, index, false);
	device->link_down = down;
	store_release(&device->network, interface.index ? ibmock_home->network : 0);
	return true;
}

/* What the kernel says is read again under the lock, so that no member writes an older state. */
static int catch_up(void)
{
	bool stale = false;
	int err = ibmock_netlink_update();

	each_follower(device)
		stale = stale || (!err && follow(device, false));
	if (!stale || (err = ibmock_fabric_lock()))
		return err;
	err = ibmock_netlink_update();
	each_follower(device)
		if (!err)
			follow(device, true);
	ibmock_fabric_unlock();
	return err;
}

void ibmock_netdevs_sync(void)
{
	if (any_follower() && catch_up())
		ibmock_warn("%s", ibmock_reason());
}

static void tick(UNUSED struct ibmock_timer *fired)
{
	ibmock_netdevs_sync();
	ibmock_timer_set(&timer, now_ns() + TICK_NS);
}

static int release_orphans(void)
{
	struct ibmock_gid gids[IBMOCK_MAX_GIDS];
	bool any = false;
	int err = 0;

	each_follower(device)
		any = any || orphaned(device);
	if (!any || (err = ibmock_fabric_lock()))
		return err;
	each_follower(device)
		if (orphaned(device)) {
			plan_gids(device, &(struct ibmock_interface){ 0 }, gids);
			set_gids(device, gids);
			store_release(&ibmock_fabric->devices[device].network, 0);
		}
	ibmock_fabric_unlock();
	return 0;
}

int ibmock_netdevs_start(void)
{
	char list[IBMOCK_DEVICE_LIST_SIZE];
	int err;

	if (!any_follower())
		return 0;
	err = ibmock_netlink_open() ?: release_orphans() ?: catch_up();
	if (err)
		return err;
	timer = (struct ibmock_timer){ .fire = tick };
	ibmock_timer_set(&timer, now_ns() + TICK_NS);
	for (unsigned int device = 0; device < ibmock_fabric->spec.count; device++)
		if (ibmock_netdev_visible(device))
			return 0;
	return ibmock_because(ENODEV,
			      "IBMOCK_DEVICES is %s, but this network namespace has no such interface, "
			      "or other namespaces have taken those devices",
			      ibmock_device_list_text(&ibmock_fabric->spec, list));
}

int ibmock_netdev_route(const struct in6_addr *to, uint32_t scope, int *device, struct in6_addr *source)
{
	bool chosen = *device != IBMOCK_NO_DEVICE;
	uint32_t index = chosen ? ibmock_fabric->devices[*device].gids[0].ifindex : scope;
	struct in6_addr preferred;
	int err;

	if (chosen && !ibmock_netdev_name(*device))
		return 0;
	if (!any_follower())
		return ibmock_because(ENODEV, "the fabric has no ib or roce device");
	ibmock_netdevs_sync();
	err = ibmock_netlink_route(to, &index, &preferred);
	if (err || chosen)
		return err;
	each_follower(candidate)
		if (ibmock_netdev_visible(candidate) &&
		    ibmock_fabric->devices[candidate].gids[0].ifindex == index) {
			*device = (int)candidate;
			*source = preferred;
			return 0;
		}
	return ibmock_because(ENODEV,
			      "the route to the destination is through an interface that no device follows");
}
