/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Receive queues, shared or a QP's own. A sender takes a receive from the shared cells, so that both
 * ends get their errors. A datagram QP's own queue has many senders and must complete in order, so
 * it has no cells: senders check for credit, and the owner binds the oldest receive to each arrival.
 */
#ifndef IBMOCK_HCA_RQ_H
#define IBMOCK_HCA_RQ_H

#include "hca/cq.h"
#include "hca/tables.h"

enum ibmock_recv_state {
	IBMOCK_RECV_FREE,
	IBMOCK_RECV_POSTED,
	IBMOCK_RECV_DONE
};

struct ibmock_recv {
	uint64_t wr_id;
	_Atomic uint8_t state;
	uint8_t count;
	uint32_t position; /* of its cell */
	uint32_t taker;	   /* kept here once its cell is reused */
	struct ibv_sge sge[];
};

struct ibmock_rq {
	struct ibmock_lock lock;
	struct ibmock_shared_rq *shared;
	struct ibmock_cells *cells;
	char *pool;
	uint32_t stride, max_wr, max_sge;
	uint32_t room;	 /* ids that the pool has space for */
	uint32_t cursor; /* the next id to try */
	uint32_t oldest; /* of a QP's own queue: the next id to complete, under the CQ's lock */
	uint64_t marked; /* the region last marked as holding receives, named as in a key memo */
	bool is_srq;
};

struct ibmock_srq {
	struct ibv_srq ibv;
	struct ibmock_owned owned;
	struct ibmock_rq rq;
	struct ibmock_listener listener;
};

#define to_srq(srq) container_of(srq, struct ibmock_srq, ibv)

static inline struct ibmock_recv *ibmock_recv_at(const struct ibmock_rq *rq, uint32_t id)
{
	return (struct ibmock_recv *)(rq->pool + (size_t)id * rq->stride);
}

/* rq.c. The caller sets max_wr, max_sge, room and is_srq first. */
int ibmock_rq_init(struct ibmock_rq *rq, uint32_t pd, bool has_cells);
void ibmock_rq_fini(struct ibmock_rq *rq);
/* These need the queue's lock. */
int ibmock_rq_resize(struct ibmock_rq *rq, uint32_t max_wr);
/* Makes every posted receive of a QP's own queue unavailable to senders. */
void ibmock_rq_withdraw(struct ibmock_rq *rq);
/* Who has taken a posted receive, or 0. The low bits are the number of the QP. */
uint32_t ibmock_rq_taker(const struct ibmock_rq *rq, const struct ibmock_recv *recv);

/* srq.c */
int ibmock_srq_create(struct ibmock_pd *pd, struct ibv_srq_attr *attr, void *context,
		      struct ibmock_srq **srq);
int ibmock_srq_modify(struct ibmock_srq *srq, const struct ibv_srq_attr *attr, int mask);
int ibmock_srq_destroy(struct ibmock_srq *srq);
/* post_recv.c */
int ibmock_post_srq_recv(struct ibmock_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
/* Raises SRQ_ERR, and fails each QP that uses it. */
void ibmock_srq_fail(struct ibmock_srq *srq);

/* receiver.c: whether a receive of home's can take this many bytes, and where. Leaves a reason if not. */
enum ibmock_error ibmock_receive_check(const struct ibmock_home *home, uint32_t pd, const struct ibv_sge *sge,
				       uint32_t sge_count, uint64_t length, struct iovec *found,
				       int *found_count);

/* The owner's side of an arrival. These need the receive CQ's lock. */
void ibmock_receive_slot(struct ibmock_cq *cq, const struct ibmock_slot *slot, const char *payload);
/* Whether the dead sender of a datagram had got its receive. A credit leaves no trace, and counts as got. */
bool ibmock_receive_is_for(const struct ibmock_cq *cq, const struct ibmock_arrival *arrival,
			   uint32_t position);
/* Completes the receive that a sender in this process has taken. */
void ibmock_receive_taken(struct ibmock_qp *qp, const struct ibmock_arrival *arrival,
			  const struct iovec *payload, const struct ibmock_hold *hold);
/* Binds and completes the oldest receive; false if there is none. The payload includes any GRH. */
bool ibmock_receive_datagram(struct ibmock_qp *qp, const struct ibmock_arrival *arrival,
			     const struct iovec *payload, const struct ibmock_hold *hold);
/* Flushes, or with discard forgets, the receives that belong to the QP. Needs the queue's lock too. */
void ibmock_receive_flush(struct ibmock_qp *qp, bool discard);

#endif
