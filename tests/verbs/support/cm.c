// SPDX-License-Identifier: BSD-3-Clause
#include "cm.h"

#include <netdb.h>

#define MESSAGE 200
#define BUFFER (2 * (size_t)MESSAGE + GRH_BYTES) /* what is sent, then what is received */

const char *const kinds[2] = { "ib", "roce" };

void use_kind(void)
{
	setenv("IBMOCK_DEVICES", this_case.row == &kinds[1] ? "roce,roce" : "ib,ib", 1);
}

struct sockaddr *ip_port(const char *ip, uint16_t port)
{
	static struct sockaddr_in6 addresses[4];
	static unsigned int next;
	struct sockaddr_in6 *address = &addresses[next++ % COUNT(addresses)];
	struct addrinfo *found;

	if (!ip)
		return NULL;
	require(!getaddrinfo(ip, NULL, &(struct addrinfo){ .ai_flags = AI_NUMERICHOST }, &found));
	memcpy(address, found->ai_addr, found->ai_addrlen);
	address->sin6_port = htons(port);
	freeaddrinfo(found);
	return (struct sockaddr *)address;
}

const char *ip_text(const struct sockaddr *address)
{
	static char text[NI_MAXHOST];

	require(!getnameinfo(address, sizeof(struct sockaddr_in6), text, sizeof(text), NULL, 0,
			     NI_NUMERICHOST));
	return text;
}

const char *device_of(const struct rdma_cm_id *id)
{
	return id->verbs ? ibv_get_device_name(id->verbs->device) : "none";
}

struct heard expect_cm_at(const char *file, int line, struct rdma_cm_id *id, enum rdma_cm_event_type type,
			  int status)
{
	struct rdma_cm_event *event;
	struct heard heard;

	do {
		if (!readable(id->channel->fd, DEADLINE_MS))
			fail_at(file, line, "%s did not come", rdma_event_str(type));
		require(!rdma_get_cm_event(id->channel, &event));
		heard = (struct heard){ .event = *event };
		if (event->param.conn.private_data_len)
			memcpy(heard.data, event->param.conn.private_data,
			       event->param.conn.private_data_len);
		rdma_ack_cm_event(event);
	} while (heard.event.event == RDMA_CM_EVENT_TIMEWAIT_EXIT && type != RDMA_CM_EVENT_TIMEWAIT_EXIT);
	if (heard.event.event != type || heard.event.status != status)
		fail_at(file, line, "expected %s with status %d, got %s with %d", rdma_event_str(type),
			status, rdma_event_str(heard.event.event), heard.event.status);
	return heard;
}

struct rdma_event_channel *cm_channel(void)
{
	return lasting(must(rdma_create_event_channel()));
}

struct rdma_cm_id *cm_id(enum rdma_port_space space)
{
	struct rdma_cm_id *id;

	require(!rdma_create_id(cm_channel(), &id, NULL, space));
	return id;
}

struct rdma_cm_id *cm_listen(enum rdma_port_space space, const char *ip)
{
	struct rdma_cm_id *id = cm_id(space);

	require(!rdma_bind_addr(id, ip_port(ip, PORT)));
	require(!rdma_listen(id, 4));
	return id;
}

struct rdma_cm_id *cm_route(enum rdma_port_space space, const char *from, const char *to)
{
	struct rdma_cm_id *id = cm_id(space);

	require(!rdma_resolve_addr(id, ip_port(from, 0), ip_port(to, PORT), 1000));
	expect_cm(id, ADDR_RESOLVED, 0);
	require(!rdma_resolve_route(id, 1000));
	expect_cm(id, ROUTE_RESOLVED, 0);
	return id;
}

static void post_receive(struct rdma_cm_id *id)
{
	struct ibv_mr *mr = id->context;

	require(!rdma_post_recv(id, NULL, (char *)mr->addr + MESSAGE, BUFFER - MESSAGE, mr));
}

void cm_equip(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = { .qp_type = id->qp_type, .cap = { 4, 4, 1, 1, 0 }, .sq_sig_all = 1 };

	require(!rdma_create_qp(id, NULL, &attr));
	id->context = must(ibv_reg_mr(id->pd, must(calloc(1, BUFFER)), BUFFER, ALL_ACCESS));
	post_receive(id);
}

struct rdma_cm_id *cm_dial(const char *from, const char *to)
{
	struct rdma_cm_id *id = cm_route(RDMA_PS_TCP, from, to);

	cm_equip(id);
	require(!rdma_connect(id, NULL));
	return id;
}

struct rdma_cm_id *cm_answer(struct rdma_cm_id *listener)
{
	struct rdma_cm_id *id = expect_cm(listener, CONNECT_REQUEST, 0).event.id;

	require(!rdma_migrate_id(id, cm_channel()));
	cm_equip(id);
	require(!rdma_accept(id, NULL));
	return id;
}

struct link cm_link(const char *from, const char *to)
{
	struct link link = { .listener = cm_listen(RDMA_PS_TCP, "::") };

	link.client = cm_dial(from, to);
	link.server = cm_answer(link.listener);
	expect_cm(link.client, ESTABLISHED, 0);
	expect_cm(link.server, ESTABLISHED, 0);
	return link;
}

static struct ibv_wc completion(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	require(wait_cq(cq, &wc, DEADLINE_MS));
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	return wc;
}

void cm_send(struct rdma_cm_id *id, uint32_t seed)
{
	struct ibv_mr *mr = id->context;

	pattern_fill(mr->addr, MESSAGE, seed);
	require(!rdma_post_send(id, NULL, mr->addr, MESSAGE, mr, 0));
	completion(id->send_cq);
}

void cm_send_to(struct rdma_cm_id *id, struct rdma_ud_param to, uint32_t seed)
{
	struct ibv_ah *ah = must(ibv_create_ah(id->pd, &to.ah_attr));
	struct ibv_mr *mr = id->context;

	assert_int_equal(to.qkey, RDMA_UDP_QKEY);
	pattern_fill(mr->addr, MESSAGE, seed);
	require(!rdma_post_ud_send(id, NULL, mr->addr, MESSAGE, mr, 0, ah, to.qp_num));
	completion(id->send_cq);
	require(!ibv_destroy_ah(ah));
}

struct ibv_wc cm_receive(struct rdma_cm_id *id, uint32_t seed)
{
	size_t header = id->qp_type == IBV_QPT_UD ? GRH_BYTES : 0;
	struct ibv_wc wc = completion(id->recv_cq);
	struct ibv_mr *mr = id->context;

	assert_int_equal(wc.byte_len, header + MESSAGE);
	assert_int_equal(pattern_match((char *)mr->addr + MESSAGE + header, MESSAGE, seed, 0), MESSAGE);
	post_receive(id);
	return wc;
}
