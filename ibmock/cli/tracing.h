/* SPDX-License-Identifier: BSD-3-Clause */
/* --pcap, --html and --check: turning a job's event log on, and what is made of it. Failures leave a reason.
 */
#ifndef IBMOCK_CLI_TRACING_H
#define IBMOCK_CLI_TRACING_H

#include "cli/job.h"

struct tracing {
	const char *pcap, *html;
	bool check;
	uint64_t limit; /* in bytes; 0 for the default */
};

/* Parses a value such as 64M into a uint64_t. */
int tracing_parse_limit(const char *value, void *limit);
/* Whether the files can be written. */
int tracing_check_outputs(const struct tracing *tracing);
/* Before the job's command starts. */
int tracing_begin(const struct tracing *tracing, const struct job *job);
/* Writes the files and prints the findings. outcome goes on from "The command". */
int tracing_end(const struct tracing *tracing, const struct job *job, char *const *command,
		const char *outcome, bool *found);

#endif
