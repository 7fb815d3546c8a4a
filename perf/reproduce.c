/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes a command line that a POSIX shell reads back as the same words. */
#include "perf/reproduce.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_"

/* Where the run took place or wrote to, and what it is called, do not change what happens. */
static const char *const left_out[] = { "IBMOCK_SEED=", "IBMOCK_DIR=", "IBMOCK_FABRIC=",
					"IBMOCK_NAME=", "IBMOCK_JOB=", "UCX_LOG_FILE=" };

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool matters(const char *variable)
{
	for (size_t i = 0; i < PERF_COUNT(left_out); i++)
		if (starts_with(variable, left_out[i]))
			return false;
	return (starts_with(variable, "IBMOCK_") || starts_with(variable, "UCX_")) &&
	       variable[strspn(variable, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")] == '=';
}

static void quote(FILE *out, const char *word)
{
	if (*word && !word[strspn(word, PLAIN)]) {
		fputs(word, out);
		return;
	}
	fputc('\'', out);
	for (; *word; word++)
		fprintf(out, *word == '\'' ? "'\\%c'" : "%c", *word);
	fputc('\'', out);
}

char *perf_reproduce_command(char **argv, bool with_seed, uint64_t seed)
{
	char *command;
	size_t length;
	FILE *out = perf_must(open_memstream(&command, &length));

	if (with_seed)
		fprintf(out, "IBMOCK_SEED=%" PRIu64 " ", seed);
	for (char **variable = environ; *variable; variable++) {
		int name = (int)strcspn(*variable, "=") + 1;

		if (!matters(*variable))
			continue;
		fprintf(out, "%.*s", name, *variable);
		quote(out, *variable + name);
		fputc(' ', out);
	}
	for (char **word = argv; *word; word++) {
		fputs(word == argv ? "" : " ", out);
		quote(out, *word);
	}
	fclose(out);
	return command;
}
