// SPDX-License-Identifier: BSD-3-Clause
/*
 * Leads /sys/class/infiniband* and /dev/infiniband to the fabric's tree. Any other path costs a
 * comparison of its first bytes.
 */
#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fabric/counter_files.h"
#include "hca/hca.h"
#include "preload/real.h"
#include "preload/ucma.h"

/* What follows the prefix in path, or NULL. Several slashes count as one. */
UNSANITIZED static const char *after(const char *path, const char *prefix)
{
	for (; *prefix; prefix++) {
		if (*path++ != *prefix)
			return NULL;
		while (*prefix == '/' && *path == '/')
			path++;
	}
	return path;
}

/* Set while the library itself looks for the fabric, whatever directory it has been given. */
static THREAD_LOCAL bool finding;

UNSANITIZED static bool is_ours(const char *path)
{
	const char *rest;

	if (!path)
		return false;
	rest = after(path, "/sys/class/infiniband");
	if (rest && *rest == '_')
		return !finding;
	if (!rest)
		rest = after(path, "/dev/infiniband");
	if (!rest)
		rest = after(path, "/sys/devices/ibmock"); /* for programs that follow links themselves */
	return rest && (!*rest || *rest == '/') && !finding;
}

/* A device's ibdev_path leads into the tree without being moved. */
UNSANITIZED static void notice_read(const char *path)
{
	const char *rest = path && *ibmock_fabric_path ? after(path, ibmock_fabric_path) : NULL;

	if (rest && after(rest, "/sys/class/infiniband/") && ibmock_home)
		ibmock_counter_files_touch(rest);
}

/* Only a member keeps counters, and what a device takes from its interface, up to date. */
static bool needs_member(const char *path)
{
	for (unsigned int i = 0; i < ibmock_fabric->spec.count; i++)
		if (ibmock_fabric->spec.spec[i].netdev[0])
			return true;
	return strstr(path, "counters");
}

/* The path in the fabric's tree, or NULL with errno set. */
COLD static const char *move(const char *path, char moved[PATH_MAX])
{
	int saved = errno, err;

	finding = true;
	err = ibmock_attach();
	if (!err && needs_member(path))
		err = ibmock_join();
	finding = false;
	if (!err && snprintf(moved, PATH_MAX, "%s%s", ibmock_fabric_path, path) >= PATH_MAX)
		err = ENAMETOOLONG;
	if (!err)
		ibmock_counter_files_touch(path);
	errno = err ? err : saved;
	return err ? NULL : moved;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parameter lists. */
#define HOOK(type, failure, name, parameters, arguments)             \
	IBMOCK_HOOK(type, name, parameters)                          \
	{                                                            \
		if (unlikely(is_ours(path))) {                       \
			path = move(path, alloca(PATH_MAX));         \
			if (!path)                                   \
				return failure;                      \
		}                                                    \
		return REAL_AS(ibmock_hook_##name, #name) arguments; \
	}

#define WITH_64(hook, type, failure, name, parameters, arguments) \
	hook(type, failure, name, parameters, arguments) hook(type, failure, name##64, parameters, arguments)

/* As in sysfs, nothing can be made or written there. */
COLD static int open_ours(const char *path, int flags)
{
	const char *rest = after(path, "/dev/infiniband/rdma_cm");
	char moved[PATH_MAX];

	if (rest && !*rest && !(flags & (O_PATH | O_DIRECTORY)))
		return ibmock_ucma_open(flags);
	if (after(path, "/sys") && ((flags & O_ACCMODE) != O_RDONLY || flags & (O_CREAT | O_TRUNC))) {
		errno = EACCES;
		return -1;
	}
	return move(path, moved) ? REAL_AS(open, "open64")(moved, flags & ~O_CREAT, 0) : -1;
}

#define OPEN(name, parameters, arguments)                                                              \
	IBMOCK_HOOK(int, name, parameters)                                                             \
	{                                                                                              \
		va_list args;                                                                          \
		mode_t mode;                                                                           \
                                                                                                       \
		if (unlikely(is_ours(path)))                                                           \
			return open_ours(path, flags);                                                 \
		if ((flags & O_ACCMODE) == O_RDONLY)                                                   \
			notice_read(path);                                                             \
		va_start(args, flags);                                                                 \
		mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(args, mode_t) : 0; \
		va_end(args);                                                                          \
		return REAL_AS(ibmock_hook_##name, #name) arguments;                                   \
	}

#define FORTIFIED_OPEN(name, parameters, arguments)                  \
	IBMOCK_HOOK(int, name, parameters)                           \
	{                                                            \
		if (unlikely(is_ours(path)))                         \
			return open_ours(path, flags);               \
		notice_read(path);                                   \
		return REAL_AS(ibmock_hook_##name, #name) arguments; \
	}

#define FOPEN(name)                                                     \
	IBMOCK_HOOK(FILE *, name, (const char *path, const char *mode)) \
	{                                                               \
		if (unlikely(is_ours(path)))                            \
			return fopen_ours(path, mode);                  \
		notice_read(path);                                      \
		return REAL_AS(ibmock_hook_##name, #name)(path, mode);  \
	}

COLD static FILE *fopen_ours(const char *path, const char *mode)
{
	int access = strchr(mode, '+') ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY;
	int fd = open_ours(path, access | (strchr(mode, 'e') ? O_CLOEXEC : 0));
	FILE *file = fd < 0 ? NULL : fdopen(fd, mode);

	if (fd >= 0 && !file)
		close(fd);
	return file;
}

/* clang-format off */
OPEN(open, (const char *path, int flags, ...), (path, flags, mode))
OPEN(open64, (const char *path, int flags, ...), (path, flags, mode))
OPEN(openat, (int dir, const char *path, int flags, ...), (dir, path, flags, mode))
OPEN(openat64, (int dir, const char *path, int flags, ...), (dir, path, flags, mode))
FORTIFIED_OPEN(__open_2, (const char *path, int flags), (path, flags))
FORTIFIED_OPEN(__open64_2, (const char *path, int flags), (path, flags))
FORTIFIED_OPEN(__openat_2, (int dir, const char *path, int flags), (dir, path, flags))
FORTIFIED_OPEN(__openat64_2, (int dir, const char *path, int flags), (dir, path, flags))
FOPEN(fopen)
FOPEN(fopen64)

WITH_64(HOOK, int, -1, stat, (const char *path, void *st), (path, st))
WITH_64(HOOK, int, -1, lstat, (const char *path, void *st), (path, st))
WITH_64(HOOK, int, -1, fstatat, (int dir, const char *path, void *st, int flags), (dir, path, st, flags))
WITH_64(HOOK, int, -1, __xstat, (int abi, const char *path, void *st), (abi, path, st))
WITH_64(HOOK, int, -1, __lxstat, (int abi, const char *path, void *st), (abi, path, st))
WITH_64(HOOK, int, -1, __fxstatat, (int abi, int dir, const char *path, void *st, int flags), (abi, dir, path, st, flags))
HOOK(int, -1, statx, (int dir, const char *path, int flags, unsigned int mask, void *st), (dir, path, flags, mask, st))

HOOK(int, -1, access, (const char *path, int mode), (path, mode))
HOOK(int, -1, eaccess, (const char *path, int mode), (path, mode))
HOOK(int, -1, euidaccess, (const char *path, int mode), (path, mode))
HOOK(int, -1, faccessat, (int dir, const char *path, int mode, int flags), (dir, path, mode, flags))

HOOK(int, -1, chdir, (const char *path), (path))
HOOK(void *, NULL, opendir, (const char *path), (path))
WITH_64(HOOK, int, -1, scandir, (const char *path, void *list, void *filter, void *order), (path, list, filter, order))

HOOK(ssize_t, -1, readlink, (const char *path, char *to, size_t size), (path, to, size))
HOOK(ssize_t, -1, readlinkat, (int dir, const char *path, char *to, size_t size), (dir, path, to, size))
HOOK(ssize_t, -1, __readlink_chk, (const char *path, char *to, size_t size, size_t room), (path, to, size, room))
HOOK(char *, NULL, realpath, (const char *path, char *to), (path, to))
HOOK(char *, NULL, __realpath_chk, (const char *path, char *to, size_t room), (path, to, room))
HOOK(char *, NULL, canonicalize_file_name, (const char *path), (path))

/* ls -l asks for these. */
HOOK(ssize_t, -1, getxattr, (const char *path, const char *name, void *to, size_t size), (path, name, to, size))
HOOK(ssize_t, -1, lgetxattr, (const char *path, const char *name, void *to, size_t size), (path, name, to, size))
HOOK(ssize_t, -1, listxattr, (const char *path, char *to, size_t size), (path, to, size))
HOOK(ssize_t, -1, llistxattr, (const char *path, char *to, size_t size), (path, to, size))
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */
