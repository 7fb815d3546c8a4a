/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory regions, memory windows, and the keys that name them. */
#ifndef IBMOCK_HCA_MR_H
#define IBMOCK_HCA_MR_H

#include "hca/hca.h"

struct ibmock_mr {
	struct ibv_mr ibv;
	struct ibmock_owned owned;
	struct ibmock_key *entry;
	uint64_t iova;
	unsigned int access;
	struct list windows; /* under the lock of mw.c */
};

struct ibmock_mw {
	struct ibv_mw ibv;
	struct ibmock_owned owned;
	struct ibmock_key *entry;
	uint32_t index;
	struct list link; /* in the region that it was last bound to */
};

#define to_mr(mr) container_of(mr, struct ibmock_mr, ibv)
#define to_mw(mw) container_of(mw, struct ibmock_mw, ibv)

/* What a key allows. */
struct ibmock_grant {
	uint32_t pd, access, qpn, window;
	uint64_t iova, length, address;
};

/* What an operation asks of a key. */
struct ibmock_use {
	uint32_t pd, qpn;
	uint32_t access; /* a remote right makes it a remote key */
};

#define IBMOCK_REMOTE_ACCESS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

/* key.c. A new key is invalid until it is granted. */
int ibmock_key_alloc(uint32_t *key, struct ibmock_key **entry);
void ibmock_key_free(uint32_t key);
void ibmock_key_grant(struct ibmock_key *entry, uint32_t key, const struct ibmock_grant *grant);
/* No copy under the key lands after this. Not during a visit. */
void ibmock_key_kill(struct ibmock_key *entry);
void ibmock_keys_forget(void);
/* Leaves the reason why ibmock_key_resolve() failed. */
void ibmock_key_explain(const struct ibmock_home *home, uint32_t key, uint64_t address, uint32_t length,
			uint32_t pd, uint32_t qpn, uint32_t access) COLD;

static inline struct ibmock_key *ibmock_key_entry(const struct ibmock_home *home, uint32_t key)
{
	uint32_t index = key >> 8, chunk = index / IBMOCK_KEYS_PER_CHUNK;
	uint32_t offset = chunk < IBMOCK_KEY_CHUNKS ? load_acquire(&home->key_chunks[chunk]) : 0;

	return offset ? (struct ibmock_key *)ibmock_at(home, offset) + index % IBMOCK_KEYS_PER_CHUNK : NULL;
}

/* Checks a range, whose lkey field holds either kind of key, and finds it in home's address space. */
HOT bool ibmock_key_allows(const struct ibmock_home *home, const struct ibv_sge *range, struct ibmock_use use,
			   struct iovec *found)
{
	const struct ibmock_key *entry = ibmock_key_entry(home, range->lkey);

	if (likely(entry && atomic_load(&entry->key) == range->lkey)) {
		uint64_t offset = range->addr - load_acquire(&entry->iova),
			 length = load_acquire(&entry->length);
		uint32_t window = load_acquire(&entry->window);

		found->iov_base = (void *)(uintptr_t)(load_acquire(&entry->address) + offset);
		found->iov_len = range->length;
		if (likely(offset <= length && range->length <= length - offset &&
			   load_acquire(&entry->pd) == use.pd &&
			   !(use.access & ~load_acquire(&entry->access)) &&
			   (!window || ((use.access & IBMOCK_REMOTE_ACCESS) &&
					(window == IBV_MW_TYPE_1 || load_acquire(&entry->qpn) == use.qpn))) &&
			   load_relaxed(&entry->key) == range->lkey && range->lkey))
			return true;
	}
	return false;
}

/* The same, and leaves a reason if it fails. */
HOT bool ibmock_key_resolve(const struct ibmock_home *home, const struct ibv_sge *range,
			    struct ibmock_use use, struct iovec *found)
{
	if (likely(ibmock_key_allows(home, range, use, found)))
		return true;
	ibmock_key_explain(home, range->lkey, range->addr, range->length, use.pd, use.qpn, use.access);
	return false;
}

bool ibmock_key_remember(struct ibmock_key_memo *memo, const struct ibmock_home *home, uint32_t key,
			 uint32_t pd, uint32_t access);

/* Where the first length bytes of an entry are, or NULL. A memo serves one home, PD and kind of local access.
 */
HOT char *ibmock_key_recall(struct ibmock_key_memo *memo, const struct ibmock_home *home,
			    const struct ibv_sge *sge, uint32_t length, uint32_t pd, uint32_t access)
{
	uint64_t offset;

	if (unlikely(memo->key != ((uint64_t)atomic_load(&home->key_changes) << 32 | sge->lkey)) &&
	    !ibmock_key_remember(memo, home, sge->lkey, pd, access))
		return NULL;
	offset = sge->addr - memo->iova;
	return likely(offset < memo->length && length <= memo->length - offset) ? memo->start + offset : NULL;
}

/* Resolves the entries that hold a list's first size bytes, which it must have. Returns how many, or -1. */
HOT int ibmock_keys_resolve(const struct ibmock_home *home, const struct ibv_sge *sge, uint64_t size,
			    struct ibmock_use use, struct iovec *found)
{
	int count = 0;

	for (; size; sge++) {
		struct ibv_sge part = { sge->addr, min_u64(sge->length, size), sge->lkey };

		if (part.length && !ibmock_key_resolve(home, &part, use, &found[count++]))
			return -1;
		size -= part.length;
	}
	return count;
}

static inline uint64_t ibmock_sge_total(const struct ibv_sge *sge, unsigned int count)
{
	uint64_t total = 0;

	for (unsigned int i = 0; i < count; i++)
		total += sge[i].length;
	return total;
}

/* mr.c */
int ibmock_mr_register(struct ibmock_pd *pd, void *start, size_t length, uint64_t iova, unsigned int access,
		       struct ibmock_mr **mr);
/* Leaves the region as it was if it fails. */
int ibmock_mr_reregister(struct ibmock_mr *mr, struct ibmock_pd *pd, void *start, size_t length,
			 uint64_t iova, unsigned int access);
int ibmock_mr_deregister(struct ibmock_mr *mr);

/* mw.c */
int ibmock_mw_alloc(struct ibmock_pd *pd, enum ibv_mw_type type, struct ibmock_mw **mw);
int ibmock_mw_free(struct ibmock_mw *mw);
/* Whether a window is bound to the region; if none is, none will be. */
bool ibmock_mr_has_windows(struct ibmock_mr *mr);
/* Lets windows be bound to it. */
void ibmock_mr_publish(struct ibmock_mr *mr);
void ibmock_mws_forget(void);

/* A bind request names its objects by key, since they may be gone when its turn comes. */
struct ibmock_bind {
	uint32_t window, rkey, region, access;
	uint64_t address, length;
};

/* These run on the data path, and leave a reason when they fail. */
bool ibmock_mw_bind(const struct ibmock_bind *bind, const struct ibmock_shared_qp *qp);
/* The type 2 window that the QP may invalidate with this key, or NULL. */
struct ibmock_key *ibmock_mw_invalidable(const struct ibmock_home *home, uint32_t key,
					 const struct ibmock_shared_qp *qp, bool remote);
/* The object behind a key's index. Under the lock of mw.c or the control lock. */
void **ibmock_key_object(uint32_t key);

#endif
