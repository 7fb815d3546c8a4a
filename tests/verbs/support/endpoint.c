/* SPDX-License-Identifier: BSD-3-Clause */
/* Makes, connects and destroys endpoints: a queue pair with all that it needs. */
#include <sys/mman.h>

#include "support.h"

struct modification {
	struct ibv_qp_attr attr;
	int mask, result;
};

struct ibv_context *device_open(unsigned int index)
{
	int count;
	struct ibv_device **list = must(ibv_get_device_list(&count));
	struct ibv_context *context;

	require((int)index < count);
	context = must(ibv_open_device(list[index]));
	ibv_free_device_list(list);
	return context;
}

struct ibv_device_attr device_limits(struct ibv_context *context)
{
	struct ibv_device_attr attr;

	assert_int_equal(ibv_query_device(context, &attr), 0);
	return attr;
}

struct ibv_port_attr port_attributes(struct ibv_context *context)
{
	struct ibv_port_attr attr;

	assert_int_equal(ibv_query_port(context, 1, &attr), 0);
	return attr;
}

static void open_resources(struct ep *ep)
{
	const struct ep_opts *opts = &ep->opts;
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = opts->depth, .max_sge = opts->sge } };
	struct ibv_port_attr port;

	ep->context = device_open(opts->device);
	ep->pd = must(ibv_alloc_pd(ep->context));
	if (opts->channel)
		ep->channel = must(ibv_create_comp_channel(ep->context));
	ep->send_cq = must(ibv_create_cq(ep->context, opts->cq_depth, NULL, ep->channel, 0));
	ep->recv_cq = opts->one_cq ? ep->send_cq
				   : must(ibv_create_cq(ep->context, opts->cq_depth, NULL, ep->channel, 0));
	if (opts->srq)
		ep->srq = must(ibv_create_srq(ep->pd, &srq));
	ep->buf = mmap(NULL, opts->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(ep->buf != MAP_FAILED);
	ep->mr = must(ibv_reg_mr(ep->pd, ep->buf, opts->size, opts->mr_access));
	ep->lkey = ep->mr->lkey;
	port = port_attributes(ep->context);
	ep->self = (struct address){ .lid = port.lid, .addr = (uintptr_t)ep->buf, .rkey = ep->mr->rkey };
	assert_int_equal(ibv_query_gid(ep->context, 1, 0, &ep->self.gid), 0);
	ep->opts.global |= port.link_layer == IBV_LINK_LAYER_ETHERNET;
}

static void open_here(struct ep *ep, void *unused)
{
	const struct ep_opts *opts = &ep->opts;
	struct ibv_qp_init_attr_ex init;

	(void)unused;
	if (!opts->share)
		open_resources(ep);
	init = (struct ibv_qp_init_attr_ex){
		.send_cq = ep->send_cq,
		.recv_cq = ep->recv_cq,
		.srq = ep->srq,
		.cap = { opts->depth, opts->depth, opts->sge, opts->sge, opts->max_inline },
		.qp_type = opts->type,
		.sq_sig_all = opts->sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD | (opts->send_ops ? IBV_QP_INIT_ATTR_SEND_OPS_FLAGS : 0),
		.pd = ep->pd,
		.send_ops_flags = opts->send_ops,
	};
	ep->qp = must(ibv_create_qp_ex(ep->context, &init));
	ep->ah = NULL;
	ep->cap = init.cap;
	ep->self.qpn = ep->qp->qp_num;
	ep->self.psn = opts->psn;
	ep->self.qkey = opts->qkey;
}

struct ep *ep_open(struct ep_opts opts)
{
	struct ep *ep = lasting(must(calloc(1, sizeof(*ep))));

	if (opts.share) {
		*ep = *opts.share;
		opts.host = ep->opts.host;
		opts.size = ep->opts.size;
		opts.global |= ep->opts.global;
	}
	ep->opts = opts;
	ep_call(ep, open_here, NULL, 0);
	return ep;
}

static void deregister_here(struct ep *ep, void *unused)
{
	(void)unused;
	if (ep->mr)
		assert_int_equal(ibv_dereg_mr(ep->mr), 0);
	ep->mr = NULL;
}

void ep_deregister(struct ep *ep)
{
	ep_call(ep, deregister_here, NULL, 0);
}

static void destroy_qp_here(struct ep *ep, void *unused)
{
	(void)unused;
	if (ep->qp)
		assert_int_equal(ibv_destroy_qp(ep->qp), 0);
	ep->qp = NULL;
}

void ep_destroy_qp(struct ep *ep)
{
	ep_call(ep, destroy_qp_here, NULL, 0);
}

static void close_here(struct ep *ep, void *unused)
{
	destroy_qp_here(ep, unused);
	if (ep->ah)
		assert_int_equal(ibv_destroy_ah(ep->ah), 0);
	if (ep->opts.share)
		return;
	deregister_here(ep, unused);
	munmap(ep->buf, ep->opts.size);
	if (ep->srq)
		assert_int_equal(ibv_destroy_srq(ep->srq), 0);
	if (ep->recv_cq != ep->send_cq)
		assert_int_equal(ibv_destroy_cq(ep->recv_cq), 0);
	assert_int_equal(ibv_destroy_cq(ep->send_cq), 0);
	if (ep->channel)
		assert_int_equal(ibv_destroy_comp_channel(ep->channel), 0);
	assert_int_equal(ibv_dealloc_pd(ep->pd), 0);
	assert_int_equal(ibv_close_device(ep->context), 0);
}

void ep_close(struct ep *ep)
{
	ep_call(ep, close_here, NULL, 0);
	free(ep);
}

int ep_attributes(const struct ep *ep, enum ibv_qp_state state, struct ibv_qp_attr *attr)
{
	/* The table of required attributes in ibv_modify_qp(3). */
	enum {
		PORT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
		PATH = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
		RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		REQUESTER = IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,
	};
	static const int required[IBV_QPT_UD + 1][IBV_QPS_UNKNOWN] = {
		[IBV_QPT_RC] = { 0, PORT | IBV_QP_ACCESS_FLAGS, PATH | RESPONDER, IBV_QP_SQ_PSN | REQUESTER },
		[IBV_QPT_UC] = { 0, PORT | IBV_QP_ACCESS_FLAGS, PATH, IBV_QP_SQ_PSN },
		[IBV_QPT_UD] = { 0, PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN },
	};
	const struct ep_opts *opts = &ep->opts;

	*attr = (struct ibv_qp_attr){
		.qp_state = state,
		.port_num = 1,
		.pkey_index = opts->pkey_index,
		.qkey = opts->qkey,
		.qp_access_flags = opts->qp_access,
		.path_mtu = opts->mtu,
		.dest_qp_num = ep->peer.qpn,
		.rq_psn = ep->peer.psn,
		.sq_psn = opts->psn,
		.ah_attr = { .dlid = ep->peer.lid,
			     .port_num = 1,
			     .is_global = opts->global,
			     .grh = { .dgid = ep->peer.gid, .hop_limit = 1 } },
		.max_dest_rd_atomic = opts->dest_rd_atomic,
		.max_rd_atomic = opts->rd_atomic,
		.min_rnr_timer = opts->min_rnr_timer,
		.timeout = opts->timeout,
		.retry_cnt = opts->retry_cnt,
		.rnr_retry = opts->rnr_retry,
	};
	return IBV_QP_STATE | required[opts->type][state];
}

static void modify_here(struct ep *ep, void *arg)
{
	struct modification *change = arg;

	change->result = ibv_modify_qp(ep->qp, &change->attr, change->mask);
}

int ep_modify(struct ep *ep, struct ibv_qp_attr attr, int mask)
{
	struct modification change = { .attr = attr, .mask = mask };

	ep_call(ep, modify_here, &change, sizeof(change));
	return change.result;
}

static void query_here(struct ep *ep, void *attr)
{
	struct ibv_qp_init_attr init;

	assert_int_equal(ibv_query_qp(ep->qp, attr, (IBV_QP_DEST_QPN << 1) - 1, &init), 0);
}

struct ibv_qp_attr ep_query(struct ep *ep)
{
	struct ibv_qp_attr attr = { 0 };

	ep_call(ep, query_here, &attr, sizeof(attr));
	return attr;
}

void ep_move(struct ep *ep, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr;
	int mask = ep_attributes(ep, state, &attr);

	if (state == IBV_QPS_RTS && ep_query(ep).qp_state != IBV_QPS_RTR)
		mask = IBV_QP_STATE;
	assert_int_equal(ep_modify(ep, attr, mask), 0);
}

static void connect_here(struct ep *ep, void *unused)
{
	struct ibv_qp_attr attr;

	(void)unused;
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		ep_move(ep, state);
	if (ep->opts.type != IBV_QPT_UD)
		return;
	if (ep->ah)
		assert_int_equal(ibv_destroy_ah(ep->ah), 0);
	ep_attributes(ep, IBV_QPS_RTR, &attr);
	ep->ah = must(ibv_create_ah(ep->pd, &attr.ah_attr));
}

void ep_connect(struct ep *ep, struct address peer)
{
	ep->peer = peer;
	ep_call(ep, connect_here, NULL, 0);
}

void ep_connect_over(struct ep *ep, int fd)
{
	struct address peer;

	tell(fd, &ep->self, sizeof(ep->self));
	hear(fd, &peer, sizeof(peer));
	ep_connect(ep, peer);
	meet(fd);
}

struct pair pair_open(struct ep_opts a, struct ep_opts b)
{
	struct pair pair;

	if (!b.host && !b.share)
		b.host = host_start(this_case.peer);
	pair.a = ep_open(a);
	pair.b = ep_open(b);
	ep_connect(pair.a, pair.b->self);
	ep_connect(pair.b, pair.a->self);
	return pair;
}
