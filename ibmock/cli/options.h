/* SPDX-License-Identifier: BSD-3-Clause */
/* The command lines of the commands that have options. */
#ifndef IBMOCK_CLI_OPTIONS_H
#define IBMOCK_CLI_OPTIONS_H

#include "cli/tracing.h"
#include "fault/book.h"

struct shard {
	uint64_t index, count;
};

/* What was not given is zero. */
struct options {
	const char *drop, *reorder, *seed, *devices, *time_scale;
	struct ibmock_draft rules;
	bool chaos, private, require_faults;
	const char *record;
	struct tracing tracing;

	uint64_t seeds, duration_ns, jobs, timeout_ns, shrink_ns, reruns;
	struct shard shard;
	const char *match, *out, *junit;

	bool json, watch;
	uint64_t interval_ns, count;

	const char *file; /* of replay */
	char **command;
};

/* which is FOR_RUN or the like. Returns 0, or an exit status after saying why. */
int options_parse(struct options *options, unsigned int which, int argc, char **argv);
void options_help(unsigned int which);

/*
 * Puts the options into the environment, over what is there, and reads ibmock_config from that.
 * Rules from the environment join options->rules. Returns 0, or an exit status after saying why.
 */
int options_apply(struct options *options);
/* Adds the rules that IBMOCK_DROP_RATE and IBMOCK_REORDER_RATE stand for. Fails with a reason. */
int options_add_rates(struct ibmock_draft *draft);
/* Takes the variables that ask for faults out of the environment. */
void options_drop_faults(void);

#endif
