// SPDX-License-Identifier: BSD-3-Clause
/* Event channels as descriptors, and the binding of addresses and ports. */
#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/netlink.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "support/cm.h"

static void resolve(struct rdma_cm_id *id)
{
	require(!rdma_resolve_addr(id, NULL, ip_port("127.0.0.1", PORT), 1000));
}

static void readable_exactly_while_events_wait(void)
{
	struct rdma_cm_id *a = cm_id(RDMA_PS_TCP), *b;
	struct epoll_event seen = { .events = EPOLLIN | EPOLLET };
	int fd = a->channel->fd, epoll = epoll_create1(0);
	struct rdma_cm_event *event;

	require(!rdma_create_id(a->channel, &b, NULL, RDMA_PS_TCP));
	require(!fcntl(fd, F_SETFL, O_NONBLOCK) && !epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &seen));
	expect_errno(rdma_get_cm_event(a->channel, &event), EAGAIN);
	assert_int_equal(epoll_wait(epoll, &seen, 1, 0), 0);
	resolve(a);
	assert_int_equal(epoll_wait(epoll, &seen, 1, DEADLINE_MS), 1);
	resolve(b);
	assert_int_equal(epoll_wait(epoll, &seen, 1, DEADLINE_MS), 1);
	assert_ptr_equal(expect_cm(a, ADDR_RESOLVED, 0).event.id, a);
	require(readable(fd, 0));
	require(!rdma_destroy_id(b));
	require(!readable(fd, 0));
}

static void migration_takes_events_along(void)
{
	struct rdma_cm_id *id = cm_id(RDMA_PS_TCP);
	struct rdma_event_channel *old = id->channel;

	resolve(id);
	require(!rdma_migrate_id(id, cm_channel()));
	require(!readable(old->fd, 0));
	rdma_destroy_event_channel(old);
	expect_cm(id, ADDR_RESOLVED, 0);
}

static void on_signal(int signal)
{
	(void)signal;
}

/* librdmacm leaks its event when the waiting thread is cancelled. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
	return "leak:rdma_get_cm_event";
}

static void *wait_for_event(void *channel)
{
	struct rdma_cm_event *event;

	return rdma_get_cm_event(channel, &event) ? NULL : event;
}

static void waiting_can_be_interrupted_and_cancelled(void)
{
	struct rdma_cm_id *id = cm_id(RDMA_PS_TCP);
	struct rdma_cm_event *event;
	pthread_t thread;
	void *result;

	require(!pthread_create(&thread, NULL, wait_for_event, id->channel));
	require(!pthread_cancel(thread) && !pthread_join(thread, &result));
	assert_ptr_equal(result, PTHREAD_CANCELED);

	require(!sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_signal }, NULL));
	require(!setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 2000 }, { 0, 2000 } }, NULL));
	expect_errno(rdma_get_cm_event(id->channel, &event), EINTR);
	require(!setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));

	require(!pthread_create(&thread, NULL, wait_for_event, id->channel));
	resolve(id);
	require(!pthread_join(thread, &result));
	assert_int_equal(((struct rdma_cm_event *)must(result))->event, RDMA_CM_EVENT_ADDR_RESOLVED);
}

static _Atomic int waiter;

static void *wait_as_waiter(void *channel)
{
	waiter = gettid();
	return wait_for_event(channel);
}

static bool waiter_is_running(void)
{
	char path[64], state = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", waiter);
	file = fopen(path, "r");
	if (!file)
		return false;
	if (fscanf(file, "%*s (%*[^)]) %c", &state) != 1)
		state = 'S';
	fclose(file);
	return state != 'S';
}

/* An event, raised through a copy of the descriptor, wakes the waiter after its own was closed. */
static void closing_does_not_fail_a_wait(void)
{
	struct rdma_cm_id *id = cm_id(RDMA_PS_TCP);
	int first = id->channel->fd;
	pthread_t thread;
	void *result;

	if (sanitized())
		skip_case("a sanitizer reports the close, which races on purpose");
	require(!pthread_create(&thread, NULL, wait_as_waiter, id->channel));
	while (!waiter || waiter_is_running())
		sched_yield();
	id->channel = &(struct rdma_event_channel){ dup(first) };
	require(!close(first));
	resolve(id);
	while (waiter_is_running())
		sched_yield();
	pthread_cancel(thread);
	require(!pthread_join(thread, &result));
	assert_non_null(result);
}

static int try_bind(enum rdma_port_space space, const char *ip, uint16_t port, int option)
{
	struct rdma_cm_id *id = cm_id(space);
	int yes = 1;

	require(!option || !rdma_set_option(id, RDMA_OPTION_ID, option, &yes, sizeof(yes)));
	return rdma_bind_addr(id, ip_port(ip, port)) ? errno : 0;
}

static void the_last_copy_closes_the_channel(void)
{
	struct rdma_cm_id *id = cm_listen(RDMA_PS_TCP, "127.0.0.1");
	int first = id->channel->fd, second = dup(first);
	struct stat status;

	id->channel->fd = fcntl(first, F_DUPFD, 500);
	require(!fstat(second, &status) && S_ISCHR(status.st_mode));
	require(!close(first) && !close(second));
	cm_dial(NULL, "127.0.0.1");
	expect_cm(id, CONNECT_REQUEST, 0);
	assert_int_equal(try_bind(RDMA_PS_TCP, "127.0.0.1", PORT, 0), EADDRINUSE);
	rdma_destroy_event_channel(id->channel);
	assert_int_equal(try_bind(RDMA_PS_TCP, "127.0.0.1", PORT, 0), 0);
}

static void a_reused_number_is_an_ordinary_descriptor(void)
{
	static const char text[] = "as long as a command would be";
	struct link link = cm_link(NULL, "127.0.0.1");
	int fd = link.client->channel->fd, ends[2];
	char got[sizeof(text)];
	struct stat status;

	require(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends) && dup2(ends[0], fd) == fd);
	require(!fstat(fd, &status) && S_ISSOCK(status.st_mode));
	assert_int_equal(write(fd, text, sizeof(text)), sizeof(text));
	hear(ends[1], got, sizeof(got));
	assert_string_equal(got, text);
	expect_cm(link.server, DISCONNECTED, 0);
}

static void use_inherited(int fd, void *listener)
{
	struct rdma_cm_id *id = listener, *other;

	expect_errno(rdma_create_id(id->channel, &other, NULL, RDMA_PS_TCP), EACCES);
	rdma_destroy_event_channel(id->channel);
	id = cm_dial(NULL, "127.0.0.1");
	expect_cm(id, ESTABLISHED, 0);
	cm_send(id, 8);
	meet(fd);
}

static void a_child_has_channels_of_its_own(void)
{
	struct rdma_cm_id *listener = cm_listen(RDMA_PS_TCP, "0.0.0.0");
	struct child child = child_start(use_inherited, listener);

	cm_receive(cm_answer(listener), 8);
	meet(child.fd);
	child_finish(child);
}

static void cycles_leak_no_descriptor_or_port(void)
{
	int lowest = -1;

	for (int round = 0; round < (long_run() ? 40000 : 500); round++) {
		struct rdma_cm_id *id = cm_route(RDMA_PS_TCP, NULL, "127.0.0.1");
		struct rdma_event_channel *channel = id->channel;

		require(round < 2 || channel->fd == lowest);
		lowest = channel->fd;
		require(!rdma_destroy_id(id));
		rdma_destroy_event_channel(channel);
	}
}

static void ports_conflict_as_in_linux(void)
{
	struct rdma_cm_id *id;
	int yes = 1;

	assert_int_equal(try_bind(RDMA_PS_TCP, "127.0.1.1", 5000, 0), 0);
	assert_int_equal(try_bind(RDMA_PS_TCP, "127.0.1.1", 5000, 0), EADDRINUSE);
	assert_int_equal(try_bind(RDMA_PS_TCP, "0.0.0.0", 5000, 0), EADDRNOTAVAIL);
	assert_int_equal(try_bind(RDMA_PS_TCP, "::", 5000, 0), EADDRNOTAVAIL);
	assert_int_equal(try_bind(RDMA_PS_TCP, "::", 5000, RDMA_OPTION_ID_AFONLY), 0);
	assert_int_equal(try_bind(RDMA_PS_TCP, "127.0.1.2", 5000, 0), 0);
	assert_int_equal(try_bind(RDMA_PS_UDP, "127.0.1.1", 5000, 0), 0);

	assert_int_equal(try_bind(RDMA_PS_TCP, "127.0.1.1", 5001, RDMA_OPTION_ID_REUSEADDR), 0);
	id = cm_id(RDMA_PS_TCP);
	require(!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &yes, sizeof(yes)));
	require(!rdma_bind_addr(id, ip_port("127.0.1.1", 5001)));
	expect_errno(rdma_listen(id, 1), EADDRINUSE);
}

#define CONTESTED 2000

static void bind_each(int fd, void *result)
{
	struct rdma_event_channel *channel = cm_channel();
	bool *won = result;
	struct rdma_cm_id *id;

	for (int port = 0; port < CONTESTED; port++) {
		require(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
		if (port % 100 == 0)
			meet(fd);
		won[port] = !rdma_bind_addr(id, ip_port("127.0.0.1", 10000 + port));
	}
	meet(fd);
}

static void exactly_one_wins_each_port(void)
{
	bool *won = mmap(NULL, 2 * CONTESTED, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct child child = child_start(bind_each, won + CONTESTED);

	bind_each(child.fd, won);
	child_finish(child);
	for (int port = 0; port < CONTESTED; port++)
		assert_int_equal(won[port] + won[CONTESTED + port], 1);
}

static void a_full_table_is_refused(void)
{
	struct rdma_event_channel *channel = cm_channel();
	struct rdma_cm_id *id, *last = NULL;
	int count = 0;

	while (!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) && !rdma_bind_addr(id, ip_port("0.0.0.0", 0)))
		count++, last = id;
	assert_int_equal(errno, EADDRNOTAVAIL);
	/* The host's own addresses take a place each. */
	assert_in_range(count, 16384 - 256, 16384);
	require(!rdma_destroy_id(last) && !rdma_bind_addr(id, ip_port("0.0.0.0", 0)));
}

static void the_hosts_addresses_are_the_first_devices(void)
{
	struct ifaddrs *list;

	require(!getifaddrs(&list));
	for (struct ifaddrs *at = list; at; at = at->ifa_next) {
		struct rdma_cm_id *id;

		if (!at->ifa_addr ||
		    (at->ifa_addr->sa_family != AF_INET && at->ifa_addr->sa_family != AF_INET6))
			continue;
		id = cm_id(RDMA_PS_TCP);
		require(!rdma_bind_addr(id, at->ifa_addr));
		assert_string_equal(device_of(id), "mock0");
	}
	freeifaddrs(list);
}

static void expect_unresolved(const char *from, const char *to, int error)
{
	struct rdma_cm_id *id = cm_id(RDMA_PS_TCP);

	require(!rdma_resolve_addr(id, ip_port(from, 0), ip_port(to, PORT), 1000));
	expect_cm(id, ADDR_ERROR, -error);
}

static void other_addresses_are_refused(void)
{
	setenv("IBMOCK_DEVICES", "ib,roce", 1);
	assert_int_equal(try_bind(RDMA_PS_TCP, "203.0.113.77", 0, 0), EADDRNOTAVAIL);
	expect_unresolved(NULL, "203.0.113.77", EHOSTUNREACH);
	expect_unresolved("127.0.1.1", "127.0.1.2", EHOSTUNREACH);
	expect_errno(rdma_resolve_addr(cm_id(RDMA_PS_TCP), ip_port("127.0.0.1", 0), ip_port("::1", 1), 1),
		     EINVAL);
}

static void efa_has_no_connection_manager(void)
{
	setenv("IBMOCK_DEVICES", "efa", 1);
	assert_int_equal(try_bind(RDMA_PS_UDP, "127.0.0.1", 0, 0), ENODEV);
	expect_unresolved(NULL, "127.0.1.1", ENODEV);
}

static void calls_out_of_turn_are_refused(void)
{
	struct rdma_cm_id *id = cm_route(RDMA_PS_TCP, NULL, "127.0.0.1");
	int wide = 1;

	expect_errno(rdma_listen(id, 1), EINVAL);
	expect_errno(rdma_bind_addr(id, ip_port("127.0.0.1", 0)), EINVAL);
	expect_errno(rdma_resolve_route(id, 1), EINVAL);
	expect_errno(rdma_disconnect(id), EINVAL);
	expect_errno(rdma_establish(id), EINVAL);
	expect_errno(rdma_join_multicast(id, ip_port("239.0.0.1", 0), NULL), EINVAL);
	expect_errno(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &wide, sizeof(wide)), EINVAL);
	expect_errno(rdma_set_option(id, RDMA_OPTION_ID, 99, &wide, sizeof(wide)), ENOSYS);
	expect_errno(socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA), EPROTONOSUPPORT);
}

static const struct test_case cases[] = {
	CASE(readable_exactly_while_events_wait),
	CASE(migration_takes_events_along),
	CASE(waiting_can_be_interrupted_and_cancelled),
	CASE(closing_does_not_fail_a_wait),
	CASE(the_last_copy_closes_the_channel),
	CASE(a_reused_number_is_an_ordinary_descriptor),
	CASE(a_child_has_channels_of_its_own),
	CASE(cycles_leak_no_descriptor_or_port),
	CASE(ports_conflict_as_in_linux),
	CASE(exactly_one_wins_each_port),
	CASE(a_full_table_is_refused),
	CASE(the_hosts_addresses_are_the_first_devices),
	CASE(other_addresses_are_refused),
	CASE(efa_has_no_connection_manager),
	CASE(calls_out_of_turn_are_refused),
};

RUN_CASES(cases)
