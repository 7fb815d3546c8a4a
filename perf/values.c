/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns the text of an option's value into what it stands for, or says what would be accepted. */
#include "perf/values.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct unit {
	const char *suffix;
	double factor;
};

static const struct unit no_units[] = { { "", 1 }, { 0 } };
static const struct unit byte_units[] = {
	{ "", 1 },	   { "b", 1 },	     { "k", 0x1p10 },	{ "kb", 0x1p10 },
	{ "kib", 0x1p10 }, { "m", 0x1p20 },  { "mb", 0x1p20 },	{ "mib", 0x1p20 },
	{ "g", 0x1p30 },   { "gb", 0x1p30 }, { "gib", 0x1p30 }, { 0 },
};
static const struct unit time_units[] = { { "", 1 },   { "ms", 1e-3 }, { "s", 1 },
					  { "m", 60 }, { "h", 3600 },  { 0 } };

static bool is_word(const char *text, size_t length, const char *word)
{
	return strlen(word) == length && !strncasecmp(text, word, length);
}

/* Reads text[0..length) as decimal digits and a unit. Every limit is below 2^53, so a double is exact. */
static bool read_number(const char *text, size_t length, const struct unit *units, bool whole, double *value)
{
	size_t digits = strspn(text, whole ? "0123456789" : "0123456789.");
	char *end;

	*value = strtod(text, &end);
	if (!digits || digits > length || end != text + digits)
		return false;
	for (; units->suffix; units++) {
		if (is_word(end, length - digits, units->suffix)) {
			*value *= units->factor;
			return true;
		}
	}
	return false;
}

static bool read_whole(const char *text, size_t length, const struct unit *units, double min, double max,
		       uint64_t *value, struct perf_why *why)
{
	double number;

	if (!read_number(text, length, units, true, &number) || number < min || number > max)
		return perf_why_set(why, "expected a whole number from %.0f to %.0f%s", min, max,
				    units == byte_units ? "; K, M and G multiply it by powers of 1024" : "");
	*value = (uint64_t)number;
	return true;
}

static bool read_list(const struct perf_option *row, const char *text, const struct unit *units,
		      struct perf_list *list, struct perf_why *why)
{
	for (list->count = 0; list->count < PERF_MAX_SEGMENTS; text++) {
		size_t length = strcspn(text, ",");

		if (!read_whole(text, length, units, row->min, row->max, &list->item[list->count++], why))
			return false;
		text += length;
		if (!*text)
			return true;
	}
	return perf_why_set(why, "the list has more than %d entries", PERF_MAX_SEGMENTS);
}

bool perf_parse_flag(const struct perf_option *row, const char *text, void *field, struct perf_why *why)
{
	(void)row, (void)text, (void)why;
	*(bool *)field = true;
	return true;
}

bool perf_parse_count(const struct perf_option *row, const char *text, void *field, struct perf_why *why)
{
	return read_whole(text, strlen(text), no_units, row->min, row->max, field, why);
}

bool perf_parse_bytes(const struct perf_option *row, const char *text, void *field, struct perf_why *why)
{
	return read_whole(text, strlen(text), byte_units, row->min, row->max, field, why);
}

static bool read_real(const struct perf_option *row, const char *text, const struct unit *units,
		      double *value, struct perf_why *why)
{
	if (!read_number(text, strlen(text), units, false, value) || *value < row->min || *value > row->max)
		return perf_why_set(why, "expected a number from %g to %.0f%s", row->min, row->max,
				    units == time_units ? " seconds; ms, s, m and h name other units" : "");
	return true;
}

bool perf_parse_real(const struct perf_option *row, const char *text, void *field, struct perf_why *why)
{
	return read_real(row, text, no_units, field, why);
}

bool perf_parse_seconds(const struct perf_option *row, const char *text, void *field, struct perf_why *why)
{
	return read_real(row, text, time_units, field, why);
}

bool perf_parse_choice(const struct perf_option *row, const char *text, void *field, struct perf_why *why)
{
	const char *words = row->value + (*row->value == '['), *word = words;

	for (int index = 0; isalpha((unsigned char)*word); index++) {
		size_t length = strcspn(word, "|]");

		if (!text || is_word(word, length, text)) {
			*(int *)field = index;
			return true;
		}
		word += length + (word[length] == '|');
	}
	return perf_why_set(why, "expected %.*s", (int)(word - words), words);
}

bool perf_parse_test(const struct perf_option *row, const char *text, void *field, struct perf_why *why)
{
	const struct perf_test **test = field;

	(void)row;
	*test = perf_test_find(text, why);
	return *test;
}

bool perf_parse_sizes(const struct perf_option *row, const char *text, void *field, struct perf_why *why)
{
	struct perf_options *options = field;
	const char *colon = strchr(text, ':');
	uint64_t size = 0, count = 0;

	options->sweep.factor = 0;
	if (!colon)
		return read_list(row, text, byte_units, &options->sizes, why);
	if (!read_whole(text, colon - text, byte_units, row->min, row->max, &size, why) ||
	    !read_whole(colon + 1, strlen(colon + 1), no_units, 1, PERF_MAX_SEGMENTS, &count, why))
		return false;
	for (options->sizes.count = 0; options->sizes.count < count;)
		options->sizes.item[options->sizes.count++] = size;
	return true;
}

bool perf_parse_sweep(const struct perf_option *row, const char *text, void *field, struct perf_why *why)
{
	const char *last = strchr(text, ':'), *factor;
	struct perf_sweep *sweep = field;

	if (!last++)
		return perf_why_set(why, "expected %s", row->value);
	factor = strchr(last, ':');
	sweep->factor = 2;
	return read_whole(text, last - 1 - text, byte_units, row->min, row->max, &sweep->first, why) &&
	       read_whole(last, strcspn(last, ":"), byte_units, (double)sweep->first, row->max, &sweep->last,
			  why) &&
	       (!factor ||
		read_whole(factor + 1, strlen(factor + 1), no_units, 2, 1 << 20, &sweep->factor, why));
}

bool perf_parse_cpus(const struct perf_option *row, const char *text, void *field, struct perf_why *why)
{
	return read_list(row, text, no_units, field, why);
}

bool perf_parse_layouts(const struct perf_option *row, const char *text, void *field, struct perf_why *why)
{
	bool *iov = field;

	(void)row;
	for (int side = 0; side < 2; side++, text++) {
		size_t length = strcspn(text, ",");

		iov[side] = is_word(text, length, "iov");
		if (!iov[side] && !is_word(text, length, "contig"))
			break;
		text += length;
		if (!*text)
			return true;
	}
	return perf_why_set(
		why, "expected contig or iov, once or twice; the layouts of UCT tests are not supported");
}

bool perf_parse_memory(const struct perf_option *row, const char *text, void *field, struct perf_why *why)
{
	(void)row, (void)field;
	return !strcasecmp(text, "host") || !strcasecmp(text, "host,host") ||
	       perf_why_set(why, "GPU and device memory are not supported, only host");
}

bool perf_parse_batch(const struct perf_option *row, const char *text, void *field, struct perf_why *why)
{
	struct perf_options *options = field;

	(void)row;
	if (options->batch_count == PERF_MAX_BATCHES)
		return perf_why_set(why, "more than %d batch files", PERF_MAX_BATCHES);
	options->batches[options->batch_count++] = text;
	return true;
}
