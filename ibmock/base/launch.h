/* SPDX-License-Identifier: BSD-3-Clause */
/* Putting child processes on the mock; shared by the ibmock command and perftest. */
#ifndef IBMOCK_BASE_LAUNCH_H
#define IBMOCK_BASE_LAUNCH_H

/*
 * Adds libibmock.so to LD_PRELOAD, after what is there: the copy in ../lib beside the running
 * program, else the installed one. Returns 0, or an errno value after saying why on stderr.
 */
int ibmock_launch_preload(void);

#endif
