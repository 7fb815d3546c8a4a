// SPDX-License-Identifier: BSD-3-Clause
/* Making, querying and destroying queue pairs. */
#include <errno.h>
#include <stdlib.h>

#include "hca/misuse.h"
#include "hca/send.h"

#define KNOWN_MASK (IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)
#define SRD_MTU_SHIFT 14 /* a send is one packet */

struct ibmock_qp *_Atomic ibmock_qps[IBMOCK_MAX_QPNS];

static uint32_t created;

static const enum ibv_qp_type types[IBMOCK_TRANSPORTS] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD,
							   IBV_QPT_DRIVER };

static enum ibmock_transport transport_of(enum ibv_qp_type type)
{
	enum ibmock_transport transport = IBMOCK_RC;

	while (transport < IBMOCK_TRANSPORTS && types[transport] != type)
		transport++;
	return transport;
}

static int check_features(const struct ibmock_hca *hca, const struct ibv_qp_init_attr_ex *attr)
{
	enum ibmock_transport transport = transport_of(attr->qp_type);
	uint64_t ops = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ? attr->send_ops_flags : 0;

	if (!(hca->profile->transports & BIT(transport)))
		return ibmock_decline(EOPNOTSUPP, "ibv_create_qp: %s has no QPs of type %d", hca->ibv.name,
				      attr->qp_type);
	if (attr->comp_mask & ~KNOWN_MASK ||
	    (attr->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS && attr->create_flags))
		return ibmock_decline(EOPNOTSUPP,
				      "ibv_create_qp: comp_mask %#x or create_flags ask for what %s lacks",
				      attr->comp_mask, hca->ibv.name);
	for (unsigned int i = 0; i < IBMOCK_OPS; i++)
		if (ibmock_ops[i].transports & BIT(transport))
			ops &= ~(uint64_t)ibmock_ops[i].send_ops_flag;
	if (ops)
		return ibmock_decline(EOPNOTSUPP, "ibv_create_qp: %s lacks the send_ops_flags %#lx",
				      ibmock_transport_names[transport], ops);
	return 0;
}

static int check_objects(struct ibv_context *context, const struct ibv_qp_init_attr_ex *attr)
{
	if (!(attr->comp_mask & IBV_QP_INIT_ATTR_PD) || !attr->pd || !attr->send_cq || !attr->recv_cq)
		return ibmock_refuse(EINVAL, "ibv_create_qp: it needs a PD, a send CQ and a receive CQ");
	if (attr->pd->context != context || attr->send_cq->context != context ||
	    attr->recv_cq->context != context || (attr->srq && attr->srq->context != context))
		return ibmock_refuse(EINVAL,
				     "ibv_create_qp: the PD, the CQs and the SRQ must be of one context");
	if (ibmock_inherited(&to_cq(attr->send_cq)->owned) ||
	    ibmock_inherited(&to_cq(attr->recv_cq)->owned) ||
	    (attr->srq && ibmock_inherited(&to_srq(attr->srq)->owned)))
		return ibmock_refuse_inherited("ibv_create_qp");
	return ibmock_pd_ready(to_pd(attr->pd));
}

/* Programs find the inline limit by trying, so these refusals are quiet. */
static int check_sizes(const struct ibmock_profile *profile, const struct ibv_qp_cap *cap)
{
	const struct {
		const char *name;
		uint32_t asked, most;
	} sizes[] = {
		{ "max_send_wr", cap->max_send_wr, profile->device.max_qp_wr },
		{ "max_recv_wr", cap->max_recv_wr, profile->device.max_qp_wr },
		{ "max_send_sge", cap->max_send_sge, profile->device.max_sge },
		{ "max_recv_sge", cap->max_recv_sge, profile->max_recv_sge },
		{ "max_inline_data", cap->max_inline_data, profile->max_inline },
	};

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		if (sizes[i].asked > sizes[i].most) {
			ibmock_log(i == ARRAY_SIZE(sizes) - 1 ? IBMOCK_LOG_INFO : IBMOCK_LOG_WARN,
				   "ibv_create_qp: %s is %u, and the device's limit %u", sizes[i].name,
				   sizes[i].asked, sizes[i].most);
			return EINVAL;
		}
	}
	return 0;
}

static void noticed(struct ibmock_listener *listener, uint32_t flags)
{
	struct ibmock_qp *qp = container_of(listener, struct ibmock_qp, listener);

	if (flags & IBMOCK_QP_ESTABLISHED)
		ibmock_qp_event(qp, IBV_EVENT_COMM_EST);
	if (flags & IBMOCK_QP_FAILED)
		ibmock_qp_settle(qp);
}

static void go_on(struct ibmock_timer *timer)
{
	struct ibmock_qp *qp = container_of(timer, struct ibmock_qp, timer);

	ibmock_lock(&qp->lock);
	ibmock_queue_run(qp);
	ibmock_unlock(&qp->lock);
}

static void init_private(struct ibmock_qp *qp, struct ibv_context *context,
			 const struct ibv_qp_init_attr_ex *attr, const struct ibv_qp_cap *cap)
{
	qp->ibv = (struct ibv_qp){ .context = context,
				   .qp_context = attr->qp_context,
				   .pd = attr->pd,
				   .send_cq = attr->send_cq,
				   .recv_cq = attr->recv_cq,
				   .srq = attr->srq,
				   .qp_type = attr->qp_type,
				   .mutex = PTHREAD_MUTEX_INITIALIZER,
				   .cond = PTHREAD_COND_INITIALIZER };
	qp->hca = to_context(context)->hca;
	qp->send_cq = to_cq(attr->send_cq);
	qp->recv_cq = to_cq(attr->recv_cq);
	qp->rq = attr->srq ? &to_srq(attr->srq)->rq : &qp->own_rq;
	qp->own_rq = (struct ibmock_rq){ .max_wr = cap->max_recv_wr,
					 .room = cap->max_recv_wr,
					 .max_sge = cap->max_recv_sge };
	qp->transport = transport_of(attr->qp_type);
	qp->pd = to_pd(attr->pd)->id;
	qp->signals_all = attr->sq_sig_all;
	qp->send_ops = attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ? attr->send_ops_flags : 0;
	qp->attr.cap = *cap;
	qp->mtu_shift = qp->transport == IBMOCK_SRD ? SRD_MTU_SHIFT : 7 + load_relaxed(&qp->hca->shared->mtu);
	qp->max_send_size =
		qp->transport == IBMOCK_UD ? 1U << qp->mtu_shift : qp->hca->profile->max_send_size;
	list_init(&qp->queue);
	list_init(&qp->loose);
	qp->undelivered = &qp->queue;
	qp->timer.fire = go_on;
}

static int init_shared(struct ibmock_qp *qp)
{
	static uint32_t incarnation;
	struct ibmock_shared_qp *shared = qp->shared = ibmock_heap_alloc(sizeof(*shared));

	if (!shared || ibmock_cq_open_inbox(qp->recv_cq) ||
	    (!qp->ibv.srq && ibmock_rq_init(&qp->own_rq, qp->pd, ibmock_connected(qp->transport))))
		return ENOMEM;
	shared->endpoint.device = qp->hca->index;
	shared->index = created;
	shared->transport = qp->transport;
	shared->pd = qp->pd;
	shared->rq = ibmock_offset(qp->rq->shared);
	shared->cq = ibmock_offset(qp->recv_cq->shared);
	shared->has_srq = qp->ibv.srq;
	/* Arrivals for an earlier QP with the same number must not match. */
	shared->incarnation = incarnation += 67;
	ibmock_qp_defaults(qp);
	return ibmock_qpn_publish(&shared->endpoint, qp->hca->profile->qpn_limit,
				  ibmock_inject_qpn_reuse(qp->hca));
}

static void use_objects(struct ibmock_qp *qp, int change)
{
	to_pd(qp->ibv.pd)->owned.users += change;
	qp->send_cq->owned.users += change;
	qp->recv_cq->owned.users += change;
	if (qp->ibv.srq)
		to_srq(qp->ibv.srq)->owned.users += change;
}

static void discard(struct ibmock_qp *qp)
{
	ibmock_rq_fini(&qp->own_rq);
	ibmock_heap_free(qp->shared, sizeof(*qp->shared));
	ibmock_disown(qp->ibv.context, IBMOCK_QP, &qp->owned);
	if (qp->batch)
		free(qp->batch->requests);
	free(qp->batch);
	free(qp);
}

int ibmock_qp_create(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, struct ibmock_qp **made)
{
	const struct ibmock_hca *hca = to_context(context)->hca;
	struct ibv_qp_cap cap = attr->cap;
	struct ibmock_qp *qp;
	int err;

	cap.max_send_sge = max_u64(cap.max_send_sge, 1);
	cap.max_recv_sge = attr->srq ? 0 : max_u64(cap.max_recv_sge, 1);
	cap.max_recv_wr = attr->srq ? 0 : cap.max_recv_wr;
	if ((err = check_features(hca, attr)) || (err = check_objects(context, attr)) ||
	    (err = check_sizes(hca->profile, &cap)) ||
	    !(qp = ibmock_new(struct ibmock_qp, context, IBMOCK_QP, &err)))
		return err;
	init_private(qp, context, attr, &cap);
	if (init_shared(qp)) {
		discard(qp);
		return ibmock_refuse(ENOMEM, "ibv_create_qp: %s", ibmock_reason());
	}
	created++;
	qp->ibv.handle = qp->ibv.qp_num = qp->shared->endpoint.qpn;
	qp->listener = (struct ibmock_listener){ .notice = &qp->shared->notice, .handle = noticed };
	ibmock_listen(&qp->listener);
	use_objects(qp, 1);
	store_release(&ibmock_qps[qp->ibv.qp_num], qp);
	attr->cap = cap;
	*made = qp;
	return 0;
}

void ibmock_qp_query(struct ibmock_qp *qp, struct ibv_qp_attr *attr, struct ibv_qp_init_attr *init)
{
	ibmock_lock(&qp->lock);
	*attr = qp->attr;
	attr->qp_state = attr->cur_qp_state = qp->ibv.state = atomic_load(&qp->shared->state);
	attr->sq_draining = qp->draining;
	attr->sq_psn = qp->psn;
	attr->rq_psn = load_relaxed(&qp->shared->expected_psn) & IBMOCK_PSN_MASK;
	ibmock_unlock(&qp->lock);
	*init = (struct ibv_qp_init_attr){ .qp_context = qp->ibv.qp_context,
					   .send_cq = qp->ibv.send_cq,
					   .recv_cq = qp->ibv.recv_cq,
					   .srq = qp->ibv.srq,
					   .cap = attr->cap,
					   .qp_type = qp->ibv.qp_type,
					   .sq_sig_all = qp->signals_all };
}

int ibmock_qp_destroy(struct ibmock_qp *qp)
{
	if (qp->transport == IBMOCK_UD && ibmock_groups_hold(qp->ibv.qp_num))
		return ibmock_refuse(EBUSY, "ibv_destroy_qp: QP %u is attached to a multicast group",
				     qp->ibv.qp_num);
	ibmock_lock(&qp->lock);
	ibmock_qp_reset(qp);
	ibmock_unlock(&qp->lock);
	ibmock_events_retire(qp->ibv.context, &to_context(qp->ibv.context)->events, &qp->owned.events);
	ibmock_inject_forget(qp);
	ibmock_timer_cancel(&qp->timer);
	ibmock_unlisten(&qp->listener);
	ibmock_lock(&qp->recv_cq->lock);
	store_relaxed(&ibmock_qps[qp->ibv.qp_num], NULL);
	ibmock_unlock(&qp->recv_cq->lock);
	ibmock_qpn_withdraw(&qp->shared->endpoint);
	use_objects(qp, -1);
	discard(qp);
	return 0;
}

void ibmock_qps_each(struct ibv_context *context, void (*visit)(struct ibmock_qp *qp, void *arg), void *arg)
{
	list_for_each(qp, &to_context(context)->owned[IBMOCK_QP], struct ibmock_qp, owned.link)
		visit(qp, arg);
}

/* The parent's entries stay: the child meets only its own QPs' numbers in its own CQs. */
void ibmock_qps_forget(void)
{
	created = 0;
}
