// SPDX-License-Identifier: BSD-3-Clause
/* Connections, datagram services and multicast through librdmacm, without faults. */
#include <signal.h>

#include "support/cm.h"

static void serve_one(int fd, void *ip)
{
	struct rdma_cm_id *listener = cm_listen(RDMA_PS_TCP, ip), *id;

	meet(fd);
	id = cm_answer(listener);
	expect_cm(id, ESTABLISHED, 0);
	cm_receive(id, 1);
	cm_send(id, 2);
	meet(fd);
	expect_cm(id, DISCONNECTED, 0);
	require(!rdma_disconnect(id));
}

static const struct way {
	const char *name, *devices, *listen, *from, *to, *device;
} ways_there[] = {
	{ "ib", "ib,ib", "0.0.0.0", NULL, "127.0.0.1", "mock0" },
	{ "ib-ipv6", "ib,ib", "::", NULL, "::1", "mock0" },
	{ "ib-lane", "ib,ib", "127.0.1.2", NULL, "127.0.1.2", "mock1" },
	{ "ib-across", "ib,ib", "::", "127.0.1.2", "127.0.1.1", "mock1" },
	{ "ib-wildcard", "ib,ib", "0.0.0.0", NULL, "0.0.0.0", "mock0" },
	{ "roce", "roce,roce", "127.0.0.1", NULL, "127.0.0.1", "mock0" },
	{ "roce-ipv6", "roce,roce", "::1", NULL, "::1", "mock0" },
	{ "roce-across", "roce,roce", "0.0.0.0", "127.0.1.1", "127.0.1.2", "mock0" },
	{ "past-efa", "efa,roce", "0.0.0.0", NULL, "127.0.0.1", "mock1" },
};

static void two_processes_talk(void)
{
	const struct way *way = this_case.row;
	struct child server;
	struct rdma_cm_id *id;

	setenv("IBMOCK_DEVICES", way->devices, 1);
	server = child_start(serve_one, (void *)way->listen);
	meet(server.fd);
	id = cm_dial(way->from, way->to);
	assert_string_equal(device_of(id), way->device);
	expect_cm(id, ESTABLISHED, 0);
	cm_send(id, 1);
	cm_receive(id, 2);
	meet(server.fd);
	require(!rdma_disconnect(id));
	expect_cm(id, DISCONNECTED, 0);
	child_finish(server);
}

static void both_ends_know_the_addresses(void)
{
	struct link link;

	use_kind();
	link = cm_link("127.0.1.1", "127.0.1.2");
	assert_string_equal(device_of(link.listener), "none");
	assert_string_equal(device_of(link.server), "mock1");
	assert_string_equal(ip_text(rdma_get_local_addr(link.server)), "127.0.1.2");
	assert_string_equal(ip_text(rdma_get_peer_addr(link.server)), "127.0.1.1");
	assert_int_equal(ntohs(rdma_get_src_port(link.server)), PORT);
	assert_int_equal(rdma_get_dst_port(link.server), rdma_get_src_port(link.client));
	assert_in_range(ntohs(rdma_get_src_port(link.client)), 32768, 60999);
	assert_int_equal(link.client->route.num_paths, 1);
	assert_memory_equal(&link.client->route.path_rec->dgid, &link.server->route.path_rec->sgid, 16);
	assert_int_equal(link.client->route.path_rec->dlid, link.server->route.path_rec->slid);
}

static struct ibv_qp_attr query(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	require(!ibv_query_qp(id->qp, &attr, IBV_QP_STATE, &init));
	return attr;
}

static void expect_private(struct heard heard, size_t room, size_t size, uint32_t seed)
{
	assert_int_equal(heard.event.param.conn.private_data_len, room);
	assert_int_equal(pattern_match(heard.data, size, seed, 0), size);
	assert_int_equal(pattern_match(heard.data + size, room - size, 0, 0), room - size);
}

static void parameters_reach_the_peer_and_the_qps(void)
{
	struct rdma_cm_id *listener = cm_listen(RDMA_PS_TCP, "0.0.0.0"), *server;
	struct rdma_cm_id *client = cm_route(RDMA_PS_TCP, NULL, "127.0.0.1");
	uint8_t data[200], timeout = 11;
	struct rdma_conn_param param = { data,
					 57,
					 .responder_resources = 0,
					 .initiator_depth = 3,
					 .retry_count = 5,
					 .rnr_retry_count = 4 };
	struct heard heard;

	pattern_fill(data, sizeof(data), 9);
	require(!rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1));
	cm_equip(client);
	expect_errno(rdma_connect(client, &param), EINVAL);
	param.private_data_len = 50;
	require(!rdma_connect(client, &param));

	heard = expect_cm(listener, CONNECT_REQUEST, 0);
	server = heard.event.id;
	assert_ptr_equal(heard.event.listen_id, listener);
	expect_private(heard, 56, 50, 9);
	assert_int_equal(heard.event.param.conn.responder_resources, 3);
	assert_int_equal(heard.event.param.conn.initiator_depth, 0);
	assert_int_equal(heard.event.param.conn.qp_num, client->qp->qp_num);
	cm_equip(server);
	param = (struct rdma_conn_param){ data, 196, .responder_resources = 2, .rnr_retry_count = 6 };
	require(!rdma_accept(server, &param));
	expect_private(expect_cm(client, ESTABLISHED, 0), 196, 196, 9);
	expect_cm(server, ESTABLISHED, 0);

	assert_int_equal(query(client).max_rd_atomic, 2);
	assert_int_equal(query(server).max_dest_rd_atomic, 2);
	assert_int_equal(query(client).qp_access_flags, IBV_ACCESS_REMOTE_WRITE);
	assert_int_equal(query(server).qp_access_flags, REMOTE_ACCESS);
	assert_int_equal(query(client).rnr_retry, 6);
	assert_int_equal(query(server).rnr_retry, 4);
	assert_int_equal(query(server).retry_cnt, 5);
	assert_int_equal(query(client).timeout, 11);
}

static void nobody_listens(void)
{
	struct rdma_cm_id *id;

	use_kind();
	cm_listen(RDMA_PS_UDP, "0.0.0.0");
	cm_listen(RDMA_PS_TCP, "127.0.1.2");
	id = cm_dial(NULL, "127.0.1.1");
	expect_cm(id, REJECTED, REJ_NO_LISTENER);
	assert_int_equal(query(id).qp_state, IBV_QPS_ERR);
	expect_cm(cm_dial(NULL, "::1"), REJECTED, REJ_NO_LISTENER);
}

static void rejection_carries_data(void)
{
	struct rdma_cm_id *listener = cm_listen(RDMA_PS_TCP, "0.0.0.0"), *client = cm_dial(NULL, "127.0.0.1");
	struct rdma_cm_id *server = expect_cm(listener, CONNECT_REQUEST, 0).event.id;
	uint8_t data[149];

	pattern_fill(data, sizeof(data), 3);
	expect_errno(rdma_reject(server, data, 149), EINVAL);
	require(!rdma_reject(server, data, 20));
	expect_private(expect_cm(client, REJECTED, REJ_CONSUMER), 148, 20, 3);
	expect_errno(rdma_reject(server, NULL, 0), EINVAL);
}

static void destroying_a_listener_rejects_unread_requests(void)
{
	struct rdma_cm_id *listener = cm_listen(RDMA_PS_TCP, "0.0.0.0"), *client = cm_dial(NULL, "127.0.0.1");
	int fd = listener->channel->fd;

	require(readable(fd, DEADLINE_MS));
	require(!rdma_destroy_id(listener));
	require(!readable(fd, 0));
	expect_cm(client, REJECTED, REJ_CONSUMER);
}

static void a_client_withdraws(void)
{
	struct rdma_cm_id *listener = cm_listen(RDMA_PS_TCP, "0.0.0.0"), *client = cm_dial(NULL, "127.0.0.1");
	struct rdma_cm_id *server = expect_cm(listener, CONNECT_REQUEST, 0).event.id;

	cm_equip(server);
	rdma_destroy_ep(client);
	expect_errno(rdma_accept(server, NULL), EINVAL);
	expect_no_cm(server);

	client = cm_dial(NULL, "127.0.0.1");
	server = cm_answer(listener);
	rdma_destroy_ep(client);
	expect_cm(server, REJECTED, REJ_CONSUMER);
}

static void disconnection_waits_for_the_peer(void)
{
	struct link link;

	setenv("IBMOCK_TIME_SCALE", "0.001", 1);
	link = cm_link(NULL, "127.0.0.1");
	require(!rdma_disconnect(link.server));
	expect_cm(link.client, DISCONNECTED, 0);
	assert_int_equal(query(link.client).qp_state, IBV_QPS_RTS);
	expect_no_cm(link.server);
	require(!rdma_disconnect(link.client));
	expect_cm(link.server, DISCONNECTED, 0);
	expect_cm(link.server, TIMEWAIT_EXIT, 0);
	expect_cm(link.client, TIMEWAIT_EXIT, 0);
	require(!rdma_disconnect(link.client));
	expect_no_cm(link.client);
}

static void destroying_disconnects(void)
{
	struct link link = cm_link(NULL, "127.0.0.1");

	rdma_destroy_ep(link.server);
	expect_cm(link.client, DISCONNECTED, 0);
}

/* Without a QP on the id, the program confirms the connection itself. */
static void notify_establishes_early(void)
{
	struct rdma_cm_id *listener = cm_listen(RDMA_PS_TCP, "0.0.0.0"), *server;
	struct rdma_cm_id *client = cm_route(RDMA_PS_TCP, NULL, "127.0.0.1");
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTR };
	int mask;

	require(!rdma_connect(client, &(struct rdma_conn_param){ .qp_num = 77 }));
	expect_errno(rdma_init_qp_attr(client, &attr, &mask), EINVAL);
	server = cm_answer(listener);
	expect_cm(client, CONNECT_RESPONSE, 0);
	require(!rdma_init_qp_attr(client, &attr, &mask));
	assert_int_equal(attr.dest_qp_num, server->qp->qp_num);
	assert_int_equal(attr.rq_psn, query(server).sq_psn);
	expect_no_cm(server);
	require(!rdma_notify(server, IBV_EVENT_COMM_EST));
	expect_cm(server, ESTABLISHED, 0);
	require(!rdma_establish(client));
	expect_errno(rdma_notify(server, IBV_EVENT_COMM_EST), EISCONN);
	expect_no_cm(server);
}

static struct rdma_cm_id *endpoint(int flags)
{
	struct rdma_addrinfo hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP }, *info;
	struct rdma_cm_id *id;

	require(!rdma_getaddrinfo("127.0.0.1", "7471", &hints, &info));
	require(!rdma_create_ep(&id, info, NULL, NULL));
	rdma_freeaddrinfo(info);
	return id;
}

static void serve_synchronously(int fd, void *arg)
{
	struct rdma_cm_id *listener = endpoint(RAI_PASSIVE), *id;

	(void)arg;
	require(!rdma_listen(listener, 0));
	meet(fd);
	require(!rdma_get_request(listener, &id));
	cm_equip(id);
	require(!rdma_accept(id, NULL));
	cm_receive(id, 5);
	meet(fd);
	require(!rdma_disconnect(id));
	rdma_destroy_ep(id);
	rdma_destroy_ep(listener);
}

static void synchronous_calls_block(void)
{
	struct rdma_cm_id *id = endpoint(0);
	struct child server;

	cm_equip(id);
	expect_errno(rdma_connect(id, NULL), ECONNREFUSED);
	rdma_destroy_ep(id);
	server = child_start(serve_synchronously, NULL);
	meet(server.fd);
	id = endpoint(0);
	cm_equip(id);
	require(!rdma_connect(id, NULL));
	cm_send(id, 5);
	meet(server.fd);
	require(!rdma_disconnect(id));
	child_finish(server);
}

static void datagram_service_is_resolved(void)
{
	struct rdma_cm_id *listener, *client, *server;
	struct heard heard;

	use_kind();
	client = cm_route(RDMA_PS_UDP, NULL, "127.0.0.1");
	require(!rdma_connect(client, NULL));
	expect_cm(client, UNREACHABLE, 1);

	listener = cm_listen(RDMA_PS_UDP, "0.0.0.0");
	client = cm_route(RDMA_PS_UDP, NULL, "127.0.0.1");
	require(!rdma_connect(client, NULL));
	require(!rdma_reject(expect_cm(listener, CONNECT_REQUEST, 0).event.id, NULL, 0));
	expect_cm(client, UNREACHABLE, 2);

	client = cm_route(RDMA_PS_UDP, "127.0.1.1", "127.0.1.2");
	cm_equip(client);
	require(!rdma_connect(client, &(struct rdma_conn_param){ "question", 9 }));
	heard = expect_cm(listener, CONNECT_REQUEST, 0);
	assert_int_equal(heard.event.param.ud.private_data_len, 180);
	assert_string_equal((char *)heard.data, "question");
	server = heard.event.id;
	cm_equip(server);
	require(!rdma_accept(server, &(struct rdma_conn_param){ "answer", 7 }));
	heard = expect_cm(client, ESTABLISHED, 0);
	assert_string_equal((char *)heard.data, "answer");
	cm_send_to(client, heard.event.param.ud, 4);
	assert_int_equal(cm_receive(server, 4).src_qp, client->qp->qp_num);
}

static struct rdma_cm_id *join(const char *from, const char *group, struct rdma_ud_param *param)
{
	struct rdma_cm_id *id = cm_id(RDMA_PS_UDP);

	require(!rdma_resolve_addr(id, ip_port(from, 0), ip_port(group, 0), 1000));
	expect_cm(id, ADDR_RESOLVED, 0);
	cm_equip(id);
	require(!rdma_join_multicast(id, ip_port(group, 0), param));
	*param = expect_cm(id, MULTICAST_JOIN, 0).event.param.ud;
	assert_ptr_equal(param->private_data, param);
	return id;
}

static void multicast_to(const char *group, const char *other_group, const char *from)
{
	struct rdma_ud_param to, unused;
	struct rdma_cm_id *sender = join(NULL, group, &to), *member = join(from, group, &unused);
	struct rdma_cm_id *leaver = join(NULL, group, &unused), *stranger = join(NULL, other_group, &unused);
	struct ibv_wc wc;

	cm_send_to(sender, to, 6);
	cm_receive(member, 6);
	cm_receive(leaver, 6);
	require(!rdma_leave_multicast(leaver, ip_port(group, 0)));
	cm_send_to(sender, to, 7);
	cm_receive(member, 7);
	require(!wait_cq(leaver->recv_cq, &wc, QUIET_MS));
	require(!wait_cq(stranger->recv_cq, &wc, 0));
}

static void multicast_reaches_members_only(void)
{
	use_kind();
	multicast_to("239.1.2.3", "239.1.2.4", "127.0.1.2");
	multicast_to("ff0e::123", "ff0e::124", NULL);
}

/* More than a mailbox holds, and more than the backlog. */
static void dial_many(int fd, void *count)
{
	struct rdma_event_channel *channel = cm_channel();
	struct rdma_cm_id *id = NULL;

	meet(fd);
	for (uint32_t i = 0; i < *(uint32_t *)count; i++) {
		require(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
		require(!rdma_resolve_addr(id, NULL, ip_port("127.0.0.1", PORT), 1000));
		expect_cm(id, ADDR_RESOLVED, 0);
		require(!rdma_resolve_route(id, 1000));
		expect_cm(id, ROUTE_RESOLVED, 0);
		require(!rdma_connect(id, &(struct rdma_conn_param){ .qp_num = i }));
	}
	meet(fd);
	for (uint32_t i = 0; i < *(uint32_t *)count; i++)
		require(!rdma_establish(expect_cm(must(id), CONNECT_RESPONSE, 0).event.id));
	meet(fd);
}

static void many_connect_at_once(void)
{
	uint32_t count = long_run() ? 16000 : 1000;
	struct child client = child_start(dial_many, &count);
	struct rdma_cm_id *listener = cm_listen(RDMA_PS_TCP, "0.0.0.0");
	struct rdma_cm_id **ids = must(calloc(count, sizeof(void *)));

	meet(client.fd);
	meet(client.fd);
	for (uint32_t i = 0; i < count; i++) {
		struct rdma_cm_event event = expect_cm(listener, CONNECT_REQUEST, 0).event;

		assert_null(ids[event.param.conn.qp_num]);
		ids[event.param.conn.qp_num] = event.id;
	}
	child_stop(client);
	for (uint32_t i = 0; i < count; i++)
		require(!rdma_accept(ids[i], &(struct rdma_conn_param){ .qp_num = i }));
	require(!kill(client.pid, SIGCONT));
	for (uint32_t i = 0; i < count; i++)
		expect_cm(listener, ESTABLISHED, 0);
	meet(client.fd);
	child_finish(client);
	for (uint32_t i = 0; i < count; i++)
		expect_cm(listener, DISCONNECTED, 0);
	free(ids);
}

static const struct test_case cases[] = {
	CASE(two_processes_talk, ROWS(ways_there)),
	CASE(both_ends_know_the_addresses, ROWS(kinds)),
	CASE(parameters_reach_the_peer_and_the_qps),
	CASE(nobody_listens, ROWS(kinds)),
	CASE(rejection_carries_data),
	CASE(destroying_a_listener_rejects_unread_requests),
	CASE(a_client_withdraws),
	CASE(disconnection_waits_for_the_peer),
	CASE(destroying_disconnects),
	CASE(notify_establishes_early),
	CASE(synchronous_calls_block),
	CASE(datagram_service_is_resolved, ROWS(kinds)),
	CASE(multicast_reaches_members_only, ROWS(kinds)),
	CASE(many_connect_at_once),
};

RUN_CASES(cases)
