// SPDX-License-Identifier: BSD-3-Clause
#include "trace/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/system.h"

#define TOPICS 512
#define SHOWN_IN_FULL 5

static const char *_Atomic process_name;
static char *log_path;
static __thread char reason[512];

/* Opened for each line: programs close descriptors that they do not know. */
static int open_file(const char *path)
{
	return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
}

void ibmock_log_open(void)
{
	int fd;

	if (!*ibmock_config.log_file)
		return;
	fd = open_file(ibmock_config.log_file);
	if (fd < 0)
		ibmock_config_reject("IBMOCK_LOG_FILE", ibmock_config.log_file, strerror(errno));
	close(fd);
	free(log_path);
	log_path = realpath(ibmock_config.log_file, NULL);
}

void ibmock_log_name(const char *name)
{
	store_release(&process_name, name);
}

/* How many lines there have been about this topic, this one included. */
static uint64_t count_line(const void *topic)
{
	static struct {
		const void *_Atomic topic;
		_Atomic uint64_t lines;
	} seen[TOPICS];

	for (size_t i = 0; i < TOPICS; i++) {
		size_t at = ((uintptr_t)topic + i) % TOPICS;
		const void *found = NULL;

		if (atomic_compare_exchange_strong(&seen[at].topic, &found, topic) || found == topic)
			return atomic_fetch_add(&seen[at].lines, 1) + 1;
	}
	return 1;
}

static bool is_power_of_ten(uint64_t value)
{
	while (value % 10 == 0)
		value /= 10;
	return value == 1;
}

void ibmock_log_about(const void *topic, enum ibmock_level level, const char *format, ...)
{
	UNCANCELLABLE;
	const char *name = load_acquire(&process_name);
	char text[1024], note[64] = "";
	int saved = errno, fd;
	uint64_t lines;
	va_list args;

	if (level > ibmock_config.log)
		return;
	lines = ibmock_config.log == IBMOCK_LOG_DEBUG ? 1 : count_line(topic ? topic : format);
	if (lines > SHOWN_IN_FULL && !is_power_of_ten(lines))
		return;
	if (lines == SHOWN_IN_FULL)
		snprintf(note, sizeof(note), " (more lines like this are folded)");
	else if (lines > SHOWN_IN_FULL)
		snprintf(note, sizeof(note), " (%lu like this so far)", lines);
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	fd = log_path ? open_file(log_path) : -1;
	dprintf(fd < 0 ? STDERR_FILENO : fd, "ibmock[%s:%d]: %s%s\n",
		name ? name : program_invocation_short_name, getpid(), text, note);
	if (fd >= 0)
		close(fd);
	errno = saved;
}

/* The arguments may include the old reason. */
__attribute__((format(printf, 1, 0))) static void keep_reason(const char *format, va_list args)
{
	char text[sizeof(reason)];

	vsnprintf(text, sizeof(text), format, args);
	memcpy(reason, text, strlen(text) + 1);
}

void ibmock_reason_set(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	keep_reason(format, args);
	va_end(args);
}

const char *ibmock_reason(void)
{
	return reason;
}

int ibmock_because_errno(const char *format, ...)
{
	int err = errno ? errno : EIO;
	va_list args;

	va_start(args, format);
	keep_reason(format, args);
	va_end(args);
	return ibmock_because(err, "%s: %s", reason, strerror(err));
}
