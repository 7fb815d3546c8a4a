/* SPDX-License-Identifier: BSD-3-Clause */
/* Texts and files that hold many rules. */
#include "fault/rule.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "trace/log.h"

#define MAX_LINE (128U << 10)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct reader {
	ibmock_rule_fn *take;
	void *arg;
	const char *path; /* NULL for a text */
	ibmock_comment_fn *note;
	size_t line;
};

static bool starts_with(const char *text, const char *end, const char *prefix)
{
	return (size_t)(end - text) >= strlen(prefix) && !strncasecmp(text, prefix, strlen(prefix));
}

static bool blank(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

static COLD int locate(const struct reader *reader, int err)
{
	char why[512];

	snprintf(why, sizeof(why), "%s", ibmock_reason());
	if (reader->path)
		ibmock_reason_set("%s:%zu: %s", reader->path, reader->line, why);
	else if (reader->line > 1)
		ibmock_reason_set("line %zu: %s", reader->line, why);
	return err;
}

static int check_format(const char *comment, const char *end)
{
	unsigned int format = 0;

	if (!starts_with(comment, end, IBMOCK_RECORD_HEADER))
		return 0;
	for (comment += strlen(IBMOCK_RECORD_HEADER); comment < end && *comment >= '0' && *comment <= '9';
	     comment++)
		format = min_u64(format * 10 + *comment - '0', 1000000);
	if (format == IBMOCK_RECORD_FORMAT)
		return 0;
	return ibmock_because(EINVAL,
			      "the record has format %u, and ibmock " PACKAGE_VERSION " reads format %d",
			      format, IBMOCK_RECORD_FORMAT);
}

static int read_line(struct reader *reader, const char *text, const char *end)
{
	const char *comment = memchr(text, '#', end - text);
	int err = comment ? check_format(comment, end) : 0;

	if (!reader->line++ && starts_with(text, end, BYTE_ORDER_MARK))
		text += strlen(BYTE_ORDER_MARK);
	if (comment && reader->note)
		reader->note(comment, end - comment, reader->arg);
	end = comment ? comment : end;
	while (!err && text < end) {
		const char *stop;
		struct ibmock_rule rule;

		if (blank(*text) || *text == ';') {
			text++;
			continue;
		}
		stop = memchr(text, ';', end - text);
		stop = stop ? stop : end;
		err = ibmock_rule_parse(text, stop - text, &rule);
		if (!err)
			err = reader->take(&rule, reader->arg);
		text = stop;
	}
	return err ? locate(reader, err) : 0;
}

int ibmock_rules_parse(const char *text, size_t length, ibmock_rule_fn *take, void *arg)
{
	struct reader reader = { .take = take, .arg = arg };
	int err = 0;

	for (size_t at = 0; !err && at < length;) {
		const char *end = memchr(text + at, '\n', length - at);

		end = end ? end : text + length;
		err = read_line(&reader, text + at, end);
		at = end - text + 1;
	}
	return err;
}

/* Not getline(), which would swallow a file without line ends whole. */
static int read_file(struct reader *reader, FILE *file, char line[MAX_LINE])
{
	size_t length = 0;
	int err = 0, c;

	while (!err && (c = getc_unlocked(file)) != EOF) {
		if (c == '\n') {
			err = read_line(reader, line, line + length);
			length = 0;
		} else if (length == MAX_LINE) {
			reader->line++;
			err = locate(reader,
				     ibmock_because(EINVAL, "a line is at most %u bytes long", MAX_LINE));
		} else {
			line[length++] = c;
		}
	}
	if (!err && ferror(file))
		return ibmock_because_errno("%s", reader->path);
	return err ? err : read_line(reader, line, line + length);
}

int ibmock_rules_parse_file(const char *path, ibmock_rule_fn *take, ibmock_comment_fn *note, void *arg)
{
	struct reader reader = { take, arg, path, note, 0 };
	char *line = calloc(1, MAX_LINE);
	FILE *file = line ? fopen(path, "re") : NULL;
	int err = file ? read_file(&reader, file, line) : ibmock_because_errno("%s", path);

	if (file)
		fclose(file);
	free(line);
	return err;
}

int ibmock_rules_parse_source(const char *source, ibmock_rule_fn *take, void *arg)
{
	if (*source == '@')
		return ibmock_rules_parse_file(source + 1, take, NULL, arg);
	return ibmock_rules_parse(source, strlen(source), take, arg);
}
