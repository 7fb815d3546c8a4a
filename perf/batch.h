/* SPDX-License-Identifier: BSD-3-Clause */
/* Batch files: one test a line, as its name and then its options. */
#ifndef PERF_BATCH_H
#define PERF_BATCH_H

#include "perf/options.h"

#define PERF_MAX_BATCH_BYTES (4 << 20)

/* Words as in argv: words[0] is a name, the rest are options. */
struct perf_line {
	int count;
	char **words;
	unsigned int number; /* in its file */
};

struct perf_batch {
	struct perf_line *lines;
	size_t count;
	char *text;   /* holds the words */
	char **words; /* of all lines */
};

/* Reads in to its end and checks each line's options. Call perf_batch_free() whatever the result. */
bool perf_batch_read(struct perf_batch *batch, FILE *in, struct perf_why *why);
void perf_batch_free(struct perf_batch *batch);

#endif
