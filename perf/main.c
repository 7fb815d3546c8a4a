/* SPDX-License-Identifier: BSD-3-Clause */
/* perftest: takes its role, runs its side, and says how the run ended. */
#include "perf/meet.h"
#include "perf/mock.h"
#include "perf/reproduce.h"
#include "perf/talk.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#define JSON_FORMAT 1

static const char *const outcomes[] = {
	[PERF_PASSED] = "passed",
	[PERF_WRONG_DATA] = "wrong data",
	[PERF_USAGE] = "unsupported",
	[PERF_TRANSPORT] = "transport failed",
	[PERF_NO_FAULTS] = "faults did not take effect",
};

static char *reproducer; /* NULL on a server, which does not know the whole command */

static void write_text(const char *text)
{
	if (write(STDERR_FILENO, text, strlen(text)) < 0)
		_exit(PERF_TRANSPORT);
}

/*
 * Runs after UCX has printed its backtrace. UCX aborts on a failed assertion and on an error that
 * nobody handles, and it follows the pointers in a damaged header.
 */
static void on_crash(int number)
{
	write_text(number == SIGABRT ? "perftest: UCX aborted the process\n"
				     : "perftest: the process crashed on a bad address\n");
	if (reproducer) {
		write_text("perftest: to reproduce: ");
		write_text(reproducer);
		write_text("\n");
	}
	_exit(PERF_TRANSPORT);
}

static int complain(enum perf_status status, const struct perf_why *why)
{
	fprintf(stderr, "perftest: %s\n", why->text);
	return status;
}

static bool print_about(const struct perf_options *options)
{
	if (options->help)
		perf_help_print(stdout);
	else if (options->help_man)
		perf_help_print_man(stdout);
	else if (options->version)
		printf("perftest (ibmock) %s, UCX %s\n", PACKAGE_VERSION, ucp_get_version_string());
	return options->help || options->help_man || options->version;
}

/* The child inherits its name, and the seed as a number in case the user asked for a random one. */
static int start_server(const struct perf_side *side, pid_t *child, struct perf_why *why)
{
	char seed[24];

	snprintf(seed, sizeof(seed), "%" PRIu64, side->seed);
	setenv("IBMOCK_SEED", seed, 1);
	setenv("IBMOCK_NAME", "server", 1);
	return perf_meet_child(side->options, child, why);
}

static bool meet_peer(struct perf_side *side, pid_t *child, struct perf_why *why)
{
	const struct perf_options *options = side->options;
	int fd = -1;

	if (options->pair)
		fd = start_server(side, child, why);
	else if (options->server_fd)
		fd = (int)options->server_fd;
	else if (options->host)
		fd = perf_meet_server(options, why);
	else if (!options->loopback)
		fd = perf_meet_client(options, perf_report_stream(options), why);
	perf_control_init(&side->control, fd, side->client ? "server" : "client");
	return fd >= 0 || options->loopback;
}

static void reap_server(struct perf_side *side, pid_t child)
{
	bool failed = perf_control_verdict(&side->control, NULL);
	int status = perf_meet_reap(child, failed ? 0.5 : side->timeout_s + 10);

	if (WIFSIGNALED(status) && !(failed && WTERMSIG(status) == SIGKILL))
		fprintf(stderr, "perftest: the server died: %s\n", strsignal(WTERMSIG(status)));
	if (status)
		perf_control_fail(&side->control, PERF_TRANSPORT, "the server did not end cleanly");
}

static enum perf_status judge(struct perf_side *side, const json_t *summary, struct perf_why *why)
{
	enum perf_status status = perf_control_verdict(&side->control, why);

	if (status == PERF_TRANSPORT && perf_summary_corrupts(summary)) {
		struct perf_why cause = *why;

		perf_why_set(
			why,
			"%s; corrupt may have hit one of UCX's own headers, which size=1K- bit=4000 with -s 2000 avoids",
			cause.text);
	}
	if (status)
		return status;
	if (side->unsupported) {
		perf_why_set(why, "%u unsupported", side->unsupported);
		return PERF_USAGE;
	}
	return side->options->require_faults && !perf_summary_check_faults(summary, why) ? PERF_NO_FAULTS
											 : PERF_PASSED;
}

static void print_json(const struct perf_side *side, json_t *summary, enum perf_status status,
		       const char *why)
{
	char seed[24];
	json_t *all;

	/* As text: readers of JSON lose the low bits of large numbers. */
	snprintf(seed, sizeof(seed), "%" PRIu64, side->seed);
	all = json_pack("{si si ss so? so? ss ss sO? sO}", "format", JSON_FORMAT, "status", status, "outcome",
			outcomes[status], "error", status ? perf_json_text(why) : NULL, "reproduce",
			reproducer ? perf_json_text(reproducer) : NULL, "seed", seed, "ucx",
			ucp_get_version_string(), "results", side->report.results, "summary", summary);
	json_dumpf(all, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
	putchar('\n');
	json_decref(all);
}

static enum perf_status close_run(struct perf_side *side, const json_t *peer_share)
{
	json_t *summary = perf_summary_join(&side->summary, peer_share);
	FILE *out = perf_report_stream(side->options);
	struct perf_why why;
	enum perf_status status = judge(side, summary, &why);

	if (side->options->json) {
		print_json(side, summary, status, why.text);
	} else {
		perf_summary_print(&side->summary, summary, out);
		fprintf(out, "Result:          %s\n", outcomes[status]);
	}
	json_decref(summary);
	fflush(stdout);
	if (status && !side->quiet && !(side->unsupported && status == PERF_USAGE)) {
		complain(status, &why);
		if (reproducer)
			fprintf(stderr, "perftest: to reproduce: %s\n", reproducer);
	}
	return status;
}

static int run(struct perf_side *side, const struct perf_plan *plan)
{
	enum perf_status status;
	struct perf_why why;
	json_t *peer_share;
	pid_t child = 0;

	if (!meet_peer(side, &child, &why))
		return complain(PERF_TRANSPORT, &why);
	perf_summary_init(&side->summary);
	peer_share = side->client ? perf_talk_as_client(side, plan) : perf_talk_as_server(side);
	if (child)
		reap_server(side, child);
	status = side->options->server_fd ? perf_control_verdict(&side->control, NULL)
					  : close_run(side, peer_share);
	/* UCX was not shut down, and its exit handlers must not run under its threads. */
	if (perf_control_verdict(&side->control, NULL))
		_exit(status);
	json_decref(peer_share);
	json_decref(side->report.results);
	perf_summary_fini(&side->summary);
	perf_control_fini(&side->control);
	return status;
}

int main(int argc, char **argv)
{
	static struct perf_options options;
	static struct perf_side side;
	static struct perf_plan plan;
	struct perf_why why;
	int status;

	perf_options_init(&options);
	if (!perf_options_parse(&options, argc, argv, false, &why))
		return complain(PERF_USAGE, &why);
	if (print_about(&options))
		return PERF_PASSED;
	side.options = &options;
	side.client = options.host || options.pair || options.loopback;
	side.server = !side.client || options.loopback;
	side.quiet = options.quiet;
	side.timeout_s = options.timeout_s;
	if (!perf_options_check(&options, &why) || !perf_mock_enter(&options, argv, &why) ||
	    (side.client && !perf_plan_load(&plan, argc, argv, &options, &why)))
		return complain(PERF_USAGE, &why);

	perf_mock_join(options.pair ? "client" : NULL);
	side.seed = perf_mock_seed();
	if (side.client)
		reproducer = perf_reproduce_command(argv, perf_mock_loaded(), side.seed);
	signal(SIGABRT, on_crash);
	signal(SIGSEGV, on_crash);
	signal(SIGBUS, on_crash);
	status = run(&side, &plan);
	perf_plan_free(&plan);
	if ((fflush(stdout) || ferror(stdout)) && !status) {
		perf_why_set(&why, "cannot write the results");
		return complain(PERF_USAGE, &why);
	}
	return status;
}
