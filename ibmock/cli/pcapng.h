/* SPDX-License-Identifier: BSD-3-Clause */
/* A job's packets as a pcapng capture of RoCE v2. */
#ifndef IBMOCK_CLI_PCAPNG_H
#define IBMOCK_CLI_PCAPNG_H

#include "cli/history.h"

/* Returns 0 or ENOMEM; the caller checks the stream. *skipped counts the packets that bytes had no room for.
 */
int pcapng_write(FILE *out, const struct history *history, uint64_t bytes, uint64_t *skipped);

#endif
