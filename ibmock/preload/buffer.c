// SPDX-License-Identifier: BSD-3-Clause
/* The calls of newer libibverbs that allocate and register memory. Older headers lack their types. */
#include <stdlib.h>
#include <unistd.h>

#include "preload/entry.h"

/* Opaque to programs. */
struct ibv_buf {
	struct ibv_pd *pd;
	void *start;
	size_t size;
};

struct ibv_mr_init_attr;

/* What that holds. It has grown, so a field is there only if its bit is set. */
struct region_attr {
	size_t length;
	int access;
	uint64_t comp_mask, iova;
	void *addr;
	int fd;
	uint64_t fd_offset;
	void *dma_handle;
	struct ibv_buf *buffer;
};

enum {
	REGION_IOVA = BIT(0),
	REGION_ADDR = BIT(1),
	REGION_BUFFER = BIT(5)
};

IBMOCK_ENTRY(void *, ibv_alloc_buf, (struct ibv_pd * pd, size_t size, struct ibv_buf **handle))
{
	struct ibv_buf *buffer = malloc(sizeof(*buffer));

	if (!buffer || posix_memalign(&buffer->start, sysconf(_SC_PAGESIZE), size)) {
		free(buffer);
		errno = ENOMEM;
		return NULL;
	}
	buffer->pd = pd;
	buffer->size = size;
	*handle = buffer;
	return buffer->start;
}

IBMOCK_ENTRY(void, ibv_free_buf, (struct ibv_buf * buffer))
{
	free(buffer->start);
	free(buffer);
}

/* Ordinary memory has no dma-buf behind it. */
IBMOCK_ENTRY(int, ibv_export_buf_dmabuf_fd, (UNUSED struct ibv_buf * buffer))
{
	errno = ENODATA;
	return -1;
}

static bool holds(const struct ibv_buf *buffer, const struct ibv_pd *pd, const struct region_attr *attr)
{
	size_t offset = buffer ? (uintptr_t)attr->addr - (uintptr_t)buffer->start : 0;

	return buffer && buffer->pd == pd && offset <= buffer->size && attr->length <= buffer->size - offset;
}

static struct ibv_mr *register_region(struct ibv_pd *pd, const struct region_attr *attr)
{
	if ((attr->comp_mask & ~(uint64_t)(REGION_IOVA | REGION_BUFFER)) != REGION_ADDR) {
		ibmock_unsupported("ibv_reg_mr_ex of anything but plain memory");
		return NULL;
	}
	if (attr->comp_mask & REGION_BUFFER && !holds(attr->buffer, pd, attr)) {
		errno = ibmock_refuse(EINVAL, "ibv_reg_buf_mr: the range is not in a buffer of this PD");
		return NULL;
	}
	return ibv_reg_mr_iova2(pd, attr->addr, attr->length,
				attr->comp_mask & REGION_IOVA ? attr->iova : (uintptr_t)attr->addr,
				attr->access);
}

IBMOCK_ENTRY(struct ibv_mr *, ibv_reg_mr_ex, (struct ibv_pd * pd, struct ibv_mr_init_attr *attr))
{
	return register_region(pd, (const struct region_attr *)attr);
}

IBMOCK_ENTRY(struct ibv_mr *, ibv_reg_buf_mr,
	     (struct ibv_pd * pd, struct ibv_buf *buffer, void *addr, size_t length, int access))
{
	struct region_attr attr = { .length = length,
				    .access = access,
				    .comp_mask = REGION_ADDR | REGION_BUFFER,
				    .addr = addr,
				    .buffer = buffer };

	return register_region(pd, &attr);
}
