/* SPDX-License-Identifier: BSD-3-Clause */
/* The fabric's files, and the confinements that a process can be put under. */
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "support.h"

static struct usage found;

const char *fabric_path(const char *file)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%u/%s%s%s", must(getenv("IBMOCK_DIR")), geteuid(),
		 must(getenv("IBMOCK_FABRIC")), *file ? "/" : "", file);
	return path;
}

static int count_file(const char *path, const struct stat *status, int type, struct FTW *position)
{
	(void)path, (void)position;
	if (type == FTW_NS)
		return 0;
	found.files++;
	found.bytes += S_ISREG(status->st_mode) ? status->st_blocks * 512 : 0;
	return 0;
}

struct usage tree_usage(const char *path)
{
	found = (struct usage){ 0 };
	require(!nftw(path, count_file, 16, FTW_PHYS));
	return found;
}

static int remove_file(const char *path, const struct stat *status, int type, struct FTW *position)
{
	(void)status, (void)type, (void)position;
	return remove(path);
}

void remove_tree(const char *path)
{
	require(!nftw(path, remove_file, 16, FTW_PHYS | FTW_DEPTH));
}

static bool write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);
	bool written = fd >= 0 && write(fd, text, strlen(text)) > 0;

	close(fd);
	return written;
}

/* The process keeps its ids, and so its fabric. */
static bool enter_user_namespace(void)
{
	char user[32], group[32];

	snprintf(user, sizeof(user), "%u %u 1", geteuid(), geteuid());
	snprintf(group, sizeof(group), "%u %u 1", getegid(), getegid());
	return !unshare(CLONE_NEWUSER) && write_text("/proc/self/setgroups", "deny") &&
	       write_text("/proc/self/uid_map", user) && write_text("/proc/self/gid_map", group);
}

bool enter_namespaces(int flags)
{
	flags |= CLONE_NEWNS;
	if (unshare(flags) && (!enter_user_namespace() || unshare(flags)))
		return false;
	return !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL);
}

void refuse_process_vm(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
	};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ COUNT(filter), filter }))
		skip_case("this kernel has no seccomp filters");
}

const char *const ways[2] = { "process_vm", "seccomp" };

void take_way(void)
{
	if (this_case.row == &ways[1])
		refuse_process_vm();
}
