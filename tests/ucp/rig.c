/* SPDX-License-Identifier: BSD-3-Clause */
/* Sets up the workers of one test, and posts and checks its transfers. */
#include "tests/ucp/rig.h"

#include "perf/payload.h"

#include <stdlib.h>
#include <string.h>

#define PATIENCE_S 120
#define GUARD 64
#define MARK 0xe7

double rig_deadline(void)
{
	return perf_seconds() + PATIENCE_S;
}

void rig_step(struct rig *rig, double deadline, const char *condition)
{
	for (unsigned int peer = 0; peer <= rig->variant->senders; peer++)
		ucp_worker_progress(rig->workers[peer]);
	if (perf_seconds() > deadline)
		fail_msg("gave up waiting for %s", condition);
}

static void finish_request(struct rig *rig, ucs_status_ptr_t request)
{
	assert_false(UCS_PTR_IS_ERR(request));
	if (!request)
		return;
	rig_until(rig, ucp_request_check_status(request) != UCS_INPROGRESS);
	assert_int_equal(ucp_request_check_status(request), UCS_OK);
	ucp_request_free(request);
}

void rig_flush(struct rig *rig, enum peer_id from)
{
	finish_request(rig, ucp_ep_flush_nbx(rig->eps[from], &(ucp_request_param_t){ 0 }));
}

void rig_await_unexpected(struct rig *rig, ucp_tag_t tag, ucp_tag_t mask)
{
	ucp_tag_recv_info_t info;

	rig_until(rig, ucp_tag_probe_nb(rig->workers[RECEIVER], tag, mask, 0, &info));
}

static void open_context(struct rig *rig)
{
	ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG };
	ucp_context_attr_t attr = { .field_mask = UCP_ATTR_FIELD_REQUEST_SIZE };
	ucp_config_t *config;

	assert_int_equal(ucp_config_read(NULL, NULL, &config), UCS_OK);
	if (rig->variant->scheme)
		assert_int_equal(ucp_config_modify(config, "RNDV_SCHEME", rig->variant->scheme), UCS_OK);
	if (rig->variant->threshold)
		assert_int_equal(ucp_config_modify(config, "RNDV_THRESH", rig->variant->threshold), UCS_OK);
	assert_int_equal(ucp_init(&params, config, &rig->context), UCS_OK);
	ucp_config_release(config);
	assert_int_equal(ucp_context_query(rig->context, &attr), UCS_OK);
	rig->request_size = attr.request_size;
}

static void connect_peer(struct rig *rig, enum peer_id from, enum peer_id to)
{
	ucp_worker_attr_t attr = { .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS };
	ucp_ep_params_t params = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS };

	assert_int_equal(ucp_worker_query(rig->workers[to], &attr), UCS_OK);
	params.address = attr.address;
	assert_int_equal(ucp_ep_create(rig->workers[from], &params, &rig->eps[from]), UCS_OK);
	ucp_worker_release_address(rig->workers[to], attr.address);
}

int rig_setup(void **state)
{
	struct rig *rig = perf_must(calloc(1, sizeof(*rig)));

	rig->variant = *state;
	*state = rig;
	open_context(rig);
	for (unsigned int peer = 0; peer <= rig->variant->senders; peer++)
		assert_int_equal(
			ucp_worker_create(rig->context, &(ucp_worker_params_t){ 0 }, &rig->workers[peer]),
			UCS_OK);
	for (unsigned int peer = 0; peer <= rig->variant->senders; peer++)
		connect_peer(rig, peer, peer == RECEIVER ? SENDER : RECEIVER);
	return 0;
}

void transfer_release(struct transfer *transfer)
{
	if (transfer->request && !transfer->storage)
		ucp_request_free(transfer->request);
	free(transfer->storage);
	transfer->request = transfer->storage = NULL;
}

void rig_clear(struct rig *rig)
{
	while (rig->transfers) {
		struct transfer *transfer = rig->transfers;

		rig->transfers = transfer->next;
		transfer_release(transfer);
		free(transfer->data);
		free(transfer);
	}
}

int rig_teardown(void **state)
{
	struct rig *rig = *state;
	ucp_tag_recv_info_t info;

	for (unsigned int peer = 0; peer <= rig->variant->senders; peer++)
		rig_flush(rig, peer);
	/* A message left over would be a duplicate. */
	for (unsigned int peer = 0; peer <= rig->variant->senders; peer++)
		assert_null(ucp_tag_probe_nb(rig->workers[peer], 0, 0, 0, &info));
	rig_clear(rig);
	for (unsigned int peer = 0; peer <= rig->variant->senders; peer++)
		ucp_worker_destroy(rig->workers[peer]);
	ucp_cleanup(rig->context);
	free(rig);
	return 0;
}

static struct transfer *new_transfer(struct rig *rig, size_t size, ucp_tag_t tag, ucp_request_param_t *param)
{
	struct transfer *transfer = perf_must(calloc(1, sizeof(*transfer)));
	static uint64_t next_id;

	*transfer = (struct transfer){
		.rig = rig, .next = rig->transfers, .size = size, .id = next_id++, .tag = tag
	};
	transfer->data = perf_must(malloc(size + GUARD));
	rig->transfers = transfer;
	*param = (ucp_request_param_t){ .op_attr_mask =
						UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
					.user_data = transfer };
	if (rig->variant->caller_requests) {
		/* UCX's part of a request lies before the pointer that names it. */
		transfer->storage = perf_must(malloc(rig->request_size + 1));
		param->op_attr_mask |= UCP_OP_ATTR_FIELD_REQUEST;
		param->request = (uint8_t *)transfer->storage + rig->request_size;
	}
	return transfer;
}

static void on_sent(void *request, ucs_status_t status, void *arg)
{
	struct transfer *transfer = arg;

	(void)request;
	transfer->status = transfer->done ? UCS_ERR_ALREADY_EXISTS : status;
	transfer->done = true;
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *arg)
{
	struct transfer *transfer = arg;

	on_sent(request, status, arg);
	transfer->info = *info;
	if (transfer->release_in_callback) {
		transfer->request = request;
		transfer_release(transfer);
	}
}

static struct transfer *posted(struct transfer *transfer, ucs_status_ptr_t request)
{
	if (!UCS_PTR_IS_PTR(request)) {
		transfer->status = UCS_PTR_STATUS(request);
		transfer->done = true;
	} else if (!(transfer->done && transfer->release_in_callback)) {
		transfer->request = request;
	}
	return transfer;
}

static struct perf_key key_of(const struct transfer *send)
{
	return (struct perf_key){ .seed = 1, .seq = send->id };
}

static struct transfer *post_send(struct rig *rig, enum peer_id from, size_t size, ucp_tag_t tag,
				  __typeof__(ucp_tag_send_nbx) *send)
{
	ucp_request_param_t param;
	struct transfer *transfer = new_transfer(rig, size, tag, &param);
	struct perf_key key = key_of(transfer);

	perf_payload_fill(&key, 0, transfer->data, size);
	param.cb.send = on_sent;
	return posted(transfer, send(rig->eps[from], transfer->data, size, tag, &param));
}

struct transfer *rig_send(struct rig *rig, enum peer_id from, size_t size, ucp_tag_t tag)
{
	return post_send(rig, from, size, tag, ucp_tag_send_nbx);
}

struct transfer *rig_send_sync(struct rig *rig, enum peer_id from, size_t size, ucp_tag_t tag)
{
	return post_send(rig, from, size, tag, ucp_tag_send_sync_nbx);
}

static struct transfer *post_recv(struct rig *rig, enum peer_id at, size_t size, ucp_tag_t tag,
				  ucp_tag_t mask, bool release_in_callback)
{
	ucp_request_param_t param;
	struct transfer *transfer = new_transfer(rig, size, tag, &param);

	memset(transfer->data, MARK, size + GUARD);
	transfer->release_in_callback = release_in_callback;
	param.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
	param.cb.recv = on_received;
	return posted(transfer, ucp_tag_recv_nbx(rig->workers[at], transfer->data, size, tag, mask, &param));
}

struct transfer *rig_recv(struct rig *rig, enum peer_id at, size_t size, ucp_tag_t tag, ucp_tag_t mask)
{
	return post_recv(rig, at, size, tag, mask, false);
}

struct transfer *rig_recv_releasing(struct rig *rig, size_t size, ucp_tag_t tag, ucp_tag_t mask)
{
	return post_recv(rig, RECEIVER, size, tag, mask, true);
}

void transfer_expect_status(struct transfer *transfer, ucs_status_t status)
{
	rig_until(transfer->rig, transfer->done);
	assert_string_equal(ucs_status_string(transfer->status), ucs_status_string(status));
	if (transfer->request)
		assert_int_equal(ucp_request_check_status(transfer->request), status);
}

bool transfer_has_bytes(const struct transfer *recv, const struct transfer *send)
{
	struct perf_key key = key_of(send);

	return perf_payload_match(&key, 0, recv->data, send->size) == send->size;
}

void transfer_expect_untouched(const struct transfer *recv, size_t offset)
{
	assert_int_equal(recv->data[offset], MARK);
	assert_true(!memcmp(recv->data + offset, recv->data + offset + 1, recv->size + GUARD - offset - 1));
}

void transfer_expect_match(struct transfer *recv, struct transfer *send)
{
	struct perf_key key = key_of(send);
	struct perf_why why;

	transfer_expect_status(recv, UCS_OK);
	transfer_expect_status(send, UCS_OK);
	assert_int_equal(recv->info.length, send->size);
	assert_int_equal(recv->info.sender_tag, send->tag);
	if (!transfer_has_bytes(recv, send)) {
		perf_payload_explain(&key, recv->data, send->size,
				     perf_payload_match(&key, 0, recv->data, send->size), &why);
		fail_msg("%s", why.text);
	}
	transfer_expect_untouched(recv, send->size);
}
