/* SPDX-License-Identifier: BSD-3-Clause */
/* A hunt as JUnit XML: one test case for each seed. */
#ifndef IBMOCK_CLI_JUNIT_H
#define IBMOCK_CLI_JUNIT_H

#include "cli/trial.h"

struct junit_case {
	uint64_t seed, duration_ns;
	enum verdict verdict; /* VERDICT_BROKEN stands for the run without faults, which failed */
	char message[64];
	char *detail, *output; /* may be NULL */
};

/* Fails with a reason. Makes the texts printable in place. */
int junit_write(const char *path, const struct options *options, struct junit_case *cases, size_t count);

#endif
