/* SPDX-License-Identifier: BSD-3-Clause */
/* What run and replay say when the command has ended. */
#ifndef IBMOCK_CLI_SUMMARY_H
#define IBMOCK_CLI_SUMMARY_H

#include "cli/job.h"

/* Prints packets and faults. The fabric's rules are among them if one is attached. */
void summary_print(const struct tally *tally);
/* Names the rules that never took effect, but for those in excused, which may be NULL. Returns how many. */
uint64_t summary_name_idle(const struct ibmock_book *rules, const struct ibmock_book *excused);

#endif
