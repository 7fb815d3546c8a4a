// SPDX-License-Identifier: BSD-3-Clause
#include "base/config.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define PREFIX "IBMOCK_"
#define BLANKS " \t\r\n"
#define LONGEST_WORD 64

struct ibmock_config ibmock_config;

static const char *const kinds[] = { [IBMOCK_IB] = "ib", [IBMOCK_ROCE] = "roce", [IBMOCK_EFA] = "efa" };

const char *ibmock_kind_name(enum ibmock_kind kind)
{
	return kind < ARRAY_SIZE(kinds) ? kinds[kind] : "?";
}

static int find_word(const char *const *words, size_t count, const char *word)
{
	for (size_t i = 0; i < count; i++)
		if (!strcasecmp(words[i], word))
			return (int)i;
	return -1;
}

static bool parse_text(const char *value, void *field)
{
	*(const char **)field = value;
	return true;
}

static bool parse_seed(const char *value, void *field)
{
	uint64_t *seed = field;
	uint32_t picked;
	char *end;

	if (!strcasecmp(value, "random")) {
		if (getrandom(&picked, sizeof(picked), 0) != sizeof(picked))
			return false;
		*seed = picked;
		dprintf(STDERR_FILENO, "ibmock: IBMOCK_SEED=%u\n", picked);
		return true;
	}
	errno = 0;
	*seed = strtoull(value, &end, strncasecmp(value, "0x", 2) ? 10 : 16);
	return isdigit((unsigned char)*value) && !*end && !errno;
}

static char *trim(char *text)
{
	size_t length = strlen(text += strspn(text, BLANKS));

	while (length && strchr(BLANKS, text[length - 1]))
		text[--length] = '\0';
	return text;
}

static bool parse_devices(const char *value, void *field)
{
	struct ibmock_device_list *list = field;
	char copy[2 * IBMOCK_DEVICE_LIST_SIZE], *rest = copy;

	memset(list, 0, sizeof(*list));
	if (snprintf(copy, sizeof(copy), "%s", value) >= (int)sizeof(copy))
		return false;
	while (*value && rest) {
		char *netdev = trim(strsep(&rest, ","));
		int kind = find_word(kinds, ARRAY_SIZE(kinds), strsep(&netdev, ":"));

		if (kind < 0 || list->count == IBMOCK_MAX_DEVICES)
			return false;
		if (netdev) {
			if (kind != IBMOCK_ROCE || !*netdev || strlen(netdev) >= IF_NAMESIZE ||
			    strpbrk(netdev, "/:" BLANKS))
				return false;
			memcpy(list->spec[list->count].netdev, netdev, strlen(netdev));
		}
		list->spec[list->count++].kind = kind;
	}
	return true;
}

static bool parse_fabric(const char *value, void *field)
{
	for (const char *at = value; *at; at++)
		if (!isascii(*at) || (!isalnum(*at) && !strchr("._-", *at)))
			return false;
	return *value != '.' && strlen(value) < IBMOCK_NAME_SIZE && parse_text(value, field);
}

static bool parse_dir(const char *value, void *field)
{
	return strlen(value) <= 170 && parse_text(value, field);
}

static bool parse_name(const char *value, void *field)
{
	for (const char *at = value; *at; at++)
		if (isascii(*at) && iscntrl(*at))
			return false;
	return strlen(value) < IBMOCK_NAME_SIZE && parse_text(value, field);
}

static bool parse_scale(const char *value, void *field)
{
	/* The host program may have chosen a locale with a decimal comma. */
	locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
	double *scale = field;
	char *end;

	*scale = strtod_l(value, &end, plain);
	freelocale(plain);
	return !*end && *scale >= 1e-6 && *scale <= 1000;
}

static bool parse_arming(const char *value, void *field)
{
	static const char *const ways[] = { "strict", "eager" };
	int way = find_word(ways, ARRAY_SIZE(ways), value);

	*(bool *)field = way == 1;
	return way >= 0;
}

static bool parse_level(const char *value, void *field)
{
	static const char *const levels[] = { "off", "warn", "info", "debug" };
	int level = find_word(levels, ARRAY_SIZE(levels), value);

	*(enum ibmock_level *)field = level < 0 ? IBMOCK_LOG_WARN : level;
	return level >= 0;
}

static const struct option_row {
	const char *variable, *fallback, *accepted;
	bool (*parse)(const char *value, void *field);
	void *field;
} options[] = {
#define OPTION(field, variable, parser, fallback, accepted, meaning) \
	{ variable, fallback, accepted, parse_##parser, &ibmock_config.field },
#include "base/options.def"
#undef OPTION
};

void ibmock_config_die(const char *format, ...)
{
	char text[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	dprintf(STDERR_FILENO, "ibmock: %s\n", text);
	/* Exit handlers could call back into a library that is half set up. */
	_exit(2);
}

void ibmock_config_reject(const char *variable, const char *value, const char *why)
{
	const char *accepted = "something else";

	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		if (!strcmp(options[i].variable, variable))
			accepted = options[i].accepted;
	ibmock_config_die("bad %s='%.200s'%s%s; it takes %s", variable, value, why ? ": " : "",
			  why ? why : "", accepted);
}

unsigned int ibmock_edit_distance(const char *a, const char *b)
{
	size_t rows = strnlen(a, LONGEST_WORD), columns = strnlen(b, LONGEST_WORD);
	uint8_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];

	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			uint64_t best = i + j;

			if (i && j)
				best = min_u64(min_u64(cost[i - 1][j], cost[i][j - 1]) + 1,
					       cost[i - 1][j - 1] + !!strncasecmp(&a[i - 1], &b[j - 1], 1));
			if (i > 1 && j > 1 && !strncasecmp(&a[i - 1], &b[j - 2], 1) &&
			    !strncasecmp(&a[i - 2], &b[j - 1], 1))
				best = min_u64(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

/* A mistyped variable would silently turn a run with faults into one without. */
static void check_name(const char *entry)
{
	const char *nearest = NULL;
	unsigned int least = 3;
	char name[LONGEST_WORD];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(entry, "="), entry);
	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		unsigned int distance = ibmock_edit_distance(name, options[i].variable);

		if (!strcmp(name, options[i].variable))
			return;
		if (distance < least) {
			least = distance;
			nearest = options[i].variable;
		}
	}
	if (nearest)
		ibmock_config_die("unknown variable %s; did you mean %s?", name, nearest);
	if (ibmock_config.log != IBMOCK_LOG_OFF)
		dprintf(STDERR_FILENO, "ibmock: ignoring the unknown variable %s\n", name);
}

void ibmock_config_load(void)
{
	static char *copies[ARRAY_SIZE(options)];

	for (size_t i = 0; i < ARRAY_SIZE(options); i++) {
		const char *typed = getenv(options[i].variable), *value;

		free(copies[i]);
		copies[i] = strdup(typed ? typed : "");
		if (!copies[i])
			ibmock_config_die("no memory to read %s", options[i].variable);
		value = trim(copies[i]);
		if (!options[i].parse(*value ? value : options[i].fallback, options[i].field))
			ibmock_config_reject(options[i].variable, value, NULL);
	}
	for (char **entry = environ; entry && *entry; entry++)
		if (!strncasecmp(*entry, PREFIX, strlen(PREFIX)))
			check_name(*entry);
}

const char *ibmock_device_list_text(const struct ibmock_device_list *list, char text[IBMOCK_DEVICE_LIST_SIZE])
{
	char *at = text;

	*at = '\0';
	for (uint32_t i = 0; i < list->count && i < IBMOCK_MAX_DEVICES; i++)
		at += sprintf(at, "%s%s%s%.*s", i ? "," : "", ibmock_kind_name(list->spec[i].kind),
			      *list->spec[i].netdev ? ":" : "", IF_NAMESIZE - 1, list->spec[i].netdev);
	return text;
}
