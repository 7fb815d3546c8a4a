// SPDX-License-Identifier: BSD-3-Clause
/*
 * A UCP endpoint made from a socket address. The client sends messages of growing size, the server
 * checks each and returns it, and the client checks it again.
 *
 * usage: sockaddr server|client IPV4 PORT
 */
#include <arpa/inet.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

#define LARGEST (1U << 20)
#define ROUNDS 63

static ucp_worker_h worker;
static ucp_conn_request_h request;
static bool closing, peer_gone;
static unsigned char buffer[LARGEST];

static void check(ucs_status_t status, const char *what)
{
	if (status == UCS_OK)
		return;
	fprintf(stderr, "%s: %s\n", what, ucs_status_string(status));
	exit(1);
}

static void progress(void)
{
	if (!ucp_worker_progress(worker))
		sched_yield();
}

static ucs_status_t finish(ucs_status_ptr_t pending)
{
	ucs_status_t status;

	if (!UCS_PTR_IS_PTR(pending))
		return UCS_PTR_STATUS(pending);
	while ((status = ucp_request_check_status(pending)) == UCS_INPROGRESS)
		progress();
	ucp_request_free(pending);
	return status;
}

static void on_request(ucp_conn_request_h incoming, void *arg)
{
	(void)arg;
	request = incoming;
}

static void on_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
	(void)arg, (void)ep;
	check(closing ? UCS_OK : status, "the endpoint");
	peer_gone = true;
}

static unsigned char byte_at(size_t index, unsigned int tag)
{
	return (index + tag) * 2654435761U >> 13;
}

static void send_message(ucp_ep_h ep, size_t size, unsigned int tag)
{
	for (size_t i = 0; i < size; i++)
		buffer[i] = byte_at(i, tag);
	check(finish(ucp_tag_send_nbx(ep, buffer, size, tag, &(ucp_request_param_t){ 0 })), "send");
}

static void receive_message(size_t size, unsigned int tag)
{
	for (size_t i = 0; i < size; i++)
		buffer[i] = ~byte_at(i, tag);
	check(finish(ucp_tag_recv_nbx(worker, buffer, size, tag, -1, &(ucp_request_param_t){ 0 })),
	      "receive");
	for (size_t i = 0; i < size; i++)
		check(buffer[i] == byte_at(i, tag) ? UCS_OK : UCS_ERR_IO_ERROR, "wrong data");
}

static void converse(ucp_ep_h ep, bool server)
{
	for (unsigned int round = 0; round < ROUNDS; round++) {
		size_t size = 1U << round % 21;

		if (server)
			receive_message(size, 2 * round);
		closing = server && round == ROUNDS - 1;
		send_message(ep, size, 2 * round + server);
		if (!server)
			receive_message(size, 2 * round + 1);
	}
	/* The client closes, and the server must hear of it through the connection manager. */
	closing = true;
	while (server && !peer_gone)
		progress();
	finish(ucp_ep_close_nbx(ep, &(ucp_request_param_t){ .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
							    .flags = server ? UCP_EP_CLOSE_FLAG_FORCE : 0 }));
}

int main(int argc, char **argv)
{
	struct sockaddr_in ipv4 = { .sin_family = AF_INET };
	ucs_sock_addr_t address = { (struct sockaddr *)&ipv4, sizeof(ipv4) };
	ucp_ep_params_t params = { .field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLER |
						 UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
				   .err_mode = UCP_ERR_HANDLING_MODE_PEER,
				   .err_handler.cb = on_error };
	ucp_listener_h listener = NULL;
	ucp_context_h context;
	ucp_ep_h ep;

	if (argc != 4 || !inet_pton(AF_INET, argv[2], &ipv4.sin_addr))
		return 2;
	ipv4.sin_port = htons(strtoul(argv[3], NULL, 10));
	check(ucp_init(&(ucp_params_t){ .field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG },
		       NULL, &context),
	      "ucp_init");
	check(ucp_worker_create(context, &(ucp_worker_params_t){ 0 }, &worker), "ucp_worker_create");
	if (!strcmp(argv[1], "server")) {
		ucp_listener_params_t listen = { .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR |
							       UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
						 .sockaddr = address,
						 .conn_handler.cb = on_request };

		check(ucp_listener_create(worker, &listen, &listener), "ucp_listener_create");
		while (!request)
			progress();
		params.field_mask |= UCP_EP_PARAM_FIELD_CONN_REQUEST;
		params.conn_request = request;
	} else {
		params.field_mask |= UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR;
		params.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER;
		params.sockaddr = address;
	}
	check(ucp_ep_create(worker, &params, &ep), "ucp_ep_create");
	converse(ep, listener);
	if (listener)
		ucp_listener_destroy(listener);
	ucp_worker_destroy(worker);
	ucp_cleanup(context);
	printf("UCX %s: %d messages each way are intact\n", ucp_get_version_string(), ROUNDS);
	return 0;
}
