// SPDX-License-Identifier: BSD-3-Clause
/* The directories above a fabric. Anyone may write to the first, so nothing in it is trusted. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fabric/fabric.h"
#include "trace/log.h"

static int prepare_top(const char *dir, char real[PATH_MAX])
{
	struct stat status;

	/* The umask must not keep other users out. */
	if (mkdir(dir, 01777) ? errno != EEXIST : chmod(dir, 01777))
		return ibmock_because_errno("cannot make %s (IBMOCK_DIR)", dir);
	if (!lstat(dir, &status) && S_ISLNK(status.st_mode) && status.st_uid && status.st_uid != geteuid())
		return ibmock_because(EPERM, "%s (IBMOCK_DIR) is a symbolic link made by user %u", dir,
				      status.st_uid);
	if (!realpath(dir, real) || stat(real, &status))
		return ibmock_because_errno("cannot use %s (IBMOCK_DIR)", dir);
	if (!S_ISDIR(status.st_mode))
		return ibmock_because(ENOTDIR, "%s (IBMOCK_DIR) is not a directory", dir);
	return 0;
}

int ibmock_dir_private(const char *path)
{
	struct stat status;

	if ((mkdir(path, 0700) && errno != EEXIST) || lstat(path, &status))
		return ibmock_because_errno("cannot make %s", path);
	if (!S_ISDIR(status.st_mode))
		return ibmock_because(EPERM, "refusing %s: it is %s; remove it, or set IBMOCK_DIR", path,
				      S_ISLNK(status.st_mode) ? "a symbolic link" : "not a directory");
	if (status.st_uid != geteuid())
		return ibmock_because(
			EPERM, "refusing %s: its owner is user %u, not %u; remove it, or set IBMOCK_DIR",
			path, status.st_uid, geteuid());
	if (status.st_mode & 077)
		return ibmock_because(EPERM, "refusing %s: its mode is %04o, not 0700", path,
				      status.st_mode & 07777);
	return 0;
}

int ibmock_dir_prepare(char path[200])
{
	char real[PATH_MAX];
	int err = prepare_top(ibmock_config.dir, real);

	if (err)
		return err;
	if (snprintf(path, 200, "%s/%u", real, geteuid()) > 185)
		return ibmock_because(ENAMETOOLONG,
				      "the full path of IBMOCK_DIR, %s, is longer than 170 bytes", real);
	return ibmock_dir_private(path);
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
			UNUSED struct FTW *at)
{
	return remove(path) && errno != ENOENT;
}

int ibmock_dir_remove(const char *path)
{
	if (nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) && errno != ENOENT)
		return ibmock_because_errno("cannot remove %s", path);
	return 0;
}
