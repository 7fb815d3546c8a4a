/* SPDX-License-Identifier: BSD-3-Clause */
/* Numbers with units, and names. The arithmetic is exact and ignores the host program's locale. */
#include "fault/rule.h"

#include <string.h>
#include <strings.h>

#define FINEST 1000000000000ULL /* digits of a rate beyond this cannot matter */

struct unit {
	const char *name;
	uint64_t scale;
};

static const struct unit plain[] = { { "", 1 }, { NULL, 0 } };
static const struct unit rates[] = { { "", IBMOCK_ALWAYS / 1000000 },
				     { "ppm", IBMOCK_ALWAYS / 1000000 },
				     { "%", IBMOCK_ALWAYS / 100 },
				     { NULL, 0 } };
static const struct unit times[] = { { "ns", 1 },	{ "us", NS_PER_US },	{ "ms", NS_PER_MS },
				     { "s", NS_PER_S }, { "m", 60 * NS_PER_S }, { "h", 3600 * NS_PER_S },
				     { NULL, 0 } };
static const struct unit sizes[] = { { "", 1 },		  { "K", 1U << 10 },   { "M", 1U << 20 },
				     { "G", 1U << 30 },	  { "KiB", 1U << 10 }, { "MiB", 1U << 20 },
				     { "GiB", 1U << 30 }, { NULL, 0 } };

static bool has_name(const struct unit *unit, const char *text, const char *end)
{
	return strlen(unit->name) == (size_t)(end - text) && !strncasecmp(unit->name, text, end - text);
}

/*
 * The text up to end must be a decimal and one of the units, and come to a whole number. A rate is
 * rounded instead, though not to 0.
 */
static bool parse_scaled(const char *text, const char *end, const struct unit *units, uint64_t *value)
{
	unsigned __int128 digits = 0, divisor = 1, total;
	const struct unit *unit = units;
	bool point = false, any = false;

	for (; text < end && ((*text >= '0' && *text <= '9') || (*text == '.' && !point)); text++) {
		point |= *text == '.';
		any |= *text != '.';
		if (*text == '.' || (units == rates && divisor >= FINEST && digits))
			continue;
		digits = digits * 10 + (*text - '0');
		divisor *= point ? 10 : 1;
		if (digits > UINT64_MAX || divisor > UINT64_MAX)
			return false;
	}
	while (unit->name && !has_name(unit, text, end))
		unit++;
	if (!any || !unit->name)
		return false;
	total = digits * unit->scale;
	if (point) {
		if (units != rates && total % divisor)
			return false;
		total = (total + divisor / 2) / divisor;
	}
	*value = total;
	return total <= INT64_MAX && (total || !digits);
}

bool ibmock_parse_number(const char *text, uint64_t *number)
{
	return parse_scaled(text, strchr(text, 0), plain, number);
}

bool ibmock_parse_rate(const char *text, uint64_t *rate)
{
	return parse_scaled(text, strchr(text, 0), rates, rate) && *rate <= IBMOCK_ALWAYS;
}

bool ibmock_parse_time(const char *text, uint64_t *ns)
{
	*ns = 0;
	return !strcmp(text, "0") || parse_scaled(text, strchr(text, 0), times, ns);
}

bool ibmock_parse_range(const char *text, uint64_t *range)
{
	const char *end = strchr(text, 0), *dash = strchr(text, '-');
	const char *first_end = dash ? dash : end, *second = dash ? dash + 1 : text;
	uint64_t first = 0, last = UINT32_MAX;

	if ((text == first_end && second == end) ||
	    (text < first_end && !parse_scaled(text, first_end, sizes, &first)) ||
	    (second < end && !parse_scaled(second, end, sizes, &last)) || first > last || last > UINT32_MAX)
		return false;
	*range = ibmock_range(first, last);
	return true;
}

static int hex_digit(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	c |= 0x20;
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

bool ibmock_parse_name(const char *text, char name[IBMOCK_NAME_SIZE])
{
	size_t length = 0;

	for (; *text; text++) {
		unsigned char c = *text;

		if (c == '%' && hex_digit(text[1]) >= 0 && hex_digit(text[2]) >= 0) {
			c = hex_digit(text[1]) * 16 + hex_digit(text[2]);
			text += 2;
		}
		if (c < ' ' || c == 0x7f || length == IBMOCK_NAME_SIZE - 1)
			return false;
		name[length++] = c;
	}
	name[length] = 0;
	return length;
}
