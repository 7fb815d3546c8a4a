/* SPDX-License-Identifier: BSD-3-Clause */
/* Copies to and from a peer's own memory. */
#ifndef IBMOCK_FABRIC_MEMORY_H
#define IBMOCK_FABRIC_MEMORY_H

#include <string.h>

#include "fabric/visit.h"

struct ibmock_copy {
	bool to_peer;
	bool direct;  /* within this process, and no other thread can be unmapping the memory */
	uint32_t key; /* that allows it; 0 for several */
	const struct iovec *local, *remote;
	unsigned int local_count, remote_count;
	size_t done, end; /* the bytes from done to end of both lists are still to be copied */
};

/*
 * Copies in order, the last 8 bytes of a write last, and advances copy->done. Returns 0, or
 * EAGAIN: the host revoked something; check its keys and QP again, and call again;
 * EBUSY: the way into the peer is not open; end the visit, call ibmock_memory_open() and try later;
 * ESRCH: the peer is gone; EFAULT: one of the ranges is not mapped.
 */
int ibmock_memory_copy(struct ibmock_peer *peer, struct ibmock_visit *visit, struct ibmock_copy *copy);

enum ibmock_way {
	IBMOCK_WAY_UNKNOWN,
	IBMOCK_WAY_REFUSED,
	IBMOCK_WAY_KERNEL,
	IBMOCK_WAY_FILE
};

/* way.c: finds the way into the peer, which can take its service thread a moment. Not during a visit. */
void ibmock_memory_open(struct ibmock_peer *peer);
void ibmock_memory_close(struct ibmock_peer *peer);
/* The service thread's answer to peers that may not use process_vm_writev(). */
void ibmock_memory_serve(void);
/* Whether peer->memory_fd is still the descriptor that the peer gave. */
bool ibmock_memory_file_intact(const struct ibmock_peer *peer);
/* Removes the socket that a member leaves if it ends while it is asking a peer. */
void ibmock_memory_reclaim(uint32_t id);
void ibmock_memory_forked(void);

/* memcpy() into this process that skips what is no longer mapped. */
void ibmock_memory_write_safely(void *to, const void *from, size_t size);
/* memcpy() from this process; false if some of it is not mapped. */
bool ibmock_memory_read_safely(void *to, const void *from, size_t size);
/* Whether all of the range is mapped with these rights, as pinning it would find. */
bool ibmock_memory_accessible(void *start, size_t size, bool writable);

/* For a few KiB glibc uses `rep movsb`, which is slow on some processors unless both ends are aligned. */
#define IBMOCK_COPY_STEP 2048
void ibmock_copy_in_steps(void *to, const void *from, size_t size);

/* memcpy() without the call for the shortest sizes. */
HOT void ibmock_copy_bytes(void *to, const void *from, size_t size)
{
	if (likely(size >= 8 && size <= 16)) {
		memcpy(to, from, 8);
		memcpy((char *)to + size - 8, (const char *)from + size - 8, 8);
	} else if (size > 16 && size <= 32) {
		memcpy(to, from, 16);
		memcpy((char *)to + size - 16, (const char *)from + size - 16, 16);
	} else if (size > 32 && size <= 64) {
		memcpy(to, from, 32);
		memcpy((char *)to + size - 32, (const char *)from + size - 32, 32);
	} else if (size && size < 8) {
		for (size_t i = 0; i < size; i++)
			((volatile char *)to)[i] = ((const char *)from)[i];
	} else if (size > IBMOCK_COPY_STEP) {
		ibmock_copy_in_steps(to, from, size);
	} else {
		memmove(to, from, size);
	}
}

/* Copy size bytes between a flat buffer and a list, from offset in the list. */
void ibmock_iov_gather(void *to, const struct iovec *list, size_t offset, size_t size);
void ibmock_iov_scatter(const struct iovec *list, size_t offset, const void *from, size_t size);

#endif
