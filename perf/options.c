/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of options, from which come the parser, --help and the list in the manual. */
#include "perf/options.h"

#include "perf/values.h"

#include <getopt.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define DEFAULT_ITERATIONS 1000000
#define MAX_ITERATIONS 1e15
#define MAX_SECONDS 31536000

/* -V gives every outstanding message a buffer of its own; without -O they take no more than this. */
#define VALIDATED_WINDOW_BYTES (16 << 20)

/* What getopt_long() returns for a long option: this plus the index of its row. */
#define LONG_OPTION 256

#define INTO(type, field) .parse = perf_parse_##type, .offset = offsetof(struct perf_options, field)
#define WHOLE(type) .parse = perf_parse_##type
#define TEST PERF_SCOPE_TEST
#define PROCESS PERF_SCOPE_PROCESS
#define OUTPUT PERF_SCOPE_OUTPUT
#define HIDDEN PERF_SCOPE_HIDDEN
#define REFUSED PERF_SCOPE_REFUSED

const struct perf_option perf_option_table[] = {
	{ 't', "test", "NAME", TEST, INTO(test, test), "The test to run." },
	{ 's', "size", "SIZES", TEST, WHOLE(sizes),
	  .help = "Message size: one size, a list of segments such as 16,48,8K, or SIZE:COUNT.", "8", 0,
	  PERF_MAX_SIZE },
	{ 0, "sweep", "FIRST:LAST[:FACTOR]", TEST, INTO(sweep, sweep),
	  "Run once for each size from FIRST to LAST, multiplying by FACTOR or by 2.", NULL, 0,
	  PERF_MAX_SIZE },
	{ 'n', "iterations", "COUNT", TEST, INTO(count, iterations),
	  "Iterations to measure; 0 is no limit. The default is 1000000, or no limit with --duration.", NULL,
	  0, MAX_ITERATIONS },
	{ 0, "duration", "TIME", TEST, INTO(seconds, duration_s), "Stop measuring after this time.", NULL,
	  0.001, MAX_SECONDS },
	{ 'w', "warmup", "COUNT", TEST, INTO(count, warmup), "Warm-up iterations, cut short after 0.1 s.",
	  "10000", 0, MAX_ITERATIONS },
	{ 'V', "validate", NULL, TEST, INTO(flag, validate), "Check every byte and value that arrives." },
	{ 'e', "errors", "[peer|failover|none]", TEST, INTO(choice, recovery),
	  "Survive a failed lane: peer, or no word, reconnects; failover leaves it to UCX.", "none" },
	{ 0, "timeout", "TIME", TEST, INTO(seconds, timeout_s), "Give up after this long without progress.",
	  "30", 0.001, MAX_SECONDS },
	{ 'O', "outstanding", "COUNT", TEST, INTO(count, window),
	  "Operations in flight; 0 takes the test's own number.", "0", 0, 65536 },
	{ 'D', "layout", "SEND[,RECV]", TEST, INTO(layouts, iov),
	  "Buffer layout for each side: contig or iov.", "contig,contig" },
	{ 'i', "stride", "SIZE", TEST, INTO(bytes, stride),
	  "Distance between the starts of iov segments; 0 packs them.", "0", 0, PERF_MAX_SIZE },
	{ 'C', "wildcard", NULL, TEST, INTO(flag, wildcard), "Tag tests: receive with a wildcard mask." },
	{ 'U', "unexpected", NULL, TEST, INTO(flag, unexpected),
	  "Tag tests: probe until a message is there, then receive it." },
	{ 'r', "stream-recv", "recv|recv_data", TEST, INTO(choice, recv_data),
	  "Stream tests: receive into a buffer, or take UCX's own.", "recv" },
	{ 'H', "header", "SIZE", TEST, INTO(bytes, header_size),
	  "Active messages: header size, on top of the message size.", "0", 0, 1 << 20 },
	{ 'y', "am-copy", NULL, TEST, INTO(flag, am_copy),
	  "Active messages: copy the data into the receive buffer. -V implies it." },
	{ 'z', "prereg", NULL, TEST, INTO(flag, prereg),
	  "Pass the buffers' memory handle with each operation." },
	{ 'B', "map-nonblock", NULL, TEST, INTO(flag, map_nonblock),
	  "Map memory with UCP_MEM_MAP_NONBLOCK." },
	{ 'o', "idle-responder", NULL, TEST, INTO(flag, idle_responder),
	  "Put, get and atomic tests: make no progress on the responder." },
	{ 'E', "wait", "poll|sleep", TEST, INTO(choice, sleep),
	  "Wait by polling, or sleep until an event comes.", "poll" },
	{ 'I', "wakeup", NULL, TEST, INTO(flag, wakeup), "Create the context with UCP_FEATURE_WAKEUP." },
	{ 'T', "threads", "COUNT", TEST, INTO(count, threads), "Threads, each with a connection of its own.",
	  "1", 1, PERF_MAX_THREADS },
	{ 'M', "thread-mode", "single|serialized|multi", TEST, INTO(choice, thread_mode),
	  "Thread mode of the workers.", "single" },
	{ 'm', "memory", "host", TEST, WHOLE(memory), .help = "Memory type; there is only host." },
	{ 'R', "percentile", "RANK", TEST, INTO(real, percentile), "Percentile for the first time column.",
	  "50", 0, 100 },
	{ 'q', "quiet", NULL, TEST, INTO(flag, quiet), "Do not say why a test failed." },

	{ 'l', "loopback", NULL, PROCESS, INTO(flag, loopback), "One process that sends to itself." },
	{ 0, "pair", NULL, PROCESS, INTO(flag, pair),
	  "Start both sides, as processes named client and server." },
	{ 'p', "port", "PORT", PROCESS, INTO(count, port),
	  "TCP port on which the two sides meet; a server given 0 picks one and prints it.", "13337", 0,
	  65535 },
	{ '6', "ipv6", NULL, PROCESS, INTO(flag, ipv6), "Meet over IPv6." },
	{ 'b', "batch", "FILE", PROCESS, WHOLE(batch),
	  .help = "Run each line of FILE: a name, then test options. Several files multiply." },
	{ 'c', "cpus", "LIST", PROCESS, INTO(cpus, cpus),
	  "Pin the threads to these CPUs in turn; with --pair, the client's come first.", NULL, 0, 1023 },
	{ 0, "no-mock", NULL, PROCESS, INTO(flag, no_mock), "Run on the machine's own devices." },
	{ 0, "require-faults", NULL, PROCESS, INTO(flag, require_faults),
	  "Fail if no fault took effect, or if some rule never did." },

	{ 'f', "final", NULL, OUTPUT, INTO(flag, final_only), "Print only the final figures." },
	{ 'N', "separators", NULL, OUTPUT, INTO(flag, separators), "Print thousands separators." },
	{ 'v', "csv", NULL, OUTPUT, INTO(flag, csv), "Print CSV; the summary goes to standard error." },
	{ 0, "json", NULL, OUTPUT, INTO(flag, json), "Print results and summary as one JSON object." },
	{ 'h', "help", NULL, OUTPUT, INTO(flag, help), "Print the tests and options." },
	{ 0, "version", NULL, OUTPUT, INTO(flag, version), "Print the versions of perftest and UCX." },

	{ 0, "man-lists", NULL, HIDDEN, INTO(flag, help_man), "Print the lists in the manual page." },
	{ 0, "pair-server", "FD", HIDDEN, INTO(count, server_fd), "Be the server of --pair, on this socket.",
	  NULL, 3, 1 << 30 },

	{ 'd', NULL, "", REFUSED, .help = "the device of a UCT test; set UCX_NET_DEVICES" },
	{ 'x', NULL, "", REFUSED, .help = "the transport of a UCT test; set UCX_TLS" },
	{ 'W', NULL, "", REFUSED, .help = "the flow control window of a UCT test" },
	{ 'A', NULL, "", REFUSED, .help = "the asynchronous progress mode of a UCT test" },
	{ 'a', NULL, "", REFUSED, .help = "the GPU to run on" },
	{ 'L', NULL, "", REFUSED, .help = "the cooperation level of a GPU test" },
	{ 'F', NULL, "", REFUSED, .help = "the flow control window of a GPU test" },
	{ 'Y', NULL, "", REFUSED, .help = "the channel mode of a GPU test" },
	{ 'g', "daemon-local", "", REFUSED, .help = "the local offload daemon" },
	{ 'G', "daemon-remote", "", REFUSED, .help = "the remote offload daemon" },
	{ 'K', NULL, "", REFUSED, .help = "set-up over management datagrams" },
	{ 'P', NULL, "", REFUSED, .help = "set-up over MPI" },
	{ 'X', NULL, NULL, REFUSED, .help = "UCX's choice of protocol; set UCX_PROTO_INFO=y" },
	{ 0 },
};

static bool apply(const struct perf_option *row, const char *text, struct perf_options *options,
		  struct perf_why *why)
{
	return row->parse(row, text, (char *)options + row->offset, why);
}

void perf_options_init(struct perf_options *options)
{
	struct perf_why why;

	*options = (struct perf_options){ .iterations = PERF_UNSET };
	for (const struct perf_option *row = perf_option_table; row->help; row++)
		if (row->initial)
			apply(row, row->initial, options, &why);
}

struct grammar {
	char letters[3 * PERF_COUNT(perf_option_table) + 2];
	struct option names[PERF_COUNT(perf_option_table)];
};

static void build_grammar(struct grammar *grammar)
{
	/* "-" hands over other words where they stand; ":" tells a missing value from an unknown option. */
	char *letter = stpcpy(grammar->letters, "-:");
	struct option *name = grammar->names;

	for (const struct perf_option *row = perf_option_table; row->help; row++) {
		int takes = !row->value		 ? no_argument
			    : *row->value == '[' ? optional_argument
						 : required_argument;

		if (row->letter) {
			*letter++ = row->letter;
			letter = stpcpy(letter, takes == no_argument	     ? ""
						: takes == required_argument ? ":"
									     : "::");
		}
		if (row->name)
			*name++ = (struct option){ row->name, takes, NULL,
						   LONG_OPTION + (int)(row - perf_option_table) };
	}
	*name = (struct option){ 0 };
}

static const struct perf_option *find_row(int code)
{
	const struct perf_option *row = perf_option_table;

	if (code >= LONG_OPTION)
		return row + code - LONG_OPTION;
	while (row->help && row->letter != code)
		row++;
	return row;
}

static bool take_option(int code, const char *text, struct perf_options *options, bool in_batch,
			struct perf_why *why)
{
	const struct perf_option *row = find_row(code);

	if (row->scope == PERF_SCOPE_REFUSED)
		perf_why_set(why, "not supported (%s)", row->help);
	else if (in_batch && row->scope != PERF_SCOPE_TEST)
		perf_why_set(why, "belongs on the command line, not in a batch file");
	else if (apply(row, text, options, why))
		return true;
	if (code >= LONG_OPTION)
		return perf_why_prefix(why, "--%s%s%.64s", row->name, text ? " " : "", text ? text : "");
	return perf_why_prefix(why, "-%c%s%.64s", code, text ? " " : "", text ? text : "");
}

static bool take_host(const char *word, struct perf_options *options, bool in_batch, struct perf_why *why)
{
	if (in_batch || options->host)
		return perf_why_set(why, "unexpected word '%.64s'", word);
	options->host = word;
	return true;
}

bool perf_options_parse(struct perf_options *options, int count, char *const *words, bool in_batch,
			struct perf_why *why)
{
	const struct perf_option *open = NULL; /* the option just read, if its optional value may follow */
	struct grammar grammar;
	int code;

	build_grammar(&grammar);
	optind = 0;
	while ((code = getopt_long(count, words, grammar.letters, grammar.names, NULL)) != -1) {
		const struct perf_option *before = open;

		open = NULL;
		if (code == ':')
			return perf_why_set(why, "%.64s needs a value", words[optind - 1]);
		if (code == '?' && optopt && optopt < LONG_OPTION)
			return perf_why_set(why, "unknown option -%c", optopt);
		if (code == '?')
			return perf_why_set(why, "unknown, ambiguous or misused option %.64s",
					    words[optind - 1]);
		if (code == 1) {
			if (!(before && apply(before, optarg, options, why)) &&
			    !take_host(optarg, options, in_batch, why))
				return false;
			continue;
		}
		if (!take_option(code, optarg, options, in_batch, why))
			return false;
		if (!optarg && find_row(code)->value)
			open = find_row(code);
	}
	for (; optind < count; optind++)
		if (!take_host(words[optind], options, in_batch, why))
			return false;
	return true;
}

bool perf_options_check(const struct perf_options *options, struct perf_why *why)
{
	if (options->loopback + options->pair + !!options->host > 1)
		return perf_why_set(why, "give only one of -l, --pair and a server's address");
	if (options->csv && options->json)
		return perf_why_set(why, "give only one of -v and --json");
	if (options->no_mock && options->require_faults)
		return perf_why_set(why, "--require-faults needs the mock, which --no-mock turns off");
	return true;
}

static bool settle_size(struct perf_options *options, struct perf_why *why)
{
	const struct perf_test *test = options->test;

	options->size = 0;
	for (unsigned int i = 0; i < options->sizes.count; i++) {
		if (options->stride && options->sizes.item[i] > options->stride)
			return perf_why_set(why,
					    "a segment of %" PRIu64
					    " bytes does not fit the stride (-i) of %" PRIu64,
					    options->sizes.item[i], options->stride);
		options->size += options->sizes.item[i];
	}
	if (MAX(options->size, options->stride * options->sizes.count) > PERF_MAX_SIZE)
		return perf_why_set(why, "a message may span %" PRIu64 " GiB at most", PERF_MAX_SIZE >> 30);
	if (perf_test_is_atomic(test) && (options->iov[0] || (options->size != 4 && options->size != 8)))
		return perf_why_set(why, "%s works on 4 or 8 contiguous bytes", test->name);
	if (!options->size && (test->op == PERF_OP_STREAM || !perf_test_is_message(test)))
		return perf_why_set(why, "%s needs a size of 1 or more", test->name);
	return true;
}

bool perf_options_settle(struct perf_options *options, struct perf_why *why)
{
	if (!options->test)
		return perf_why_set(why, "no test is named; give one with -t");
	if (!settle_size(options, why))
		return false;
	if (options->iterations == PERF_UNSET)
		options->iterations = options->duration_s > 0 ? 0 : DEFAULT_ITERATIONS;
	if (!options->window) {
		uint64_t fit = MAX(VALIDATED_WINDOW_BYTES / MAX(options->size, 1), 2);

		options->window = options->validate ? MIN(options->test->window, fit) : options->test->window;
	}
	if (!perf_test_is_message(options->test))
		options->iov[1] = false; /* remote memory is always contiguous */
	else
		options->idle_responder = false;
	return true;
}
