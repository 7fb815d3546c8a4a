/* SPDX-License-Identifier: BSD-3-Clause */
/* What the exported entry points have in common. */
#ifndef IBMOCK_PRELOAD_ENTRY_H
#define IBMOCK_PRELOAD_ENTRY_H

#include <errno.h>

#include "hca/inject.h"

/*
 * Takes the control lock for a call that makes or changes something in the context, and returns 0,
 * or the errno value of a fault rule or a dead device. Call ibmock_exit() in either case.
 */
int ibmock_enter(const char *call, struct ibv_context *context);

/* Releases the lock. Returns err, and if that is not 0 sets errno to it. */
int ibmock_exit(int err);

/* Sets errno to EOPNOTSUPP, says so at the info level, and returns it. */
int ibmock_unsupported(const char *call);

/* ibv_create_qp_ex() and ibv_create_cq_ex(), for vendors' entry points too. SRD is IBV_QPT_DRIVER. */
struct ibv_qp *ibmock_entry_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr);
struct ibv_cq_ex *ibmock_entry_create_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);

/* Each file fills in the operations that programs reach through inline functions. */
void ibmock_device_ops(struct verbs_context *verbs);
void ibmock_memory_ops(struct verbs_context *verbs);
void ibmock_cq_ops(struct verbs_context *verbs);
void ibmock_qp_ops(struct verbs_context *verbs);
void ibmock_wr_ops(struct ibv_qp_ex *qp);

#endif
