/* SPDX-License-Identifier: BSD-3-Clause */
/* Builds a connection from the context up, and takes it down again, whole or half built. */
#include "perf/link.h"

#include "perf/quirks.h"
#include "perf/rings.h"

#include <stdlib.h>

#define HAS_FAILOVER (UCP_API_VERSION >= UCP_VERSION(1, 22))

#if HAS_FAILOVER
#define FAILOVER_MODE UCP_ERR_HANDLING_MODE_FAILOVER
#else
#define FAILOVER_MODE UCP_ERR_HANDLING_MODE_NONE
#endif

/* How long a forced close may take to hand back the requests in flight. */
#define CLOSE_PATIENCE_S 1.0

static const ucp_err_handling_mode_t error_modes[] = {
	[PERF_RECOVER_PEER] = UCP_ERR_HANDLING_MODE_PEER,
	[PERF_RECOVER_FAILOVER] = FAILOVER_MODE,
	[PERF_RECOVER_NONE] = UCP_ERR_HANDLING_MODE_NONE,
};

static const ucs_thread_mode_t thread_modes[] = {
	[PERF_THREADS_SINGLE] = UCS_THREAD_MODE_SINGLE,
	[PERF_THREADS_SERIALIZED] = UCS_THREAD_MODE_SERIALIZED,
	[PERF_THREADS_MULTI] = UCS_THREAD_MODE_MULTI,
};

static bool check(struct perf_flow *flow, ucs_status_t status, const char *what)
{
	return status == UCS_OK || perf_flow_error(flow, status, what);
}

static bool check_failover(struct perf_flow *flow)
{
	if (flow->options->recovery != PERF_RECOVER_FAILOVER)
		return true;
	if (!HAS_FAILOVER)
		return perf_flow_refuse(
			flow, "-efailover needs UCX 1.22, and perftest was built with %d.%d; use -e",
			UCP_API_MAJOR, UCP_API_MINOR);
	return flow->op->failover ||
	       perf_flow_refuse(flow, "UCX can fail over only puts, gets and active messages; use -e");
}

ucs_status_t perf_link_context(const struct perf_flow *flow, const char *device, ucp_context_h *context)
{
	const struct perf_options *options = flow->options;
	ucp_params_t params = { .field_mask = UCP_PARAM_FIELD_FEATURES, .features = flow->op->features };
	ucp_config_t *config;
	ucs_status_t status;

	if (perf_test_is_atomic(options->test))
		params.features |= options->size == sizeof(uint32_t) ? UCP_FEATURE_AMO32 : UCP_FEATURE_AMO64;
	if (options->wakeup || options->sleep)
		params.features |= UCP_FEATURE_WAKEUP;
	status = ucp_config_read(NULL, NULL, &config);
	if (status != UCS_OK)
		return status;
	perf_quirks_apply(config, options);
	if (device)
		status = ucp_config_modify(config, "NET_DEVICES", device);
	if (status == UCS_OK)
		status = ucp_init(&params, config, context);
	ucp_config_release(config);
	return status;
}

static bool map_memory(struct perf_flow *flow, size_t size)
{
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_FLAGS,
		.length = size,
		.flags = UCP_MEM_MAP_ALLOCATE | (flow->options->map_nonblock ? UCP_MEM_MAP_NONBLOCK : 0),
	};
	ucp_mem_attr_t attr = { .field_mask = UCP_MEM_ATTR_FIELD_ADDRESS };
	struct perf_link *link = &flow->link;

	if (!check(flow, ucp_mem_map(link->context, &params, &link->memh), "mapping the buffers") ||
	    !check(flow, ucp_mem_query(link->memh, &attr), "finding the buffers"))
		return false;
	link->memory = attr.address;
	return true;
}

bool perf_link_open(struct perf_flow *flow, const char *device, size_t memory_size)
{
	ucp_worker_params_t params = { .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
				       .thread_mode = thread_modes[flow->options->thread_mode] };
	struct perf_link *link = &flow->link;
	ucs_status_t status;

	if (!check_failover(flow))
		return false;
	status = perf_link_context(flow, device, &link->context);
	if (status != UCS_OK && !device)
		perf_control_fail(
			flow->control, status == UCS_ERR_INVALID_PARAM ? PERF_USAGE : PERF_TRANSPORT,
			"UCX cannot start: %s; check UCX_TLS, UCX_NET_DEVICES and that a port is up",
			ucs_status_string(status));
	if (!check(flow, status, "starting UCX") ||
	    !check(flow, ucp_worker_create(link->context, &params, &link->worker), "creating the worker") ||
	    (flow->options->sleep &&
	     !check(flow, ucp_worker_get_efd(link->worker, &link->event_fd), "-E sleep")) ||
	    !map_memory(flow, memory_size))
		return false;
	perf_rings_place(flow);
	return flow->op->open(flow);
}

json_t *perf_link_address(struct perf_flow *flow)
{
	ucp_worker_attr_t attr = { .field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS };
	json_t *address = perf_must(json_object());
	struct perf_link *link = &flow->link;
	size_t length;
	void *rkey;

	if (!perf_flow_running(flow) ||
	    !check(flow, ucp_worker_query(link->worker, &attr), "packing the address"))
		return address;
	json_object_set_new(address, "worker", perf_json_bytes(attr.address, attr.address_length));
	ucp_worker_release_address(link->worker, attr.address);
	if (perf_test_is_message(flow->options->test) ||
	    !check(flow, ucp_rkey_pack(link->context, link->memh, &rkey, &length), "packing the remote key"))
		return address;
	json_object_set_new(address, "rkey", perf_json_bytes(rkey, length));
	json_object_set_new(address, "memory", json_integer((json_int_t)(uintptr_t)link->memory));
	ucp_rkey_buffer_release(rkey);
	return address;
}

static void on_endpoint_error(void *flow, ucp_ep_h ep, ucs_status_t status)
{
	(void)ep;
	perf_flow_error(flow, status, "the connection");
}

static bool create_endpoint(struct perf_flow *flow, const ucp_address_t *address)
{
	ucp_ep_params_t params = { .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
				   .address = address,
				   .err_mode = error_modes[flow->options->recovery],
				   .err_handler = { on_endpoint_error, flow } };
	ucs_status_t status;

	if (flow->options->recovery != PERF_RECOVER_NONE)
		params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
	status = address ? ucp_ep_create(flow->link.worker, &params, &flow->link.ep) : UCS_ERR_INVALID_PARAM;
	if (status == UCS_ERR_UNREACHABLE && !flow->turn)
		return perf_flow_refuse(flow,
					"no transport that both sides have can carry it with these options");
	return check(flow, status, "creating the endpoint");
}

bool perf_link_connect(struct perf_flow *flow, const json_t *address)
{
	void *worker = perf_json_to_bytes(json_object_get(address, "worker"));
	void *rkey = perf_json_to_bytes(json_object_get(address, "rkey"));
	struct perf_link *link = &flow->link;
	bool ok = create_endpoint(flow, worker) && perf_flow_flush(flow) &&
		  (!rkey ||
		   check(flow, ucp_ep_rkey_unpack(link->ep, rkey, &link->rkey), "unpacking the remote key"));

	free(worker);
	free(rkey);
	link->remote_memory = perf_json_number(address, "memory");
	for (size_t i = 0; i < flow->tx.count; i++)
		flow->tx.slots[i].remote = perf_rings_remote(flow, 0);
	return ok;
}

static bool any_busy(const struct perf_ring *ring)
{
	for (size_t i = 0; i < ring->count; i++)
		if (ring->slots[i].busy)
			return true;
	return false;
}

/* Without error handling UCX allows no forced close; the worker then takes the idle endpoint with it. */
static void force_close(struct perf_flow *flow)
{
	ucp_request_param_t param = { .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
				      .flags = UCP_EP_CLOSE_FLAG_FORCE };
	double deadline = perf_seconds() + CLOSE_PATIENCE_S;
	ucs_status_ptr_t request = ucp_ep_close_nbx(flow->link.ep, &param);
	bool closing = UCS_PTR_IS_PTR(request);

	while ((closing || any_busy(&flow->tx) || any_busy(&flow->rx)) && perf_seconds() < deadline) {
		ucp_worker_progress(flow->link.worker);
		closing = closing && ucp_request_check_status(request) == UCS_INPROGRESS;
	}
	if (UCS_PTR_IS_PTR(request))
		ucp_request_free(request);
}

void perf_link_silence(struct perf_flow *flow)
{
	struct perf_link *link = &flow->link;

	link->closing = true;
	if (link->ready && flow->op->close)
		flow->op->close(flow);
	if (link->ep && flow->options->recovery != PERF_RECOVER_NONE)
		force_close(flow);
	if (link->rkey)
		ucp_rkey_destroy(link->rkey);
	if (link->worker)
		ucp_worker_destroy(link->worker);
	link->worker = NULL;
}

void perf_link_close(struct perf_flow *flow)
{
	struct perf_link *link = &flow->link;

	if (link->memh)
		ucp_mem_unmap(link->context, link->memh);
	if (link->context)
		ucp_cleanup(link->context);
	free(link->headers);
	free(link->requests);
	*link = (struct perf_link){ 0 };
}
