/* SPDX-License-Identifier: BSD-3-Clause */
/* What the ibmock command's parts share. */
#ifndef IBMOCK_CLI_CLI_H
#define IBMOCK_CLI_CLI_H

#include <stdio.h>

#include "trace/log.h"

/* Exit statuses, apart from those that run and replay pass on. */
enum {
	STATUS_FOUND = 1,
	STATUS_TROUBLE = 2,
	STATUS_NO_FAULTS = 4,
	STATUS_CANNOT_EXECUTE = 126,
	STATUS_NOT_FOUND = 127,
	STATUS_SIGNALED = 128,
};

/* The commands that take an option. */
enum {
	FOR_RUN = BIT(0),
	FOR_REPLAY = BIT(1),
	FOR_HUNT = BIT(2),
	FOR_STATUS = BIT(3),
	FOR_STATS = BIT(4),
};

/* argv[0] is the command's name. Each returns the exit status. */
#define COMMAND(name, ...) int command_##name(int argc, char **argv);
#include "cli/commands.def"
#undef COMMAND

/* One line on stderr. */
void say(const char *format, ...) PRINTF_LIKE(1);
#define trouble(...) (say(__VA_ARGS__), STATUS_TROUBLE)
/* Says why the arguments are wrong and how the command is used, and returns STATUS_TROUBLE. */
int misused(const char *command, const char *format, ...) PRINTF_LIKE(2);
/* Reads the settings and attaches to their fabric as an observer; 0, or STATUS_TROUBLE after saying why. */
int observe_fabric(void);
/* Ends the command if memory has run out. */
void *allocated(void *block);

/* Opens a file to write; NULL with a reason. */
FILE *output_open(const char *path);
/* Whether it could be written, changing nothing that is there; 0, or an errno value with a reason. */
int output_check(const char *path);
/* Closes it; 0, or an errno value with a reason. */
int output_close(FILE *file, const char *path);
/* Writes the words, each after a space, so that a shell reads them back as they are. */
void output_words(FILE *out, char *const *words);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* help.c */
void help_rules(void);

#endif
