/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds the few faults that a failure needs. */
#ifndef IBMOCK_CLI_SHRINK_H
#define IBMOCK_CLI_SHRINK_H

#include "cli/trial.h"

struct finding {
	uint64_t seed;
	struct outcome outcome;
	struct ibmock_book *rules; /* that bring the outcome about, with the seed; for free() */
	uint64_t reproduced, reruns;
};

/*
 * Replaces finding->rules, the seed's own, with a subset of the record from which no rule can be left
 * out. If the record does not repeat the failure, it takes a subset of those rules instead.
 */
void shrink(struct trials *trials, struct finding *finding, const struct ibmock_book *record);
/* Counts how often the rules bring the outcome about, and lengthens their holds if that helps. */
void rerun(struct trials *trials, struct finding *finding);
/* Traces tries, which replace the files, until one has that outcome. False if none has. */
bool portray(struct trials *trials, struct finding *finding, const struct tracing *tracing);

#endif
