/* SPDX-License-Identifier: BSD-3-Clause */
#include "cli/progress.h"

#include <stdarg.h>
#include <unistd.h>

#define TERMINAL_NS (100 * NS_PER_MS)
#define LOG_NS (5 * NS_PER_S)
#define ERASE "\r\033[K"

static uint64_t shown_ns;

void progress(const char *format, ...)
{
	bool terminal = isatty(STDERR_FILENO);
	char text[128];
	va_list args;

	if (shown_ns && now_ns() - shown_ns < (terminal ? TERMINAL_NS : LOG_NS))
		return;
	shown_ns = now_ns();
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, terminal ? ERASE "ibmock: %s" : "ibmock: %s\n", text);
}

void progress_end(void)
{
	if (shown_ns && isatty(STDERR_FILENO))
		fputs(ERASE, stderr);
}
