/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef IBMOCK_PRELOAD_UNSUPPORTED_H
#define IBMOCK_PRELOAD_UNSUPPORTED_H

/* Sets errno to EOPNOTSUPP, says so at the info level, and returns it. */
int ibmock_unsupported(const char *call);

#endif
