/* SPDX-License-Identifier: BSD-3-Clause */
/* How client and server find each other. Each call returns a connected socket, or -1. */
#ifndef PERF_MEET_H
#define PERF_MEET_H

#include "perf/options.h"

#include <sys/types.h>

/* Listens on every address, says so on news, and waits for one client. */
int perf_meet_client(const struct perf_options *options, FILE *news, struct perf_why *why);

int perf_meet_server(const struct perf_options *options, struct perf_why *why);

/* Starts this program again, as the server at the other end of a socket pair. */
int perf_meet_child(const struct perf_options *options, pid_t *child, struct perf_why *why);

/* Gives the child a moment to end by itself, then kills it. Returns its wait status. */
int perf_meet_reap(pid_t child, double patience_s);

#endif
