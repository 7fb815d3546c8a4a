/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a batch file and cuts it into lines of words. */
#include "perf/batch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\v\f"
#define UTF8_MARK "\xef\xbb\xbf"

/* Ends the line at *rest, whichever of LF, CRLF and CR closes it, and moves *rest on to the next. */
static char *next_line(char **rest)
{
	char *line = *rest, *end = line + strcspn(line, "\r\n");

	*rest = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
	*end = '\0';
	return line;
}

static bool split(struct perf_batch *batch, size_t length, struct perf_why *why)
{
	/* A word takes two bytes at least, with the blank after it. */
	char **word = batch->words = perf_must(calloc(length / 2 + 1, sizeof(*word)));
	char *rest = batch->text + (strncmp(batch->text, UTF8_MARK, 3) ? 0 : 3);
	struct perf_options scratch;

	batch->lines = perf_must(calloc(length / 2 + 1, sizeof(*batch->lines)));
	perf_options_init(&scratch);
	for (unsigned int number = 1; *rest; number++) {
		struct perf_line line = { .words = word, .number = number };
		char *state, *next = strtok_r(next_line(&rest), BLANKS, &state);

		for (; next && *next != '#'; next = strtok_r(NULL, BLANKS, &state))
			line.words[line.count++] = next;
		if (!line.count)
			continue;
		if (*line.words[0] == '-')
			return perf_why_set(
				why, "line %u: starts with an option, not with a name for the test", number);
		if (!perf_options_parse(&scratch, line.count, line.words, true, why))
			return perf_why_prefix(why, "line %u", number);
		word += line.count;
		batch->lines[batch->count++] = line;
	}
	return batch->count || perf_why_set(why, "holds no test");
}

bool perf_batch_read(struct perf_batch *batch, FILE *in, struct perf_why *why)
{
	size_t length;

	*batch = (struct perf_batch){ .text = perf_must(malloc(PERF_MAX_BATCH_BYTES + 1)) };
	length = fread(batch->text, 1, PERF_MAX_BATCH_BYTES + 1, in);
	if (ferror(in))
		return perf_why_set(why, "%s", strerror(errno));
	if (length > PERF_MAX_BATCH_BYTES)
		return perf_why_set(why, "is larger than %d MiB", PERF_MAX_BATCH_BYTES >> 20);
	if (memchr(batch->text, '\0', length))
		return perf_why_set(why, "holds a NUL byte; save it as ASCII or UTF-8 text");
	batch->text[length] = '\0';
	return split(batch, length, why);
}

void perf_batch_free(struct perf_batch *batch)
{
	free(batch->lines);
	free(batch->words);
	free(batch->text);
}
