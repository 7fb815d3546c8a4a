/* SPDX-License-Identifier: BSD-3-Clause */
/* The files under ports/1/counters and ports/1/hw_counters of the tree that stands in for /sys. */
#ifndef IBMOCK_FABRIC_COUNTER_FILES_H
#define IBMOCK_FABRIC_COUNTER_FILES_H

/*
 * A member is about to use this path. If it may lead to counters, brings the files up to date, and
 * has the service thread keep them so, for a program that holds one open. Takes the control lock.
 */
void ibmock_counter_files_touch(const char *path);

#endif
