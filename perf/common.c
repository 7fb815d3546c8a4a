/* SPDX-License-Identifier: BSD-3-Clause */
/* Text for the user, and allocations that cannot be done without. */
#include "perf/common.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

bool perf_why_set(struct perf_why *why, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(why->text, sizeof(why->text), format, args);
	va_end(args);
	return false;
}

bool perf_why_prefix(struct perf_why *why, const char *format, ...)
{
	struct perf_why context, cause = *why;
	va_list args;

	va_start(args, format);
	vsnprintf(context.text, sizeof(context.text), format, args);
	va_end(args);
	return perf_why_set(why, "%s: %s", context.text, cause.text);
}

void *perf_must(void *memory)
{
	if (memory)
		return memory;
	fputs("perftest: out of memory\n", stderr);
	_exit(PERF_TRANSPORT);
}
