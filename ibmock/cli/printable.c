// SPDX-License-Identifier: BSD-3-Clause
#include "cli/printable.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

/* The length of the character at text, or 0 if it is not one that a terminal, JSON and HTML all take. */
static unsigned int printable_length(const unsigned char *text)
{
	static const uint32_t lowest[] = { [2] = 0xa0, [3] = 0x800, [4] = 0x10000 };
	unsigned int length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
	uint32_t code = text[0] & (0x7f >> length);

	if (text[0] < 0xc0 || text[0] > 0xf4)
		return text[0] >= ' ' && text[0] < 0x7f;
	for (unsigned int i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	if (code < lowest[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ||
	    (code | 1) == 0xffff)
		return 0;
	return length;
}

char *make_printable(char *text, size_t size)
{
	text[size - 1] = '\0';
	for (char *at = text; *at;) {
		unsigned int length = printable_length((unsigned char *)at);

		if (!length)
			*at++ = '?';
		at += length;
	}
	return text;
}

struct phrase phrase(const char *format, ...)
{
	struct phrase result;
	va_list args;
	int length;

	va_start(args, format);
	length = vsnprintf(result.text, sizeof(result.text), format, args);
	va_end(args);
	if (length >= (int)sizeof(result.text))
		make_printable(result.text, sizeof(result.text));
	return result;
}

static struct phrase scaled(double value, const char *const *prefixes, const char *unit)
{
	while ((value >= 999.5 || value <= -999.5) && prefixes[1]) {
		value /= 1000;
		prefixes++;
	}
	return phrase(value >= 999.5 ? "%.0f %s%s" : "%.3g %s%s", value, *prefixes, unit);
}

struct phrase phrase_si(double value, const char *unit)
{
	return scaled(value, (const char *const[]){ "", "k", "M", "G", "T", NULL }, unit);
}

struct phrase phrase_duration(double ns)
{
	return scaled(ns, (const char *const[]){ "n", "\u00b5", "m", "", NULL }, "s");
}

struct phrase phrase_count(uint64_t count, const char *noun)
{
	return phrase("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}
