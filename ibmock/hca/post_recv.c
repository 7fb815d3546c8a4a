// SPDX-License-Identifier: BSD-3-Clause
/* Posting receives, to a QP's own queue or to an SRQ. */
#include "hca/misuse.h"
#include "hca/qp.h"

/* The free receive at the cursor, or NULL. */
HOT struct ibmock_recv *next_free(const struct ibmock_rq *rq)
{
	struct ibmock_recv *recv = ibmock_recv_at(rq, rq->cursor);

	return likely(load_acquire(&recv->state) == IBMOCK_RECV_FREE && rq->max_wr) ? recv : NULL;
}

HOT void advance(struct ibmock_rq *rq)
{
	rq->cursor = rq->cursor + 1 >= rq->max_wr ? 0 : rq->cursor + 1;
}

/* Only an SRQ's receives complete out of order, and can leave a free one further on. */
NOINLINE static struct ibmock_recv *search_free(struct ibmock_rq *rq)
{
	struct ibmock_recv *recv = NULL;

	for (uint32_t left = rq->is_srq ? rq->max_wr : 0; left && !recv; left--) {
		advance(rq);
		recv = next_free(rq);
	}
	return recv;
}

HOT uint64_t mark_of(const struct ibv_sge *sge)
{
	return (uint64_t)load_relaxed(&ibmock_home->key_changes) << 32 | sge->lkey;
}

NOINLINE static void mark_region(struct ibmock_rq *rq, const struct ibv_sge *sge)
{
	uint64_t mark = mark_of(sge);
	struct ibmock_key *entry = ibmock_key_entry(ibmock_home, sge->lkey);

	if (entry && atomic_load(&entry->key) == sge->lkey) {
		atomic_store(&entry->receives, 1);
		rq->marked = mark;
	}
}

/* recv is the one at the cursor, and the regions of the request's count entries are marked. */
HOT void append(struct ibmock_rq *rq, struct ibmock_recv *recv, const struct ibv_recv_wr *wr, uint32_t count,
		uint32_t position)
{
	uint32_t id = rq->cursor;

	advance(rq);
	recv->wr_id = wr->wr_id;
	recv->count = count;
	for (uint32_t i = 0; i < count; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		/* Field by field, as the program has just written them. */
		*(volatile uint64_t *)&recv->sge[i].addr = sge->addr;
		*(volatile ibmock_cell_word *)&recv->sge[i].length =
			(uint64_t) * (const volatile uint32_t *)&sge->lkey << 32 | sge->length;
	}
	recv->position = position;
	recv->taker = 0;
	store_release(&recv->state, IBMOCK_RECV_POSTED);
	if (rq->cells)
		ibmock_cell_offer(rq->cells, recv, id, count);
}

COLD static int refuse(const struct ibmock_rq *rq, const struct ibv_recv_wr *wr)
{
	const char *call = rq->is_srq ? "ibv_post_srq_recv" : "ibv_post_recv";

	if ((uint32_t)wr->num_sge > rq->max_sge)
		return ibmock_refuse(EINVAL, "%s: num_sge is %d, and the queue allows %u", call, wr->num_sge,
				     rq->max_sge);
	return ibmock_refuse(ENOMEM, "%s: the queue is full: %u receives are posted or not yet polled", call,
			     rq->max_wr);
}

HOT bool post_one(struct ibmock_rq *rq, const struct ibv_recv_wr *wr, uint32_t count, uint32_t position)
{
	struct ibmock_recv *recv;

	if (unlikely(count > rq->max_sge || (!(recv = next_free(rq)) && !(recv = search_free(rq)))))
		return false;
	if (rq->is_srq)
		ibmock_rq_remember_taker(rq, position);
	for (uint32_t i = 0; i < count; i++)
		if (unlikely(rq->marked != mark_of(&wr->sg_list[i])))
			mark_region(rq, &wr->sg_list[i]);
	append(rq, recv, wr, count, position);
	return true;
}

/* Needs the queue's lock. */
static int post_list(struct ibmock_rq *rq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	uint32_t position = load_relaxed(&rq->shared->posted);

	for (; wr && likely(likely(wr->num_sge == 1) ? post_one(rq, wr, 1, position)
						     : post_one(rq, wr, wr->num_sge, position));
	     wr = wr->next)
		position++;
	store_release(&rq->shared->posted, position);
	if (likely(!wr))
		return 0;
	*bad = wr;
	return refuse(rq, wr);
}

int ibmock_post_srq_recv(struct ibmock_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	int err;

	ibmock_lock(&srq->rq.lock);
	err = post_list(&srq->rq, wr, bad);
	ibmock_unlock(&srq->rq.lock);
	return err;
}

COLD static int flush(struct ibmock_qp *qp, int err)
{
	ibmock_qp_settle(qp);
	return err;
}

HOT int conclude(struct ibmock_qp *qp, int err)
{
	return unlikely(load_relaxed(&qp->shared->state) == IBV_QPS_ERR) ? flush(qp, err) : err;
}

HOT bool takes_receives(const struct ibmock_qp *qp)
{
	return likely(!ibmock_inherited(&qp->owned) && qp->rq == &qp->own_rq &&
		      load_relaxed(&qp->shared->state) != IBV_QPS_RESET);
}

NOINLINE static int post_any(struct ibmock_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	int err;

	if (!takes_receives(qp)) {
		*bad = wr;
		return ibmock_inherited(&qp->owned)
			       ? ibmock_refuse_inherited("ibv_post_recv")
			       : ibmock_refuse(EINVAL, "ibv_post_recv: QP %u %s", qp->ibv.qp_num,
					       qp->rq->is_srq ? "takes its receives from an SRQ"
							      : "is in RESET");
	}
	ibmock_lock(&qp->rq->lock);
	err = post_list(qp->rq, wr, bad);
	if (unlikely(ibmock_misuse_on))
		ibmock_misuse_receives(qp);
	ibmock_unlock(&qp->rq->lock);
	return conclude(qp, err);
}

/* One receive with one entry, which every queue allows, usually needs no call. */
int ibmock_post_recv(struct ibmock_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct ibmock_rq *rq = &qp->own_rq;
	struct ibmock_recv *recv;
	uint32_t position;

	if (unlikely(!takes_receives(qp) || !wr || wr->next || wr->num_sge != 1 || ibmock_misuse_on ||
		     !ibmock_lock_quickly(&rq->lock)))
		return post_any(qp, wr, bad);
	recv = next_free(rq);
	if (unlikely(!recv || rq->marked != mark_of(wr->sg_list))) {
		ibmock_unlock_quickly(&rq->lock);
		return post_any(qp, wr, bad);
	}
	position = load_relaxed(&rq->shared->posted);
	append(rq, recv, wr, 1, position);
	store_release(&rq->shared->posted, position + 1);
	ibmock_unlock_quickly(&rq->lock);
	return conclude(qp, 0);
}
