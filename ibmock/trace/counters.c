// SPDX-License-Identifier: BSD-3-Clause
#include "trace/counters.h"

const char *const ibmock_counter_names[IBMOCK_COUNTERS] = {
#define COUNTER(constant, name, meaning) name,
#include "trace/counters.def"
#undef COUNTER
};

void ibmock_counters_add(struct ibmock_counters *sum, const struct ibmock_counters *from)
{
	for (unsigned int i = 0; i < IBMOCK_COUNTERS; i++) {
		uint64_t amount = load_relaxed(&from->value[i]);

		if (amount)
			atomic_fetch_add_explicit(&sum->value[i], amount, memory_order_relaxed);
	}
}
