/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints the tables of tests and options, for the terminal and for the manual page. */
#include "perf/options.h"

#include <string.h>

#define HELP_COLUMN 30
#define HELP_WIDTH 100

static const char *const headings[] = {
	[PERF_SCOPE_TEST] = "Test options",
	[PERF_SCOPE_PROCESS] = "Process options",
	[PERF_SCOPE_OUTPUT] = "Output options",
};

struct style {
	void (*heading)(FILE *out, const char *text);
	void (*entry)(FILE *out, const char *term, const char *text);
};

static void plain_heading(FILE *out, const char *text)
{
	fprintf(out, "\n%s:\n", text);
}

static void plain_entry(FILE *out, const char *term, const char *text)
{
	int column = fprintf(out, "  %s", term);

	if (column >= HELP_COLUMN)
		column = HELP_WIDTH;
	while (*text) {
		int length = (int)strcspn(text, " ");

		if (column + 1 + length > HELP_WIDTH) {
			fputc('\n', out);
			column = 0;
		}
		column += fprintf(out, "%*s%.*s", column < HELP_COLUMN ? HELP_COLUMN - column : 1, "", length,
				  text);
		text += length + (text[length] == ' ');
	}
	fputc('\n', out);
}

static void man_heading(FILE *out, const char *text)
{
	fprintf(out, ".SS %s\n", text);
}

/* Breaks lines after each sentence and before they get long, as mandoc's style check wants. */
static void man_text(FILE *out, const char *text, bool wrap)
{
	int column = 0;

	for (const char *at = text; *at; at++) {
		if (wrap && *at == ' ' && (at[-1] == '.' || column > 56)) {
			fputc('\n', out);
			column = 0;
		} else {
			column += fprintf(out, "%s%c", *at == '-' ? "\\" : "", *at);
		}
	}
	fputc('\n', out);
}

static void man_entry(FILE *out, const char *term, const char *text)
{
	fputs(".TP\n.B ", out);
	man_text(out, term + strspn(term, " "), false);
	man_text(out, text, true);
}

static void print_option(FILE *out, const struct style *style, const struct perf_option *row)
{
	const char *value = row->value ? row->value : "";
	char letter[8] = "    ", term[128], text[256];

	if (row->letter)
		snprintf(letter, sizeof(letter), "-%c, ", row->letter);
	snprintf(term, sizeof(term), "%s--%s%s%s", letter, row->name, *value ? " " : "", value);
	if (row->initial)
		snprintf(text, sizeof(text), "%s Default: %s.", row->help, row->initial);
	style->entry(out, term, row->initial ? text : row->help);
}

static void print_lists(FILE *out, const struct style *style)
{
	char text[128];

	style->heading(out, "Tests");
	for (const struct perf_test *test = perf_tests; test->name; test++) {
		snprintf(text, sizeof(text), "%s (%u in flight)", test->description, test->window);
		style->entry(out, test->name, text);
	}
	for (size_t scope = 0; scope < PERF_COUNT(headings); scope++) {
		style->heading(out, headings[scope]);
		for (const struct perf_option *row = perf_option_table; row->help; row++)
			if (row->scope == scope)
				print_option(out, style, row);
	}
}

void perf_help_print(FILE *out)
{
	fputs("Usage: perftest --pair -t TEST [OPTION]...   both sides, as two processes\n"
	      "       perftest -l -t TEST [OPTION]...       one process\n"
	      "       perftest [OPTION]...                  the server\n"
	      "       perftest HOST -t TEST [OPTION]...     its client\n"
	      "\n"
	      "Measures and validates UCP traffic, on ibmock's devices unless --no-mock is given.\n"
	      "UCX_TLS and UCX_NET_DEVICES choose the transports and devices; IBMOCK_DROP_RATE,\n"
	      "IBMOCK_REORDER_RATE and IBMOCK_FAULTS inject faults. Test options go in batch files too.\n",
	      out);
	print_lists(out, &(const struct style){ plain_heading, plain_entry });
	fputs("\nExit status: 0 passed, 1 wrong data, 2 usage or an unsupported test, 3 the transport failed\n"
	      "or made no progress, 4 --require-faults was not met.\n",
	      out);
}

void perf_help_print_man(FILE *out)
{
	print_lists(out, &(const struct style){ man_heading, man_entry });
}
