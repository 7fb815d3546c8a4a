/* SPDX-License-Identifier: BSD-3-Clause */
/* This process's shared heap: a file that its peers map. */
#ifndef IBMOCK_FABRIC_HEAP_H
#define IBMOCK_FABRIC_HEAP_H

#include "fabric/layout.h"

extern NEARBY struct ibmock_home *ibmock_home; /* NULL unless this process is a member */

int ibmock_heap_create(uint32_t id);
/* Maps any member's heap; NULL with errno set. */
struct ibmock_home *ibmock_heap_map(uint32_t id);
void ibmock_heap_unmap(struct ibmock_home *home);
void ibmock_heap_unlink(uint32_t id);

/* Zeroed, aligned to a cache line and backed by disk space; NULL with a reason. */
void *ibmock_heap_alloc(size_t size);
/* The block must be out of reach of new visitors. It is reused once those at work now have left. */
void ibmock_heap_free(void *block, size_t size);

static inline void *ibmock_at(const struct ibmock_home *home, uint32_t offset)
{
	return (char *)home + offset;
}

static inline uint32_t ibmock_offset(const void *block)
{
	return (const char *)block - (const char *)ibmock_home;
}

#endif
