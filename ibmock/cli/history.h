/* SPDX-License-Identifier: BSD-3-Clause */
/* A job's event logs, read, checked and merged in order of time. */
#ifndef IBMOCK_CLI_HISTORY_H
#define IBMOCK_CLI_HISTORY_H

#include <stdio.h>

#include "cli/printable.h"
#include "trace/events.h"

/* One process. Its texts are printable. */
struct source {
	struct ibmock_writer writer;
	uint64_t origin_ns;
	uint32_t leaked[IBMOCK_OBJECT_KINDS];
	struct ibmock_bin *bins;
};

/* Every field that indexes a table is in range. */
struct entry {
	struct ibmock_event event;
	uint64_t number; /* among its source's events */
	char *text;	 /* a rule, reason or finding; NULL for none */
	uint32_t source;
	bool after_gap; /* earlier events of its source are missing just before it */
};

struct history {
	struct source *sources;
	size_t source_count;
	struct entry *entries;
	size_t count, room;
	unsigned int devices;
	uint64_t start_ns, end_ns;

	/* What is left out. */
	uint64_t overwritten, landmarks_lost, damaged, unlogged;
};

/* These return 0 or an errno value. history starts zeroed; add each log, then sort. */
int history_add(struct history *history, FILE *log);
void history_sort(struct history *history);
/* The same for every log in a job's directory. */
int history_read(struct history *history, const char *job_dir);
void history_free(struct history *history);

/* The source at the other end of an entry's packets, or NULL. */
const struct source *history_peer(const struct history *history, const struct entry *entry);
/* Sentences on what is left out; empty if nothing is. */
struct phrase history_omissions(const struct history *history);

/* A failed completion that is not a flush. */
bool entry_is_error(const struct entry *entry);
/* What happened, for any kind but packets and NAKs. */
struct phrase entry_describe(const struct entry *entry);
struct phrase source_describe(const struct source *source);

#endif
