/* SPDX-License-Identifier: BSD-3-Clause */
/* What all parts of perftest share: exit statuses, the clock, and text for the user. */
#ifndef PERF_COMMON_H
#define PERF_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define PERF_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PERF_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

enum perf_status {
	PERF_PASSED,
	PERF_WRONG_DATA,
	PERF_USAGE,
	PERF_TRANSPORT,
	PERF_NO_FAULTS,
};

/* Why a call failed, as a sentence without its full stop. */
struct perf_why {
	char text[1024];
};

/* Returns false, so that a check can end with `return perf_why_set(...)`. */
bool perf_why_set(struct perf_why *why, const char *format, ...) PERF_PRINTF(2);

/* Puts the context in front of what why already says; returns false too. */
bool perf_why_prefix(struct perf_why *why, const char *format, ...) PERF_PRINTF(2);

/* Returns memory, or ends the process if it is NULL. For allocations that input cannot make large. */
void *perf_must(void *memory) __attribute__((returns_nonnull));

static inline double perf_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
