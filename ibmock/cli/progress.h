/* SPDX-License-Identifier: BSD-3-Clause */
/* A line on stderr that says how far the work has come. */
#ifndef IBMOCK_CLI_PROGRESS_H
#define IBMOCK_CLI_PROGRESS_H

#include "cli/cli.h"

/* On a terminal each replaces the last; elsewhere one is printed every few seconds. */
void progress(const char *format, ...) PRINTF_LIKE(1);
/* Makes way for other output. */
void progress_end(void);

#endif
