// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/netlink.h"

#include <dlfcn.h>
#include <errno.h>
#include <netlink/cache.h>
#include <netlink/msg.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <string.h>
#include <sys/stat.h>

#include "trace/log.h"

#define LIBRARY "libnl-route-3.so.200"
#define CARRIER BIT(16) /* IFF_LOWER_UP, which <net/if.h> lacks; IFF_RUNNING lags by up to a second */

/* clang-format off */
#define FUNCTIONS(F) \
	F(nl_addr_get_binary_addr) F(nl_addr_get_len) F(nl_cache_free) F(nl_cache_get_first) \
	F(nl_cache_get_next) F(nl_connect) F(nl_geterror) F(nl_send_sync) F(nl_socket_add_memberships) \
	F(nl_socket_alloc) F(nl_socket_free) F(nl_socket_get_fd) F(nl_socket_modify_cb) F(nla_get_u32) \
	F(nla_memcpy) F(nla_put) F(nlmsg_alloc_simple) F(nlmsg_append) F(nlmsg_find_attr) F(nlmsg_free) \
	F(nlmsg_hdr) F(rtnl_addr_alloc_cache) F(rtnl_addr_get_ifindex) F(rtnl_addr_get_local) \
	F(rtnl_link_alloc_cache) F(rtnl_link_get_by_name) F(rtnl_link_get_carrier_changes) \
	F(rtnl_link_get_flags) F(rtnl_link_get_ifindex) F(rtnl_link_get_mtu) F(rtnl_link_put)
/* clang-format on */

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define MEMBER(name) __typeof__(name) *name;
#define BIND(name) found = found && (nl.name = dlsym(library, #name));
/* NOLINTEND(bugprone-macro-parentheses) */

static struct {
	FUNCTIONS(MEMBER)
} nl;

/* Both stay in the namespace where they were opened. */
static struct connection {
	struct nl_sock *socket;
	ino_t inode;
} reports, queries;

static struct nl_cache *links, *addresses;
static bool stale;

static int load(void)
{
	static bool found;
	void *library;

	if (found)
		return 0;
	library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
	found = library;
	FUNCTIONS(BIND)
	return found ? 0 : ibmock_because(ELIBACC, "roce:NETDEV needs libnl: %s", dlerror() ?: LIBRARY);
}

/* 0 if the descriptor is closed. */
static ino_t inode_of(const struct nl_sock *socket)
{
	struct stat status;

	return fstat(nl.nl_socket_get_fd(socket), &status) || !S_ISSOCK(status.st_mode) ? 0 : status.st_ino;
}

/* The program may have closed the socket, and got its number for something else. */
static bool intact(const struct connection *connection)
{
	return connection->inode && inode_of(connection->socket) == connection->inode;
}

static int reconnect(struct connection *connection)
{
	int err;

	if (intact(connection) || !connection->inode)
		nl.nl_socket_free(connection->socket);
	connection->socket = nl.nl_socket_alloc();
	err = connection->socket ? nl.nl_connect(connection->socket, NETLINK_ROUTE) : -NLE_NOMEM;
	connection->inode = err ? 0 : inode_of(connection->socket);
	return err;
}

static int failure(int err)
{
	return err ? ibmock_because(EIO, "cannot read the network interfaces: %s", nl.nl_geterror(err)) : 0;
}

static int refill(void)
{
	struct nl_cache *new_links = NULL, *new_addresses = NULL;
	int err = nl.rtnl_link_alloc_cache(queries.socket, AF_UNSPEC, &new_links)
			  ?: nl.rtnl_addr_alloc_cache(queries.socket, &new_addresses);

	stale = err;
	nl.nl_cache_free(err ? new_links : links);
	if (err)
		return err;
	nl.nl_cache_free(addresses);
	links = new_links;
	addresses = new_addresses;
	return 0;
}

int ibmock_netlink_open(void)
{
	return load() ?: failure(reconnect(&reports) ?:
			 nl.nl_socket_add_memberships(reports.socket, RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR, 0) ?:
			 reconnect(&queries) ?: refill());
}

/*
 * A report only says that it is time to ask again. Reports can be lost, and libnl's cache manager
 * would put the partial ones of IPv6 in place of whole links.
 */
int ibmock_netlink_update(void)
{
	if (!intact(&reports))
		return ibmock_netlink_open();
	while (recv(nl.nl_socket_get_fd(reports.socket), &(char){ 0 }, 1, MSG_DONTWAIT) > 0 ||
	       errno == ENOBUFS)
		stale = true;
	if (!stale)
		return 0;
	return intact(&queries) ? failure(refill()) : ibmock_netlink_open();
}

static void add_address(struct ibmock_interface *interface, struct nl_addr *address)
{
	size_t size = address ? nl.nl_addr_get_len(address) : 0;
	struct in6_addr ip = ibmock_ip_mapped(0);

	if ((size != sizeof(struct in_addr) && size != sizeof(ip)) ||
	    interface->count == ARRAY_SIZE(interface->addresses))
		return;
	memcpy(ip.s6_addr + sizeof(ip) - size, nl.nl_addr_get_binary_addr(address), size);
	interface->addresses[interface->count++] = ip;
}

void ibmock_netlink_interface(const char *name, struct ibmock_interface *interface)
{
	struct rtnl_link *link = nl.rtnl_link_get_by_name(links, name);

	*interface = (struct ibmock_interface){ 0 };
	if (!link)
		return;
	interface->index = nl.rtnl_link_get_ifindex(link);
	interface->mtu = nl.rtnl_link_get_mtu(link);
	interface->running = nl.rtnl_link_get_flags(link) & CARRIER;
	nl.rtnl_link_get_carrier_changes(link, &interface->carrier_changes);
	nl.rtnl_link_put(link);
	for (struct nl_object *at = nl.nl_cache_get_first(addresses); at; at = nl.nl_cache_get_next(at))
		if (nl.rtnl_addr_get_ifindex((struct rtnl_addr *)at) == (int)interface->index)
			add_address(interface, nl.rtnl_addr_get_local((struct rtnl_addr *)at));
}

struct route {
	uint32_t index;
	size_t size; /* of an address */
	struct in6_addr source;
};

static int read_route(struct nl_msg *message, void *arg)
{
	struct nlattr *index = nl.nlmsg_find_attr(nl.nlmsg_hdr(message), sizeof(struct rtmsg), RTA_OIF);
	struct nlattr *source = nl.nlmsg_find_attr(nl.nlmsg_hdr(message), sizeof(struct rtmsg), RTA_PREFSRC);
	struct route *route = arg;

	route->index = index && source ? nl.nla_get_u32(index) : 0;
	if (source)
		nl.nla_memcpy(route->source.s6_addr + sizeof(route->source) - route->size, source,
			      route->size);
	return NL_OK;
}

int ibmock_netlink_route(const struct in6_addr *to, uint32_t *index, struct in6_addr *source)
{
	bool ipv4 = IN6_IS_ADDR_V4MAPPED(to);
	struct route route = { .size = ipv4 ? sizeof(struct in_addr) : sizeof(*to),
			       .source = ibmock_ip_mapped(0) };
	struct rtmsg header = { .rtm_family = ipv4 ? AF_INET : AF_INET6, .rtm_dst_len = 8 * route.size };
	struct nl_msg *request = nl.nlmsg_alloc_simple(RTM_GETROUTE, 0);
	struct connection own = { 0 };
	int err = request ? reconnect(&own) : -NLE_NOMEM;

	if (!err)
		err = nl.nlmsg_append(request, &header, sizeof(header), NLMSG_ALIGNTO) ?:
			      nl.nla_put(request, RTA_DST, route.size, to->s6_addr + sizeof(*to) - route.size) ?:
			      nl.nla_put(request, RTA_OIF, sizeof(*index), index) ?:
			      nl.nl_socket_modify_cb(own.socket, NL_CB_VALID, NL_CB_CUSTOM, read_route, &route);
	if (err)
		nl.nlmsg_free(request);
	else
		err = nl.nl_send_sync(own.socket, request);
	nl.nl_socket_free(own.socket);
	if (err || !route.index)
		return ibmock_because(ENETUNREACH, "the kernel has no route to the destination");
	*index = route.index;
	*source = route.source;
	return 0;
}
