// SPDX-License-Identifier: BSD-3-Clause
/* Memory windows. Binding happens on the data path, so one lock of this file's guards all of them. */
#include <errno.h>
#include <stdlib.h>

#include "hca/mr.h"

static struct ibmock_lock lock;

void ibmock_mws_forget(void)
{
	lock = (struct ibmock_lock){ .held = false };
}

static void set_object(uint32_t key, struct ibmock_owned *owned)
{
	ibmock_lock(&lock);
	*ibmock_key_object(key) = owned;
	ibmock_unlock(&lock);
}

/* The region or the window behind a key's index. A window's entry says that it is one even while unbound. */
static struct ibmock_owned *object_of(uint32_t key, bool window)
{
	void **object = ibmock_key_object(key);

	return object && !load_relaxed(&ibmock_key_entry(ibmock_home, key)->window) == !window ? *object
											       : NULL;
}

void ibmock_mr_publish(struct ibmock_mr *mr)
{
	set_object(mr->ibv.lkey, &mr->owned);
}

bool ibmock_mr_has_windows(struct ibmock_mr *mr)
{
	bool bound;

	ibmock_lock(&lock);
	list_for_each(mw, &mr->windows, struct ibmock_mw, link)
		if (!atomic_load(&mw->entry->key))
			list_remove(&mw->link);
	bound = !list_empty(&mr->windows);
	if (!bound)
		*ibmock_key_object(mr->ibv.lkey) = NULL;
	ibmock_unlock(&lock);
	return bound;
}

static void discard(struct ibmock_mw *mw)
{
	ibmock_disown(mw->ibv.context, IBMOCK_MW, &mw->owned);
	free(mw);
}

int ibmock_mw_alloc(struct ibmock_pd *pd, enum ibv_mw_type type, struct ibmock_mw **made)
{
	struct ibmock_mw *mw;
	int err;

	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return ibmock_refuse(EINVAL, "ibv_alloc_mw: there is no type %d", type);
	mw = ibmock_new(struct ibmock_mw, pd->ibv.context, IBMOCK_MW, &err);
	if (!mw)
		return err;
	mw->ibv = (struct ibv_mw){ .context = pd->ibv.context, .pd = &pd->ibv, .type = type };
	err = ibmock_key_alloc(&mw->ibv.rkey, &mw->entry);
	if (err) {
		discard(mw);
		return err;
	}
	mw->ibv.handle = mw->index = mw->ibv.rkey >> 8;
	list_init(&mw->link);
	ibmock_key_grant(mw->entry, 0, &(struct ibmock_grant){ .pd = pd->id, .window = type });
	set_object(mw->ibv.rkey, &mw->owned);
	pd->owned.users++;
	*made = mw;
	return 0;
}

int ibmock_mw_free(struct ibmock_mw *mw)
{
	uint32_t key = mw->index << 8 | (mw->ibv.rkey & 0xff);

	set_object(key, NULL);
	ibmock_key_kill(mw->entry);
	ibmock_lock(&lock);
	list_remove(&mw->link);
	ibmock_unlock(&lock);
	ibmock_key_free(key);
	to_pd(mw->ibv.pd)->owned.users--;
	discard(mw);
	return 0;
}

/* The region, if it allows the window, and where that starts in memory. */
static struct ibmock_mr *region_for(const struct ibmock_bind *bind, uint32_t pd, uint64_t *address)
{
	struct ibmock_owned *owned = object_of(bind->region, false);
	struct ibmock_mr *mr = owned ? container_of(owned, struct ibmock_mr, owned) : NULL;
	bool writes = bind->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
	uint64_t offset;

	if (!mr || mr->ibv.lkey != bind->region)
		return ibmock_because(NULL, "the region with lkey %#x does not exist", bind->region);
	if (to_pd(mr->ibv.pd)->id != pd)
		return ibmock_because(NULL, "the region belongs to another PD than the window");
	if (!(mr->access & IBV_ACCESS_MW_BIND) || (writes && !(mr->access & IBV_ACCESS_LOCAL_WRITE)))
		return ibmock_because(NULL, "the region lacks IBV_ACCESS_%s",
				      mr->access & IBV_ACCESS_MW_BIND ? "LOCAL_WRITE" : "MW_BIND");
	if (mr->access & IBV_ACCESS_ZERO_BASED)
		return ibmock_because(NULL, "the region is zero-based");
	offset = bind->address - mr->iova;
	if (offset > mr->ibv.length || bind->length > mr->ibv.length - offset)
		return ibmock_because(NULL,
				      "the region covers %zu bytes at %#lx, and %lu at %#lx are asked for",
				      mr->ibv.length, mr->iova, bind->length, bind->address);
	*address = (uintptr_t)mr->ibv.addr + offset;
	return mr;
}

static bool bind_window(const struct ibmock_bind *bind, const struct ibmock_shared_qp *qp)
{
	struct ibmock_owned *owned = object_of(bind->window, true);
	struct ibmock_mw *mw = owned ? container_of(owned, struct ibmock_mw, owned) : NULL;
	bool zero_based = bind->access & IBV_ACCESS_ZERO_BASED;
	struct ibmock_grant grant = { .pd = qp->pd,
				      .access = bind->access & IBMOCK_REMOTE_ACCESS,
				      .qpn = qp->endpoint.qpn,
				      .iova = zero_based ? 0 : bind->address,
				      .length = bind->length };
	struct ibmock_mr *mr = NULL;

	if (!mw)
		return ibmock_because(false, "the window no longer exists");
	grant.window = mw->ibv.type;
	if (to_pd(mw->ibv.pd)->id != qp->pd)
		return ibmock_because(false, "the window belongs to another PD than the QP");
	if (grant.window == IBV_MW_TYPE_1 && zero_based)
		return ibmock_because(false, "a type 1 window cannot be zero-based");
	if (grant.window == IBV_MW_TYPE_2 && (atomic_load(&mw->entry->key) || !bind->length))
		return ibmock_because(false, "a type 2 window %s",
				      bind->length ? "must be invalidated before it is bound again"
						   : "cannot be empty");
	if (bind->length && !(mr = region_for(bind, qp->pd, &grant.address)))
		return false;
	ibmock_key_kill(mw->entry);
	list_remove(&mw->link);
	if (mr) {
		list_append(&mr->windows, &mw->link);
		ibmock_key_grant(mw->entry, mw->index << 8 | (bind->rkey & 0xff), &grant);
	}
	return true;
}

bool ibmock_mw_bind(const struct ibmock_bind *bind, const struct ibmock_shared_qp *qp)
{
	bool bound;

	ibmock_lock(&lock);
	bound = bind_window(bind, qp);
	ibmock_unlock(&lock);
	return bound;
}

struct ibmock_key *ibmock_mw_invalidable(const struct ibmock_home *home, uint32_t key,
					 const struct ibmock_shared_qp *qp, bool remote)
{
	struct ibmock_key *entry = ibmock_key_entry(home, key);

	if (!key || !entry || atomic_load(&entry->key) != key)
		return ibmock_because(NULL, "the key to invalidate, %#x, is not valid", key);
	if (entry->window != IBV_MW_TYPE_2)
		return ibmock_because(NULL, "the key to invalidate, %#x, is not that of a type 2 window",
				      key);
	if (entry->pd != qp->pd || (remote && entry->qpn != qp->endpoint.qpn))
		return ibmock_because(NULL, "the window to invalidate, %#x, belongs to another %s", key,
				      entry->pd != qp->pd ? "PD" : "QP");
	return entry;
}
