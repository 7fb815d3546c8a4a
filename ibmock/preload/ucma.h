/* SPDX-License-Identifier: BSD-3-Clause */
/* The device /dev/infiniband/rdma_cm. */
#ifndef IBMOCK_PRELOAD_UCMA_H
#define IBMOCK_PRELOAD_UCMA_H

/* Opens it as open() does: a descriptor, or -1 with errno set. Joins the fabric. */
int ibmock_ucma_open(int flags);

#endif
