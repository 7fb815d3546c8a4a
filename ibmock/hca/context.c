// SPDX-License-Identifier: BSD-3-Clause
/* Open devices, and the account of what each owns. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hca/misuse.h"
#include "hca/qp.h"

const char *const ibmock_object_names[IBMOCK_OBJECTS] = { "PD", "MR", "MW", "AH", "CQ", "SRQ", "QP" };

static int adopt(struct ibmock_context *context)
{
	int err = ibmock_join();

	if (err)
		return err;
	/* Changes from before now are not this context's events. */
	ibmock_hcas_sync();
	err = ibmock_events_init(&context->events);
	if (err)
		return err;
	context->generation = ibmock_generation;
	context->verbs.context.async_fd = context->events.fd;
	for (unsigned int kind = 0; kind < IBMOCK_OBJECTS; kind++)
		list_init(&context->owned[kind]);
	list_append(&context->hca->contexts, &context->link);
	return 0;
}

static void release(struct ibmock_context *context)
{
	if (context->verbs.context.cmd_fd >= 0)
		close(context->verbs.context.cmd_fd);
	free(context);
}

int ibmock_context_open(struct ibmock_hca *hca, struct ibmock_context **opened)
{
	struct ibmock_context *context = calloc(1, sizeof(*context));
	int err;

	if (!context)
		return ENOMEM;
	context->hca = hca;
	context->verbs.sz = sizeof(context->verbs);
	context->verbs.context = (struct ibv_context){
		.device = &hca->ibv,
		.cmd_fd = open("/dev/null", O_RDWR | O_CLOEXEC), /* programs dup() and fstat() it */
		.num_comp_vectors = IBMOCK_COMP_VECTORS,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.abi_compat = __VERBS_ABI_IS_EXTENDED, /* NOLINT(performance-no-int-to-ptr) */
	};
	err = context->verbs.context.cmd_fd < 0 && errno != ENOENT ? errno : adopt(context);
	if (err)
		release(context);
	else
		*opened = context;
	return err;
}

int ibmock_context_ready(struct ibmock_context *context)
{
	if (unlikely(context->generation != ibmock_generation))
		return adopt(context);
	return context->fatal ? ibmock_refuse(EIO, "%s has had a fatal error", context->hca->ibv.name) : 0;
}

static void destroy(enum ibmock_object kind, struct ibmock_owned *owned)
{
	switch (kind) {
	case IBMOCK_QP:
		ibmock_groups_leave(container_of(owned, struct ibmock_qp, owned)->ibv.qp_num);
		ibmock_qp_destroy(container_of(owned, struct ibmock_qp, owned));
		break;
	case IBMOCK_SRQ:
		ibmock_srq_destroy(container_of(owned, struct ibmock_srq, owned));
		break;
	case IBMOCK_CQ:
		ibmock_cq_destroy(container_of(owned, struct ibmock_cq, owned));
		break;
	case IBMOCK_AH:
		ibmock_ah_destroy(container_of(owned, struct ibmock_ah, owned));
		break;
	case IBMOCK_MW:
		ibmock_mw_free(container_of(owned, struct ibmock_mw, owned));
		break;
	case IBMOCK_MR:
		ibmock_mr_deregister(container_of(owned, struct ibmock_mr, owned));
		break;
	default:
		ibmock_pd_free(container_of(owned, struct ibmock_pd, owned));
	}
}

void ibmock_context_close(struct ibmock_context *context)
{
	if (context->generation == ibmock_generation) {
		context->closing = true;
		if (ibmock_misuse_on)
			ibmock_misuse_closing(context);
		/* An object depends only on older ones of its kind, and on kinds before its own. */
		for (int kind = IBMOCK_OBJECTS - 1; kind >= 0; kind--) {
			struct list *head = &context->owned[kind];

			for (struct list *at = head->prev, *older; at != head; at = older) {
				older = at->prev;
				destroy(kind, container_of(at, struct ibmock_owned, link));
			}
		}
		list_remove(&context->link);
		ibmock_events_fini(&context->events);
	}
	release(context);
}

static unsigned int limit_of(const struct ibv_device_attr *device, enum ibmock_object kind)
{
	const int limits[IBMOCK_OBJECTS] = { device->max_pd, device->max_mr,  device->max_mw, device->max_ah,
					     device->max_cq, device->max_srq, device->max_qp };

	return limits[kind];
}

int ibmock_own(struct ibv_context *ibv, enum ibmock_object kind, struct ibmock_owned *owned)
{
	struct ibmock_context *context = to_context(ibv);
	struct ibmock_hca *hca = context->hca;
	unsigned int limit = limit_of(&hca->profile->device, kind);

	if (!limit)
		return ibmock_decline(EOPNOTSUPP, "%s has no %ss", hca->ibv.name, ibmock_object_names[kind]);
	if (hca->objects[kind] >= limit)
		return ibmock_refuse(ENOMEM, "%s: this process has the device's limit of %u %ss",
				     hca->ibv.name, limit, ibmock_object_names[kind]);
	hca->objects[kind]++;
	if (ibmock_misuse_on)
		ibmock_misuse_count(kind, 1);
	owned->generation = ibmock_generation;
	list_append(&context->owned[kind], &owned->link);
	return 0;
}

void *ibmock_object_new(struct ibv_context *context, enum ibmock_object kind, size_t size, size_t owned_at,
			int *err)
{
	char *object = aligned_alloc(64, align_up(size, 64));

	*err = ENOMEM;
	if (object)
		*err = ibmock_own(context, kind,
				  (struct ibmock_owned *)((char *)memset(object, 0, size) + owned_at));
	if (!*err)
		return object;
	free(object);
	return NULL;
}

void ibmock_disown(struct ibv_context *context, enum ibmock_object kind, struct ibmock_owned *owned)
{
	to_context(context)->hca->objects[kind]--;
	if (ibmock_misuse_on)
		ibmock_misuse_count(kind, -1);
	list_remove(&owned->link);
}

int ibmock_unused(enum ibmock_object kind, const struct ibmock_owned *owned)
{
	if (!owned->users)
		return 0;
	return ibmock_refuse(EBUSY, "cannot destroy a %s that is in use by %u other object%s",
			     ibmock_object_names[kind], owned->users, owned->users == 1 ? "" : "s");
}

int ibmock_refuse_inherited(const char *call)
{
	return ibmock_refuse(EINVAL, "%s: the object was made before fork(), and belongs to the parent",
			     call);
}
