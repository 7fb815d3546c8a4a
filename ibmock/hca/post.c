// SPDX-License-Identifier: BSD-3-Clause
/* Posting a send: what a provider refuses at once, before the adapter sees the request. */
#include <errno.h>

#include "hca/misuse.h"
#include "hca/send.h"

#define QPN_MASK 0xffffff
#define USE_OWN_QKEY 0x80000000U

#define refuse(err, format, ...) \
	ibmock_refuse(err, "ibv_post_send: QP %u: " format, qp->ibv.qp_num, ##__VA_ARGS__)

HOT const typeof(((struct ibv_send_wr *)NULL)->wr.ud) *destination(const struct ibv_send_wr *wr,
								   enum ibmock_interface interface)
{
	return interface == IBMOCK_BY_WR ? &((const struct ibmock_full_wr *)wr)->ud : &wr->wr.ud;
}

HOT int read_target(const struct ibmock_qp *qp, const struct ibv_send_wr *wr, struct ibmock_work *work,
		    enum ibmock_interface interface)
{
	const typeof(wr->wr.ud) *ud = destination(wr, interface);

	if (ibmock_connected(qp->transport)) {
		work->address = &qp->address;
		work->dest_qpn = qp->attr.dest_qp_num;
		work->qkey = 0;
		return 0;
	}
	if (unlikely(!ud->ah))
		return refuse(EINVAL, "the request has no address handle");
	if (unlikely(to_pd(ud->ah->pd)->id != qp->pd))
		return refuse(EINVAL, "the address handle belongs to another PD");
	work->address = &to_ah(ud->ah)->address;
	work->dest_qpn = ud->remote_qpn & QPN_MASK;
	work->qkey = ud->remote_qkey & USE_OWN_QKEY ? qp->attr.qkey : ud->remote_qkey;
	return 0;
}

COLD static int read_bind(const struct ibmock_qp *qp, const struct ibv_send_wr *wr, struct ibmock_work *work,
			  enum ibv_mw_type type)
{
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;

	if (!wr->bind_mw.mw || wr->bind_mw.mw->type != type)
		return refuse(
			EINVAL,
			"a type 1 window is bound with ibv_bind_mw, and a type 2 window with a request");
	if (info->mw_access_flags & ~(IBMOCK_REMOTE_ACCESS | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_LOCAL_WRITE))
		return refuse(EINVAL, "a window cannot have the access flags %#x", info->mw_access_flags);
	if (!info->mr && info->length)
		return refuse(EINVAL, "the bind has a length and no region");
	work->bind = (struct ibmock_bind){ .window = to_mw(wr->bind_mw.mw)->index << 8,
					   .rkey = wr->bind_mw.rkey,
					   .region = info->mr ? info->mr->lkey : 0,
					   .access = info->mw_access_flags,
					   .address = info->addr,
					   .length = info->length };
	return 0;
}

HOT void read_operands(const struct ibv_send_wr *wr, struct ibmock_work *work)
{
	if (work->op->kind == IBMOCK_OP_ATOMIC) {
		work->remote_addr = wr->wr.atomic.remote_addr;
		work->compare_add = wr->wr.atomic.compare_add;
		work->swap = wr->wr.atomic.swap;
		work->rkey = wr->wr.atomic.rkey;
	} else {
		work->remote_addr = wr->wr.rdma.remote_addr;
		work->rkey = wr->wr.rdma.rkey;
	}
}

/* What libefa refuses. */
static int check_efa_flags(const struct ibmock_qp *qp, const struct ibmock_op *op, uint32_t flags)
{
	if (!(flags & IBV_SEND_SIGNALED))
		return refuse(EINVAL, "%s has no unsignaled requests", qp->hca->ibv.name);
	if (flags & IBV_SEND_INLINE && op->remote)
		return refuse(EINVAL, "%s has inline data in sends only", qp->hca->ibv.name);
	return 0;
}

HOT int read_request(const struct ibmock_qp *qp, const struct ibv_send_wr *wr, struct ibmock_work *work,
		     enum ibmock_interface interface)
{
	const struct ibmock_op *op = &ibmock_ops[min_u64((uint32_t)wr->opcode, IBMOCK_OPS - 1)];
	uint32_t flags = wr->send_flags | (qp->signals_all ? IBV_SEND_SIGNALED : 0), count = wr->num_sge;
	uint32_t most = qp->attr.cap.max_send_sge;

	if (unlikely(op->opcode != wr->opcode || !(op->transports & BIT(qp->transport)) ||
		     (op->remote && qp->transport == IBMOCK_SRD && interface != IBMOCK_BY_WR)))
		return refuse(EINVAL, "%s has no opcode %d", ibmock_transport_names[qp->transport],
			      wr->opcode);
	if (unlikely(flags & ~qp->hca->profile->send_flags))
		return refuse(EINVAL, "send_flags %#x are not supported",
			      flags & ~qp->hca->profile->send_flags);
	if (unlikely(qp->hca->profile->signals_all) && check_efa_flags(qp, op, flags))
		return EINVAL;
	if (op->kind > IBMOCK_OP_WRITE)
		flags &= ~IBV_SEND_INLINE;
	if (unlikely(op->kind == IBMOCK_OP_LOCAL))
		count = 0;
	if (op->remote)
		most = min_u64(most, qp->hca->profile->device.max_sge_rd);
	if (unlikely(count > most))
		return refuse(EINVAL, "num_sge is %d, and the limit %u", wr->num_sge, most);
	work->op = op;
	work->wr_id = wr->wr_id;
	work->sge = wr->sg_list;
	work->sge_count = count;
	work->flags = flags;
	work->length = ibmock_sge_total(wr->sg_list, count);
	work->imm = op->wc_flags || op->kind == IBMOCK_OP_LOCAL ? wr->invalidate_rkey : 0;
	if (unlikely(flags & IBV_SEND_INLINE && work->length > qp->attr.cap.max_inline_data))
		return refuse(EINVAL, "%lu bytes are inline, and max_inline_data is %u", work->length,
			      qp->attr.cap.max_inline_data);
	read_operands(wr, work);
	if (unlikely(wr->opcode == IBV_WR_BIND_MW) &&
	    read_bind(qp, wr, work, interface == IBMOCK_BY_BIND ? IBV_MW_TYPE_1 : IBV_MW_TYPE_2))
		return EINVAL;
	return read_target(qp, wr, work, interface);
}

HOT int check_room(const struct ibmock_qp *qp, uint32_t count)
{
	const struct ibmock_shared_qp *shared = qp->shared;
	uint32_t state = load_relaxed(&shared->state);

	if (unlikely(state < IBV_QPS_RTS))
		return refuse(EINVAL, "it is in %s, and sends need RTS", ibmock_state_name(state));
	if (unlikely(load_relaxed(&shared->sends_posted) - load_acquire(&shared->sends_polled) + count >
		     qp->attr.cap.max_send_wr))
		return refuse(
			ENOMEM,
			"the send queue is full (max_send_wr %u); an entry is free once its completion, "
			"or a later one, has been polled",
			qp->attr.cap.max_send_wr);
	return 0;
}

NOINLINE static int check_batch(const struct ibmock_qp *qp, const struct ibv_send_wr *wr)
{
	struct ibmock_work work;
	uint32_t count = 0;
	int err = 0;

	for (; wr && !err; wr = wr->next, count++)
		err = read_request(qp, wr, &work, IBMOCK_BY_WR);
	return err ? err : check_room(qp, count);
}

NOINLINE static int post_one(struct ibmock_qp *qp, const struct ibv_send_wr *wr,
			     enum ibmock_interface interface)
{
	struct ibmock_progress progress;
	struct ibmock_work work;
	int err = read_request(qp, wr, &work, interface);

	if (unlikely(err || (err = check_room(qp, 1))))
		return err;
	zero_quickly(&progress, sizeof(progress));
	work.progress = &progress;
	add_relaxed(&qp->shared->sends_posted, 1);
	if (unlikely(ibmock_misuse_on))
		ibmock_misuse_send(qp, &work);
	ibmock_queue_submit(qp, &work);
	return 0;
}

NOINLINE static int post_elsewhere(struct ibmock_qp *qp, const struct ibv_send_wr *wr,
				   enum ibmock_interface interface)
{
	const typeof(wr->wr.ud) *ud = destination(wr, interface);

	return ibmock_route_switch(qp, ud->remote_qpn) && ibmock_express_send(qp, wr, ud)
		       ? 0
		       : post_one(qp, wr, interface);
}

HOT int post(struct ibmock_qp *qp, const struct ibv_send_wr *wr, enum ibmock_interface interface)
{
	if (likely(ibmock_express_send(qp, wr, destination(wr, interface))))
		return 0;
	return ibmock_connected(qp->transport) ? post_one(qp, wr, interface)
					       : post_elsewhere(qp, wr, interface);
}

NOINLINE static int post_list(struct ibmock_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad,
			      enum ibmock_interface interface)
{
	int err = 0;

	if (ibmock_inherited(&qp->owned)) {
		*bad = wr;
		return ibmock_refuse_inherited("ibv_post_send");
	}
	ibmock_lock(&qp->lock);
	if (interface == IBMOCK_BY_WR && wr && wr->next)
		err = check_batch(qp, wr);
	while (wr && likely(!err) && !(err = post(qp, wr, interface)))
		wr = wr->next;
	ibmock_unlock(&qp->lock);
	if (unlikely(err))
		*bad = wr;
	return err;
}

int ibmock_post_send(struct ibmock_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad,
		     enum ibmock_interface interface)
{
	int err;

	if (unlikely(interface != IBMOCK_BY_POST || ibmock_inherited(&qp->owned) || !wr || wr->next ||
		     !ibmock_lock_quickly(&qp->lock)))
		return post_list(qp, wr, bad, interface);
	err = post(qp, wr, IBMOCK_BY_POST);
	ibmock_unlock_quickly(&qp->lock);
	if (unlikely(err))
		*bad = wr;
	return err;
}

int ibmock_post_bind(struct ibmock_qp *qp, struct ibv_mw *mw, const struct ibv_mw_bind *bind)
{
	struct ibv_send_wr *bad, wr = { .wr_id = bind->wr_id,
					.opcode = IBV_WR_BIND_MW,
					.send_flags = bind->send_flags,
					.bind_mw = { mw, ibv_inc_rkey(mw->rkey), bind->bind_info } };
	int err = ibmock_post_send(qp, &wr, &bad, IBMOCK_BY_BIND);

	if (!err)
		mw->rkey = wr.bind_mw.rkey;
	return err;
}
