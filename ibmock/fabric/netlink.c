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
	F(nl_addr_get_binary_addr) F(nl_addr_get_len) F(nl_cache_get_first) F(nl_cache_get_next) \
	F(nl_cache_mngr_add) F(nl_cache_mngr_alloc) F(nl_cache_mngr_data_ready) F(nl_cache_mngr_free) \
	F(nl_cache_mngr_get_fd) F(nl_connect) F(nl_geterror) F(nl_send_sync) F(nl_socket_alloc) \
	F(nl_socket_free) F(nl_socket_modify_cb) F(nla_get_u32) F(nla_memcpy) F(nla_put) F(nlmsg_alloc_simple) \
	F(nlmsg_append) F(nlmsg_find_attr) F(nlmsg_free) F(nlmsg_hdr) F(rtnl_addr_get_ifindex) \
	F(rtnl_addr_get_local) F(rtnl_link_get_by_name) F(rtnl_link_get_carrier_changes) \
	F(rtnl_link_get_flags) F(rtnl_link_get_ifindex) F(rtnl_link_get_mtu) F(rtnl_link_put)
/* clang-format on */

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define MEMBER(name) __typeof__(name) *name;
#define BIND(name) found = found && (nl.name = dlsym(library, #name));
/* NOLINTEND(bugprone-macro-parentheses) */

static struct {
	FUNCTIONS(MEMBER)
} nl;

static struct nl_cache_mngr *manager;
static struct nl_cache *links, *addresses;
static ino_t manager_inode;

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
static ino_t current_inode(void)
{
	struct stat status;

	return fstat(nl.nl_cache_mngr_get_fd(manager), &status) || !S_ISSOCK(status.st_mode) ? 0
											     : status.st_ino;
}

/* The program may have closed the socket, and got its number for something else. */
static bool intact(void)
{
	return manager && current_inode() == manager_inode;
}

int ibmock_netlink_open(void)
{
	int err = load();

	if (err)
		return err;
	if (intact())
		nl.nl_cache_mngr_free(manager);
	manager = NULL;
	err = nl.nl_cache_mngr_alloc(NULL, NETLINK_ROUTE, 0, &manager) ?:
		      nl.nl_cache_mngr_add(manager, "route/link", NULL, NULL, &links) ?:
		      nl.nl_cache_mngr_add(manager, "route/addr", NULL, NULL, &addresses);
	if (!err) {
		manager_inode = current_inode();
		return 0;
	}
	nl.nl_cache_mngr_free(manager);
	manager = NULL;
	return ibmock_because(EIO, "cannot read the network interfaces: %s", nl.nl_geterror(err));
}

/* Reading fails when the kernel has had more to report than the socket holds. */
int ibmock_netlink_update(void)
{
	return intact() && nl.nl_cache_mngr_data_ready(manager) >= 0 ? 0 : ibmock_netlink_open();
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
	struct nl_sock *socket = nl.nl_socket_alloc();
	int err = request && socket ? nl.nl_connect(socket, NETLINK_ROUTE) : -NLE_NOMEM;

	if (!err)
		err = nl.nlmsg_append(request, &header, sizeof(header), NLMSG_ALIGNTO) ?:
			      nl.nla_put(request, RTA_DST, route.size, to->s6_addr + sizeof(*to) - route.size) ?:
			      nl.nla_put(request, RTA_OIF, sizeof(*index), index) ?:
			      nl.nl_socket_modify_cb(socket, NL_CB_VALID, NL_CB_CUSTOM, read_route, &route);
	if (err)
		nl.nlmsg_free(request);
	else
		err = nl.nl_send_sync(socket, request);
	nl.nl_socket_free(socket);
	if (err || !route.index)
		return ibmock_because(ENETUNREACH, "the kernel has no route to the destination");
	*index = route.index;
	*source = route.source;
	return 0;
}
