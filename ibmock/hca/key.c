// SPDX-License-Identifier: BSD-3-Clause
/* The table of keys, which peers read. A key's tag changes with each use of its index. */
#include <errno.h>
#include <stdlib.h>

#include "fabric/visit.h"
#include "hca/mr.h"

/* An index rests this long after it is freed, so that a stale key stays invalid for 255 times that. */
#define RESTING 1024

struct record {
	void *object;
	uint32_t next_free;
	uint8_t tag;
};

static struct keys {
	struct record *chunks[IBMOCK_KEY_CHUNKS];
	uint32_t used, free_count, oldest_free, newest_free;
} keys;

static struct record *record_of(uint32_t index)
{
	return &keys.chunks[index / IBMOCK_KEYS_PER_CHUNK][index % IBMOCK_KEYS_PER_CHUNK];
}

static int add_chunk(uint32_t chunk)
{
	struct ibmock_key *entries;

	if (chunk == IBMOCK_KEY_CHUNKS)
		return ibmock_refuse(ENOMEM, "this process has its %u regions and windows", keys.used);
	if (!keys.chunks[chunk])
		keys.chunks[chunk] = calloc(IBMOCK_KEYS_PER_CHUNK, sizeof(struct record));
	entries = keys.chunks[chunk] ? ibmock_heap_alloc(IBMOCK_KEYS_PER_CHUNK * sizeof(*entries)) : NULL;
	if (!entries)
		return ibmock_refuse(ENOMEM, "no room for memory keys: %s", ibmock_reason());
	store_release(&ibmock_home->key_chunks[chunk], ibmock_offset(entries));
	return 0;
}

int ibmock_key_alloc(uint32_t *key, struct ibmock_key **entry)
{
	struct record *record;
	uint32_t index;

	if (keys.free_count > RESTING) {
		index = keys.oldest_free;
		keys.oldest_free = record_of(index)->next_free;
		keys.free_count--;
	} else {
		int err =
			keys.used % IBMOCK_KEYS_PER_CHUNK ? 0 : add_chunk(keys.used / IBMOCK_KEYS_PER_CHUNK);

		if (err)
			return err;
		/* No key has index 0. Tags differ between processes, so that using another's key fails. */
		keys.used += !keys.used;
		index = keys.used++;
		record_of(index)->tag = ibmock_home->id / IBMOCK_MAX_MEMBERS * 37 + index * 11;
	}
	record = record_of(index);
	*key = index << 8 | ++record->tag;
	*entry = ibmock_key_entry(ibmock_home, *key);
	store_relaxed(&(*entry)->receives, 0);
	return 0;
}

void ibmock_key_free(uint32_t key)
{
	uint32_t index = key >> 8;

	record_of(index)->tag = key;
	if (keys.free_count++)
		record_of(keys.newest_free)->next_free = index;
	else
		keys.oldest_free = index;
	keys.newest_free = index;
}

void **ibmock_key_object(uint32_t key)
{
	return ibmock_key_entry(ibmock_home, key) ? &record_of(key >> 8)->object : NULL;
}

void ibmock_key_grant(struct ibmock_key *entry, uint32_t key, const struct ibmock_grant *grant)
{
	store_release(&entry->pd, grant->pd);
	store_release(&entry->access, grant->access);
	store_release(&entry->qpn, grant->qpn);
	store_release(&entry->window, grant->window);
	store_release(&entry->iova, grant->iova);
	store_release(&entry->length, grant->length);
	store_release(&entry->address, grant->address);
	store_release(&entry->key, key);
}

void ibmock_key_kill(struct ibmock_key *entry)
{
	uint32_t key = atomic_exchange(&entry->key, 0);

	if (!key)
		return;
	atomic_fetch_add(&ibmock_home->key_changes, 1);
	ibmock_visits_revoke_key(key);
}

void ibmock_keys_forget(void)
{
	for (uint32_t chunk = 0; chunk < IBMOCK_KEY_CHUNKS; chunk++)
		free(keys.chunks[chunk]);
	keys = (struct keys){ 0 };
}

bool ibmock_key_remember(struct ibmock_key_memo *memo, const struct ibmock_home *home, uint32_t key,
			 uint32_t pd, uint32_t access)
{
	const struct ibmock_key *entry = ibmock_key_entry(home, key);
	uint32_t changes = atomic_load(&home->key_changes);
	struct ibv_sge start = { entry ? load_acquire(&entry->iova) : 0, 0, key };
	uint64_t length = entry ? load_acquire(&entry->length) : 0;
	struct iovec found;

	if (!ibmock_key_allows(home, &start, (struct ibmock_use){ .pd = pd, .access = access }, &found) ||
	    length != load_acquire(&entry->length))
		return false;
	*memo = (struct ibmock_key_memo){ (uint64_t)changes << 32 | key, start.addr, length, found.iov_base };
	return true;
}

static const char *right_name(uint32_t access)
{
	static const char *const names[] = { "LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC",
					     "MW_BIND" };

	return names[__builtin_ctz(access | IBV_ACCESS_MW_BIND)];
}

void ibmock_key_explain(const struct ibmock_home *home, uint32_t key, uint64_t address, uint32_t length,
			uint32_t pd, uint32_t qpn, uint32_t access)
{
	const struct ibmock_key *entry = ibmock_key_entry(home, key);
	const char *kind = access & IBMOCK_REMOTE_ACCESS ? "rkey" : "lkey";

	if (!key || !entry || atomic_load(&entry->key) != key)
		ibmock_reason_set("%s %#x is not a valid key in process %s", kind, key, home->name);
	else if (entry->pd != pd)
		ibmock_reason_set("%s %#x belongs to another PD than the queue", kind, key);
	else if (entry->window && !(access & IBMOCK_REMOTE_ACCESS))
		ibmock_reason_set("lkey %#x is the key of a memory window", key);
	else if (entry->window == IBV_MW_TYPE_2 && entry->qpn != qpn)
		ibmock_reason_set("rkey %#x is a window bound through QP %u, not QP %u", key, entry->qpn,
				  qpn);
	else if (access & ~entry->access)
		ibmock_reason_set("%s %#x lacks IBV_ACCESS_%s", kind, key,
				  right_name(access & ~entry->access));
	else
		ibmock_reason_set(
			"%s %#x covers %#lx to %#lx (%lu bytes), and %#lx to %#lx (%u bytes) is asked for",
			kind, key, entry->iova, entry->iova + entry->length, entry->length, address,
			address + length, length);
}
