/* SPDX-License-Identifier: BSD-3-Clause */
/* A job's history as one HTML page. It has no script, so it shows where CI servers forbid those. */
#ifndef IBMOCK_CLI_PAGE_H
#define IBMOCK_CLI_PAGE_H

#include "cli/history.h"

/* Returns 0 or ENOMEM; the caller checks the stream. The two texts must be printable. */
int page_write(FILE *file, const struct history *history, const char *command, const char *outcome);

#endif
