// SPDX-License-Identifier: BSD-3-Clause
/* roce:NETDEV, and connections between network namespaces, which each case makes for itself. */
#include <linux/capability.h>
#include <net/if.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "fault_support.h"
#include "support/cm.h"

/* Runs ip commands, one a line, without the preload. */
__attribute__((format(printf, 1, 2))) static bool try_ip(const char *format, ...)
{
	FILE *ip;
	va_list args;

	unsetenv("LD_PRELOAD");
	ip = must(popen("PATH=$PATH:/usr/sbin:/sbin ip -batch -", "w"));
	va_start(args, format);
	vfprintf(ip, format, args);
	va_end(args);
	return !pclose(ip);
}

#define ip(...) require(try_ip(__VA_ARGS__))

/* A user other than root has it in the new namespace, and would lose it when ip starts. */
static bool keep_net_admin(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3];

	if (syscall(SYS_capget, &header, data))
		return false;
	data[0].inheritable |= 1U << CAP_NET_ADMIN;
	return !syscall(SYS_capset, &header, data) &&
	       !prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_NET_ADMIN, 0, 0);
}

static void isolate(const char *devices)
{
	setenv("IBMOCK_DEVICES", devices, 1);
	if (!enter_namespaces(CLONE_NEWNET) || !keep_net_admin())
		skip_case("this user cannot make a network namespace");
	if (!try_ip("link add probe0 type veth peer name probe1\nlink del probe0\n"))
		skip_case("ip cannot make a veth pair here");
}

/* Two namespaces, joined by eth0 on 10.1.0.0/24 and by lane1 on 10.2.0.0/24. The child is .2. */
static void configure(int host)
{
	ip("link set lo up\n"
	   "addr add 10.1.0.%d/24 dev eth0\naddr add fd01::%d/64 dev eth0 nodad\nlink set eth0 up\n"
	   "addr add 10.2.0.%d/24 dev lane1\nlink set lane1 up\n",
	   host, host, host);
}

static void serve(int unused, void *parent)
{
	struct rdma_cm_id *listener = cm_listen(RDMA_PS_TCP, "::");
	int fd = *(int *)parent;

	(void)unused;
	meet(fd);
	for (;;) {
		struct rdma_cm_id *id = cm_answer(listener);
		char seen[64] = "";

		cm_receive(id, 1);
		snprintf(seen, sizeof(seen), "%s from %.40s", device_of(id), ip_text(rdma_get_peer_addr(id)));
		tell(fd, seen, sizeof(seen));
	}
}

/* As in a container, the server has process ids of its own too. */
static void serve_afar(int fd, void *arg)
{
	(void)arg;
	require(!unshare(CLONE_NEWNET));
	meet(fd);
	meet(fd);
	configure(2);
	require(!unshare(CLONE_NEWPID));
	child_finish(child_start(serve, &fd));
}

static struct child two_hosts(const char *devices)
{
	struct child far;

	isolate(devices);
	far = child_start(serve_afar, NULL);
	meet(far.fd);
	ip("link add eth0 type veth peer name eth0 netns %d\nlink add lane1 type veth peer name lane1 netns %d\n",
	   far.pid, far.pid);
	configure(1);
	meet(far.fd);
	meet(far.fd);
	return far;
}

static struct rdma_cm_id *expect_way(struct child far, const char *from, const char *to, const char *device,
				     const char *seen)
{
	struct rdma_cm_id *id = cm_dial(from, to);
	char text[64];

	assert_string_equal(device_of(id), device);
	expect_cm(id, ESTABLISHED, 0);
	cm_send(id, 1);
	hear(far.fd, text, sizeof(text));
	assert_string_equal(text, seen);
	return id;
}

static void expect_unresolved(const char *to, int error)
{
	struct rdma_cm_id *id = cm_id(RDMA_PS_TCP);

	require(!rdma_resolve_addr(id, NULL, ip_port(to, PORT), 1000));
	expect_cm(id, ADDR_ERROR, -error);
}

/* The far namespace joins first, and so takes mock0 and mock1. */
#define TWO_LANES "roce:eth0,roce:lane1,roce:eth0,roce:lane1"

static void routes_choose_the_device(void)
{
	struct child far = two_hosts(TWO_LANES);
	int count;

	assert_string_equal(
		ibv_get_device_name(*(struct ibv_device **)lasting(must(ibv_get_device_list(&count)))),
		"mock2");
	assert_int_equal(count, 2);
	/* The port is free here, whoever has it there. */
	cm_listen(RDMA_PS_TCP, "::");
	expect_way(far, NULL, "10.1.0.2", "mock2", "mock0 from 10.1.0.1");
	expect_way(far, NULL, "10.2.0.2", "mock3", "mock1 from 10.2.0.1");
	expect_way(far, NULL, "fd01::2", "mock2", "mock0 from fd01::1");
	expect_way(far, "10.2.0.1", "10.1.0.2", "mock3", "mock0 from 10.2.0.1");
	ip("route add 10.1.0.2/32 dev lane1\n");
	expect_way(far, NULL, "10.1.0.2", "mock3", "mock0 from 10.2.0.1");
	ip("route add unreachable 10.2.0.2/32\n");
	expect_unresolved("10.2.0.2", ENETUNREACH);
	expect_unresolved("10.2.0.3", EHOSTUNREACH);
	expect_errno(rdma_bind_addr(cm_id(RDMA_PS_TCP), ip_port("10.1.0.2", 0)), EADDRNOTAVAIL);
	child_kill(far);
}

static void plain_devices_span_namespaces(void)
{
	struct child far = two_hosts("ib,ib");
	struct rdma_cm_id *id;

	expect_way(far, NULL, "127.0.1.2", "mock1", "mock1 from 127.0.1.2");
	cm_listen(RDMA_PS_TCP, "::");
	expect_way(far, NULL, "10.2.0.2", "mock0", "mock0 from 127.0.1.1");
	id = expect_way(far, "10.1.0.1", "10.1.0.2", "mock0", "mock0 from 10.1.0.1");
	child_kill(far);
	expect_cm(id, DISCONNECTED, 0);
}

/* Link-local addresses come and go with the link, so GID_CHANGE may come at any time. */
static void await_event(struct ibv_context *context, enum ibv_event_type type)
{
	struct ibv_async_event event;

	do {
		require(readable(context->async_fd, DEADLINE_MS) && !ibv_get_async_event(context, &event));
		ibv_ack_async_event(&event);
		require(event.event_type == type || event.event_type == IBV_EVENT_GID_CHANGE);
	} while (event.event_type != type);
}

static int gid_index(struct ibv_context *context, const char *address)
{
	union ibv_gid gid;

	for (int index = 0; index < port_attributes(context).gid_tbl_len; index++)
		if (!ibv_query_gid(context, 1, index, &gid) &&
		    !memcmp(&gid, &((struct sockaddr_in6 *)ip_port(address, 0))->sin6_addr, sizeof(gid)))
			return index;
	return -1;
}

static void one_pair(void)
{
	isolate("roce:near,roce:far");
	ip("link add near type veth peer name far\naddr add 10.1.0.1/24 dev near\naddr add 10.1.0.2/24 dev far\n"
	   "link set near addrgenmode none up\nlink set far addrgenmode none up\n");
}

static void expect_file(const char *path, const char *text)
{
	FILE *file = must(fopen(path, "r"));
	char line[64];

	assert_string_equal(must(fgets(line, sizeof(line), file)), text);
	fclose(file);
}

static void gids_follow_addresses(void)
{
	struct ibv_context *context;
	struct ibv_gid_entry entry;

	one_pair();
	context = device_open(0);
	assert_int_equal(gid_index(context, "::ffff:10.1.0.1"), 1);
	ip("addr add fd01::1/64 dev near nodad\n");
	await_event(context, IBV_EVENT_GID_CHANGE);
	assert_int_equal(gid_index(context, "fd01::1"), 2);
	require(!ibv_query_gid_ex(context, 1, 2, &entry, 0));
	assert_int_equal(entry.gid_type, IBV_GID_TYPE_ROCE_V2);
	assert_int_equal(entry.ndev_ifindex, if_nametoindex("near"));
	expect_file("/sys/class/infiniband/mock0/ports/1/gid_attrs/ndevs/2", "near\n");

	ip("addr del 10.1.0.1/24 dev near\n");
	await_event(context, IBV_EVENT_GID_CHANGE);
	assert_int_equal(gid_index(context, "::ffff:10.1.0.1"), -1);
	assert_int_equal(gid_index(context, "fd01::1"), 2);
}

static void the_mtu_follows_the_interface(void)
{
	struct link link;

	one_pair();
	ip("link set far mtu 9000\n");
	link = cm_link("10.1.0.1", "10.1.0.2");
	assert_int_equal(port_attributes(link.client->verbs).active_mtu, IBV_MTU_1024);
	assert_int_equal(port_attributes(link.server->verbs).active_mtu, IBV_MTU_4096);
	assert_int_equal(link.server->route.path_rec->mtu, IBV_MTU_1024);
}

static void link_down_takes_the_port_down(void)
{
	struct ibv_mr *mr;
	struct link link;
	struct ibv_wc wc;

	setenv("IBMOCK_TIME_SCALE", "0.001", 1);
	one_pair();
	link = cm_link("10.1.0.1", "10.1.0.2");
	mr = link.client->context;
	assert_int_equal(counter("faults"), 0);
	ip("link set near down\n");
	await_event(link.client->verbs, IBV_EVENT_PORT_ERR);
	await_event(link.server->verbs, IBV_EVENT_PORT_ERR);
	assert_int_equal(counter("faults"), 2);
	assert_int_equal(port_attributes(link.client->verbs).state, IBV_PORT_DOWN);
	require(!rdma_post_send(link.client, NULL, mr->addr, 8, mr, 0));
	require(wait_cq(link.client->send_cq, &wc, DEADLINE_MS));
	assert_int_equal(wc.status, IBV_WC_RETRY_EXC_ERR);

	ip("link set near up\n");
	await_event(link.client->verbs, IBV_EVENT_PORT_ACTIVE);
	await_event(link.server->verbs, IBV_EVENT_PORT_ACTIVE);
	ip("link set near down\nlink set near up\n");
	await_event(link.client->verbs, IBV_EVENT_PORT_ERR);
	await_event(link.client->verbs, IBV_EVENT_PORT_ACTIVE);
	link.client = cm_dial("10.1.0.1", "10.1.0.2");
	link.server = cm_answer(link.listener);
	expect_cm(link.client, ESTABLISHED, 0);
	cm_send(link.client, 2);
	cm_receive(link.server, 2);

	ip("link del near\n");
	await_event(link.client->verbs, IBV_EVENT_PORT_ERR);
}

static void list_devices(int fd, void *arg)
{
	(void)fd, (void)arg;
	ibv_get_device_list(NULL);
}

static void a_missing_interface_is_a_bad_setting(void)
{
	char text[512];

	setenv("IBMOCK_DEVICES", "roce:nosuch0", 1);
	assert_int_equal(child_capture(list_devices, NULL, text, sizeof(text)), W_EXITCODE(2, 0));
	assert_non_null(strstr(text, "IBMOCK_DEVICES is roce:nosuch0"));
}

static const struct test_case cases[] = {
	CASE(routes_choose_the_device),	     CASE(plain_devices_span_namespaces),
	CASE(gids_follow_addresses),	     CASE(the_mtu_follows_the_interface),
	CASE(link_down_takes_the_port_down), CASE(a_missing_interface_is_a_bad_setting),
};

RUN_CASES(cases)
