// SPDX-License-Identifier: BSD-3-Clause
/* Joining by IP address: gives the group's GID and LID, to which librdmacm then attaches the QP. */
#include <stdlib.h>
#include <string.h>

#include "cm/id.h"

#define MULTICAST_QPN 0xffffff
#define FIRST_MLID 0xc000
#define MLIDS 0x3fff
/* The first four bytes of an MGID: transient and link-local, then what kind of address follows. */
#define MGID_IPV4 0xff12401b
#define MGID_IPV6 0xff12601b
#define MGID_ASSIGNED 0xff12a01b
#define MGID_SCOPE 0x000f0000

static struct list groups = LIST_INIT(groups);
static uint32_t last_handle;

/* RFC 4391's mapping. The UDP port space has a signature, which keeps it apart from IPoIB's groups. */
static struct in6_addr infiniband_mgid(const struct ibmock_cm_id *id, struct in6_addr ip, uint32_t handle)
{
	bool ipv4 = IN6_IS_ADDR_V4MAPPED(&ip);

	if ((ntohl(ip.s6_addr32[0]) | MGID_SCOPE) == (MGID_ASSIGNED | MGID_SCOPE))
		return ip;
	/* The wildcard asks the subnet manager for a new group. */
	if (ibmock_ip_any(&ip))
		return (struct in6_addr){ .s6_addr32 = { htonl(MGID_ASSIGNED), htonl(0xfe800000),
							 htonl(ibmock_home->id), htonl(handle) } };
	if (ipv4) {
		ip.s6_addr16[5] = 0;
		ip.s6_addr[12] &= 0x0f;
	}
	ip.s6_addr32[0] = htonl(ipv4 ? MGID_IPV4 : MGID_IPV6);
	ip.s6_addr16[2] = 0xffff;
	if (id->terms.space == RDMA_PS_UDP)
		ip.s6_addr[7] = 1;
	return ip;
}

static void describe(const struct ibmock_cm_group *group, struct rdma_ucm_ud_param *param)
{
	const struct ibmock_cm_id *id = group->id;
	bool infiniband = ibmock_fabric->devices[id->local.device].kind == IBMOCK_IB;
	struct in6_addr mgid = infiniband ? infiniband_mgid(id, group->ip, group->handle) : group->ip;
	union ibv_gid gid;

	memcpy(&gid, &mgid, sizeof(gid));
	param->ah_attr =
		ibmock_id_way(id, &gid, infiniband ? FIRST_MLID + ntohl(mgid.s6_addr32[3]) % MLIDS : 0);
	param->qp_num = MULTICAST_QPN;
	param->qkey = ibmock_id_qkey(id);
}

static int check(const struct ibmock_cm_id *id, const struct ibmock_cm_end *end)
{
	if (id->local.device == IBMOCK_NO_DEVICE || !ibmock_id_datagram(id))
		return ibmock_because(EINVAL, "it takes a UD id that is bound to a device");
	if (ibmock_fabric->devices[id->local.device].kind == IBMOCK_ROCE && !ibmock_ip_multicast(&end->ip))
		return ibmock_because(EINVAL, "%s is not a multicast address", ibmock_end_text(end).text);
	return ibmock_id_expect(id, IN_STATE(BOUND) | IN_STATE(ADDRESSED));
}

int ibmock_id_join(struct ibmock_cm_id *id, const struct rdma_ucm_join_ip_mcast *command, uint32_t *handle)
{
	struct ibmock_cm_group *group;
	struct ibmock_cm_event *event;
	struct ibmock_cm_end end;
	bool up;
	int err = ibmock_end_import(&end, &command->addr) ?: check(id, &end);

	if (err)
		return err;
	group = calloc(1, sizeof(*group));
	if (!group)
		return ibmock_because(ENOMEM, "out of memory");
	group->id = id;
	group->ip = end.ip;
	group->handle = *handle = ++last_handle;
	list_append(&groups, &group->link);
	list_append(&id->groups, &group->sibling);

	ibmock_info("joining the group %s", ibmock_end_text(&end).text);
	up = ibmock_port_active(ibmock_home, id->local.device);
	event = ibmock_id_raise(id, up ? IBMOCK_CM_MULTICAST_JOIN : IBMOCK_CM_MULTICAST_ERROR,
				up ? 0 : -ENETDOWN);
	if (event) {
		event->group = group;
		event->body.uid = command->uid;
		event->body.id = group->handle;
		describe(group, &event->body.param.ud);
	}
	return 0;
}

struct ibmock_cm_group *ibmock_cm_group_find(uint32_t handle)
{
	list_for_each(group, &groups, struct ibmock_cm_group, link)
		if (group->handle == handle)
			return group;
	return NULL;
}

void ibmock_cm_group_leave(struct ibmock_cm_group *group)
{
	list_for_each(event, &group->id->events, struct ibmock_cm_event, sibling)
		if (event->group == group)
			ibmock_cm_event_free(event);
	list_remove(&group->link);
	list_remove(&group->sibling);
	free(group);
}
