// SPDX-License-Identifier: BSD-3-Clause
/* Which device an IP address stands for. */
#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <string.h>

#include "cm/address.h"
#include "fabric/netdev.h"
#include "trace/log.h"

int ibmock_end_import(struct ibmock_cm_end *end, const struct sockaddr_in6 *address)
{
	struct sockaddr_in ipv4;

	*end = (struct ibmock_cm_end){ .device = IBMOCK_NO_DEVICE };
	if (address->sin6_family == AF_INET) {
		memcpy(&ipv4, address, sizeof(ipv4));
		end->ip = ibmock_ip_mapped(ipv4.sin_addr.s_addr);
	} else if (address->sin6_family == AF_INET6) {
		end->ip = address->sin6_addr;
		end->scope = address->sin6_scope_id;
	} else {
		return ibmock_because(EINVAL, "address family %u is not IPv4 or IPv6", address->sin6_family);
	}
	end->family = address->sin6_family;
	end->port = ntohs(address->sin6_port);
	return 0;
}

void ibmock_end_export(const struct ibmock_cm_end *end, struct sockaddr_in6 *address)
{
	struct sockaddr_in ipv4 = { .sin_family = AF_INET,
				    .sin_port = htons(end->port),
				    .sin_addr.s_addr = end->ip.s6_addr32[3] };

	*address = (struct sockaddr_in6){ 0 };
	if (end->family == AF_INET)
		memcpy(address, &ipv4, sizeof(ipv4));
	else
		*address = (struct sockaddr_in6){ .sin6_family = end->family,
						  .sin6_port = htons(end->port),
						  .sin6_addr = end->ip,
						  .sin6_scope_id = end->scope };
}

bool ibmock_ip_any(const struct in6_addr *ip)
{
	return IN6_IS_ADDR_V4MAPPED(ip) ? !ip->s6_addr32[3] : IN6_IS_ADDR_UNSPECIFIED(ip);
}

bool ibmock_ip_multicast(const struct in6_addr *ip)
{
	union ibv_gid gid;

	memcpy(&gid, ip, sizeof(gid));
	return ibmock_gid_multicast(&gid);
}

static bool loopback(const struct in6_addr *ip)
{
	return IN6_IS_ADDR_V4MAPPED(ip) ? ip->s6_addr[12] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(ip);
}

struct ibmock_end_text ibmock_end_text(const struct ibmock_cm_end *end)
{
	bool ipv4 = end->family == AF_INET;
	struct ibmock_end_text result;
	char ip[INET6_ADDRSTRLEN] = "";

	inet_ntop(end->family, &end->ip.s6_addr[ipv4 ? 12 : 0], ip, sizeof(ip));
	snprintf(result.text, sizeof(result.text), ipv4 ? "%s:%u" : "[%s]:%u", ip, end->port);
	return result;
}

/* Calls match for the addresses of this namespace's interfaces, until it returns true. */
static bool any_host_address(bool (*match)(const struct in6_addr *ip, const void *arg), const void *arg)
{
	struct ibmock_cm_end end;
	struct ifaddrs *list;
	bool found = false;

	if (getifaddrs(&list))
		return false;
	for (const struct ifaddrs *at = list; at && !found; at = at->ifa_next)
		found = at->ifa_addr && !ibmock_end_import(&end, (const void *)at->ifa_addr) &&
			match(&end.ip, arg);
	freeifaddrs(list);
	return found;
}

static bool equals(const struct in6_addr *ip, const void *other)
{
	return !memcmp(ip, other, sizeof(*ip));
}

static bool record(const struct in6_addr *ip, UNUSED const void *arg)
{
	if (!loopback(ip))
		ibmock_host_record(ip);
	return false;
}

void ibmock_addresses_announce(void)
{
	any_host_address(record, NULL);
}

/* EFA has no connection manager. */
static bool managed(unsigned int device)
{
	return ibmock_fabric->devices[device].kind != IBMOCK_EFA;
}

/* The first device of this namespace; with plain, the first that follows no interface. */
static int first_device(bool plain)
{
	for (unsigned int device = 0; device < ibmock_fabric->spec.count; device++)
		if (managed(device) && (plain ? !ibmock_netdev_name(device) : ibmock_netdev_visible(device)))
			return device;
	return IBMOCK_NO_DEVICE;
}

static struct in6_addr own_address(unsigned int device, bool ipv4)
{
	struct in6_addr ip = ibmock_ip_mapped(ibmock_fabric->devices[device].ipv4);

	if (!ipv4)
		memcpy(&ip, &ibmock_fabric->devices[device].gids[0].gid, sizeof(ip));
	return ip;
}

static bool device_has(unsigned int device, const struct in6_addr *ip)
{
	struct in6_addr own = own_address(device, true);
	union ibv_gid gid;

	memcpy(&gid, ip, sizeof(gid));
	return managed(device) && !ibmock_ip_any(ip) &&
	       (equals(&own, ip) || ibmock_gid_index(device, &gid) >= 0);
}

/* The GID is the address if the device has that one, else the device's own of the same family. */
static void assign(struct ibmock_cm_end *end, unsigned int device)
{
	struct in6_addr own = own_address(device, IN6_IS_ADDR_V4MAPPED(&end->ip));

	end->device = device;
	memcpy(&end->gid, &end->ip, sizeof(end->gid));
	if (ibmock_gid_index(device, &end->gid) < 0)
		memcpy(&end->gid, &own, sizeof(end->gid));
	if (ibmock_gid_index(device, &end->gid) < 0)
		end->gid = ibmock_fabric->devices[device].gids[0].gid;
}

/* Looks among the devices of this namespace, or among those of the others. */
static bool find_device(struct ibmock_cm_end *end, bool visible)
{
	for (unsigned int device = 0; device < ibmock_fabric->spec.count; device++)
		if (ibmock_netdev_visible(device) == visible && device_has(device, &end->ip)) {
			assign(end, device);
			end->network = ibmock_fabric->devices[device].network;
			return true;
		}
	return false;
}

int ibmock_end_locate(struct ibmock_cm_end *local)
{
	int device = first_device(true);

	ibmock_netdevs_sync();
	if (find_device(local, true))
		return 0;
	if (loopback(&local->ip)) {
		device = first_device(false);
		local->network = 0;
	} else if (any_host_address(equals, &local->ip)) {
		local->network = ibmock_home->network;
	} else {
		return ibmock_because(EADDRNOTAVAIL, "%s is not an address of a device or of this host",
				      ibmock_end_text(local).text);
	}
	if (device == IBMOCK_NO_DEVICE)
		return ibmock_because(ENODEV, "no ib or roce device serves %s", ibmock_end_text(local).text);
	assign(local, device);
	return 0;
}

static int locate_afar(struct ibmock_cm_end *remote)
{
	int device = first_device(true);

	if (find_device(remote, false))
		return 0;
	remote->network = ibmock_host_find(&remote->ip);
	if (!remote->network || remote->network == ibmock_home->network || device == IBMOCK_NO_DEVICE)
		return ibmock_because(EHOSTUNREACH, "no device or process of the fabric has the address %s",
				      ibmock_end_text(remote).text);
	assign(remote, device);
	return 0;
}

/* Asks the kernel's routes for the device and the address, or whether those that local has will do. */
static int follow_routes(struct ibmock_cm_end *local, const struct ibmock_cm_end *remote)
{
	int device = local->device,
	    err = ibmock_netdev_route(&remote->ip, remote->scope, &device, &local->ip);

	if (!err)
		assign(local, device);
	return err;
}

static void leave_by(struct ibmock_cm_end *local, unsigned int device, struct in6_addr ip)
{
	if (local->device != IBMOCK_NO_DEVICE)
		return;
	local->ip = ip;
	assign(local, device);
}

static int route_to_group(struct ibmock_cm_end *local, const struct ibmock_cm_end *group)
{
	int device = first_device(true), err;

	if (local->device != IBMOCK_NO_DEVICE)
		return 0;
	err = follow_routes(local, group);
	if (!err || device == IBMOCK_NO_DEVICE)
		return err;
	leave_by(local, device, own_address(device, IN6_IS_ADDR_V4MAPPED(&group->ip)));
	return 0;
}

static int route_afar(struct ibmock_cm_end *local, struct ibmock_cm_end *remote)
{
	int err = locate_afar(remote);

	if (err)
		return err;
	if (ibmock_netdev_name(remote->device))
		return follow_routes(local, remote);
	leave_by(local, remote->device, own_address(remote->device, IN6_IS_ADDR_V4MAPPED(&remote->ip)));
	return 0;
}

int ibmock_end_route(struct ibmock_cm_end *local, struct ibmock_cm_end *remote)
{
	bool ipv4 = IN6_IS_ADDR_V4MAPPED(&remote->ip);
	const struct ibmock_device *from, *to;
	int err;

	if (ibmock_ip_multicast(&remote->ip))
		return route_to_group(local, remote);
	if (ibmock_ip_any(&remote->ip) && local->device != IBMOCK_NO_DEVICE)
		remote->ip = local->ip;
	else if (ibmock_ip_any(&remote->ip))
		remote->ip = ipv4 ? ibmock_ip_mapped(htonl(INADDR_LOOPBACK)) : in6addr_loopback;

	err = ibmock_end_locate(remote);
	if (!err)
		leave_by(local, remote->device, remote->ip);
	else if (err == EADDRNOTAVAIL)
		err = route_afar(local, remote);
	if (err)
		return err;

	from = &ibmock_fabric->devices[local->device];
	to = &ibmock_fabric->devices[remote->device];
	if (from->kind != to->kind)
		return ibmock_because(EHOSTUNREACH, "%s is of kind %s, and cannot reach %s, of kind %s",
				      from->name, ibmock_kind_name(from->kind), to->name,
				      ibmock_kind_name(to->kind));
	return 0;
}
