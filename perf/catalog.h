/* SPDX-License-Identifier: BSD-3-Clause */
/* The tests that -t names: each is an operation in a traffic pattern. */
#ifndef PERF_CATALOG_H
#define PERF_CATALOG_H

#include "perf/common.h"

/* The order matters: messages, then remote memory access, then atomics. */
enum perf_op_id {
	PERF_OP_TAG,
	PERF_OP_TAG_SYNC,
	PERF_OP_STREAM,
	PERF_OP_AM,
	PERF_OP_PUT,
	PERF_OP_GET,
	PERF_OP_ADD,
	PERF_OP_FADD,
	PERF_OP_SWAP,
	PERF_OP_CSWAP,
};

enum perf_pattern {
	PERF_PINGPONG,	/* each side waits for the other's message */
	PERF_STREAM,	/* the client sends, the server receives */
	PERF_ONE_SIDED, /* the client works on the server's memory */
};

struct perf_test {
	const char *name;
	enum perf_op_id op;
	enum perf_pattern pattern;
	unsigned int window; /* the default of -O */
	bool latency;	     /* the time columns are headed "latency", not "overhead" */
	const char *description;
};

/* Ends with a row without a name. */
extern const struct perf_test perf_tests[];

const struct perf_test *perf_test_find(const char *name, struct perf_why *why);

static inline bool perf_test_is_message(const struct perf_test *test)
{
	return test->op < PERF_OP_PUT;
}

static inline bool perf_test_is_atomic(const struct perf_test *test)
{
	return test->op >= PERF_OP_ADD;
}

#endif
