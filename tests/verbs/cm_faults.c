// SPDX-License-Identifier: BSD-3-Clause
/* The connection manager under loss, dead paths, failing calls and peers that stop or die. */
#include <signal.h>

#include "ibmock.h"
#include "support/cm.h"

/* Sixteen tries, 4.3 s apart, become 69 ms. */
static void hurry(void)
{
	setenv("IBMOCK_TIME_SCALE", "0.001", 1);
}

static void add_fault(const char *rule)
{
	if (ibmock_fault_add(rule, NULL))
		fail_at(AT, "%s", ibmock_error());
}

static void add_fired(const struct ibmock_fault_info *fault, void *sum)
{
	*(uint64_t *)sum += fault->fired;
}

static uint64_t fired(void)
{
	uint64_t sum = 0;

	require(!ibmock_fault_list(add_fired, &sum));
	return sum;
}

static void a_dead_port_is_unreachable(void)
{
	struct rdma_cm_id *listener;
	uint64_t start;

	hurry();
	use_kind();
	listener = cm_listen(RDMA_PS_TCP, "0.0.0.0");
	require(!ibmock_port_down("mock1"));
	start = now_ms();
	expect_cm(cm_dial("127.0.1.1", "127.0.1.2"), UNREACHABLE, -ETIMEDOUT);
	require(now_ms() - start >= 68);
	expect_cm(cm_dial("127.0.1.2", "127.0.1.1"), UNREACHABLE, -ETIMEDOUT);
	expect_no_cm(listener);
	cm_dial(NULL, "127.0.1.1");
	cm_answer(listener);
}

static void a_port_that_returns_is_waited_for(void)
{
	struct rdma_cm_id *listener, *client;

	setenv("IBMOCK_TIME_SCALE", "0.1", 1);
	listener = cm_listen(RDMA_PS_TCP, "0.0.0.0");
	require(!ibmock_port_down("mock0"));
	client = cm_dial(NULL, "127.0.0.1");
	require(!ibmock_port_up("mock0"));
	cm_answer(listener);
	expect_cm(client, ESTABLISHED, 0);
}

static void a_lost_response_is_unreachable_for_both(void)
{
	struct rdma_cm_id *listener, *client;

	hurry();
	add_fault("drop packet=cm from=mock1");
	listener = cm_listen(RDMA_PS_TCP, "0.0.0.0");
	client = cm_dial("127.0.1.1", "127.0.1.2");
	expect_cm(cm_answer(listener), UNREACHABLE, -ETIMEDOUT);
	expect_cm(client, UNREACHABLE, -ETIMEDOUT);
	assert_int_equal(fired(), 16);
}

static void a_lost_refusal_is_unreachable(void)
{
	hurry();
	add_fault("drop packet=cm from=mock1");
	expect_cm(cm_dial("127.0.1.1", "127.0.1.2"), UNREACHABLE, -ETIMEDOUT);
}

static void a_lost_confirmation_leaves_one_side_connected(void)
{
	struct rdma_cm_id *listener, *client, *server;

	hurry();
	listener = cm_listen(RDMA_PS_TCP, "0.0.0.0");
	client = cm_dial("127.0.1.1", "127.0.1.2");
	server = cm_answer(listener);
	add_fault("drop packet=cm from=mock0");
	expect_cm(client, ESTABLISHED, 0);
	cm_send(client, 1);
	cm_receive(server, 1);
	expect_cm(server, UNREACHABLE, -ETIMEDOUT);
}

static void a_lost_disconnection_times_out(void)
{
	struct link link;

	hurry();
	link = cm_link("127.0.1.1", "127.0.1.2");
	require(!ibmock_port_down("mock1"));
	require(!rdma_disconnect(link.client));
	expect_cm(link.client, DISCONNECTED, -ETIMEDOUT);
	expect_no_cm(link.server);
}

static void a_datagram_service_is_unreachable(void)
{
	struct rdma_cm_id *client;

	hurry();
	cm_listen(RDMA_PS_UDP, "0.0.0.0");
	client = cm_route(RDMA_PS_UDP, NULL, "127.0.0.1");
	add_fault("drop packet=cm");
	require(!rdma_connect(client, NULL));
	expect_cm(client, UNREACHABLE, -ETIMEDOUT);
}

static void random_loss_is_repaired(void)
{
	struct rdma_cm_id *listener;

	setenv("IBMOCK_FAULTS", "drop rate=25% packet=cm", 1);
	listener = cm_listen(RDMA_PS_TCP, "0.0.0.0");
	for (uint32_t round = 1; round <= 40; round++) {
		struct rdma_cm_id *client = cm_dial(NULL, "127.0.0.1"), *server = cm_answer(listener);

		expect_cm(client, ESTABLISHED, 0);
		expect_cm(server, ESTABLISHED, 0);
		cm_send(client, round);
		cm_receive(server, round);
		require(!rdma_disconnect(client));
		expect_cm(server, DISCONNECTED, 0);
		require(!rdma_disconnect(server));
		expect_cm(client, DISCONNECTED, 0);
	}
	expect_no_cm(listener);
	assert_in_range(fired(), 30, 120);
}

static void a_delay_holds_the_request(void)
{
	struct rdma_cm_id *listener = cm_listen(RDMA_PS_TCP, "0.0.0.0");
	uint64_t start = now_ms();

	add_fault("delay packet=cm time=50ms");
	cm_dial(NULL, "127.0.0.1");
	expect_cm(listener, CONNECT_REQUEST, 0);
	require(now_ms() - start >= 50);
}

static void calls_fail_by_rule(void)
{
	struct rdma_cm_id *id, *other;

	setenv("IBMOCK_FAULTS",
	       "fail call=rdma_create_id nth=2; fail call=rdma_create_event_channel nth=2;"
	       "fail call=rdma_connect nth=1 errno=ENODEV",
	       1);
	id = cm_route(RDMA_PS_TCP, NULL, "127.0.0.1");
	expect_errno(rdma_create_id(id->channel, &other, NULL, RDMA_PS_TCP), ENOMEM);
	expect_refused(rdma_create_event_channel(), EMFILE);
	cm_equip(id);
	expect_errno(rdma_connect(id, NULL), ENODEV);
	require(!rdma_connect(id, NULL));
	expect_cm(id, REJECTED, REJ_NO_LISTENER);
	assert_int_equal(fired(), 3);
}

static void serve_for_ever(int fd, void *arg)
{
	struct rdma_cm_id *listener = cm_listen(RDMA_PS_TCP, "0.0.0.0");

	(void)arg;
	meet(fd);
	for (;;)
		cm_answer(listener);
}

static struct child start_server(void)
{
	struct child server = child_start(serve_for_ever, NULL);

	meet(server.fd);
	return server;
}

static void a_dead_peer_is_disconnected(void)
{
	struct child server = start_server();
	struct rdma_cm_id *id = cm_dial(NULL, "127.0.0.1"), *waiting;

	expect_cm(id, ESTABLISHED, 0);
	child_stop(server);
	waiting = cm_dial(NULL, "127.0.0.1");
	child_kill(server);
	expect_cm(id, DISCONNECTED, 0);
	expect_cm(waiting, REJECTED, REJ_CONSUMER);
	expect_cm(cm_dial(NULL, "127.0.0.1"), REJECTED, REJ_NO_LISTENER);
	cm_link(NULL, "127.0.0.1");
}

static void a_death_is_not_heard_through_a_dead_port(void)
{
	struct child server;
	struct rdma_cm_id *id;

	setenv("IBMOCK_TIME_SCALE", "0.1", 1);
	server = start_server();
	id = cm_dial("127.0.1.1", "127.0.1.2");
	expect_cm(id, ESTABLISHED, 0);
	require(!ibmock_port_down("mock1"));
	child_kill(server);
	require(!readable(id->channel->fd, 60));
	require(!ibmock_port_up("mock1"));
	expect_cm(id, DISCONNECTED, 0);
}

/* Its kernel would ask for patience, so the scaled timers do not apply. */
static void a_stopped_listener_is_waited_for(void)
{
	struct child server;
	struct rdma_cm_id *id;

	setenv("IBMOCK_TIME_SCALE", "0.00001", 1);
	server = start_server();
	child_stop(server);
	id = cm_dial(NULL, "127.0.0.1");
	require(!readable(id->channel->fd, 50));
	require(!kill(server.pid, SIGCONT));
	expect_cm(id, ESTABLISHED, 0);
	child_kill(server);
}

static void churn(int fd, void *arg)
{
	(void)arg;
	for (bool first = true;; first = false) {
		struct rdma_cm_id *id = cm_route(RDMA_PS_TCP, NULL, "127.0.0.1");
		struct rdma_event_channel *channel = id->channel;

		if (first)
			meet(fd);
		require(!rdma_connect(id, &(struct rdma_conn_param){ .qp_num = 1 }));
		expect_cm(id, CONNECT_RESPONSE, 0);
		require(!rdma_establish(id) && !rdma_destroy_id(id));
		rdma_destroy_event_channel(channel);
	}
}

/* Returns the change in the number of open connections. */
static int serve_event(struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event, copy;

	require(readable(channel->fd, DEADLINE_MS) && !rdma_get_cm_event(channel, &event));
	copy = *event;
	rdma_ack_cm_event(event);
	if (copy.event == RDMA_CM_EVENT_ESTABLISHED)
		return 0;
	if (copy.event == RDMA_CM_EVENT_CONNECT_REQUEST &&
	    !rdma_accept(copy.id, &(struct rdma_conn_param){ 0 }))
		return 1;
	require(!rdma_destroy_id(copy.id));
	if (copy.event == RDMA_CM_EVENT_CONNECT_REQUEST)
		return 0;
	require(copy.event == RDMA_CM_EVENT_DISCONNECTED || copy.event == RDMA_CM_EVENT_REJECTED);
	return -1;
}

static void every_connection_of_a_killed_client_ends(void)
{
	struct rdma_cm_id *listener = cm_listen(RDMA_PS_TCP, "0.0.0.0");
	uint64_t random = 1;
	int open = 0;

	for (int round = 0; round < (long_run() ? 1000 : 40); round++) {
		struct child client = child_start(churn, NULL);

		meet(client.fd);
		for (uint32_t events = random_below(&random, 30); events; events--)
			open += serve_event(listener->channel);
		child_kill(client);
	}
	while (open || readable(listener->channel->fd, QUIET_MS))
		open += serve_event(listener->channel);
	cm_dial(NULL, "127.0.0.1");
	cm_answer(listener);
}

static void bind_for_ever(int fd, void *arg)
{
	struct rdma_event_channel *channel = cm_channel();
	struct rdma_cm_id *id;

	(void)arg;
	meet(fd);
	for (;;)
		require(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) &&
			!rdma_bind_addr(id, ip_port("127.0.0.1", 0)) && !rdma_listen(id, 1) &&
			!rdma_destroy_id(id));
}

static void a_stopped_process_holds_nobody_up(void)
{
	struct child child = child_start(bind_for_ever, NULL);
	struct rdma_event_channel *channel = cm_channel();
	struct rdma_cm_id *id;

	meet(child.fd);
	for (int round = 0; round < (long_run() ? 5000 : 100); round++) {
		child_stop(child);
		require(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
		require(!rdma_bind_addr(id, ip_port("127.0.0.1", PORT)) && !rdma_listen(id, 1));
		require(!kill(child.pid, SIGCONT) && !rdma_destroy_id(id));
	}
	child_kill(child);
}

static const struct test_case cases[] = {
	CASE(a_dead_port_is_unreachable, ROWS(kinds)),
	CASE(a_port_that_returns_is_waited_for),
	CASE(a_lost_response_is_unreachable_for_both),
	CASE(a_lost_refusal_is_unreachable),
	CASE(a_lost_confirmation_leaves_one_side_connected),
	CASE(a_lost_disconnection_times_out),
	CASE(a_datagram_service_is_unreachable),
	CASE(random_loss_is_repaired),
	CASE(a_delay_holds_the_request),
	CASE(calls_fail_by_rule),
	CASE(a_dead_peer_is_disconnected),
	CASE(a_death_is_not_heard_through_a_dead_port),
	CASE(a_stopped_listener_is_waited_for),
	CASE(a_stopped_process_holds_nobody_up),
	CASE(every_connection_of_a_killed_client_ends),
};

RUN_CASES(cases)
