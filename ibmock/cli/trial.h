/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a hunt's command again and again, several at a time, each in a fabric of its own. */
#ifndef IBMOCK_CLI_TRIAL_H
#define IBMOCK_CLI_TRIAL_H

#include <regex.h>

#include "cli/job.h"
#include "cli/options.h"

enum verdict {
	VERDICT_BROKEN, /* the try could not be made, or was called off */
	VERDICT_PASSED,
	VERDICT_EXITED,
	VERDICT_SIGNALED,
	VERDICT_HUNG,
};

struct outcome {
	enum verdict verdict;
	int code;     /* the exit status or the signal */
	bool matched; /* --match found a line, or was not given */
	uint32_t processes;
	uint64_t faults, duration_ns;
	char trouble[256]; /* of a broken try */
};

/* The output and the record of the last try that a series took, in the scratch directory. */
#define TAKEN_OUTPUT "taken.output"
#define TAKEN_RECORD "taken.record"

struct trials {
	const struct options *options;
	struct job scratch;
	struct tracing tracing; /* of the next tries */
	regex_t match;
	uint64_t
		quiet_ns; /* without --timeout, a try hangs if no packet arrives for this long; 0 for never */
	uint64_t made;
	int stop; /* the exit status, after a signal or trouble; then no more tries are made */
};

struct series {
	uint64_t count;
	uint64_t deadline_ns; /* no try starts later */
	bool record;
	/* Adds the rules of one try and gives its seed, in a process of its own. Fails with a reason. */
	int (*prepare)(uint64_t index, struct ibmock_draft *rules, uint64_t *seed, void *arg);
	/* Whether the series has found what it looks for. */
	bool (*take)(uint64_t index, const struct outcome *outcome, void *arg);
	void *arg;
};

/* The lowest index that the series takes, or its count if none. */
uint64_t trials_run(struct trials *trials, const struct series *series);

/* warden.c: makes one try, and leaves its output and perhaps its record in these files. */
void warden_run(const struct trials *trials, const struct series *series, uint64_t index, const char *output,
		const char *record, struct outcome *outcome);

static inline bool outcome_failed(const struct outcome *outcome)
{
	return outcome->verdict > VERDICT_PASSED && outcome->matched;
}

static inline bool outcomes_agree(const struct outcome *a, const struct outcome *b)
{
	return a->verdict == b->verdict && a->code == b->code && a->matched == b->matched;
}

/* Such as "exited with status 1". */
const char *outcome_text(const struct outcome *outcome, char text[64]);

#endif
