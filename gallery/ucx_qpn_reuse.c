/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A correct UCP program that meets the bug of UCX pull request 11092 over ud_verbs: a worker talks
 * to A and goes away, and its successor, with the same QP number, talks to B first and then to A.
 */
#include <stdio.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>

enum {
	A,
	B,
	C,
	WORKERS
};

static ucp_context_h context;
static ucp_worker_h workers[WORKERS];

static void check(ucs_status_t status, const char *what)
{
	if (status == UCS_OK)
		return;
	fprintf(stderr, "%s: %s\n", what, ucs_status_string(status));
	exit(1);
}

static void finish(ucs_status_ptr_t request, const char *what)
{
	ucs_status_t status = UCS_PTR_STATUS(request);

	if (UCS_PTR_IS_PTR(request)) {
		while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
			for (int i = 0; i < WORKERS; i++)
				ucp_worker_progress(workers[i]);
		ucp_request_free(request);
	}
	check(status, what);
}

static void start_worker(int which)
{
	check(ucp_worker_create(context, &(ucp_worker_params_t){ 0 }, &workers[which]), "ucp_worker_create");
}

static void send_from_c(int to)
{
	ucp_ep_params_t params = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS };
	ucp_request_param_t plain = { 0 };
	int sent = to + 1, received = 0;
	ucs_status_ptr_t receive;
	ucp_address_t *address;
	ucp_ep_h ep;

	check(ucp_worker_get_address(workers[to], &address, &(size_t){ 0 }), "ucp_worker_get_address");
	params.address = address;
	check(ucp_ep_create(workers[C], &params, &ep), "ucp_ep_create");
	ucp_worker_release_address(workers[to], address);
	receive = ucp_tag_recv_nbx(workers[to], &received, sizeof(received), 0, 0, &plain);
	finish(ucp_tag_send_nbx(ep, &sent, sizeof(sent), 0, &plain), "send");
	finish(receive, "receive");
	finish(ucp_ep_flush_nbx(ep, &plain), "flush");
	check(received == sent ? UCS_OK : UCS_ERR_IO_ERROR, "the data");
}

int main(void)
{
	ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG };

	setenv("UCX_TLS", "ud_verbs", 0);
	setenv("UCX_NET_DEVICES", "mock0:1", 0);
	check(ucp_init(&params, NULL, &context), "ucp_init");
	printf("UCX %s\n", ucp_get_version_string());
	fflush(stdout);
	for (int i = 0; i < WORKERS; i++)
		start_worker(i);
	send_from_c(A);

	ucp_worker_destroy(workers[C]);
	start_worker(C);
	send_from_c(B);
	send_from_c(A);

	for (int i = WORKERS; i--;)
		ucp_worker_destroy(workers[i]);
	ucp_cleanup(context);
	return 0;
}
