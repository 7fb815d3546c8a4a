/* SPDX-License-Identifier: BSD-3-Clause */
/* What the timing programs share. Each prints one number. */
#ifndef BENCH_H
#define BENCH_H

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

#define RUN_NS (300 * NS_PER_MS)

#define must(condition)                                                                  \
	do {                                                                             \
		if (!(condition)) {                                                      \
			fprintf(stderr, "%s failed: %s\n", #condition, strerror(errno)); \
			exit(1);                                                         \
		}                                                                        \
	} while (0)

/* Pins the thread to the index-th of the CPUs that it has. */
static inline void pin(int index)
{
	cpu_set_t allowed, one;

	must(!sched_getaffinity(0, sizeof(allowed), &allowed));
	index %= CPU_COUNT(&allowed);
	CPU_ZERO(&one);
	for (int cpu = 0; index >= 0; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !index--)
			CPU_SET(cpu, &one);
	must(!sched_setaffinity(0, sizeof(one), &one));
}

/* Nanoseconds for one call of step, in batches that double until one takes long enough. */
static inline double time_steps(void (*step)(void *arg), void *arg)
{
	step(arg); /* pays for the page faults */
	for (uint64_t count = 1;; count *= 2) {
		uint64_t start = now_ns(), took;

		for (uint64_t i = 0; i < count; i++)
			step(arg);
		took = now_ns() - start;
		if (took > RUN_NS / 2)
			return (double)took / (double)count;
	}
}

#endif
