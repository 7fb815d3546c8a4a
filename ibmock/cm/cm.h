/* SPDX-License-Identifier: BSD-3-Clause */
/* The connection manager: what the kernel does behind /dev/infiniband/rdma_cm. */
#ifndef IBMOCK_CM_CM_H
#define IBMOCK_CM_CM_H

#include <sys/types.h>

#include "base/util.h"

/* Every command that librdmacm writes has a size between these. */
#define IBMOCK_CM_SHORTEST 12
#define IBMOCK_CM_LONGEST 512

/* How many event channels this process has, inherited ones included. */
extern _Atomic unsigned int ibmock_cm_channel_count;

/* Whether the file is an event channel. Takes no lock, so it is safe in a signal handler. */
bool ibmock_cm_channel_is(dev_t filesystem, ino_t inode);

/* These take the control lock themselves. Those that can fail return an errno value. */
int ibmock_cm_open(int flags, int *fd);
int ibmock_cm_write(int fd, const void *command, size_t size);
/* A descriptor of this channel has been closed, perhaps the last. */
void ibmock_cm_closed(dev_t filesystem, ino_t inode);

#endif
