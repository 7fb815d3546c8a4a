/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The directory in which the processes of one "ibmock run" leave what the command reads afterwards.
 * IBMOCK_JOB names it. N is a process's number in the job, in order of arrival from 0.
 *
 *   members      one struct ibmock_job_member for each process
 *   recording    made by the command if it wants the next
 *   N.record     the faults that took effect
 *   N.counts     struct ibmock_job_counts, then the process's rule book
 */
#ifndef IBMOCK_FABRIC_JOB_H
#define IBMOCK_FABRIC_JOB_H

#include "fabric/layout.h"

#define IBMOCK_JOB_MEMBERS "members"
#define IBMOCK_JOB_RECORDING "recording"
#define IBMOCK_JOB_COUNTS "counts"
#define IBMOCK_JOB_RECORD "record"

struct ibmock_job_member {
	char dir[192], fabric[64]; /* its IBMOCK_DIR and IBMOCK_FABRIC */
};

struct ibmock_job_counts {
	uint32_t layout; /* IBMOCK_LAYOUT */
	struct ibmock_counters counters;
};

/* Enters this process in its job and gives its number; false outside a job. Needs ibmock_home. */
bool ibmock_job_join(uint32_t *number);

/* Writes a member's counts to its job, if it has one. For a member that was killed, another does this. */
void ibmock_job_settle(struct ibmock_home *home);

/*
 * The process appends its faults to N.record through a mapping, which survives SIGKILL and holds no
 * descriptor. The file grows by chunks. No line crosses a chunk's end, a line's first byte is stored
 * last, and unused bytes are zero. When the disk is full the file becomes N.record.cut, and ends.
 */
#define IBMOCK_RECORD_CHUNK (256U << 10)

/* Starts the record, afresh after a fork, if the job wants one. */
void ibmock_job_start_record(void);
bool ibmock_job_records(void);
/* Under any lock. */
void ibmock_job_record(const struct ibmock_rule *exact);

#endif
