/* SPDX-License-Identifier: BSD-3-Clause */
/* The shell command that repeats this run. */
#ifndef PERF_REPRODUCE_H
#define PERF_REPRODUCE_H

#include "perf/common.h"

/*
 * The user's IBMOCK_ and UCX_ variables, the seed and the arguments, quoted where need be. Call it
 * before perftest sets variables of its own. The caller frees the result.
 */
char *perf_reproduce_command(char **argv, bool with_seed, uint64_t seed);

#endif
