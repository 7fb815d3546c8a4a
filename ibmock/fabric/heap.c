// SPDX-License-Identifier: BSD-3-Clause
/*
 * Every process maps a heap at its greatest size, and the owner makes the file grow into that.
 * Blocks come in size classes; the lists of free ones are private. Needs no lock but its own.
 */
#include "fabric/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/list.h"
#include "base/system.h"
#include "fabric/visit.h"
#include "trace/log.h"

#define RESERVED (1ULL << 31)
#define GROWTH (256U << 10)
#define STEPS 4 /* size classes between two powers of two */
#define CLASSES (32 * STEPS)

struct spare {
	struct spare *next;
	uint32_t offset, size;
};

struct ibmock_home *ibmock_home;

static struct heap {
	struct ibmock_lock lock;
	uint64_t used, allocated;
	struct spare *free[CLASSES];
	struct spare *waiting; /* for the grace below */
	struct spare *recent;  /* for the next one */
	struct ibmock_grace grace;
} heap;

static const char *path_of(uint32_t id, char path[300])
{
	snprintf(path, 300, "%s/heap.%u.%lx", ibmock_fabric_path, id, ibmock_fabric->birth);
	return path;
}

/* The file is opened each time: programs close descriptors that they do not know. */
static int grow(uint32_t id, int flags, uint64_t size)
{
	UNCANCELLABLE;
	char path[300];
	int fd = open(path_of(id, path), O_RDWR | O_CLOEXEC | flags, 0600), err;

	if (fd < 0)
		return ibmock_because_errno("cannot open %s", path);
	size = align_up(size, GROWTH);
	err = ibmock_file_reserve(fd, heap.allocated, size - heap.allocated);
	close(fd);
	errno = err;
	if (err)
		return ibmock_because_errno("cannot extend %s to %lu bytes", path, size);
	heap.allocated = size;
	return 0;
}

static void free_spares(struct spare *spare)
{
	for (struct spare *next; spare; spare = next) {
		next = spare->next;
		free(spare);
	}
}

int ibmock_heap_create(uint32_t id)
{
	char path[300];
	int err;

	/* A forked child has its parent's lists. */
	for (unsigned int i = 0; i < CLASSES; i++)
		free_spares(heap.free[i]);
	free_spares(heap.waiting);
	free_spares(heap.recent);
	heap = (struct heap){ .used = align_up(sizeof(struct ibmock_home), 128) };
	ibmock_heap_unlink(id);
	err = grow(id, O_CREAT | O_EXCL, heap.used);
	if (err)
		return err;
	ibmock_home = ibmock_heap_map(id);
	return ibmock_home ? 0 : ibmock_because_errno("cannot map %s", path_of(id, path));
}

/*
 * Valgrind's search for leaks reads every mapping that is readable and writable, and past the file's
 * end takes a SIGBUS for each word. It skips one that is only writable, which processors still read.
 */
static void *map_reserved(int fd)
{
	const char *preload = getenv("LD_PRELOAD");
	bool hides = preload && strstr(preload, "/vgpreload_memcheck");
	void *mapped = mmap(NULL, RESERVED, hides ? PROT_WRITE : PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_NORESERVE, fd, 0);

	if (hides && mapped != MAP_FAILED)
		mprotect(mapped, GROWTH, PROT_READ | PROT_WRITE);
	return mapped;
}

struct ibmock_home *ibmock_heap_map(uint32_t id)
{
	UNCANCELLABLE;
	char path[300];
	int fd = open(path_of(id, path), O_RDWR | O_CLOEXEC), err;
	void *mapped = MAP_FAILED;

	if (fd < 0)
		return NULL;
	errno = EPROTO;
	if (lseek(fd, 0, SEEK_END) >= (off_t)sizeof(struct ibmock_home))
		mapped = map_reserved(fd);
	err = errno;
	close(fd);
	errno = err;
	if (mapped == MAP_FAILED)
		return NULL;
	madvise(mapped, RESERVED, MADV_RANDOM);
	madvise(mapped, RESERVED, MADV_DONTDUMP);
	return mapped;
}

void ibmock_heap_unmap(struct ibmock_home *home)
{
	munmap(home, RESERVED);
}

void ibmock_heap_unlink(uint32_t id)
{
	char path[300];

	unlink(path_of(id, path));
}

/* Rounds the size up to that of its class. */
static unsigned int class_of(size_t *size)
{
	unsigned int power = 63 - __builtin_clzll(max_u64(*size, 512));
	uint64_t step = (1ULL << power) / STEPS;

	*size = align_up(*size, step);
	return power * STEPS + *size / step - STEPS;
}

static void recycle(void)
{
	for (int pass = 0; pass < 2 && (!heap.waiting || ibmock_grace_over(&heap.grace)); pass++) {
		while (heap.waiting) {
			struct spare *spare = heap.waiting;
			size_t size = spare->size;
			struct spare **list = &heap.free[class_of(&size)];

			heap.waiting = spare->next;
			spare->next = *list;
			*list = spare;
		}
		heap.waiting = heap.recent;
		heap.recent = NULL;
		if (heap.waiting)
			ibmock_grace_begin(&heap.grace);
	}
}

static void *take(size_t size)
{
	struct spare **list = &heap.free[class_of(&size)], *spare;
	void *block;

	if (!*list)
		recycle();
	spare = *list;
	if (spare) {
		*list = spare->next;
		block = memset(ibmock_at(ibmock_home, spare->offset), 0, size);
		free(spare);
		return block;
	}
	if (heap.used + size > RESERVED)
		return ibmock_because(NULL, "the queues of this process would take more than %llu MiB",
				      RESERVED >> 20);
	if (heap.used + size > heap.allocated && grow(ibmock_home->id, 0, heap.used + size))
		return NULL;
	block = ibmock_at(ibmock_home, heap.used);
	heap.used += size;
	return block;
}

void *ibmock_heap_alloc(size_t size)
{
	void *block;

	ibmock_lock(&heap.lock);
	block = take(size);
	ibmock_unlock(&heap.lock);
	return block;
}

void ibmock_heap_free(void *block, size_t size)
{
	struct spare *spare = block ? malloc(sizeof(*spare)) : NULL;

	if (!spare)
		return;
	ibmock_lock(&heap.lock);
	*spare = (struct spare){ heap.recent, ibmock_offset(block), size };
	heap.recent = spare;
	ibmock_unlock(&heap.lock);
}
