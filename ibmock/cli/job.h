/* SPDX-License-Identifier: BSD-3-Clause */
/* The command's side of a job directory; fabric/job.h says what is in one. Failures leave a reason. */
#ifndef IBMOCK_CLI_JOB_H
#define IBMOCK_CLI_JOB_H

#include <limits.h>

#include "cli/cli.h"
#include "fault/book.h"
#include "trace/counters.h"

struct job {
	char dir[224];
	int lock; /* held while the job lasts */
};

/* These need ibmock_config. */
int job_create(struct job *job);
/* Sets the environment, and ibmock_config, for the job's processes. rules may be NULL. */
int job_enter(const struct job *job, const struct ibmock_book *rules, bool private, bool record);
/* Removes the directory, and the private fabric if there is one. */
void job_remove(const struct job *job);
/* Removes the jobs of commands that were killed. */
void jobs_sweep(void);

const char *job_path(const struct job *job, const char *name, char path[PATH_MAX]);

/* tally.c: what the job's processes have done. */
struct tally {
	uint32_t processes;
	uint32_t uncounted; /* of those */
	struct ibmock_counters counters;
	struct ibmock_book *rules; /* all that they carried, with their counts; for free() */
};

/* Also counts the processes that were killed or still run. Empties known, whose rules it lists in any case.
 */
int job_tally(const struct job *job, struct ibmock_draft *known, struct tally *tally);
/* Attaches to a fabric if it exists, and makes none. */
bool job_observe(const char *dir, const char *fabric);

#endif
