// SPDX-License-Identifier: BSD-3-Clause
/* Multicast groups, as one table of attachments. Senders read it without the lock. */
#include <errno.h>
#include <string.h>

#include "fabric/device.h"
#include "trace/log.h"

#define each_attachment(at)                                                \
	for (struct ibmock_attachment * (at) = ibmock_fabric->attachments; \
	     (at) < ibmock_fabric->attachments + load_relaxed(&ibmock_fabric->attachment_top); (at)++)

/* Only InfiniBand has LIDs. */
static bool in_group(const struct ibmock_attachment *at, const union ibv_gid *gid, uint16_t lid)
{
	return !memcmp(&at->gid, gid, sizeof(*gid)) &&
	       (at->lid == lid || ibmock_fabric->devices[at->device].kind != IBMOCK_IB);
}

static int check_room(const struct ibmock_endpoint *endpoint, const union ibv_gid *gid, uint16_t lid)
{
	const struct ibmock_attachment *groups[IBMOCK_MAX_GROUPS];
	unsigned int count = 0, size = 0;

	each_attachment(at) {
		unsigned int known = 0;

		if (!load_relaxed(&at->qpn) || at->device != endpoint->device)
			continue;
		if (in_group(at, gid, lid) && load_relaxed(&at->qpn) == endpoint->qpn)
			return EEXIST;
		size += in_group(at, gid, lid);
		while (known < count && !in_group(at, &groups[known]->gid, groups[known]->lid))
			known++;
		if (known == count && count < IBMOCK_MAX_GROUPS)
			groups[count++] = at;
	}
	if (size >= IBMOCK_MAX_GROUP_SIZE)
		return ibmock_because(ENOMEM, "the group has max_mcast_qp_attach (%u) QPs",
				      IBMOCK_MAX_GROUP_SIZE);
	if (!size && count == IBMOCK_MAX_GROUPS)
		return ibmock_because(ENOMEM, "the device has max_mcast_grp (%u) groups", IBMOCK_MAX_GROUPS);
	return 0;
}

static int add(const struct ibmock_endpoint *endpoint, const union ibv_gid *gid, uint16_t lid)
{
	for (uint32_t place = 0; place < IBMOCK_MAX_ATTACHMENTS; place++) {
		struct ibmock_attachment *at = &ibmock_fabric->attachments[place];

		if (load_acquire(&at->qpn))
			continue;
		at->device = endpoint->device;
		at->lid = lid;
		at->gid = *gid;
		raise_to(&ibmock_fabric->attachment_top, place + 1);
		store_release(&at->qpn, endpoint->qpn);
		return 0;
	}
	return ibmock_because(ENOMEM, "the fabric has its %u multicast attachments", IBMOCK_MAX_ATTACHMENTS);
}

int ibmock_group_attach(const struct ibmock_endpoint *endpoint, const union ibv_gid *gid, uint16_t lid)
{
	int err;

	ibmock_members_reclaim();
	err = ibmock_fabric_lock();
	if (err)
		return err;
	err = check_room(endpoint, gid, lid);
	if (!err)
		err = add(endpoint, gid, lid);
	ibmock_fabric_unlock();
	return err == EEXIST ? 0 : err;
}

int ibmock_group_detach(uint32_t qpn, const union ibv_gid *gid, uint16_t lid)
{
	each_attachment(at) {
		if (load_acquire(&at->qpn) == qpn && in_group(at, gid, lid)) {
			store_release(&at->qpn, 0);
			return 0;
		}
	}
	return ibmock_because(EINVAL, "QP %u is not attached to that group", qpn);
}

bool ibmock_groups_hold(uint32_t qpn)
{
	each_attachment(at)
		if (load_relaxed(&at->qpn) == qpn)
			return true;
	return false;
}

void ibmock_groups_leave(uint32_t qpn)
{
	each_attachment(at)
		if (load_relaxed(&at->qpn) == qpn)
			store_release(&at->qpn, 0);
}

uint32_t ibmock_group_member(uint32_t place, unsigned int from, const struct ibv_ah_attr *address,
			     int *device)
{
	const struct ibmock_attachment *at = &ibmock_fabric->attachments[place];
	uint32_t qpn = load_acquire(&at->qpn);

	if (!qpn || !in_group(at, &address->grh.dgid, address->dlid) ||
	    ibmock_fabric->devices[at->device].kind != ibmock_fabric->devices[from].kind)
		return 0;
	*device = at->device;
	return qpn;
}
