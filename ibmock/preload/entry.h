/* SPDX-License-Identifier: BSD-3-Clause */
/* What the exported entry points have in common. */
#ifndef IBMOCK_PRELOAD_ENTRY_H
#define IBMOCK_PRELOAD_ENTRY_H

#include <errno.h>
#include <string.h>

#include "hca/inject.h"
#include "preload/unsupported.h"

/*
 * Takes the control lock for a call that makes or changes something in the context, and returns 0,
 * or the errno value of a fault rule or a dead device. Call ibmock_exit() in either case.
 */
int ibmock_enter(const char *call, struct ibv_context *context);

/* Releases the lock. Returns err, and if that is not 0 sets errno to it. */
int ibmock_exit(int err);

/* For the calls that return a pointer: the same, with NULL for an error. */
#define ibmock_exit_with(err, object)      \
	({                                 \
		int failed_ = (err);       \
		ibmock_exit(failed_);      \
		failed_ ? NULL : (object); \
	})

/* The same as ibmock_enter(), for a call on an object, which a forked child cannot use. */
int ibmock_enter_object(const char *call, struct ibv_context *context, const struct ibmock_owned *owned);
/* The same for a call that makes something in a PD. */
int ibmock_enter_pd(const char *call, struct ibv_pd *pd);

/* The body of a call that destroys an object. That works on a dead device, and in a child does nothing. */
#define IBMOCK_DESTROY(call, object, destroy)                              \
	({                                                                 \
		int err_ = 0;                                              \
		if (!ibmock_inherited(&(object)->owned)) {                 \
			ibmock_control_lock();                             \
			err_ = ibmock_fails(call, (object)->ibv.context);  \
			err_ = ibmock_exit(err_ ? err_ : destroy(object)); \
		}                                                          \
		err_;                                                      \
	})

/* The errno value with which a fault rule fails this call, or 0. */
static inline int ibmock_fails(const char *call, struct ibv_context *context)
{
	return ibmock_inject_calm(call) ? 0
					: ibmock_inject_call_slow(call, (int)to_context(context)->hca->index);
}

/* Fills a structure of the caller's, which may be older or newer than ours. */
static inline void ibmock_give(void *wanted, size_t length, const void *known, size_t size)
{
	memset(wanted, 0, length);
	memcpy(wanted, known, min_u64(size, length));
}

/* Declares and defines an entry point that the installed verbs.h may not know. */
#define IBMOCK_ENTRY(type, name, parameters) \
	IBMOCK_EXPORT type name parameters;  \
	type name parameters

/* ibv_create_qp_ex() and ibv_create_cq_ex(), for vendors' entry points too. SRD is IBV_QPT_DRIVER. */
struct ibv_qp *ibmock_entry_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
struct ibv_cq_ex *ibmock_entry_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);

/* Each file fills in the operations that programs reach through inline functions. */
void ibmock_query_ops(struct verbs_context *verbs);
void ibmock_memory_ops(struct verbs_context *verbs);
void ibmock_cq_ops(struct verbs_context *verbs);
void ibmock_qp_ops(struct verbs_context *verbs);
void ibmock_srq_ops(struct verbs_context *verbs);
/* Readies a QP for ibv_wr_*; fails with ENOMEM. */
int ibmock_wr_ops(struct ibmock_qp *qp);

#endif
