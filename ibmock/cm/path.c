// SPDX-License-Identifier: BSD-3-Clause
/* What an id tells librdmacm about its path, and the attributes that a QP needs to use it. */
#include <string.h>

#include "cm/id.h"

#define DEFAULT_PKEY 0xffff
#define UDP_QKEY 0x01234567
#define IPOIB_QKEY 0x0b1b
#define SELECT_EXACTLY 2
#define ROCE_HOP_LIMIT 64
/* One more than the packet lifetimes that OpenSM and Linux's RoCE assume. */
#define IB_TIMEOUT 19
#define ROCE_TIMEOUT 17

#define HAS_PEER (IN_STATE(REQ_RECEIVED) | IN_STATE(REP_SENT) | IN_STATE(REP_RECEIVED) | IN_STATE(CONNECTED))

static const struct ibmock_device *device_of(const struct ibmock_cm_end *end)
{
	return &ibmock_fabric->devices[end->device];
}

static bool on_roce(const struct ibmock_cm_id *id)
{
	return device_of(&id->local)->kind == IBMOCK_ROCE;
}

static enum ibv_mtu path_mtu(const struct ibmock_cm_id *id)
{
	return min_u64(device_of(&id->local)->mtu, device_of(&id->remote)->mtu);
}

uint8_t ibmock_id_timeout(const struct ibmock_cm_id *id)
{
	if (!on_roce(id))
		return IB_TIMEOUT;
	return id->ack_timeout > 0 ? id->ack_timeout : ROCE_TIMEOUT;
}

uint32_t ibmock_id_qkey(const struct ibmock_cm_id *id)
{
	return id->terms.space == RDMA_PS_IPOIB ? IPOIB_QKEY : UDP_QKEY;
}

struct ib_uverbs_ah_attr ibmock_id_way(const struct ibmock_cm_id *id, const union ibv_gid *gid, uint16_t lid)
{
	struct ib_uverbs_ah_attr way = { .dlid = lid, .port_num = 1 };

	if (!gid)
		return way;
	way.is_global = true;
	memcpy(way.grh.dgid, gid, sizeof(*gid));
	/* If the address has gone, -1 becomes an index that the verbs refuse. */
	way.grh.sgid_index = ibmock_gid_index(id->local.device, &id->local.gid);
	if (on_roce(id)) {
		way.grh.hop_limit = ROCE_HOP_LIMIT;
		way.grh.traffic_class = id->terms.tos;
	}
	return way;
}

struct ib_uverbs_ah_attr ibmock_id_way_to_peer(const struct ibmock_cm_id *id)
{
	return ibmock_id_way(id, on_roce(id) ? &id->remote.gid : NULL, device_of(&id->remote)->lid);
}

static void describe_path(const struct ibmock_cm_id *id, struct ib_user_path_rec *path)
{
	struct ib_uverbs_ah_attr way = ibmock_id_way_to_peer(id);

	path->dlid = htons(way.dlid);
	path->slid = htons(device_of(&id->local)->lid);
	path->hop_limit = way.grh.hop_limit;
	path->traffic_class = way.grh.traffic_class;
	path->reversible = path->numb_path = 1;
	path->mtu_selector = path->rate_selector = path->packet_life_time_selector = SELECT_EXACTLY;
	path->mtu = path_mtu(id);
	path->rate = IBV_RATE_100_GBPS;
	path->packet_life_time = id->terms.timeout - 1;
}

void ibmock_id_query(const struct ibmock_cm_id *id, struct rdma_ucm_query_route_resp *route)
{
	struct ib_user_path_rec *path = &route->ib_route[0];

	ibmock_end_export(&id->local, &route->src_addr);
	ibmock_end_export(&id->remote, &route->dst_addr);
	route->ibdev_index = UINT32_MAX;
	if (id->local.device == IBMOCK_NO_DEVICE)
		return;
	route->node_guid = device_of(&id->local)->guid;
	route->port_num = 1;
	memcpy(path->sgid, &id->local.gid, sizeof(path->sgid));
	memcpy(path->dgid, &id->remote.gid, sizeof(path->dgid));
	path->pkey = htons(DEFAULT_PKEY);
	route->num_paths = id->state >= IBMOCK_ID_ROUTED;
	if (route->num_paths)
		describe_path(id, path);
}

static void for_init(const struct ibmock_cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	if (ibmock_id_datagram(id)) {
		attr->qp_attr_mask |= IBV_QP_QKEY;
		attr->qkey = ibmock_id_qkey(id);
		return;
	}
	attr->qp_attr_mask |= IBV_QP_ACCESS_FLAGS;
	if (id->state > IBMOCK_ID_ROUTED)
		attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	if (id->responder_resources)
		attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
}

/* min_rnr_timer stays 0, which is 655 ms, as Linux leaves it. */
static void for_rtr(const struct ibmock_cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	attr->ah_attr = ibmock_id_way_to_peer(id);
	attr->path_mtu = path_mtu(id);
	attr->dest_qp_num = id->remote_qpn;
	attr->rq_psn = id->psn;
	if (id->terms.qp_type != IBV_QPT_RC)
		return;
	attr->qp_attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	attr->max_dest_rd_atomic = id->responder_resources;
}

static void for_rts(const struct ibmock_cm_id *id, struct ib_uverbs_qp_attr *attr)
{
	attr->qp_attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN;
	attr->sq_psn = id->remote_psn;
	if (id->terms.qp_type != IBV_QPT_RC)
		return;
	attr->qp_attr_mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	attr->timeout = id->ack_timeout < 0 ? id->terms.timeout : id->ack_timeout;
	attr->retry_cnt = id->retry_count;
	attr->rnr_retry = id->rnr_retry_count;
	attr->max_rd_atomic = id->initiator_depth;
}

int ibmock_id_qp_attributes(const struct ibmock_cm_id *id, uint32_t state, struct ib_uverbs_qp_attr *attr)
{
	int err;

	if (id->local.device == IBMOCK_NO_DEVICE)
		return ibmock_because(EINVAL, "the id has no device");
	attr->qp_state = state;
	attr->port_num = 1;
	/* Without a connection, the kernel answers any state with the attributes of INIT. */
	if (ibmock_id_datagram(id) || id->state <= IBMOCK_ID_ROUTED) {
		for_init(id, attr);
		return 0;
	}
	err = ibmock_id_expect(id, HAS_PEER | (state == IBV_QPS_INIT ? IN_STATE(REQ_SENT) : 0));
	if (err)
		return err;
	if (state == IBV_QPS_INIT)
		for_init(id, attr);
	else if (state == IBV_QPS_RTR)
		for_rtr(id, attr);
	else if (state == IBV_QPS_RTS)
		for_rts(id, attr);
	else
		return ibmock_because(EINVAL, "QP state %u is not INIT, RTR or RTS", state);
	return 0;
}
