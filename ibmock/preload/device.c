// SPDX-License-Identifier: BSD-3-Clause
/* Finding, opening and closing devices, and their asynchronous events. */
#include <stdlib.h>

#include "fabric/netdev.h"
#include "preload/entry.h"

IBMOCK_EXPORT struct ibv_device **(ibv_get_device_list)(int *count)
{
	int err = ibmock_join(), listed = 0;
	struct ibv_device **list = NULL;

	if (count)
		*count = 0;
	if (err || (err = ibmock_inject_call("ibv_get_device_list", IBMOCK_NO_DEVICE))) {
		errno = err;
		return NULL;
	}
	list = calloc(ibmock_fabric->spec.count + 1, sizeof(struct ibv_device *));
	for (unsigned int i = 0; list && i < ibmock_fabric->spec.count; i++)
		if (ibmock_netdev_visible(i))
			list[listed++] = &ibmock_hcas[i].ibv;
	if (count)
		*count = listed;
	return list;
}

IBMOCK_EXPORT void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

IBMOCK_EXPORT const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

IBMOCK_EXPORT __be64 ibv_get_device_guid(struct ibv_device *device)
{
	return to_hca(device)->shared->guid;
}

/* With an index, programs would ask the kernel about the device. */
IBMOCK_EXPORT int ibv_get_device_index(UNUSED struct ibv_device *device)
{
	return -1;
}

IBMOCK_EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibmock_context *context = NULL;
	int err;

	ibmock_control_lock();
	if ((err = ibmock_join()) || (err = ibmock_inject_call(__func__, (int)to_hca(device)->index)) ||
	    (err = ibmock_context_open(to_hca(device), &context)))
		return ibmock_exit_with(err, NULL);
	ibmock_query_ops(&context->verbs);
	ibmock_memory_ops(&context->verbs);
	ibmock_cq_ops(&context->verbs);
	ibmock_srq_ops(&context->verbs);
	ibmock_qp_ops(&context->verbs);
	ibmock_inject_overdue(NULL);
	return ibmock_exit_with(0, &context->verbs.context);
}

IBMOCK_EXPORT int ibv_close_device(struct ibv_context *context)
{
	ibmock_control_lock();
	ibmock_context_close(to_context(context));
	return ibmock_exit(0);
}

/* Registered memory is never pinned, so fork() needs no preparation. */
IBMOCK_EXPORT int ibv_fork_init(void)
{
	return 0;
}

IBMOCK_EXPORT enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_UNNEEDED;
}

IBMOCK_EXPORT int ibv_get_async_event(struct ibv_context *ibv, struct ibv_async_event *event)
{
	struct ibmock_context *context = to_context(ibv);
	int err = context->generation == ibmock_generation ? ibmock_fails(__func__, ibv)
							   : ibmock_exit(ibmock_enter(__func__, ibv));

	if (!err)
		err = ibmock_events_read(&context->events, event);
	if (err)
		errno = err;
	return err ? -1 : 0;
}

static struct ibmock_owned *subject_of(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		return &to_cq(event->element.cq)->owned;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return &to_srq(event->element.srq)->owned;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return &to_qp(event->element.qp)->owned;
	default:
		return NULL;
	}
}

IBMOCK_EXPORT void ibv_ack_async_event(struct ibv_async_event *event)
{
	struct ibmock_owned *subject = subject_of(event);

	if (subject)
		ibmock_events_ack(&subject->events, 1);
}
