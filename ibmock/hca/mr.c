// SPDX-License-Identifier: BSD-3-Clause
/* Memory regions. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "fabric/memory.h"
#include "hca/cq.h"
#include "hca/misuse.h"
#include "hca/mr.h"

#define OPTIONAL_ACCESS (((1U << 30) - 1) & ~(IBV_ACCESS_OPTIONAL_FIRST - 1U))
#define CHANGING_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

static int check(const char *call, struct ibmock_pd *pd, void *start, size_t length, uint64_t iova,
		 unsigned int access)
{
	const struct ibv_device_attr *device = &to_context(pd->ibv.context)->hca->profile->device;
	unsigned int offered = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
			       IBV_ACCESS_ZERO_BASED | IBV_ACCESS_HUGETLB | OPTIONAL_ACCESS |
			       (device->atomic_cap ? IBV_ACCESS_REMOTE_ATOMIC : 0) |
			       (device->max_mw ? IBV_ACCESS_MW_BIND : 0);
	bool writable = access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);

	if (access & ~(offered | 0x3ffU))
		return ibmock_refuse(EINVAL, "%s: unknown access flags %#x", call, access & ~offered);
	if (access & ~offered)
		return ibmock_decline(EOPNOTSUPP, "%s: access flags %#x are not supported", call,
				      access & ~offered);
	if (access & CHANGING_ACCESS && !(access & IBV_ACCESS_LOCAL_WRITE))
		return ibmock_refuse(EINVAL, "%s: remote write or atomic access needs IBV_ACCESS_LOCAL_WRITE",
				     call);
	if (!length || length > device->max_mr_size || (uintptr_t)start + length < length ||
	    iova + length - 1 < iova)
		return ibmock_refuse(EINVAL, "%s: cannot register %zu bytes at %p", call, length, start);
	if (!ibmock_memory_accessible(start, length, writable))
		return ibmock_decline(EFAULT, "%s: the %zu bytes at %p are not all mapped for %s", call,
				      length, start, writable ? "writing" : "reading");
	return 0;
}

static void grant(struct ibmock_mr *mr, struct ibmock_pd *pd, void *start, size_t length, uint64_t iova,
		  unsigned int access)
{
	mr->ibv.pd = &pd->ibv;
	mr->ibv.addr = start;
	mr->ibv.length = length;
	mr->iova = access & IBV_ACCESS_ZERO_BASED ? 0 : iova;
	mr->access = access;
	pd->owned.users++;
	ibmock_key_grant(mr->entry, mr->ibv.lkey,
			 &(struct ibmock_grant){ .pd = pd->id,
						 .access = access,
						 .iova = mr->iova,
						 .length = length,
						 .address = (uintptr_t)start });
	ibmock_mr_publish(mr);
}

/* What has arrived lands first; the second round waits for threads that are landing something. */
static int revoke_region(struct ibmock_mr *mr, const char *call)
{
	bool receives = atomic_load(&mr->entry->receives);

	if (ibmock_mr_has_windows(mr))
		return ibmock_refuse(EBUSY, "%s: a memory window is bound to the region with lkey %#x", call,
				     mr->ibv.lkey);
	if (receives)
		ibmock_cqs_land();
	if (ibmock_misuse_on)
		ibmock_misuse_revoke(mr, call);
	ibmock_key_kill(mr->entry);
	if (receives)
		ibmock_cqs_land();
	to_pd(mr->ibv.pd)->owned.users--;
	return 0;
}

static void discard(struct ibmock_mr *mr)
{
	ibmock_disown(mr->ibv.context, IBMOCK_MR, &mr->owned);
	free(mr);
}

int ibmock_mr_register(struct ibmock_pd *pd, void *start, size_t length, uint64_t iova, unsigned int access,
		       struct ibmock_mr **made)
{
	int err = check("ibv_reg_mr", pd, start, length, iova, access);
	struct ibmock_mr *mr = err ? NULL : ibmock_new(struct ibmock_mr, pd->ibv.context, IBMOCK_MR, &err);

	if (!mr)
		return err;
	mr->ibv.context = pd->ibv.context;
	err = ibmock_key_alloc(&mr->ibv.lkey, &mr->entry);
	if (err) {
		discard(mr);
		return err;
	}
	mr->ibv.rkey = mr->ibv.lkey;
	mr->ibv.handle = mr->ibv.lkey >> 8;
	list_init(&mr->windows);
	grant(mr, pd, start, length, iova, access);
	*made = mr;
	return 0;
}

int ibmock_mr_reregister(struct ibmock_mr *mr, struct ibmock_pd *pd, void *start, size_t length,
			 uint64_t iova, unsigned int access)
{
	int err = check("ibv_rereg_mr", pd, start, length, iova, access);

	if (!err)
		err = revoke_region(mr, "ibv_rereg_mr");
	if (!err)
		grant(mr, pd, start, length, iova, access);
	return err;
}

int ibmock_mr_deregister(struct ibmock_mr *mr)
{
	int err = revoke_region(mr, "ibv_dereg_mr");

	if (err)
		return err;
	ibmock_key_free(mr->ibv.lkey);
	discard(mr);
	return 0;
}
