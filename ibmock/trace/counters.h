/* SPDX-License-Identifier: BSD-3-Clause */
/* Names and storage of counters. */
#ifndef IBMOCK_TRACE_COUNTERS_H
#define IBMOCK_TRACE_COUNTERS_H

#include "base/util.h"

enum ibmock_counter {
#define COUNTER(constant, name, meaning) IBMOCK_##constant,
#include "trace/counters.def"
#undef COUNTER
	IBMOCK_COUNTERS
};

struct ibmock_counters {
	OWN_LINE _Atomic uint64_t value[IBMOCK_COUNTERS];
};

extern const char *const ibmock_counter_names[IBMOCK_COUNTERS];

/* Adds from to sum, atomically for each counter. */
void ibmock_counters_add(struct ibmock_counters *sum, const struct ibmock_counters *from);

#endif
