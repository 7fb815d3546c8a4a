// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/memory.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/system.h"
#include "fabric/profile.h"

#define CHUNK (4U << 20) /* bounds how long a host waits for a copy that it has called off */
#define BOUNCE 4096
#define TAIL 8 /* programs poll on the end of a write */

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

/* The part of the list's entry that holds this offset, from there on. */
static struct iovec piece_at(const struct iovec *list, size_t offset, size_t most)
{
	for (; offset >= list->iov_len; list++)
		offset -= list->iov_len;
	return (struct iovec){ (char *)list->iov_base + offset, min_u64(list->iov_len - offset, most) };
}

void ibmock_copy_in_steps(void *to, const void *from, size_t size)
{
	for (size_t at = 0; at < size; at += IBMOCK_COPY_STEP)
		memmove((char *)to + at, (const char *)from + at, min_u64(size - at, IBMOCK_COPY_STEP));
}

void ibmock_iov_gather(void *to, const struct iovec *list, size_t offset, size_t size)
{
	for (size_t done = 0; done < size;) {
		struct iovec piece = piece_at(list, offset + done, size - done);

		ibmock_copy_bytes((char *)to + done, piece.iov_base, piece.iov_len);
		done += piece.iov_len;
	}
}

void ibmock_iov_scatter(const struct iovec *list, size_t offset, const void *from, size_t size)
{
	for (size_t done = 0; done < size;) {
		struct iovec piece = piece_at(list, offset + done, size - done);

		memcpy(piece.iov_base, (const char *)from + done, piece.iov_len);
		done += piece.iov_len;
	}
}

/* Announces a copy; false if the host has revoked something since the keys were checked. */
static bool copy_begin(struct ibmock_visit *visit, struct iovec local, uint32_t key)
{
	__atomic_store_n(&visit->local.iov_base, local.iov_base, __ATOMIC_RELAXED);
	__atomic_store_n(&visit->local.iov_len, local.iov_len, __ATOMIC_RELAXED);
	store_relaxed(&visit->key, key);
	atomic_exchange(&visit->copying, (load_relaxed(&visit->copying) + 2) | 1);
	return likely(!atomic_load(&visit->revoked));
}

static void copy_end(struct ibmock_visit *visit)
{
	store_release(&visit->copying, load_relaxed(&visit->copying) + 1);
}

static size_t move_within(struct iovec local, const struct iovec *remote, unsigned int count, bool to_peer)
{
	char *at = local.iov_base;

	for (unsigned int i = 0; i < count; at += remote[i++].iov_len) {
		fence(memory_order_release);
		memmove(to_peer ? remote[i].iov_base : at, to_peer ? at : remote[i].iov_base,
			remote[i].iov_len);
	}
	return local.iov_len;
}

/* Raw system calls: a sanitizer's wrapper would take the peer's addresses for ours. */
static ssize_t move(struct ibmock_peer *peer, struct ibmock_visit *visit, const struct iovec *remote,
		    unsigned int count, bool to_peer)
{
	if (peer->self || load_relaxed(&peer->way) == IBMOCK_WAY_KERNEL)
		return syscall(to_peer ? SYS_process_vm_writev : SYS_process_vm_readv, peer->home->pid,
			       &visit->local, 1, remote, count, 0);
	/* The program may have closed the descriptor, and opened a file of its own under that number. */
	errno = EPERM;
	if (!ibmock_memory_file_intact(peer))
		return -1;
	return syscall(to_peer ? SYS_pwritev : SYS_preadv, peer->memory_fd, &visit->local, 1,
		       remote->iov_base, 0);
}

/* Cuts the next size bytes out of the remote list, into at most `most` entries; returns how many. */
static unsigned int cut_remote(const struct ibmock_copy *copy, size_t *size, struct iovec *remote,
			       unsigned int most)
{
	size_t tail = copy->to_peer && copy->end > TAIL ? copy->end - TAIL : 0, at = copy->done;
	unsigned int count = 0;

	for (size_t end = at + *size; at < end && count < most; at += remote[count++].iov_len)
		remote[count] = piece_at(copy->remote, at, (at < tail ? min_u64(end, tail) : end) - at);
	*size = at - copy->done;
	return count;
}

static int explain_failure(struct ibmock_peer *peer, struct ibmock_visit *visit, ssize_t moved)
{
	int err = moved ? errno : ESRCH;

	if (atomic_exchange(&visit->revoked, 0) || !__atomic_load_n(&visit->local.iov_len, __ATOMIC_RELAXED))
		return EAGAIN;
	if (err == ESRCH || !ibmock_peer_alive(peer))
		return ESRCH;
	if (err == EFAULT || err == EIO)
		return EFAULT;
	if (err != ENOMEM && err != EINTR)
		store_relaxed(&peer->way, IBMOCK_WAY_REFUSED);
	return EBUSY;
}

HOT int copy_step(struct ibmock_peer *peer, struct ibmock_visit *visit, struct ibmock_copy *copy)
{
	size_t left = copy->end - copy->done;
	struct iovec local = piece_at(copy->local, copy->done, min_u64(left, CHUNK)),
		     remote[IBMOCK_MAX_SGE + 1];
	bool bounces = !copy->direct && local.iov_len < min_u64(left, BOUNCE / 2);
	bool in_one = !peer->self && load_relaxed(&peer->way) == IBMOCK_WAY_FILE;
	char bounce[BOUNCE];
	unsigned int count;
	ssize_t moved = 0;

	if (bounces)
		local = (struct iovec){ bounce, min_u64(left, BOUNCE) };
	count = cut_remote(copy, &local.iov_len, remote, in_one ? 1 : ARRAY_SIZE(remote));
	if (bounces && copy->to_peer)
		ibmock_iov_gather(bounce, copy->local, copy->done, local.iov_len);
	if (copy_begin(visit, local, copy->key)) {
		moved = copy->direct ? 0 : move(peer, visit, remote, count, copy->to_peer);
		if (copy->direct || (peer->self && moved < 0 && errno != EFAULT))
			moved = (ssize_t)move_within(local, remote, count, copy->to_peer);
	}
	copy_end(visit);
	if (unlikely(moved <= 0))
		return explain_failure(peer, visit, moved);
	if (bounces && !copy->to_peer)
		ibmock_iov_scatter(copy->local, copy->done, bounce, moved);
	copy->done += moved;
	return 0;
}

int ibmock_memory_copy(struct ibmock_peer *peer, struct ibmock_visit *visit, struct ibmock_copy *copy)
{
	int err = 0;

	if (unlikely(!peer->self && load_acquire(&peer->way) < IBMOCK_WAY_KERNEL && copy->done < copy->end))
		return EBUSY;
	while (!err && copy->done < copy->end)
		err = copy_step(peer, visit, copy);
	return err;
}

void ibmock_memory_write_safely(void *to, const void *from, size_t size)
{
	struct iovec local = { (void *)from, size }, remote = { to, size };

	if (syscall(SYS_process_vm_writev, getpid(), &local, 1, &remote, 1, 0) < 0 && errno != EFAULT &&
	    ibmock_memory_accessible(to, size, true))
		memcpy(to, from, size);
}

bool ibmock_memory_read_safely(void *to, const void *from, size_t size)
{
	struct iovec local = { to, size }, remote = { (void *)from, size };

	if (syscall(SYS_process_vm_readv, getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size)
		return true;
	return ibmock_memory_accessible((void *)from, size, false) && memcpy(to, from, size);
}

/* For kernels before 5.14, and for mappings that cannot be populated. */
static bool listed_in_maps(uintptr_t start, uintptr_t end, bool writable)
{
	UNCANCELLABLE;
	FILE *maps = fopen("/proc/self/maps", "re");
	unsigned long low, high;
	char rights[5];

	if (!maps)
		return !msync((void *)start, end - start, MS_ASYNC);
	/* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers */
	while (start < end && fscanf(maps, "%lx-%lx %4s%*[^\n]", &low, &high, rights) == 3)
		if (low <= start && start < high && rights[0] == 'r' && (!writable || rights[1] == 'w'))
			start = high;
	fclose(maps);
	return start >= end;
}

bool ibmock_memory_accessible(void *start, size_t size, bool writable)
{
	uintptr_t page = getpagesize(), first = (uintptr_t)start & ~(page - 1), end = (uintptr_t)start + size;

	if (!size || end < first)
		return !size;
	/* Pinning faults the pages in, and so does this. */
	if (!syscall(SYS_madvise, first, end - first, writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
		return true;
	return errno != ENOMEM && errno != EFAULT && listed_in_maps(first, end, writable);
}
