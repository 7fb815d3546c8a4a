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

HOT void ibmock_receive_fetch(const struct ibmock_rq *rq, uint32_t id, uint32_t length)
{
	const struct ibmock_recv *recv = ibmock_recv_at(rq, id);

	if (id < rq->room && load_acquire(&recv->state) == IBMOCK_RECV_POSTED && recv->count)
		for (uint32_t at = 0; at < length; at += 64)
			fetch_to_write((const char *)(uintptr_t)recv->sge->addr + at);
}

/*
 * A long ring of buffers stays neither in the cache nor in the TLB, and later messages are likely to be
 * as long as the one that has filled this receive. Several short fetches share one wait for the page tables.
 */
HOT void ibmock_receive_foresee(const struct ibmock_rq *rq, uint32_t id, uint32_t length)
{
	if (rq->room < 256)
		return;
	if (length > 128)
		ibmock_receive_fetch(rq, id + 1, min_u64(length, 4096));
	else if (id % 8 == 0)
		for (uint32_t later = id + 4; later < id + 12; later++)
			ibmock_receive_fetch(rq, later, length);
}

/*
 * A successful completion, written and read as whole words: a load that spans several recent stores
 * has to wait until they have all reached the cache.
 */
typedef volatile uint64_t __attribute__((may_alias)) ibmock_wc_word;

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(struct ibv_wc) == 48 &&
		       offsetof(struct ibv_wc, sl) == 44,
	       "struct ibv_wc is not laid out as expected");

HOT void ibmock_wc_fill(struct ibv_wc *wc, uint64_t wr_id, enum ibv_wc_opcode opcode, uint32_t qpn,
			const struct ibmock_arrival *arrival)
{
	ibmock_wc_word *word = (ibmock_wc_word *)wc;

	word[0] = wr_id;
	word[1] = (uint64_t)opcode << 32;
	word[2] = (uint64_t)arrival->length << 32;
	word[3] = (uint64_t)qpn << 32 | arrival->imm;
	word[4] = (uint64_t)arrival->wc_flags << 32 | arrival->src_qp;
	word[5] = (uint64_t)arrival->sl << 32 | (uint32_t)arrival->slid << 16;
}

HOT void ibmock_wc_copy(struct ibv_wc *to, const struct ibv_wc *from)
{
#pragma GCC unroll 6
	for (size_t i = 0; i < sizeof(*to) / sizeof(uint64_t); i++)
		((ibmock_wc_word *)to)[i] = ((const ibmock_wc_word *)from)[i];
}

/* These fill in an entry for ibmock_cq_commit(), and need the CQ's lock. */
HOT struct ibmock_cqe *ibmock_receive_cqe(struct ibmock_qp *qp, uint32_t id,
					  const struct ibmock_arrival *arrival)
{
	struct ibmock_rq *rq = qp->rq;
	struct ibmock_recv *recv = ibmock_recv_at(rq, id);
	struct ibmock_cqe *cqe = ibmock_cq_begin(qp->recv_cq);

	ibmock_wc_fill(&cqe->wc, recv->wr_id,
		       arrival->flags & IBMOCK_SLOT_WRITE ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV,
		       qp->ibv.qp_num, arrival);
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

	ibmock_wc_fill(&cqe->wc, wr_id, opcode, qp->ibv.qp_num, &(struct ibmock_arrival){ .length = length });
	cqe->qp = qp;
	cqe->time_ns = 0;
	cqe->recv = NULL;
	cqe->frees = qp->unsignaled;
	cqe->polled = &qp->shared->sends_polled;
	cqe->receive = cqe->solicited = false;
	qp->unsignaled = 0;
	return cqe;
}

HOT void ibmock_send_commit(struct ibmock_cq *cq, struct ibmock_cqe *cqe, const struct ibmock_hold *hold)
{
	ibmock_cq_commit(cq, cqe, hold);
	/* Arrivals count towards an overrun too. */
	if (unlikely(load_relaxed(&cq->count) == cq->capacity))
		ibmock_cq_absorb_carefully(cq);
}

#endif
