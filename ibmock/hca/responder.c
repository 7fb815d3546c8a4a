// SPDX-License-Identifier: BSD-3-Clause
/* The responder: whether a QP accepts a request, and the operations that need no receive. */
#include <errno.h>

#include "hca/visitor.h"

#define FULL_MEMBER 0x8000
/* A peer that is polling makes room sooner than its service thread could. */
#define NUDGE_AFTER_NS (100 * NS_PER_US)

enum ibmock_wait ibmock_guest_fail(struct ibmock_guest *guest, enum ibmock_error error)
{
	guest->delivery->error = error;
	if (ibmock_errors[error].fatal & BIT(guest->qp->transport))
		ibmock_qp_condemn(guest->host, guest->target, error);
	return IBMOCK_WAIT_NONE;
}

void ibmock_guest_count(const struct ibmock_guest *guest)
{
	_Atomic uint64_t *counts = guest->target->endpoint.counters[IBMOCK_BANK_PEER].value;
	const struct ibmock_work *work = guest->work;
	uint64_t bytes = work->op->answered ? 0 : work->length;

	if (likely(ibmock_connected(guest->qp->transport) && !work->op->answered)) {
		add_relaxed(&counts[IBMOCK_RX_PACKETS], work->packets);
		add_relaxed(&counts[IBMOCK_RX_BYTES], bytes);
		return;
	}
	atomic_fetch_add(&counts[IBMOCK_RX_PACKETS], work->packets);
	atomic_fetch_add(&counts[work->op->answered ? IBMOCK_TX_BYTES : IBMOCK_RX_BYTES], work->length);
	if (work->op->answered)
		atomic_fetch_add(&counts[IBMOCK_TX_PACKETS], work->replies);
}

static enum ibmock_wait copy(struct ibmock_guest *guest, struct ibmock_copy *what)
{
	if (what->done < what->end &&
	    ibmock_guest_overlaps(guest, what->remote, what->remote_count, what->key))
		return IBMOCK_WAIT_BUSY;
	what->direct = guest->here;
	switch (ibmock_memory_copy(guest->peer, guest->visit, what)) {
	case 0:
		return IBMOCK_WAIT_NONE;
	case EAGAIN:
		return IBMOCK_WAIT_AGAIN;
	case EBUSY:
		return IBMOCK_WAIT_BUSY;
	case ESRCH:
		return IBMOCK_WAIT_DEAD;
	default:
		ibmock_reason_set("registered memory is no longer mapped, here or at %p in process %s",
				  what->remote->iov_base, guest->host->name);
	}
	if (!what->to_peer)
		return ibmock_guest_fail(guest, IBMOCK_ERR_REMOTE_OPERATION);
	/* Hardware writes to the pages that it has pinned, where nobody can see it. */
	ibmock_warn("QP %u: a %s has no effect: %s", guest->qp->ibv.qp_num, guest->work->op->name,
		    ibmock_reason());
	what->done = what->end;
	return IBMOCK_WAIT_NONE;
}

enum ibmock_wait ibmock_guest_copy(struct ibmock_guest *guest, const struct iovec *remote, unsigned int count,
				   uint32_t key)
{
	struct ibmock_delivery *delivery = guest->delivery;
	struct ibmock_copy what = { .to_peer = !guest->work->op->answered,
				    .key = key,
				    .local = delivery->local,
				    .remote = remote,
				    .local_count = delivery->local_count,
				    .remote_count = count,
				    .done = *delivery->placed,
				    .end = delivery->end };
	enum ibmock_wait wait = copy(guest, &what);

	*delivery->placed = what.done;
	return wait;
}

static enum ibmock_wait execute_atomic(struct ibmock_guest *guest, const struct iovec *range)
{
	const struct ibmock_work *work = guest->work;
	uint64_t old = 0, new;
	struct iovec local = { &old, sizeof(old) };
	struct ibmock_copy what = { .key = work->rkey,
				    .local = &local,
				    .remote = range,
				    .local_count = 1,
				    .remote_count = 1,
				    .end = sizeof(old) };
	enum ibmock_wait wait;

	if (!ibmock_visit_lock_atomics(guest->peer, guest->visit))
		return IBMOCK_WAIT_BUSY;
	wait = copy(guest, &what);
	if (work->op->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		new = old + work->compare_add;
	else
		new = old == work->compare_add ? work->swap : old;
	if (!wait && !guest->delivery->error && new != old) {
		local.iov_base = &new;
		what.to_peer = true;
		what.done = 0;
		wait = copy(guest, &what);
	}
	ibmock_visit_unlock_atomics(guest->peer, guest->visit);
	work->progress->result = old;
	return wait;
}

static enum ibmock_error check_rights(const struct ibmock_guest *guest, struct iovec *range)
{
	const struct ibmock_shared_qp *target = guest->target;
	const struct ibmock_work *work = guest->work;
	const struct ibmock_op *op = work->op;

	if (unlikely(!(load_relaxed(&target->access) & op->remote)))
		return ibmock_because(IBMOCK_ERR_INVALID_REQUEST,
				      "qp_access_flags of QP %u do not allow a remote %s",
				      target->endpoint.qpn, op->name);
	if (unlikely(op->answered && !load_relaxed(&target->max_dest_rd_atomic)))
		return ibmock_because(IBMOCK_ERR_MALFORMED, "max_dest_rd_atomic of QP %u is 0",
				      target->endpoint.qpn);
	if (unlikely(op->kind == IBMOCK_OP_ATOMIC && work->remote_addr % 8))
		return ibmock_because(IBMOCK_ERR_MALFORMED, "the remote address %#lx is not a multiple of 8",
				      work->remote_addr);
	/* The key of an empty message is not checked. */
	if (work->length &&
	    !ibmock_key_resolve(guest->host, &(struct ibv_sge){ work->remote_addr, work->length, work->rkey },
				(struct ibmock_use){ target->pd, target->endpoint.qpn, op->remote }, range))
		return IBMOCK_ERR_REMOTE_ACCESS;
	return IBMOCK_OK;
}

static enum ibmock_wait execute(struct ibmock_guest *guest)
{
	const struct ibmock_work *work = guest->work;
	struct iovec range = { 0 };
	enum ibmock_error error = ibmock_inject_refusal(work);
	enum ibmock_wait wait;

	if (unlikely(error) && !ibmock_errors[error].responder)
		return ibmock_guest_fail(guest, error);
	if (work->op->kind == IBMOCK_OP_SEND)
		return ibmock_guest_arrive(guest, NULL);
	error = check_rights(guest, &range);
	if (unlikely(error))
		return ibmock_guest_fail(guest, error);
	if (work->op->receives && guest->delivery->whole)
		return ibmock_guest_arrive(guest, &range);
	wait = work->op->kind == IBMOCK_OP_ATOMIC ? execute_atomic(guest, &range)
						  : ibmock_guest_copy(guest, &range, 1, work->rkey);
	if (!wait && guest->delivery->whole && !guest->delivery->error) {
		ibmock_guest_count(guest);
		ibmock_express_note(guest, &(struct ibmock_arrival){ 0 });
	}
	return wait;
}

static enum ibmock_wait execute_connected(struct ibmock_guest *guest)
{
	struct ibmock_shared_qp *target = guest->target;
	const struct ibmock_work *work = guest->work;
	const struct ibmock_qp *qp = guest->qp;
	uint32_t ahead = (work->psn - load_relaxed(&target->expected_psn)) & IBMOCK_PSN_MASK;
	uint32_t mtu = load_relaxed(&target->mtu);
	enum ibmock_wait wait;

	if (unlikely(load_relaxed(&target->dest_qpn) != qp->ibv.qp_num ||
		     load_relaxed(&target->dest_device) != (int)qp->hca->index))
		return IBMOCK_WAIT_MISMATCH;
	/* UC starts afresh with each message. Only a read is carried out again. */
	if (unlikely(ahead) && qp->transport == IBMOCK_RC) {
		if (ahead <= IBMOCK_PSN_MASK / 2 || work->op->kind == IBMOCK_OP_ATOMIC)
			return IBMOCK_WAIT_PSN;
		guest->delivery->duplicate = work->op->kind != IBMOCK_OP_READ;
		return guest->delivery->duplicate ? IBMOCK_WAIT_NONE : execute(guest);
	}
	if (unlikely(mtu != qp->mtu_shift) && work->length > 1U << min_u64(mtu, qp->mtu_shift))
		return ibmock_guest_fail(guest, ibmock_because(IBMOCK_ERR_MALFORMED,
							       "path_mtu is %u bytes here, and %u in QP %u",
							       1U << qp->mtu_shift, 1U << mtu,
							       target->endpoint.qpn));
	if (unlikely(load_relaxed(&target->state) == IBV_QPS_RTR) &&
	    !atomic_exchange(&target->established, 1))
		ibmock_notify(guest->host, &target->notice, IBMOCK_QP_ESTABLISHED);
	wait = execute(guest);
	if (likely(!wait && guest->delivery->whole && !guest->delivery->error))
		store_relaxed(&target->expected_psn, work->psn + work->packets + work->replies - 1);
	return wait;
}

static bool same_partition(uint32_t a, uint32_t b)
{
	return !((a ^ b) & ~FULL_MEMBER) && (a | b) & FULL_MEMBER;
}

COLD static enum ibmock_wait violation(_Atomic uint32_t *counter)
{
	atomic_fetch_add(counter, 1);
	return IBMOCK_WAIT_MISMATCH;
}

static enum ibmock_wait visit_target(struct ibmock_guest *guest)
{
	const struct ibmock_qp *qp = guest->qp;
	const struct ibmock_shared_qp *target = guest->target;
	uint32_t state, qkey = guest->work->qkey;

	if (unlikely(atomic_load(&ibmock_fabric->qpns[qp->route.qpn]) != qp->route.entry ||
		     (int)target->endpoint.device != qp->route.device))
		return IBMOCK_WAIT_NO_QP;
	guest->tag = ibmock_qp_tag(target);
	guest->version = load_acquire(&target->version);
	guest->state = state = atomic_load(&target->state);
	if (unlikely(state < IBV_QPS_RTR || state > IBV_QPS_SQE))
		return IBMOCK_WAIT_NOT_READY;
	if (unlikely(target->transport != qp->transport))
		return IBMOCK_WAIT_MISMATCH;
	if (unlikely(!same_partition(load_relaxed(&target->pkey), load_relaxed(&qp->shared->pkey))))
		return violation(&ibmock_fabric->devices[qp->route.device].pkey_violations);
	guest->local = guest->peer->self ? load_acquire(&ibmock_qps[qp->route.qpn]) : NULL;
	guest->here = ibmock_is_here(guest->local);
	if (ibmock_connected(qp->transport))
		return execute_connected(guest);
	if (unlikely(qkey != load_relaxed(&target->qkey)))
		return violation(&ibmock_fabric->devices[qp->route.device].qkey_violations);
	return execute(guest);
}

static enum ibmock_wait visit(struct ibmock_guest *guest)
{
	enum ibmock_wait wait;

	guest->visit = ibmock_visit_begin(guest->host, guest->qp->route.qpn);
	if (unlikely(!guest->visit))
		return IBMOCK_WAIT_BUSY;
	do
		wait = visit_target(guest);
	while (unlikely(wait == IBMOCK_WAIT_AGAIN));
	if (unlikely(wait == IBMOCK_WAIT_BUSY) && guest->delivery->waited_ns >= NUDGE_AFTER_NS)
		ibmock_inbox_nudge(guest->host, guest->obstacle ? guest->obstacle : ibmock_guest_cq(guest));
	ibmock_visit_end(guest->visit);
	return wait;
}

enum ibmock_wait ibmock_respond(struct ibmock_delivery *delivery)
{
	struct ibmock_peer *peer = delivery->qp->route.peer;
	struct ibmock_guest guest = { .delivery = delivery,
				      .qp = delivery->qp,
				      .work = delivery->work,
				      .peer = peer,
				      .host = peer->home,
				      .target = delivery->qp->route.target };

	for (bool opened = false;; opened = true) {
		enum ibmock_wait wait = visit(&guest);

		if (likely(wait != IBMOCK_WAIT_BUSY) || opened ||
		    load_relaxed(&peer->way) >= IBMOCK_WAY_KERNEL)
			return wait;
		/* Datagrams travel through the inbox. */
		if (delivery->qp->transport != IBMOCK_UD)
			ibmock_memory_open(peer);
	}
}
