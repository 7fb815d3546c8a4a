/* SPDX-License-Identifier: BSD-3-Clause */
/* What the command line and the lines of batch files ask for. */
#ifndef PERF_OPTIONS_H
#define PERF_OPTIONS_H

#include "perf/catalog.h"

#include <stdio.h>

#define PERF_MAX_SEGMENTS 1024
#define PERF_MAX_THREADS 256
#define PERF_MAX_BATCHES 32
#define PERF_MAX_SIZE (UINT64_C(64) << 30)
#define PERF_UNSET UINT64_MAX

/* The values of these follow the order of the words in the option's row. */
enum perf_recovery {
	PERF_RECOVER_PEER,
	PERF_RECOVER_FAILOVER,
	PERF_RECOVER_NONE,
};

enum perf_thread_mode {
	PERF_THREADS_SINGLE,
	PERF_THREADS_SERIALIZED,
	PERF_THREADS_MULTI,
};

struct perf_list {
	unsigned int count;
	uint64_t item[PERF_MAX_SEGMENTS];
};

struct perf_options {
	/* One test. The client's values hold for the server too. */
	const struct perf_test *test;
	struct perf_list sizes;
	struct perf_sweep {
		uint64_t first, last, factor; /* factor is 0 without a sweep */
	} sweep;
	uint64_t size; /* the sum of sizes; set by perf_options_settle() */
	uint64_t stride, iterations, warmup, window, header_size, threads;
	double duration_s, timeout_s, percentile;
	int recovery, thread_mode, recv_data, sleep;
	bool iov[2]; /* for sending, for receiving */
	bool validate, wildcard, unexpected, am_copy, prereg, map_nonblock, idle_responder, wakeup, quiet;

	/* The process. */
	const char *host;
	const char *batches[PERF_MAX_BATCHES];
	unsigned int batch_count;
	struct perf_list cpus;
	uint64_t port, server_fd;
	bool loopback, pair, ipv6, no_mock, require_faults;
	bool separators, final_only, csv, json;
	bool help, help_man, version;
};

enum perf_scope {
	PERF_SCOPE_TEST, /* allowed in batch files too */
	PERF_SCOPE_PROCESS,
	PERF_SCOPE_OUTPUT,
	PERF_SCOPE_HIDDEN,
	PERF_SCOPE_REFUSED, /* ucx_perftest has it; help says what it is for */
};

struct perf_option {
	char letter;
	const char *name;
	const char *value; /* NULL for a flag; in brackets if optional; a choice lists its words with | */
	enum perf_scope scope;
	bool (*parse)(const struct perf_option *row, const char *text, void *field, struct perf_why *why);
	size_t offset;
	const char *help;
	const char *initial;
	double min, max;
};

/* Ends with a row without help. */
extern const struct perf_option perf_option_table[];

void perf_options_init(struct perf_options *options);

/*
 * Applies words[1..count) to options, which may keep pointers to the words. Uses getopt_long(), so
 * only one thread may parse at a time.
 */
bool perf_options_parse(struct perf_options *options, int count, char *const *words, bool in_batch,
			struct perf_why *why);

/* Checks the options of the process against each other. */
bool perf_options_check(const struct perf_options *options, struct perf_why *why);

/* Checks the options of one test against each other, and fills in defaults that depend on others. */
bool perf_options_settle(struct perf_options *options, struct perf_why *why);

void perf_help_print(FILE *out);

/* The lists of tests and options in perftest(1). */
void perf_help_print_man(FILE *out);

#endif
