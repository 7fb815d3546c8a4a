/* SPDX-License-Identifier: BSD-3-Clause */
/* Making completions, inline for the sake of short messages. */
#ifndef IBMOCK_HCA_COMPLETE_H
#define IBMOCK_HCA_COMPLETE_H

#include "hca/qp.h"

/* The first entry of a receive, if that alone can take a message of this length; else NULL. */
HOT char *ibmock_receive_room(struct ibmock_key_memo *memo, const struct ibmock_home *home, uint32_t pd,
			      const struct ibv_sge *sge, uint32_t count, uint32_t length)
{
	if (unlikely(!count || length > sge->length))
		return NULL;
	return ibmock_key_recall(memo, home, sge, length, pd, IBV_ACCESS_LOCAL_WRITE);
}

/* These fill in an entry for ibmock_cq_commit(), and need the CQ's lock. */
HOT struct ibmock_cqe *ibmock_receive_cqe(struct ibmock_qp *qp, uint32_t id,
					  const struct ibmock_arrival *arrival)
{
	struct ibmock_rq *rq = qp->rq;
	struct ibmock_recv *recv = ibmock_recv_at(rq, id);
	struct ibmock_cqe *cqe = ibmock_cq_begin(qp->recv_cq);

	cqe->wc = (struct ibv_wc){
		.wr_id = recv->wr_id,
		.opcode = arrival->flags & IBMOCK_SLOT_WRITE ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
		.byte_len = arrival->length,
		.imm_data = arrival->imm,
		.qp_num = qp->ibv.qp_num,
		.src_qp = arrival->src_qp,
		.wc_flags = arrival->wc_flags,
		.slid = arrival->slid,
		.sl = arrival->sl,
	};
	cqe->qp = qp;
	cqe->time_ns = 0;
	cqe->recv = recv;
	cqe->frees = 1;
	cqe->polled = rq->is_srq ? &qp->recv_cq->unwatched : &rq->shared->completed;
	cqe->receive = true;
	cqe->solicited = arrival->flags & IBMOCK_SLOT_SOLICITED;
	store_relaxed(&recv->state, IBMOCK_RECV_DONE);
	if (!rq->is_srq)
		rq->oldest = id + 1 == rq->max_wr ? 0 : id + 1;
	return cqe;
}

/* It frees the entries of the unsignaled requests before it too. */
HOT struct ibmock_cqe *ibmock_send_cqe(struct ibmock_qp *qp, uint64_t wr_id, enum ibv_wc_opcode opcode,
				       uint32_t length)
{
	struct ibmock_cqe *cqe = ibmock_cq_begin(qp->send_cq);

	cqe->wc = (struct ibv_wc){
		.wr_id = wr_id, .opcode = opcode, .byte_len = length, .qp_num = qp->ibv.qp_num
	};
	cqe->qp = qp;
	cqe->time_ns = 0;
	cqe->recv = NULL;
	cqe->frees = qp->unsignaled;
	cqe->polled = &qp->shared->sends_polled;
	cqe->receive = cqe->solicited = false;
	qp->unsignaled = 0;
	return cqe;
}

#endif
