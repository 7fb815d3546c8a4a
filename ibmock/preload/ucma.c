// SPDX-License-Identifier: BSD-3-Clause
/*
 * The calls through which librdmacm reaches its device. A channel is known by its inode, which no
 * way of copying or closing a descriptor can mislead; asking costs nothing while there is no channel.
 */
#include "preload/ucma.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "cm/cm.h"
#include "preload/real.h"

#define MISC_MAJOR 10
#define RDMA_CM_MINOR 121

static int result(int err, int value)
{
	if (err)
		errno = err;
	return err ? -1 : value;
}

int ibmock_ucma_open(int flags)
{
	int saved = errno, fd = -1, err = ibmock_cm_open(flags, &fd);

	errno = saved;
	return result(err, fd);
}

UNSANITIZED static bool any_channel(void)
{
	return unlikely(load_relaxed(&ibmock_cm_channel_count));
}

static int disguise(int failed, struct stat *status)
{
	if (!failed && ibmock_cm_channel_is(status->st_dev, status->st_ino)) {
		status->st_mode = S_IFCHR | 0666;
		status->st_rdev = makedev(MISC_MAJOR, RDMA_CM_MINOR);
	}
	return failed;
}

/* The two structures are one on the 64-bit systems that the library supports. */
_Static_assert(sizeof(struct stat) == sizeof(struct stat64), "struct stat is not struct stat64");

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parameter lists. */
#define FSTAT(name, parameters, arguments)                                 \
	IBMOCK_HOOK(int, name, parameters)                                 \
	{                                                                  \
		int failed = REAL_AS(ibmock_hook_##name, #name) arguments; \
                                                                           \
		return any_channel() ? disguise(failed, status) : failed;  \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

FSTAT(fstat, (int fd, struct stat *status), (fd, status))
FSTAT(fstat64, (int fd, struct stat *status), (fd, status))
FSTAT(__fxstat, (int abi, int fd, struct stat *status), (abi, fd, status))
FSTAT(__fxstat64, (int abi, int fd, struct stat *status), (abi, fd, status))

static bool is_channel(int fd, struct stat *status)
{
	int saved = errno;
	bool is = !REAL(fstat)(fd, status) && ibmock_cm_channel_is(status->st_dev, status->st_ino);

	errno = saved;
	return is;
}

IBMOCK_HOOK(ssize_t, write, (int fd, const void *data, size_t size))
{
	struct stat status;
	int saved, err;

	if (!any_channel() || size < IBMOCK_CM_SHORTEST || size > IBMOCK_CM_LONGEST ||
	    !is_channel(fd, &status))
		return REAL_AS(ibmock_hook_write, "write")(fd, data, size);
	saved = errno;
	err = ibmock_cm_write(fd, data, size);
	errno = saved;
	return result(err, (int)size);
}

IBMOCK_HOOK(int, close, (int fd))
{
	struct stat status;
	bool channel = any_channel() && is_channel(fd, &status);
	int failed = REAL_AS(ibmock_hook_close, "close")(fd), saved;

	if (channel) {
		saved = errno;
		ibmock_cm_closed(status.st_dev, status.st_ino);
		errno = saved;
	}
	return failed;
}

/* A kernel with RDMA modules would describe its own devices here, and librdmacm would insist on those. */
IBMOCK_HOOK(int, socket, (int domain, int type, int protocol))
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA)
		return result(EPROTONOSUPPORT, -1);
	return REAL_AS(ibmock_hook_socket, "socket")(domain, type, protocol);
}
