/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints rows in the columns of ucx_perftest, so that scripts written for it can read them. */
#include "perf/report.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define RULE \
	"+--------------+--------------+----------+---------+---------+----------+----------+-----------+-----------+"

struct column {
	int width, threads_width; /* the final row of several threads has only the overall figures */
	int decimals;
};

static const struct column columns[] = {
	{ 18, 18, 0 }, { 11, 0, 3 },  { 10, 0, 3 }, { 10, 30, 3 },
	{ 12, 0, 2 },  { 11, 23, 2 }, { 12, 0, 0 }, { 12, 24, 0 },
};

FILE *perf_report_stream(const struct perf_options *options)
{
	return options->csv || options->json ? stderr : stdout;
}

/* A leading apostrophe keeps a spreadsheet from taking the text for a formula. */
static void print_csv_text(const char *text)
{
	bool formula = *text && strchr("=+-@", *text), quoted = formula || strpbrk(text, ",\"\r\n");

	fputs(formula ? "\"'" : quoted ? "\"" : "", stdout);
	for (; *text; text++)
		printf(*text == '"' ? "\"%c" : "%c", *text);
	fputs(quoted ? "\"," : ",", stdout);
}

static bool find_sweep(const struct perf_case *test, void *sweeps)
{
	*(bool *)sweeps = test->sweep_size != PERF_UNSET;
	return !*(bool *)sweeps;
}

void perf_report_open(struct perf_report *report, const struct perf_options *options,
		      const struct perf_plan *plan)
{
	struct perf_why why;

	*report = (struct perf_report){ .options = options, .results = perf_must(json_array()) };
	if (options->csv) {
		perf_plan_walk(plan, find_sweep, &report->sweeps, &why);
		for (unsigned int i = 0; i < options->batch_count; i++)
			print_csv_text(basename(options->batches[i]));
		printf("%siterations,%.1f_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n",
		       report->sweeps ? "size," : "", options->percentile);
	} else if (!options->json) {
		puts("+--------------+--------------+------------------------------+---------------------+-----------------------+");
		printf("|              |              |       %8s (usec)        |   bandwidth (MB/s)  |  message rate (msg/s) |\n",
		       options->test && options->test->latency ? "latency" : "overhead");
		puts(RULE);
		printf("|    %5s     | # iterations |%5.1f%%ile | average | overall |  average |  overall |  average  |  overall  |\n",
		       options->final_only ? "Test" : "Stage", options->percentile);
		puts(RULE);
	}
	fflush(stdout);
}

void perf_report_begin(struct perf_report *report, const struct perf_case *test)
{
	const struct perf_options *options = report->options;

	report->test = test;
	if (*test->name && !options->csv && !options->json && !options->final_only) {
		printf("+%s%s\n", test->name, &RULE[MIN(1 + strlen(test->name), strlen(RULE) - 1)]);
		fflush(stdout);
	}
}

static void print_cell(double value, int width, int decimals, bool separators)
{
	char plain[32], text[48], *end = text;
	int length = snprintf(plain, sizeof(plain), "%.*f", decimals, value);

	for (const char *digit = plain; *digit; digit++) {
		if (separators && !decimals && digit > plain && (length - (digit - plain)) % 3 == 0)
			*end++ = ',';
		*end++ = *digit;
	}
	*end = '\0';
	printf(" %*s", width - 1, text);
}

static void print_row(const struct perf_report *report, const char *label, const struct perf_figures *figures,
		      bool overall_only)
{
	const struct perf_rates *recent = &figures->recent, *overall = &figures->overall;
	const double values[] = { (double)figures->iterations, figures->percentile_us, recent->latency_us,
				  overall->latency_us,	       recent->mib_per_s,      overall->mib_per_s,
				  recent->messages_per_s,      overall->messages_per_s };
	const struct perf_options *options = report->options;

	flockfile(stdout);
	for (unsigned int i = 1; options->csv && i < report->test->line_count; i++)
		print_csv_text(report->test->lines[i].words[0]);
	if (report->sweeps)
		printf("%" PRIu64 ",", report->test->options.size);
	if (!options->csv)
		printf("%-10s", label);
	for (size_t i = 0; i < PERF_COUNT(columns); i++) {
		int width = overall_only ? columns[i].threads_width : columns[i].width;

		if (width && options->csv)
			printf("%s%.*f", i ? "," : "", columns[i].decimals, values[i]);
		else if (width)
			print_cell(values[i], width - (i ? 0 : (int)MIN(MAX(strlen(label), 10) - 10, 17)),
				   columns[i].decimals, options->separators);
	}
	putchar('\n');
	fflush(stdout);
	funlockfile(stdout);
}

void perf_report_progress(const struct perf_report *report, unsigned int thread,
			  const struct perf_figures *figures)
{
	char label[24];

	snprintf(label, sizeof(label), "[thread %u]", thread);
	if (!report->options->final_only && !report->options->json)
		print_row(report, label, figures, false);
}

void perf_report_reconnect(const struct perf_report *report, unsigned int thread, const char *lane)
{
	if (!report->test->options.quiet)
		fprintf(stderr, "perftest: thread %u lost its connection, and goes on over %s\n", thread,
			lane);
}

static void add_result(struct perf_report *report, json_t *details)
{
	const struct perf_case *test = report->test;
	json_t *result = json_pack("{so ss sI sI}", "name", perf_json_text(test->name), "test",
				   test->options.test->name, "size", (json_int_t)test->options.size,
				   "threads", (json_int_t)test->options.threads);

	json_object_update(result, details);
	json_decref(details);
	json_array_append_new(report->results, result);
}

void perf_report_final(struct perf_report *report, const struct perf_figures *figures, json_t *details)
{
	const struct perf_case *test = report->test;
	json_t *result = json_pack("{sI sf sf sf sf sf}", "iterations", (json_int_t)figures->iterations,
				   "percentile_rank", test->options.percentile, "percentile_us",
				   figures->percentile_us, "latency_us", figures->overall.latency_us,
				   "bandwidth_mib_s", figures->overall.mib_per_s, "messages_per_s",
				   figures->overall.messages_per_s);

	json_object_update(result, details);
	add_result(report, result);
	if (!report->options->json)
		print_row(report, report->options->final_only ? test->name : "Final:", figures,
			  test->options.threads > 1);
}

void perf_report_unsupported(struct perf_report *report, const char *reason)
{
	const struct perf_case *test = report->test;

	add_result(report, json_pack("{so}", "unsupported", perf_json_text(reason)));
	if (!test->options.quiet)
		fprintf(stderr, "perftest: %s: unsupported: %s\n",
			*test->name ? test->name : test->options.test->name, reason);
}
