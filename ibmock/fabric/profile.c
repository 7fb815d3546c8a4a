// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/profile.h"

#include "fabric/device.h"

#define GIB (1U << 30)
#define PHYS_LINK_UP 5
#define WIDTH_4X 2
#define SPEED_EDR 32

#define COMMON_DEVICE                                                                                  \
	.fw_ver = PACKAGE_VERSION, .max_mr_size = 1ULL << 46, .page_size_cap = ~0xfffULL, .hw_ver = 1, \
	.max_qp = 32768, .max_cq = 32768, .max_mr = 1 << 19, .max_pd = 32768, .max_ah = 1 << 20,       \
	.phys_port_cnt = 1, .local_ca_ack_delay = 15

/* No vendor's identity, so that programs keep to plain verbs. */
#define CONNECTED_DEVICE                                                                                     \
	{                                                                                                    \
		COMMON_DEVICE,                                                                               \
			.vendor_id = 0xffffff, .max_qp_wr = 32768, .max_sge = IBMOCK_MAX_SGE,                \
			.max_sge_rd = IBMOCK_MAX_SGE, .max_cqe = (1 << 20) - 1,                              \
			.max_qp_rd_atom = IBMOCK_MAX_RD_ATOMIC, .max_qp_init_rd_atom = IBMOCK_MAX_RD_ATOMIC, \
			.max_res_rd_atom = IBMOCK_MAX_RD_ATOMIC * 32768, .atomic_cap = IBV_ATOMIC_HCA,       \
			.max_mw = 1 << 18, .max_mcast_grp = IBMOCK_MAX_GROUPS,                               \
			.max_mcast_qp_attach = IBMOCK_MAX_GROUP_SIZE,                                        \
			.max_total_mcast_qp_attach = IBMOCK_MAX_GROUPS * IBMOCK_MAX_GROUP_SIZE,              \
			.max_srq = 4096, .max_srq_wr = 32768, .max_srq_sge = IBMOCK_MAX_SGE,                 \
			.device_cap_flags = IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT |    \
					    IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |          \
					    IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR |            \
					    IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW |                  \
					    IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW_TYPE_2B    \
	}

#define COMMON_PORT                                                                    \
	.state = IBV_PORT_ACTIVE, .phys_state = PHYS_LINK_UP, .max_mtu = IBV_MTU_4096, \
	.active_mtu = IBV_MTU_4096, .max_vl_num = 1, .active_width = WIDTH_4X, .active_speed = SPEED_EDR

#define CONNECTED_LIMITS                                                                                \
	.device = CONNECTED_DEVICE, .node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB,       \
	.transports = BIT(IBMOCK_RC) | BIT(IBMOCK_UC) | BIT(IBMOCK_UD),                                 \
	.send_flags = IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED | IBV_SEND_INLINE,        \
	.max_inline = 1024, .max_recv_sge = IBMOCK_MAX_SGE, .max_send_size = GIB, .max_rdma_size = GIB, \
	.qpn_limit = IBMOCK_MAX_QPNS

const struct ibmock_profile ibmock_profiles[] = {
	[IBMOCK_IB] = {
		CONNECTED_LIMITS,
		.port = { COMMON_PORT, .pkey_tbl_len = 3, .gid_tbl_len = 8, .max_msg_sz = GIB, .sm_lid = 1, .subnet_timeout = 18,
			  .port_cap_flags = IBV_PORT_CM_SUP, .link_layer = IBV_LINK_LAYER_INFINIBAND },
	},
	[IBMOCK_ROCE] = {
		CONNECTED_LIMITS,
		.port = { COMMON_PORT, .pkey_tbl_len = 1, .gid_tbl_len = IBMOCK_MAX_GIDS, .max_msg_sz = GIB,
			  .port_cap_flags = IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS,
			  .link_layer = IBV_LINK_LAYER_ETHERNET, .flags = IBV_QPF_GRH_REQUIRED },
	},
	[IBMOCK_EFA] = {
		.device = { COMMON_DEVICE, .vendor_id = 0x1d0f, .vendor_part_id = 0xefa1, .max_qp_wr = 4096,
			    .max_sge = 2, .max_sge_rd = 1, .max_cqe = 32768, .atomic_cap = IBV_ATOMIC_NONE },
		.port = { COMMON_PORT, .pkey_tbl_len = 1, .gid_tbl_len = 1, .max_msg_sz = 8928, .lmc = 1,
			  .link_layer = IBV_LINK_LAYER_UNSPECIFIED },
		.node_type = IBV_NODE_UNSPECIFIED,
		.transport_type = IBV_TRANSPORT_UNSPECIFIED,
		.transports = BIT(IBMOCK_UD) | BIT(IBMOCK_SRD),
		.send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
		.max_inline = 32,
		.max_recv_sge = 3,
		.max_send_size = 8928,
		.max_rdma_size = GIB,
		.qpn_limit = 65536,
		.signals_all = true,
	},
};

const uint16_t ibmock_pkeys[] = { 0xffff, 0x7fff, 0x8001 };

const char *const ibmock_transport_names[IBMOCK_TRANSPORTS] = { "RC", "UC", "UD", "SRD" };
