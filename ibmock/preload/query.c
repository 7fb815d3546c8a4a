// SPDX-License-Identifier: BSD-3-Clause
/* What a device and its port say about themselves. */
#include <string.h>

#include "preload/entry.h"

#define PHYS_DISABLED 3
#define CLOCK_KHZ 1000000 /* timestamps count nanoseconds */
#define SPEED_IN_100_MBITS 1000

enum sysfs_gid_type {
	SYSFS_GID_V1,
	SYSFS_GID_V2
};

static const struct ibmock_hca *hca_of(struct ibv_context *context)
{
	return to_context(context)->hca;
}

/* Programs probe ports and table entries until they are refused. */
static int check(const char *call, struct ibv_context *context, uint32_t port, int64_t index, int entries)
{
	int err = ibmock_exit(ibmock_enter(call, context));

	if (!err && (port != 1 || index < 0 || index >= entries))
		err = errno = ibmock_decline(EINVAL, "%s: there is no port %u, or no entry %ld in it", call,
					     port, index);
	return err;
}

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	const struct ibmock_hca *hca = hca_of(context);
	struct ibv_device_attr_ex known = { .orig_attr = hca->profile->device,
					    .completion_timestamp_mask = UINT64_MAX,
					    .hca_core_clock = CLOCK_KHZ,
					    .phys_port_cnt_ex = 1,
					    .device_cap_flags_ex = hca->profile->device.device_cap_flags };
	int err = input && input->comp_mask ? EINVAL : check("ibv_query_device", context, 1, 0, 1);

	known.orig_attr.node_guid = known.orig_attr.sys_image_guid = hca->shared->guid;
	known.orig_attr.max_pkeys = hca->profile->port.pkey_tbl_len;
	if (!err)
		ibmock_give(attr, size, &known, sizeof(known));
	return err;
}

IBMOCK_EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	return query_device_ex(context, NULL, (struct ibv_device_attr_ex *)attr, sizeof(*attr));
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size)
{
	const struct ibmock_hca *hca = hca_of(context);
	struct ibv_port_attr known = hca->profile->port;
	int err = check("ibv_query_port", context, port, 0, 1);

	if (err)
		return err;
	known.lid = hca->shared->lid;
	if (hca->profile->device.device_cap_flags & IBV_DEVICE_BAD_PKEY_CNTR) {
		known.bad_pkey_cntr = load_relaxed(&hca->shared->pkey_violations);
		known.qkey_viol_cntr = load_relaxed(&hca->shared->qkey_violations);
	}
	known.active_mtu = load_relaxed(&hca->shared->mtu);
	if (!ibmock_port_active(ibmock_home, hca->index)) {
		known.state = IBV_PORT_DOWN;
		known.phys_state = PHYS_DISABLED;
	}
	ibmock_give(attr, size, &known, sizeof(known));
	return 0;
}

IBMOCK_EXPORT int(ibv_query_port)(struct ibv_context *context, uint8_t port,
				  struct _compat_ibv_port_attr *attr)
{
	return query_port(context, port, (struct ibv_port_attr *)attr,
			  offsetof(struct ibv_port_attr, port_cap_flags2));
}

IBMOCK_ENTRY(int, ibv_query_port_speed, (struct ibv_context * context, uint32_t port, uint64_t *speed))
{
	int err = check("ibv_query_port", context, port, 0, 1);

	if (!err)
		*speed = SPEED_IN_100_MBITS;
	return err;
}

static int query_gid(struct ibv_context *context, uint32_t port, int64_t index, struct ibv_gid_entry *entry)
{
	const struct ibmock_hca *hca = hca_of(context);
	int err = check("ibv_query_gid", context, port, index, hca->profile->port.gid_tbl_len);

	if (!err)
		*entry = (struct ibv_gid_entry){ hca->shared->gids[index].gid, index, port,
						 hca->shared->gids[index].type,
						 hca->shared->gids[index].ifindex };
	return err;
}

IBMOCK_EXPORT int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	struct ibv_gid_entry entry;

	if (query_gid(context, port, index, &entry))
		return -1;
	*gid = entry.gid;
	return 0;
}

IBMOCK_ENTRY(int, ibv_query_gid_type,
	     (struct ibv_context * context, uint8_t port, unsigned int index, enum sysfs_gid_type *type))
{
	struct ibv_gid_entry entry;

	if (query_gid(context, port, index, &entry))
		return -1;
	*type = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? SYSFS_GID_V2 : SYSFS_GID_V1;
	return 0;
}

IBMOCK_EXPORT int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
				    struct ibv_gid_entry *entry, uint32_t flags, size_t size)
{
	struct ibv_gid_entry known;
	int err = flags || size < sizeof(known) ? EINVAL : query_gid(context, port, index, &known);

	if (!err && ibmock_gid_empty(&known.gid))
		err = ENODATA;
	if (!err)
		ibmock_give(entry, size, &known, sizeof(known));
	return err;
}

IBMOCK_EXPORT ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
					   size_t most, uint32_t flags, size_t size)
{
	size_t count = 0;

	for (int index = 0; index < hca_of(context)->profile->port.gid_tbl_len; index++) {
		struct ibv_gid_entry entry;
		int err = size < sizeof(entry)
				  ? EINVAL
				  : _ibv_query_gid_ex(context, 1, index, &entry, flags, sizeof(entry));

		if (err == ENODATA)
			continue;
		if (err || count == most)
			return err ? -err : -EINVAL;
		ibmock_give((char *)entries + count++ * size, size, &entry, sizeof(entry));
	}
	return (ssize_t)count;
}

IBMOCK_EXPORT int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	if (check(__func__, context, port, index, hca_of(context)->profile->port.pkey_tbl_len))
		return -1;
	*pkey = htobe16(ibmock_pkeys[index]);
	return 0;
}

IBMOCK_EXPORT int ibv_get_pkey_index(struct ibv_context *context, uint8_t port, __be16 pkey)
{
	__be16 found;

	for (int index = 0; !ibv_query_pkey(context, port, index, &found); index++)
		if (found == pkey)
			return index;
	return -1;
}

static int query_rt_values(UNUSED struct ibv_context *context, struct ibv_values_ex *values)
{
	if (values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK)
		return ibmock_refuse(EINVAL, "ibv_query_rt_values_ex: unknown comp_mask %#x",
				     values->comp_mask);
	values->raw_clock = (struct timespec){ .tv_nsec = (long)now_ns() };
	return 0;
}

void ibmock_query_ops(struct verbs_context *verbs)
{
	verbs->query_port = query_port;
	verbs->query_device_ex = query_device_ex;
	verbs->query_rt_values = query_rt_values;
	verbs->context.ops._compat_query_device = ibv_query_device;
	verbs->context.ops._compat_query_port = ibv_query_port;
}
