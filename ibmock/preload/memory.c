// SPDX-License-Identifier: BSD-3-Clause
/* Domains, memory regions and memory windows. */
#include <stdlib.h>

#include "preload/entry.h"

#define REREG_FLAGS (IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_PD | IBV_REREG_MR_CHANGE_ACCESS)

IBMOCK_EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibmock_pd *pd = NULL;
	int err = ibmock_enter(__func__, context);

	return ibmock_exit_with(err ? err : ibmock_pd_alloc(context, NULL, NULL, &pd), &pd->ibv);
}

IBMOCK_EXPORT int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return IBMOCK_DESTROY(__func__, to_pd(pd), ibmock_pd_free);
}

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	struct ibmock_td *td = NULL;
	int err = ibmock_enter("ibv_alloc_td", context);

	if (!err && attr->comp_mask)
		err = ibmock_refuse(EINVAL, "ibv_alloc_td: unknown comp_mask %#x", attr->comp_mask);
	if (!err && !(td = calloc(1, sizeof(*td))))
		err = ENOMEM;
	if (td)
		td->ibv.context = context;
	return ibmock_exit_with(err, &td->ibv);
}

static int dealloc_td(struct ibv_td *ibv)
{
	struct ibmock_td *td = container_of(ibv, struct ibmock_td, ibv);

	ibmock_control_lock();
	if (td->users)
		return ibmock_exit(ibmock_refuse(EBUSY, "ibv_dealloc_td: a parent domain uses it"));
	free(td);
	return ibmock_exit(0);
}

/* The mock's queues are its own, so it never calls the allocators; a provider need not. */
static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attr)
{
	const uint32_t known =
		IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
	struct ibmock_td *td = attr->td ? container_of(attr->td, struct ibmock_td, ibv) : NULL;
	struct ibmock_pd *pd = NULL;
	int err = ibmock_enter("ibv_alloc_parent_domain", context);

	if (!err && (!attr->pd || attr->pd->context != context || attr->comp_mask & ~known))
		err = ibmock_refuse(
			EINVAL,
			"ibv_alloc_parent_domain: it needs a PD of the context, and a known comp_mask");
	return ibmock_exit_with(err ? err : ibmock_pd_alloc(context, to_pd(attr->pd), td, &pd), &pd->ibv);
}

IBMOCK_EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
					      unsigned int access)
{
	struct ibmock_mr *mr = NULL;
	int err = ibmock_enter_pd("ibv_reg_mr", pd);

	return ibmock_exit_with(err ? err : ibmock_mr_register(to_pd(pd), addr, length, iova, access, &mr),
				&mr->ibv);
}

IBMOCK_EXPORT struct ibv_mr *(ibv_reg_mr_iova)(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
					       int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

IBMOCK_EXPORT struct ibv_mr *(ibv_reg_mr)(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

IBMOCK_EXPORT int ibv_rereg_mr(struct ibv_mr *ibv, int flags, struct ibv_pd *pd, void *addr, size_t length,
			       int access)
{
	struct ibmock_mr *mr = to_mr(ibv);
	bool moves = flags & IBV_REREG_MR_CHANGE_TRANSLATION;
	int err;

	if (!(flags & IBV_REREG_MR_CHANGE_PD))
		pd = ibv->pd;
	if (flags & ~REREG_FLAGS || (moves && (!addr || !length)) ||
	    (access && !(flags & IBV_REREG_MR_CHANGE_ACCESS)) || !pd || pd->context != ibv->context) {
		errno = ibmock_refuse(EINVAL, "ibv_rereg_mr: the arguments do not fit flags %#x", flags);
		return IBV_REREG_MR_ERR_INPUT;
	}
	if (!(err = ibmock_enter_object(__func__, ibv->context, &mr->owned)) &&
	    !(err = ibmock_pd_ready(to_pd(pd))))
		err = ibmock_mr_reregister(mr, to_pd(pd), moves ? addr : ibv->addr,
					   moves ? length : ibv->length, moves ? (uintptr_t)addr : mr->iova,
					   flags & IBV_REREG_MR_CHANGE_ACCESS ? (unsigned int)access
									      : mr->access);
	return ibmock_exit(err) ? IBV_REREG_MR_ERR_CMD : 0;
}

IBMOCK_EXPORT int ibv_dereg_mr(struct ibv_mr *mr)
{
	return IBMOCK_DESTROY(__func__, to_mr(mr), ibmock_mr_deregister);
}

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	struct ibmock_mw *mw = NULL;
	int err = ibmock_enter_pd("ibv_alloc_mw", pd);

	return ibmock_exit_with(err ? err : ibmock_mw_alloc(to_pd(pd), type, &mw), &mw->ibv);
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	return ibmock_post_bind(to_qp(qp), mw, bind);
}

static int dealloc_mw(struct ibv_mw *mw)
{
	return IBMOCK_DESTROY("ibv_dealloc_mw", to_mw(mw), ibmock_mw_free);
}

void ibmock_memory_ops(struct verbs_context *verbs)
{
	verbs->alloc_td = alloc_td;
	verbs->dealloc_td = dealloc_td;
	verbs->alloc_parent_domain = alloc_parent_domain;
	verbs->context.ops.alloc_mw = alloc_mw;
	verbs->context.ops.bind_mw = bind_mw;
	verbs->context.ops.dealloc_mw = dealloc_mw;
}
