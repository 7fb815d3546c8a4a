// SPDX-License-Identifier: BSD-3-Clause
/*
 * The fabric's file. Each member holds a shared flock on it through its mapping, so whoever gets the
 * exclusive one is alone and may change anything.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/lock.h"
#include "base/system.h"
#include "fabric/device.h"
#include "fabric/sysfs.h"
#include "trace/log.h"

#define MAGIC "ibmock\n"
#define PATIENCE_NS (5 * NS_PER_S)
/* How long a file that is wrong for us may be held by a process that is just starting or ending. */
#define SETTLING_NS (300 * NS_PER_MS)

struct ibmock_fabric *ibmock_fabric;
char ibmock_fabric_path[256];

static ino_t mapped_inode;

static void read_boot_id(char id[40])
{
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

	memset(id, 0, 40);
	if (fd >= 0 && read(fd, id, 36) != 36)
		*id = '\0';
	if (fd >= 0)
		close(fd);
}

static int check_format(const struct ibmock_fabric *fabric)
{
	bool ours = !memcmp(fabric->magic, MAGIC, sizeof(MAGIC));

	if (ours && (fabric->layout != IBMOCK_LAYOUT || fabric->size != sizeof(*fabric)))
		return ibmock_because(EPROTO,
				      "%s is in use by another version of ibmock (layout %u, this is %u); "
				      "end those processes, or set IBMOCK_FABRIC",
				      ibmock_fabric_path, fabric->layout, IBMOCK_LAYOUT);
	ours = ours && fabric->spec.count && fabric->spec.count <= IBMOCK_MAX_DEVICES &&
	       fabric->member_top <= IBMOCK_MAX_MEMBERS && fabric->qpn_top <= IBMOCK_MAX_QPNS &&
	       fabric->attachment_top <= IBMOCK_MAX_ATTACHMENTS;
	for (uint32_t i = 0; ours && i < fabric->spec.count; i++)
		ours = fabric->spec.spec[i].kind <= IBMOCK_EFA &&
		       fabric->devices[i].kind == fabric->spec.spec[i].kind;
	return ours ? 0
		    : ibmock_because(
			      EPROTO,
			      "%s/fabric is damaged; end the processes that use it, or set IBMOCK_FABRIC",
			      ibmock_fabric_path);
}

static void init_robust(pthread_mutex_t *mutex)
{
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(mutex, &attr);
	pthread_mutexattr_destroy(&attr);
}

/* They lie all over the table of members, so they show damage that the header does not. */
static bool locks_intact(const struct ibmock_fabric *fabric)
{
	pthread_mutex_t model;
	bool intact;

	init_robust(&model);
	intact = fabric->lock.__data.__kind == model.__data.__kind;
	for (unsigned int i = 0; intact && i < IBMOCK_MAX_MEMBERS; i++)
		intact = fabric->members[i].alive.__data.__kind == model.__data.__kind;
	return intact;
}

static void remove_heaps(void)
{
	DIR *dir = opendir(ibmock_fabric_path);

	if (!dir)
		return;
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (!strncmp(entry->d_name, "heap.", strlen("heap.")))
			unlinkat(dirfd(dir), entry->d_name, 0);
	closedir(dir);
}

static void format(struct ibmock_fabric *fabric, bool blank, const char *boot_id)
{
	if (!blank) {
		memset(fabric, 0, sizeof(*fabric));
		remove_heaps();
	}
	fabric->layout = IBMOCK_LAYOUT;
	fabric->size = sizeof(*fabric);
	fabric->epoch = 1;
	fabric->birth = now_ns();
	memcpy(fabric->boot_id, boot_id, sizeof(fabric->boot_id));
	init_robust(&fabric->lock);
	for (unsigned int i = 0; i < IBMOCK_MAX_MEMBERS; i++)
		init_robust(&fabric->members[i].alive);
}

/* With no other process attached. */
static int take_over(enum ibmock_role role, bool blank)
{
	static const struct ibmock_device_list two_ib = { .count = 2 };
	const struct ibmock_device_list *wanted =
		ibmock_config.devices.count ? &ibmock_config.devices : &two_ib;
	struct ibmock_fabric *fabric = ibmock_fabric;
	char boot_id[40];
	int err;

	/* A lock that was held when the machine stopped is never released. */
	read_boot_id(boot_id);
	if (blank || check_format(fabric) || !locks_intact(fabric) ||
	    memcmp(boot_id, fabric->boot_id, sizeof(boot_id)) != 0)
		format(fabric, blank, boot_id);
	ibmock_members_reclaim();
	/* No QP is left, whatever a damaged file says. */
	memset((void *)fabric->qpns, 0, fabric->qpn_top * sizeof(*fabric->qpns));
	memset(fabric->attachments, 0, fabric->attachment_top * sizeof(*fabric->attachments));
	if (role == IBMOCK_AS_MEMBER || !fabric->spec.count || ibmock_config.devices.count) {
		fabric->arrivals = 0;
		ibmock_devices_init(wanted);
	}
	err = ibmock_sysfs_build();
	if (!err)
		memcpy(fabric->magic, MAGIC, sizeof(MAGIC));
	return err;
}

static int check_devices(void)
{
	char ours[IBMOCK_DEVICE_LIST_SIZE], theirs[IBMOCK_DEVICE_LIST_SIZE];

	if (!ibmock_config.devices.count ||
	    !memcmp(&ibmock_config.devices, &ibmock_fabric->spec, sizeof(ibmock_fabric->spec)))
		return 0;
	return ibmock_because(EEXIST,
			      "IBMOCK_DEVICES is %s, but the processes in fabric '%s' have %s; "
			      "unset it, or choose another fabric with IBMOCK_FABRIC",
			      ibmock_device_list_text(&ibmock_config.devices, ours), ibmock_config.fabric,
			      ibmock_device_list_text(&ibmock_fabric->spec, theirs));
}

static int map_file(int fd, enum ibmock_role role)
{
	bool alone = !flock(fd, LOCK_EX | LOCK_NB);
	struct stat status;
	void *mapped;
	int err;

	if (!alone && flock(fd, LOCK_SH | LOCK_NB))
		return ibmock_because(EAGAIN, "a process that is setting up %s does not go on",
				      ibmock_fabric_path);
	if (fstat(fd, &status))
		return ibmock_because_errno("cannot read %s/fabric", ibmock_fabric_path);
	errno = ibmock_file_reserve(fd, 0, sizeof(*ibmock_fabric));
	if (errno)
		return ibmock_because_errno("cannot allocate %s/fabric", ibmock_fabric_path);
	mapped = mmap(NULL, sizeof(*ibmock_fabric), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (mapped == MAP_FAILED)
		return ibmock_because_errno("cannot map %s/fabric", ibmock_fabric_path);
	madvise(mapped, sizeof(*ibmock_fabric), MADV_RANDOM);
	ibmock_fabric = mapped;
	mapped_inode = status.st_ino;

	err = alone ? take_over(role, !status.st_size) : 0;
	if (!err && flock(fd, LOCK_SH | LOCK_NB))
		err = ibmock_because(EAGAIN, "other processes keep setting up %s", ibmock_fabric_path);
	if (!err)
		err = check_format(ibmock_fabric);
	if (!err && role == IBMOCK_AS_MEMBER)
		err = check_devices();
	if (err || role == IBMOCK_AS_OBSERVER)
		flock(fd, LOCK_UN);
	if (err)
		ibmock_fabric_detach();
	return err;
}

int ibmock_fabric_attach(enum ibmock_role role)
{
	uint64_t start = now_ns();
	char path[300], user[200];
	unsigned int round = 0;
	int err = ibmock_dir_prepare(user);

	if (err)
		return err;
	snprintf(ibmock_fabric_path, sizeof(ibmock_fabric_path), "%.190s/%.63s", user, ibmock_config.fabric);
	snprintf(path, sizeof(path), "%s/fabric", ibmock_fabric_path);
	err = ibmock_dir_private(ibmock_fabric_path);
	if (err)
		return err;
	for (;; ibmock_backoff(&round)) {
		int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

		if (fd < 0)
			return ibmock_because_errno("cannot open %s", path);
		err = map_file(fd, role);
		close(fd);
		if (err == EAGAIN ? now_ns() - start > PATIENCE_NS
				  : (err != EPROTO && err != EEXIST) || now_ns() - start > SETTLING_NS)
			return err;
	}
}

bool ibmock_fabric_attached(void)
{
	struct stat status;
	char path[300];

	snprintf(path, sizeof(path), "%s/fabric", ibmock_fabric_path);
	return ibmock_fabric && !stat(path, &status) && status.st_ino == mapped_inode;
}

void ibmock_fabric_detach(void)
{
	if (ibmock_fabric)
		munmap(ibmock_fabric, sizeof(*ibmock_fabric));
	ibmock_fabric = NULL;
}

int ibmock_fabric_lock(void)
{
	struct timespec deadline;
	int err;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += PATIENCE_NS / NS_PER_S;
	err = pthread_mutex_timedlock(&ibmock_fabric->lock, &deadline);
	if (err == EOWNERDEAD)
		err = pthread_mutex_consistent(&ibmock_fabric->lock);
	return err ? ibmock_because(err, "a stopped process holds the lock of fabric '%s'",
				    ibmock_config.fabric)
		   : 0;
}

void ibmock_fabric_unlock(void)
{
	pthread_mutex_unlock(&ibmock_fabric->lock);
}
