// SPDX-License-Identifier: BSD-3-Clause
/*
 * FABRIC/sys and FABRIC/dev, with the kernel's names and formats. Making a file costs ten times as
 * much as reading one, so only what differs is written.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"
#include "fabric/device.h"
#include "fabric/netdev.h"
#include "fabric/profile.h"
#include "fabric/sysfs.h"
#include "trace/log.h"

#define DEVICE_DIR "sys/class/infiniband/%s"
#define VERBS_DIR "sys/class/infiniband_verbs"
#define VERBS_NAME "uverbs%u"
/* In a domain that no host has, so that it is never taken for a real function. */
#define PCI_DIR "devices/ibmock/fffe:%02x:00.0"
#define TEXT_SIZE (IBMOCK_DEVICE_LIST_SIZE + 64)

/* Where files go. After a failure nothing more is written, and err says why. */
struct pen {
	char path[PATH_MAX];
	size_t dir_length;
	int err;
};

PRINTF_LIKE(2) static void enter(struct pen *pen, const char *format, ...)
{
	size_t length = snprintf(pen->path, sizeof(pen->path), "%s/", ibmock_fabric_path);
	va_list args;

	va_start(args, format);
	pen->dir_length = length + vsnprintf(pen->path + length, sizeof(pen->path) - length, format, args);
	va_end(args);
}

static const char *aim(struct pen *pen, const char *name)
{
	snprintf(pen->path + pen->dir_length, sizeof(pen->path) - pen->dir_length, "/%s", name);
	return pen->path;
}

/* Makes the directories above path, if their absence is why a call has just failed. */
static bool made_parents(char *path)
{
	char *slash = strrchr(path, '/');
	bool made;

	if (errno != ENOENT || (size_t)(slash - path) <= strlen(ibmock_fabric_path))
		return false;
	*slash = '\0';
	made = !mkdir(path, 0755) || (made_parents(path) && !mkdir(path, 0755)) || errno == EEXIST;
	*slash = '/';
	return made;
}

static void fail(struct pen *pen)
{
	pen->err = ibmock_because_errno("cannot write %s", pen->path);
}

/* Files change in place, so a reader that keeps one open sees the change, as it does in sysfs. */
PRINTF_LIKE(3) static bool put(struct pen *pen, const char *name, const char *format, ...)
{
	UNCANCELLABLE;
	const int flags = O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW;
	char text[TEXT_SIZE], old[TEXT_SIZE];
	ssize_t length, old_length;
	va_list args;
	bool differs;
	int fd;

	if (pen->err)
		return false;
	va_start(args, format);
	length = vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	text[length++] = '\n';

	fd = open(aim(pen, name), flags, 0644);
	if (fd < 0 && made_parents(pen->path))
		fd = open(pen->path, flags, 0644);
	if (fd < 0) {
		fail(pen);
		return false;
	}
	old_length = read(fd, old, sizeof(old));
	differs = old_length != length || memcmp(old, text, length) != 0;
	errno = ENOSPC; /* what a short write means */
	if (differs &&
	    (pwrite(fd, text, length, 0) != length || (old_length > length && ftruncate(fd, length))))
		fail(pen);
	close(fd);
	return differs;
}

static void put_link(struct pen *pen, const char *name, const char *target)
{
	if (pen->err || !symlink(target, aim(pen, name)))
		return;
	if (!(made_parents(pen->path) && !symlink(target, pen->path)) && errno != EEXIST)
		fail(pen);
}

static void put_dir(struct pen *pen, const char *name)
{
	if (pen->err || !mkdir(aim(pen, name), 0755))
		return;
	if (!(made_parents(pen->path) && !mkdir(pen->path, 0755)) && errno != EEXIST)
		fail(pen);
}

/* A GUID or a GID: groups of two bytes. */
static void put_groups(struct pen *pen, const char *name, const void *bytes, size_t size)
{
	const uint8_t *byte = bytes;
	char text[48];

	for (size_t at = 0; at < size; at += 2)
		snprintf(text + at / 2 * 5, 6, ":%02x%02x", byte[at], byte[at + 1]);
	put(pen, name, "%s", text + 1);
}

/* An empty entry has no files, where the kernel has some that cannot be read. */
static void put_gid(struct pen *pen, const struct ibmock_gid *entry, int index, const char *netdev)
{
	char gid[32], type[32], ndev[32];

	snprintf(gid, sizeof(gid), "gids/%d", index);
	snprintf(type, sizeof(type), "gid_attrs/types/%d", index);
	snprintf(ndev, sizeof(ndev), "gid_attrs/ndevs/%d", index);
	if (ibmock_gid_empty(&entry->gid)) {
		if (!unlink(aim(pen, gid))) {
			unlink(aim(pen, type));
			unlink(aim(pen, ndev));
		}
		return;
	}
	put_groups(pen, gid, &entry->gid, sizeof(entry->gid));
	if (entry->type == IBV_GID_TYPE_IB)
		return;
	put(pen, type, entry->type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
	if (entry->ifindex)
		put(pen, ndev, "%s", netdev);
}

/* Another process may be writing an older state, so whoever writes last looks again. */
static void put_port_state(struct pen *pen, unsigned int index)
{
	const struct ibmock_device *device = &ibmock_fabric->devices[index];
	const struct ibv_port_attr *port = &ibmock_profiles[device->kind].port;
	uint32_t changes;

	enter(pen, DEVICE_DIR "/ports/1", device->name);
	do {
		changes = device->port.changes + device->gid_changes;
		bool active = ibmock_port_active(NULL, index);

		put(pen, "state", active ? "4: ACTIVE" : "1: DOWN");
		put(pen, "phys_state", active ? "5: LinkUp" : "3: Disabled");
		for (int gid = 0; gid < port->gid_tbl_len && gid < IBMOCK_MAX_GIDS; gid++)
			put_gid(pen, &device->gids[gid], gid, ibmock_netdev_name(index) ?: "lo");
	} while (changes != device->port.changes + device->gid_changes);
}

static void put_rate(struct pen *pen, const struct ibv_port_attr *port)
{
	/* Both by the number of the bit that is set in the attribute. */
	static const unsigned int widths[] = { 1, 4, 8, 12, 2 };
	static const struct {
		const char *name;
		unsigned int tenths; /* of a Gb/s, on one lane */
	} speeds[] = { { "SDR", 25 },  { "DDR", 50 },  { "QDR", 100 }, { "FDR10", 100 },
		       { "FDR", 140 }, { "EDR", 250 }, { "HDR", 500 }, { "NDR", 1000 } };
	unsigned int width = widths[__builtin_ctz(port->active_width | BIT(ARRAY_SIZE(widths) - 1))];
	unsigned int speed = __builtin_ctz(port->active_speed | BIT(ARRAY_SIZE(speeds) - 1));
	unsigned int tenths = width * speeds[speed].tenths;

	put(pen, "rate", "%u%s Gb/sec (%uX %s)", tenths / 10, tenths % 10 ? ".5" : "", width,
	    speeds[speed].name);
}

static void put_port(struct pen *pen, const struct ibmock_device *device)
{
	static const char *const link_layers[] = { [IBV_LINK_LAYER_UNSPECIFIED] = "Unknown",
						   [IBV_LINK_LAYER_INFINIBAND] = "InfiniBand",
						   [IBV_LINK_LAYER_ETHERNET] = "Ethernet" };
	const struct ibv_port_attr *port = &ibmock_profiles[device->kind].port;

	enter(pen, DEVICE_DIR "/ports/1", device->name);
	put(pen, "link_layer", "%s", link_layers[port->link_layer]);
	put(pen, "lid", "0x%x", device->lid);
	put(pen, "lid_mask_count", "%u", port->lmc);
	put(pen, "sm_lid", "0x%x", port->sm_lid);
	put(pen, "sm_sl", "%u", port->sm_sl);
	put(pen, "cap_mask", "0x%08x", port->port_cap_flags);
	put(pen, "pkeys/0", "0xffff");
	put_rate(pen, port);
}

/* What the "device" link leads to. Programs read the last part of where "driver" leads. */
static void put_function(struct pen *pen, unsigned int index)
{
	const struct ibmock_device_spec *spec = &ibmock_fabric->spec.spec[index];
	char name[32];

	enter(pen, "sys/" PCI_DIR, index);
	put_link(pen, "driver", "..");
	if (spec->kind == IBMOCK_EFA)
		return;
	snprintf(name, sizeof(name), "net/%s", ibmock_netdev_name(index) ?: "lo");
	put_dir(pen, name);
}

static void put_device(struct pen *pen, unsigned int index)
{
	const struct ibmock_device *device = &ibmock_fabric->devices[index];
	const struct ibmock_profile *profile = &ibmock_profiles[device->kind];
	char text[64];

	enter(pen, DEVICE_DIR, device->name);
	put(pen, "node_type", "%d: %s", profile->node_type,
	    profile->node_type == IBV_NODE_CA ? "CA" : "unspecified");
	put_groups(pen, "node_guid", &device->guid, sizeof(device->guid));
	put_link(pen, "sys_image_guid", "node_guid");
	put(pen, "fw_ver", "%s", profile->device.fw_ver);
	put(pen, "board_id", "ibmock-%s", ibmock_kind_name(device->kind));
	snprintf(text, sizeof(text), "../../../" PCI_DIR, index);
	put_link(pen, "device", text);
	put_function(pen, index);
	put_port(pen, device);
	put_port_state(pen, index);

	enter(pen, VERBS_DIR "/" VERBS_NAME, index);
	put(pen, "ibdev", "%s", device->name);

	/* Programs check only that the node is a character device which they may read and write. */
	enter(pen, "dev/infiniband");
	snprintf(text, sizeof(text), VERBS_NAME, index);
	put_link(pen, text, "/dev/null");
}

/* Removes a tree that was made for other devices, or by another version. */
static void clear_if_stale(struct pen *pen)
{
	char list[IBMOCK_DEVICE_LIST_SIZE];

	enter(pen, ".");
	if (!put(pen, "sys.version", "ibmock %s %s", PACKAGE_VERSION,
		 ibmock_device_list_text(&ibmock_fabric->spec, list)))
		return;
	if (!access(aim(pen, "sys"), F_OK))
		pen->err = ibmock_dir_remove(pen->path);
	if (!pen->err && !access(aim(pen, "dev"), F_OK))
		pen->err = ibmock_dir_remove(pen->path);
	if (pen->err)
		unlink(aim(pen, "sys.version"));
}

int ibmock_sysfs_build(void)
{
	struct pen pen = { .err = 0 };

	clear_if_stale(&pen);
	enter(&pen, VERBS_DIR);
	put(&pen, "abi_version", "6");
	enter(&pen, "dev/infiniband");
	put_link(&pen, "rdma_cm", "/dev/null");
	for (unsigned int index = 0; index < ibmock_fabric->spec.count; index++)
		put_device(&pen, index);
	return pen.err;
}

void ibmock_sysfs_update(unsigned int device)
{
	struct pen pen = { .err = 0 };

	put_port_state(&pen, device);
	if (pen.err)
		ibmock_warn("%s", ibmock_reason());
}

void ibmock_sysfs_put_counter(unsigned int device, const char *name, uint64_t value)
{
	struct pen pen = { .err = 0 };

	enter(&pen, DEVICE_DIR "/ports/1", ibmock_fabric->devices[device].name);
	put(&pen, name, "%llu", (unsigned long long)value);
	if (pen.err)
		ibmock_warn("%s", ibmock_reason());
}

/* A path too long for the field is given as the kernel's, which the library's hooks lead here. */
static void locate(char field[IBV_SYSFS_PATH_MAX], const struct pen *pen)
{
	size_t skipped = pen->dir_length < IBV_SYSFS_PATH_MAX ? 0 : strlen(ibmock_fabric_path);

	memcpy(field, pen->path + skipped, pen->dir_length - skipped + 1);
}

void ibmock_sysfs_locate(unsigned int device, struct ibv_device *ibv)
{
	struct pen pen;

	snprintf(ibv->dev_name, sizeof(ibv->dev_name), VERBS_NAME, device);
	enter(&pen, VERBS_DIR "/" VERBS_NAME, device);
	locate(ibv->dev_path, &pen);
	enter(&pen, DEVICE_DIR, ibmock_fabric->devices[device].name);
	locate(ibv->ibdev_path, &pen);
}
