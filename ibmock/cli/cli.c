/* SPDX-License-Identifier: BSD-3-Clause */
#include "cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fabric/rules.h"

#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%"

void say(const char *format, ...)
{
	char text[4096];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "ibmock: %s\n", text);
}

int observe_fabric(void)
{
	ibmock_config_load();
	if (ibmock_fabric_attach(IBMOCK_AS_OBSERVER))
		return trouble("%s", ibmock_reason());
	ibmock_flaps_catch_up();
	return 0;
}

void *allocated(void *block)
{
	if (!block)
		ibmock_config_die("out of memory");
	return block;
}

FILE *output_open(const char *path)
{
	FILE *file = fopen(path, "we");

	if (!file)
		ibmock_because_errno("cannot write %s", path);
	return file;
}

int output_check(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	struct stat status;

	if (fd >= 0) {
		close(fd);
		unlink(path);
		return 0;
	}
	if (errno == EEXIST && !stat(path, &status) && !access(path, W_OK)) {
		if (!S_ISDIR(status.st_mode))
			return 0;
		errno = EISDIR;
	}
	return ibmock_because_errno("cannot write %s", path);
}

int output_close(FILE *file, const char *path)
{
	bool failed = ferror(file);

	return fclose(file) || failed ? ibmock_because_errno("cannot write %s", path) : 0;
}

void output_words(FILE *out, char *const *words)
{
	for (; *words; words++) {
		const char *at = *words;

		if (*at && !at[strspn(at, SHELL_SAFE)]) {
			fprintf(out, " %s", at);
			continue;
		}
		fputs(" '", out);
		for (; *at; at++)
			fputs(*at == '\'' ? "'\\''" : (char[]){ *at, 0 }, out);
		fputc('\'', out);
	}
}
