/* SPDX-License-Identifier: BSD-3-Clause */
/* Which messages have arrived, where UCP lets one overtake another: each must come exactly once. */
#ifndef PERF_LEDGER_H
#define PERF_LEDGER_H

#include "perf/common.h"

#define PERF_LEDGER_REACH (1 << 20)

struct perf_ledger {
	uint64_t next; /* the first that is still missing */
	uint64_t ahead[PERF_LEDGER_REACH / 64];
};

void perf_ledger_reset(struct perf_ledger *ledger, uint64_t next);

/* Fails if seq came before, or is not below end. */
bool perf_ledger_add(struct perf_ledger *ledger, uint64_t seq, uint64_t end, struct perf_why *why);

#endif
