/* SPDX-License-Identifier: BSD-3-Clause */
/* The ibmock command: finds the subcommand, and says how each is used. */
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#include "cli/options.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	unsigned int options;
	const char *arguments, *meaning;
} commands[] = {
#define COMMAND(name, ...) { #name, command_##name, __VA_ARGS__ },
#include "cli/commands.def"
#undef COMMAND
};

static const struct command *find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(commands[i].name, name))
			return &commands[i];
	return NULL;
}

static int unknown(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (ibmock_edit_distance(name, commands[i].name) <= 1)
			return trouble("there is no command '%s'; did you mean %s?", name, commands[i].name);
	return trouble("there is no command '%s'; ibmock --help lists them", name);
}

static void print_usage(FILE *out, const char *before, const struct command *command)
{
	fprintf(out, "%sibmock %s%s%s\n", before, command->name, *command->arguments ? " " : "",
		command->arguments);
}

int misused(const char *command, const char *format, ...)
{
	char why[512];
	va_list args;

	va_start(args, format);
	vsnprintf(why, sizeof(why), format, args);
	va_end(args);
	say("%s", why);
	print_usage(stderr, "usage: ", find(command));
	return STATUS_TROUBLE;
}

static void overview(FILE *out)
{
	fputs("Runs RDMA programs on emulated devices, with faults.\n\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		print_usage(out, "  ", &commands[i]);
		fprintf(out, "      %s\n", commands[i].meaning);
	}
	fputs("  ibmock --version\n\nSee ibmock(1) and ibmock(7).\n", out);
}

static int explain(const struct command *command)
{
	print_usage(stdout, "usage: ", command);
	printf("%s\n%s", command->meaning, command->options ? "\n" : "");
	options_help(command->options);
	return 0;
}

int command_help(int argc, char **argv)
{
	if (argc < 2)
		overview(stdout);
	else if (!strcmp(argv[1], "rules"))
		help_rules();
	else
		return find(argv[1]) ? explain(find(argv[1])) : unknown(argv[1]);
	return 0;
}

static bool asks_for_help(const char *word)
{
	return word && (!strcmp(word, "--help") || !strcmp(word, "-h"));
}

static int dispatch(int argc, char **argv)
{
	const struct command *command = find(argv[0]);

	if (asks_for_help(argv[0]))
		return command_help(argc, argv);
	if (!strcmp(argv[0], "--version"))
		return puts(PACKAGE_STRING) < 0;
	if (!command)
		return unknown(argv[0]);
	return asks_for_help(argv[1]) ? explain(command) : command->run(argc, argv);
}

int main(int argc, char **argv)
{
	int status;

	if (argc < 2) {
		overview(stderr);
		return STATUS_TROUBLE;
	}
	status = dispatch(argc - 1, argv + 1);
	if (fflush(stdout) || ferror(stdout))
		return trouble("cannot write the output: %s", strerror(errno));
	return status;
}
