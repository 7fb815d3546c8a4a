/* SPDX-License-Identifier: BSD-3-Clause */
/* Care that system calls need inside another program's process. */
#ifndef IBMOCK_BASE_SYSTEM_H
#define IBMOCK_BASE_SYSTEM_H

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

#include "base/util.h"

static inline int ibmock_cancellation_off(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	return state;
}

static inline void ibmock_cancellation_restore(const int *state)
{
	pthread_setcancelstate(*state, NULL);
}

/*
 * To the end of the block, pthread_cancel() does not end the thread, which may hold a lock. For the
 * data path's calls of open(), write() and the like; the control lock has the same effect.
 */
#define UNCANCELLABLE                                                                     \
	__attribute__((cleanup(ibmock_cancellation_restore), unused)) int cancellation_ = \
		ibmock_cancellation_off()

/* Takes disk space beforehand: a full disk must not become SIGBUS, nor a size limit SIGXFSZ. */
static inline int ibmock_file_reserve(int fd, uint64_t offset, uint64_t size)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_FSIZE, &limit) && offset + size > limit.rlim_cur)
		return EFBIG;
	return posix_fallocate(fd, (off_t)offset, (off_t)size);
}

#endif
