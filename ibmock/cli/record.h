/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Record files: a line that names the format, comments that hold the settings, then one rule a line.
 * Failures leave a reason.
 */
#ifndef IBMOCK_CLI_RECORD_H
#define IBMOCK_CLI_RECORD_H

#include "cli/job.h"

/* Writes each rule between two texts. */
void rules_print(FILE *out, const struct ibmock_book *rules, const char *before, const char *after);

/* The settings are those of the environment. */
int record_write(const char *path, const struct ibmock_book *rules);
/* Adds the file's rules to the draft, and puts its settings into the environment. */
int record_read(const char *path, struct ibmock_draft *draft);

/* Writes the record of all that took effect in the job. */
int record_collect(const struct job *job, const char *path);

#endif
