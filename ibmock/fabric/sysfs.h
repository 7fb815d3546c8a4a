/* SPDX-License-Identifier: BSD-3-Clause */
/* The tree under the fabric's directory that stands in for /sys. */
#ifndef IBMOCK_FABRIC_SYSFS_H
#define IBMOCK_FABRIC_SYSFS_H

#include "fabric/fabric.h"

/* Makes the tree show the fabric's devices. Fails with an errno value and a reason. */
int ibmock_sysfs_build(void);

/* Rewrites what shows the state and the addresses of the device's port. */
void ibmock_sysfs_update(unsigned int device);

/* Writes a file below the port's directory. */
void ibmock_sysfs_put_counter(unsigned int device, const char *name, uint64_t value);

/* Fills dev_name, dev_path and ibdev_path. */
void ibmock_sysfs_locate(unsigned int device, struct ibv_device *ibv);

#endif
