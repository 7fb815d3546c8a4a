/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The directory in which the processes of one "ibmock run" leave what the command reads afterwards.
 * IBMOCK_JOB names it. N is a process's number in the job, in order of arrival from 0.
 *
 *   members      one struct ibmock_job_member for each process
 *   want.KIND    made by the command: the processes are to keep a journal of this kind
 *   N.KIND       a journal; "record" holds the faults that took effect
 *   N.counts     struct ibmock_job_counts, then the process's rule book
 */
#ifndef IBMOCK_FABRIC_JOB_H
#define IBMOCK_FABRIC_JOB_H

#include "base/lock.h"
#include "fabric/layout.h"

#define IBMOCK_JOB_MEMBERS "members"
#define IBMOCK_JOB_WANT "want."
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

/* The journal of faults. Rules are left out unless the job wants them. */
void ibmock_job_start_record(void);
bool ibmock_job_records(void);
void ibmock_job_record(const struct ibmock_rule *exact);

/*
 * A file that this process appends to through a mapping, so that it survives SIGKILL and holds no
 * descriptor. It grows by chunks. No item crosses a chunk's end, and unused bytes are zero.
 */
#define IBMOCK_JOURNAL_CHUNK (256U << 10)

struct ibmock_journal {
	struct ibmock_lock lock;
	const char *kind; /* NULL unless it is being kept */
	char *chunk;
	uint32_t used, chunks;
};

/* Starts the journal afresh, as after a fork, and says whether the job wants it. kind must stay. */
bool ibmock_journal_open(struct ibmock_journal *journal, const char *kind);

/*
 * Under any lock. The item's first byte is stored last, so an item that starts with a byte other than
 * zero is whole. When the disk is full this warns, renames the file to N.KIND.cut and stops.
 */
void ibmock_journal_append(struct ibmock_journal *journal, const void *item, size_t size);

#endif
