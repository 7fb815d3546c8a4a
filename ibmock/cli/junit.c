/* SPDX-License-Identifier: BSD-3-Clause */
#include "cli/junit.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "cli/markup.h"
#include "cli/printable.h"

/* XML cannot hold control characters or broken UTF-8, not even escaped. */
static void write_lines(xmlTextWriterPtr out, char *text)
{
	for (char *line; (line = strsep(&text, "\n"));) {
		for (char *tab = line; (tab = strchr(tab, '\t'));)
			*tab = ' ';
		tag_text(out, make_printable(line, strlen(line) + 1));
		tag_text(out, text ? "\n" : "");
	}
}

static void write_case(xmlTextWriterPtr out, const char *suite, struct junit_case *test)
{
	tag_open(out, "testcase", NULL);
	tag_set(out, "classname", "%s", suite);
	if (test->verdict == VERDICT_BROKEN)
		tag_set(out, "name", "without faults");
	else
		tag_set(out, "name", "seed %" PRIu64, test->seed);
	tag_set(out, "time", "%.3f", (double)test->duration_ns / NS_PER_S);
	if (test->verdict != VERDICT_PASSED) {
		tag_open(out, test->verdict == VERDICT_BROKEN ? "error" : "failure", NULL);
		tag_set(out, "message", "%s", test->message);
		write_lines(out, test->detail);
		tag_close(out);
	}
	if (test->output) {
		tag_open(out, "system-out", NULL);
		write_lines(out, test->output);
		tag_close(out);
	}
	tag_close(out);
	tag_text(out, "\n");
}

static void write_suite(xmlTextWriterPtr out, const char *name, struct junit_case *cases, size_t count)
{
	size_t errors = 0, failures = 0;
	uint64_t duration_ns = 0;

	for (size_t i = 0; i < count; i++) {
		errors += cases[i].verdict == VERDICT_BROKEN;
		failures += cases[i].verdict > VERDICT_PASSED;
		duration_ns += cases[i].duration_ns;
	}
	tag_open(out, "testsuites", NULL);
	tag_open(out, "testsuite", NULL);
	tag_set(out, "name", "%s", name);
	tag_set(out, "tests", "%zu", count);
	tag_set(out, "failures", "%zu", failures);
	tag_set(out, "errors", "%zu", errors);
	tag_set(out, "time", "%.3f", (double)duration_ns / NS_PER_S);
	tag_text(out, "\n");
	for (size_t i = 0; i < count; i++)
		write_case(out, name, &cases[i]);
}

int junit_write(const char *path, const struct options *options, struct junit_case *cases, size_t count)
{
	FILE *file = output_open(path), *text;
	xmlTextWriterPtr out;
	size_t size;
	char *name;

	if (!file)
		return EIO;
	text = allocated(open_memstream(&name, &size));
	fputs("ibmock hunt", text);
	output_words(text, options->command);
	fclose(text);

	out = allocated(xmlNewTextWriter(xmlOutputBufferCreateFile(file, NULL)));
	xmlTextWriterStartDocument(out, NULL, "UTF-8", NULL);
	write_suite(out, make_printable(name, size + 1), cases, count);
	xmlTextWriterEndDocument(out);
	xmlFreeTextWriter(out);
	free(name);
	return output_close(file, path);
}
