/* SPDX-License-Identifier: BSD-3-Clause */
#include "cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/launch.h"

#define FOR_ALL (FOR_RUN | FOR_REPLAY | FOR_HUNT)
#define FIRST_CODE 256

/* Parsers fail with a reason. */

static int parse_text(const char *value, void *field)
{
	*(const char **)field = value;
	return *value ? 0 : ibmock_because(EINVAL, "expected a value");
}

static int parse_yes(UNUSED const char *value, void *field)
{
	*(bool *)field = true;
	return 0;
}

static int parse_rate(const char *value, void *field)
{
	uint64_t rate;

	if (!ibmock_parse_rate(value, &rate))
		return ibmock_because(
			EINVAL, "expected a rate up to 100%%, such as 10 (per million), 250ppm or 0.5%%");
	return parse_text(value, field);
}

static int parse_rules(const char *value, void *field)
{
	return *value ? ibmock_rules_parse_source(value, ibmock_draft_add, field)
		      : ibmock_because(EINVAL, "expected a rule");
}

static int parse_count(const char *value, void *field)
{
	if (!ibmock_parse_number(value, field) || !*(uint64_t *)field)
		return ibmock_because(EINVAL, "expected a whole number from 1");
	return 0;
}

static int parse_time(const char *value, void *field)
{
	char seconds[64];

	snprintf(seconds, sizeof(seconds), "%ss", value);
	if ((!ibmock_parse_time(value, field) && !ibmock_parse_time(seconds, field)) || !*(uint64_t *)field)
		return ibmock_because(EINVAL, "expected a time above 0, such as 30 (seconds), 500ms or 10m");
	return 0;
}

static int parse_size(const char *value, void *field)
{
	return tracing_parse_limit(value, field);
}

static int parse_shard(const char *value, void *field)
{
	char *index = allocated(strdup(value)), *count = index;
	struct shard *shard = field;
	bool good;

	strsep(&count, "/");
	good = count && ibmock_parse_number(index, &shard->index) && !parse_count(count, &shard->count) &&
	       shard->index <= shard->count;
	free(index);
	return good ? 0 : ibmock_because(EINVAL, "expected I/N with I at most N, such as 2/4");
}

static const struct flag {
	const char *name;
	char letter;
	const char *argument;
	unsigned int commands;
	int (*parse)(const char *value, void *field);
	size_t offset;
	const char *meaning;
} flags[] = {
#define FLAG(name, letter, argument, commands, parser, field, meaning) \
	{ name, letter, argument, commands, parse_##parser, offsetof(struct options, field), meaning },
#include "cli/options.def"
#undef FLAG
};

void options_help(unsigned int which)
{
	for (const struct flag *flag = flags; flag < flags + ARRAY_SIZE(flags); flag++) {
		char form[48];

		if (!(flag->commands & which))
			continue;
		snprintf(form, sizeof(form), "%s--%s %s",
			 flag->letter ? (char[]){ '-', flag->letter, ',', ' ', 0 } : "", flag->name,
			 flag->argument);
		printf("  %-19s %s\n", form, flag->meaning);
	}
}

struct syntax {
	struct option longs[ARRAY_SIZE(flags) + 1];
	char shorts[2 * ARRAY_SIZE(flags) + 3];
};

static void describe(struct syntax *syntax, unsigned int which)
{
	struct option *next = syntax->longs;
	char *shorts = stpcpy(syntax->shorts, "+:");

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		if (!(flags[i].commands & which))
			continue;
		*next++ = (struct option){ flags[i].name, !!*flags[i].argument, NULL, FIRST_CODE + (int)i };
		if (flags[i].letter) {
			*shorts++ = flags[i].letter;
			shorts = stpcpy(shorts, *flags[i].argument ? ":" : "");
		}
	}
}

static const struct flag *flag_of(int code)
{
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		if (code == FIRST_CODE + (int)i || code == flags[i].letter)
			return &flags[i];
	return NULL;
}

int options_parse(struct options *options, unsigned int which, int argc, char **argv)
{
	struct syntax syntax = { 0 };

	describe(&syntax, which);
	for (;;) {
		const char *word = argv[optind];
		int code = getopt_long(argc, argv, syntax.shorts, syntax.longs, NULL);
		const struct flag *flag = flag_of(code);

		if (code == -1 && which == FOR_REPLAY && !options->file && word && word == argv[optind])
			options->file = argv[optind++];
		else if (code == -1)
			break;
		else if (!flag)
			return misused(argv[0], code == ':' ? "%s needs a value" : "unknown option %s", word);
		else if (flag->parse(optarg, (char *)options + flag->offset))
			return trouble("bad --%s '%.200s': %s", flag->name, optarg, ibmock_reason());
	}
	options->command = argv + optind;
	if (!(which & FOR_ALL))
		return optind < argc ? misused(argv[0], "unexpected argument %s", argv[optind]) : 0;
	if (which == FOR_REPLAY && !options->file)
		return misused(argv[0], "there is no file to replay");
	return optind < argc ? 0 : misused(argv[0], "there is no command to run");
}

int options_add_rates(struct ibmock_draft *draft)
{
	uint64_t drop, reorder;

	if (!ibmock_parse_rate(ibmock_config.drop_rate, &drop))
		ibmock_config_reject("IBMOCK_DROP_RATE", ibmock_config.drop_rate, NULL);
	if (!ibmock_parse_rate(ibmock_config.reorder_rate, &reorder))
		ibmock_config_reject("IBMOCK_REORDER_RATE", ibmock_config.reorder_rate, NULL);
	return ibmock_draft_add_rate(draft, IBMOCK_DO_DROP, drop) ||
	       ibmock_draft_add_rate(draft, IBMOCK_DO_REORDER, reorder);
}

int options_apply(struct options *options)
{
	const char *const settings[][2] = {
		{ "IBMOCK_DROP_RATE", options->drop },
		{ "IBMOCK_REORDER_RATE", options->reorder },
		{ "IBMOCK_SEED", options->seed },
		{ "IBMOCK_DEVICES", options->devices },
		{ "IBMOCK_TIME_SCALE", options->time_scale },
	};
	char seed[24];

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (settings[i][1])
			setenv(settings[i][0], settings[i][1], 1);
	ibmock_config_load();
	/* All processes get the same one, also when it is random. */
	snprintf(seed, sizeof(seed), "%" PRIu64, ibmock_config.seed);
	setenv("IBMOCK_SEED", seed, 1);
	if (ibmock_rules_parse_source(ibmock_config.faults, ibmock_draft_add, &options->rules))
		ibmock_config_reject("IBMOCK_FAULTS", ibmock_config.faults, ibmock_reason());
	return ibmock_launch_preload() ? STATUS_TROUBLE : 0;
}

void options_drop_faults(void)
{
	unsetenv("IBMOCK_DROP_RATE");
	unsetenv("IBMOCK_REORDER_RATE");
	unsetenv("IBMOCK_FAULTS");
}
