// SPDX-License-Identifier: BSD-3-Clause
/* Making, resizing and destroying completion queues and their channels. */
#include <errno.h>
#include <stdlib.h>

#include "hca/qp.h"

#define KNOWN_WC_FLAGS                                                 \
	(IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | \
	 IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)
#define KNOWN_FLAGS (IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN)

static struct list receivers = LIST_INIT(receivers);

int ibmock_channel_create(struct ibv_context *context, struct ibmock_channel **made)
{
	struct ibmock_channel *channel = calloc(1, sizeof(*channel));
	int err = channel ? ibmock_events_init(&channel->events) : ENOMEM;

	if (err) {
		free(channel);
		return err;
	}
	channel->ibv.context = context;
	channel->ibv.fd = channel->events.fd;
	channel->generation = ibmock_generation;
	*made = channel;
	return 0;
}

int ibmock_channel_destroy(struct ibmock_channel *channel)
{
	if (channel->generation != ibmock_generation)
		return 0;
	if (channel->ibv.refcnt)
		return ibmock_refuse(EBUSY, "ibv_destroy_comp_channel: %d CQs still use it",
				     channel->ibv.refcnt);
	ibmock_events_fini(&channel->events);
	free(channel);
	return 0;
}

static void fail_user(struct ibmock_qp *qp, void *cq)
{
	if (qp->send_cq == cq || qp->recv_cq == cq)
		ibmock_qp_fail(qp, IBV_EVENT_QP_FATAL);
}

static void noticed(struct ibmock_listener *listener, uint32_t flags)
{
	struct ibmock_cq *cq = container_of(listener, struct ibmock_cq, listener);

	if (flags & IBMOCK_CQ_FAILED)
		ibmock_qps_each(cq->ibv.context, fail_user, cq);
	ibmock_lock(&cq->lock);
	ibmock_cq_absorb_carefully(cq);
	if (cq->inbox && load_relaxed(&cq->count) + cq->inbox->room > cq->capacity)
		atomic_fetch_or(&cq->shared->armed, IBMOCK_WATCHED);
	ibmock_unlock(&cq->lock);
}

static void release_due(struct ibmock_timer *timer)
{
	struct ibmock_cq *cq = container_of(timer, struct ibmock_cq, timer);

	ibmock_lock(&cq->lock);
	ibmock_held_release(cq, NULL);
	ibmock_unlock(&cq->lock);
}

static int check_size(struct ibv_context *context, int64_t entries, const char *call)
{
	int most = to_context(context)->hca->profile->device.max_cqe;

	if (entries < 1 || entries > most)
		return ibmock_refuse(EINVAL, "%s: cqe is %ld, and must be from 1 to max_cqe (%d)", call,
				     entries, most);
	return 0;
}

static int check(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr, uint32_t flags)
{
	if (attr->comp_mask & ~(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD))
		return ibmock_refuse(EINVAL, "ibv_create_cq: unknown comp_mask %#x", attr->comp_mask);
	if (attr->wc_flags & ~(uint64_t)KNOWN_WC_FLAGS || flags & ~KNOWN_FLAGS)
		return ibmock_decline(EOPNOTSUPP,
				      "ibv_create_cq: wc_flags %#lx with flags %#x are not supported",
				      attr->wc_flags, flags);
	if (attr->comp_vector >= IBMOCK_COMP_VECTORS)
		return ibmock_refuse(EINVAL, "ibv_create_cq: comp_vector is %d, and num_comp_vectors %d",
				     (int)attr->comp_vector, IBMOCK_COMP_VECTORS);
	if (attr->channel && to_channel(attr->channel)->generation != ibmock_generation)
		return ibmock_refuse_inherited("ibv_create_cq");
	if (attr->channel && attr->channel->context != context)
		return ibmock_refuse(EINVAL, "ibv_create_cq: the channel belongs to another context");
	return check_size(context, (int32_t)attr->cqe, "ibv_create_cq");
}

void ibmock_cq_hold(struct ibmock_cq **held, struct ibmock_cq *cq)
{
	struct ibmock_cq *old = *held;

	if (old == cq)
		return;
	*held = cq;
	if (cq)
		atomic_fetch_add(&cq->holders, 1);
	if (old && atomic_fetch_sub(&old->holders, 1) == 1)
		free(old);
}

static void discard(struct ibmock_cq *cq)
{
	ibmock_heap_free(cq->shared, sizeof(*cq->shared));
	ibmock_disown(cq->ibv.context, IBMOCK_CQ, &cq->owned);
	free(cq->ring);
	ibmock_cq_hold(&cq, NULL);
}

int ibmock_cq_create(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr,
		     struct ibmock_cq **made)
{
	uint32_t flags = attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr->flags : 0;
	int err = check(context, attr, flags);
	struct ibmock_cq *cq = err ? NULL : ibmock_new(struct ibmock_cq, context, IBMOCK_CQ, &err);

	if (!cq)
		return err;
	cq->ibv = (struct ibv_cq){ .context = context,
				   .channel = attr->channel,
				   .cq_context = attr->cq_context,
				   .cqe = (int)attr->cqe,
				   .mutex = PTHREAD_MUTEX_INITIALIZER,
				   .cond = PTHREAD_COND_INITIALIZER };
	cq->poller = &ibmock_thread;
	cq->holders = 1;
	cq->capacity = attr->cqe;
	/* One more, where an entry is filled in before it is known to fit. */
	cq->ring = malloc((cq->capacity + 1) * sizeof(*cq->ring));
	cq->shared = ibmock_heap_alloc(sizeof(*cq->shared));
	if (!cq->ring || !cq->shared) {
		err = ibmock_refuse(ENOMEM, "ibv_create_cq: %s",
				    cq->ring ? ibmock_reason() : "out of memory");
		discard(cq);
		return err;
	}
	cq->ignores_overrun = flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
	cq->shared->has_channel = attr->channel;
	cq->shared->timestamps = attr->wc_flags & ~(uint64_t)IBV_WC_STANDARD_FLAGS;
	list_init(&cq->held);
	list_init(&cq->receivers);
	ibmock_inbox_init(cq);
	cq->release_at = NEVER;
	cq->timer.fire = release_due;
	cq->listener = (struct ibmock_listener){ .notice = &cq->shared->notice, .handle = noticed };
	ibmock_listen(&cq->listener);
	if (attr->channel)
		attr->channel->refcnt++;
	*made = cq;
	return 0;
}

static int resize(struct ibmock_cq *cq, uint32_t entries, struct ibmock_cqe **ring)
{
	struct ibmock_cqe *old = cq->ring;
	uint32_t count;

	ibmock_cq_absorb_carefully(cq);
	if (load_relaxed(&cq->count) <= entries && cq->inbox && ibmock_inbox_replace(cq, entries))
		return ibmock_refuse(ENOMEM, "ibv_resize_cq: %s", ibmock_reason());
	count = load_relaxed(&cq->count);
	if (count > entries)
		return ibmock_refuse(EINVAL, "ibv_resize_cq: it holds %u completions, more than %u", count,
				     entries);
	for (uint32_t i = 0; i < count; i++)
		(*ring)[i] = old[(cq->first + i) % (cq->capacity + 1)];
	cq->ring = *ring;
	*ring = old;
	cq->first = 0;
	cq->capacity = entries;
	cq->plain_below = 0;
	cq->ibv.cqe = (int)entries;
	return 0;
}

int ibmock_cq_resize(struct ibmock_cq *cq, int entries)
{
	int err = check_size(cq->ibv.context, entries, "ibv_resize_cq");
	struct ibmock_cqe *ring = err ? NULL : malloc((entries + 1) * sizeof(*ring));

	if (!ring)
		return err ? err : ENOMEM;
	ibmock_lock(&cq->lock);
	err = resize(cq, entries, &ring);
	ibmock_unlock(&cq->lock);
	free(ring);
	return err;
}

/* Senders see the list of receivers as a chain of offsets. */
static _Atomic uint32_t *link_to(struct ibmock_cq *cq)
{
	struct list *before = cq->receivers.prev;

	return before == &receivers ? &ibmock_home->receivers
				    : &container_of(before, struct ibmock_cq, receivers)->shared->next;
}

int ibmock_cq_destroy(struct ibmock_cq *cq)
{
	int err = ibmock_unused(IBMOCK_CQ, &cq->owned);

	if (err)
		return err;
	ibmock_events_retire(cq->ibv.context, &to_context(cq->ibv.context)->events, &cq->owned.events);
	if (cq->ibv.channel) {
		ibmock_events_retire(cq->ibv.context, &to_channel(cq->ibv.channel)->events, &cq->unacked);
		cq->ibv.channel->refcnt--;
	}
	ibmock_unlisten(&cq->listener);
	ibmock_timer_cancel(&cq->timer);
	if (!list_empty(&cq->receivers))
		atomic_store(link_to(cq), load_relaxed(&cq->shared->next));
	list_remove(&cq->receivers);
	ibmock_inbox_free(cq);
	discard(cq);
	return 0;
}

int ibmock_cq_open_inbox(struct ibmock_cq *cq)
{
	int err;

	if (!list_empty(&cq->receivers))
		return 0;
	ibmock_lock(&cq->lock);
	err = ibmock_inbox_replace(cq, cq->capacity);
	ibmock_unlock(&cq->lock);
	if (err)
		return err;
	store_relaxed(&cq->shared->lowest, UINT64_MAX);
	list_append(&receivers, &cq->receivers);
	atomic_store(link_to(cq), ibmock_offset(cq->shared));
	return 0;
}

void ibmock_cqs_land(void)
{
	list_for_each(cq, &receivers, struct ibmock_cq, receivers) {
		ibmock_lock(&cq->lock);
		ibmock_cq_absorb_carefully(cq);
		ibmock_unlock(&cq->lock);
	}
}

void ibmock_cqs_forget(void)
{
	list_init(&receivers);
}
