// SPDX-License-Identifier: BSD-3-Clause
#include "hca/tables.h"

#include "hca/shared.h"

#define RC BIT(IBMOCK_RC)
#define UC BIT(IBMOCK_UC)
#define UD BIT(IBMOCK_UD)
#define SRD BIT(IBMOCK_SRD)

#define OP(wr, text, wc, class, types, ...)                     \
	[IBV_WR_##wr] = { .name = text,                         \
			  .opcode = IBV_WR_##wr,                \
			  .wc_opcode = IBV_WC_##wc,             \
			  .kind = IBMOCK_OP_##class,            \
			  .transports = (types),                \
			  .send_ops_flag = IBV_QP_EX_WITH_##wr, \
			  __VA_ARGS__ }
#define FETCHES(right) .local = IBV_ACCESS_LOCAL_WRITE, .remote = IBV_ACCESS_REMOTE_##right, .answered = true

const struct ibmock_op ibmock_ops[IBMOCK_OPS] = {
	OP(SEND, "send", SEND, SEND, RC | UC | UD | SRD, .receives = true),
	OP(SEND_WITH_IMM, "send with immediate", SEND, SEND, RC | UC | UD | SRD, .receives = true,
	   .wc_flags = IBV_WC_WITH_IMM),
	OP(SEND_WITH_INV, "send with invalidate", SEND, SEND, RC | UC, .receives = true,
	   .wc_flags = IBV_WC_WITH_INV),
	OP(RDMA_WRITE, "write", RDMA_WRITE, WRITE, RC | UC | SRD, .remote = IBV_ACCESS_REMOTE_WRITE),
	OP(RDMA_WRITE_WITH_IMM, "write with immediate", RDMA_WRITE, WRITE, RC | UC | SRD,
	   .remote = IBV_ACCESS_REMOTE_WRITE, .receives = true, .wc_flags = IBV_WC_WITH_IMM),
	OP(RDMA_READ, "read", RDMA_READ, READ, RC | SRD, FETCHES(READ)),
	OP(ATOMIC_CMP_AND_SWP, "compare-and-swap", COMP_SWAP, ATOMIC, RC, FETCHES(ATOMIC)),
	OP(ATOMIC_FETCH_AND_ADD, "fetch-and-add", FETCH_ADD, ATOMIC, RC, FETCHES(ATOMIC)),
	OP(LOCAL_INV, "local invalidate", LOCAL_INV, LOCAL, RC | UC),
	OP(BIND_MW, "bind", BIND_MW, LOCAL, RC | UC),
};

#define NAK_INVALID_REQUEST 0x61
#define NAK_ACCESS 0x62
#define NAK_OPERATION 0x63
#define NONE IBMOCK_NO_EVENT

/* InfiniBand specification, 9.9.2 and 9.9.3. Where a receive reports the error there is no event. */
#define CLASS(id, text, sent, received, ...) \
	[IBMOCK_##id] = { text, IBV_WC_##sent, IBV_WC_##received, __VA_ARGS__ }

const struct ibmock_error_class ibmock_errors[IBMOCK_ERROR_CLASSES] = {
	CLASS(OK, "success", SUCCESS, SUCCESS, NONE, 0, 0, 0),
	CLASS(ERR_FLUSH, "flush", WR_FLUSH_ERR, WR_FLUSH_ERR, NONE, 0, 0, 1),
	CLASS(ERR_LOCAL_LENGTH, "local length error", LOC_LEN_ERR, SUCCESS, NONE, 0, 0, 6),
	CLASS(ERR_LOCAL_PROTECTION, "local protection error", LOC_PROT_ERR, SUCCESS, NONE, 0, 0, 5),
	CLASS(ERR_LOCAL_OPERATION, "local operation error", LOC_QP_OP_ERR, SUCCESS, NONE, 0, 0, 2),
	CLASS(ERR_BIND, "bind error", MW_BIND_ERR, SUCCESS, NONE, 0, 0, 2),
	CLASS(ERR_RETRIES, "retries exceeded", RETRY_EXC_ERR, SUCCESS, NONE, 0, 0, 13),
	CLASS(ERR_RNR_RETRIES, "RNR retries exceeded", RNR_RETRY_EXC_ERR, SUCCESS, NONE, 0, 0, 10),
	CLASS(ERR_INJECTED, "injected error", GENERAL_ERR, SUCCESS, NONE, 0, 0, 2),
	CLASS(ERR_INVALID_REQUEST, "operation that the QP does not allow", REM_INV_REQ_ERR, SUCCESS,
	      IBV_EVENT_QP_REQ_ERR, RC, NAK_INVALID_REQUEST, 12),
	CLASS(ERR_MALFORMED, "malformed request", REM_INV_REQ_ERR, SUCCESS, IBV_EVENT_QP_ACCESS_ERR, RC,
	      NAK_INVALID_REQUEST, 11),
	CLASS(ERR_REMOTE_ACCESS, "access violation", REM_ACCESS_ERR, SUCCESS, IBV_EVENT_QP_ACCESS_ERR, RC,
	      NAK_ACCESS, 7),
	CLASS(ERR_REMOTE_OPERATION, "operation that could not be carried out", REM_OP_ERR, SUCCESS,
	      IBV_EVENT_QP_FATAL, RC, NAK_OPERATION, 12),
	CLASS(ERR_RECV_LENGTH, "message longer than the receive", REM_INV_REQ_ERR, LOC_LEN_ERR, NONE,
	      RC | UC | UD, NAK_INVALID_REQUEST, 11),
	CLASS(ERR_RECV_PROTECTION, "receive that its lkey does not allow", REM_OP_ERR, LOC_PROT_ERR, NONE,
	      RC | UC | UD, NAK_OPERATION, 12),
	CLASS(ERR_RECV_ACCESS, "key that cannot be invalidated", REM_ACCESS_ERR, LOC_ACCESS_ERR, NONE,
	      RC | UC, NAK_ACCESS, 7),
	CLASS(ERR_UNRESPONSIVE, "unresponsive peer", RESP_TIMEOUT_ERR, SUCCESS, NONE, 0, 0, 13),
	CLASS(ERR_NO_DESTINATION, "no such QP", REM_INV_RD_REQ_ERR, SUCCESS, NONE, 0, 0, 9),
};

const char *ibmock_status_name(enum ibv_wc_status status)
{
#define NAME(name) [IBV_WC_##name] = #name
	static const char *const names[] = {
		NAME(SUCCESS),		 NAME(LOC_LEN_ERR),
		NAME(LOC_QP_OP_ERR),	 NAME(LOC_EEC_OP_ERR),
		NAME(LOC_PROT_ERR),	 NAME(WR_FLUSH_ERR),
		NAME(MW_BIND_ERR),	 NAME(BAD_RESP_ERR),
		NAME(LOC_ACCESS_ERR),	 NAME(REM_INV_REQ_ERR),
		NAME(REM_ACCESS_ERR),	 NAME(REM_OP_ERR),
		NAME(RETRY_EXC_ERR),	 NAME(RNR_RETRY_EXC_ERR),
		NAME(LOC_RDD_VIOL_ERR),	 NAME(REM_INV_RD_REQ_ERR),
		NAME(REM_ABORT_ERR),	 NAME(INV_EECN_ERR),
		NAME(INV_EEC_STATE_ERR), NAME(FATAL_ERR),
		NAME(RESP_TIMEOUT_ERR),	 NAME(GENERAL_ERR),
	};
#undef NAME

	return status < ARRAY_SIZE(names) ? names[status] : "UNKNOWN";
}

const char *ibmock_state_name(enum ibv_qp_state state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return state < ARRAY_SIZE(names) ? names[state] : "UNKNOWN";
}

const char *const ibmock_wait_texts[] = {
#define WAIT(constant, text) text,
	IBMOCK_WAITS(WAIT)
#undef WAIT
};
