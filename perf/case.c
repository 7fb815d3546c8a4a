/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Every flow has a thread of its own, and the main thread is their watchdog. So the inner loops
 * need no timeouts, and even a call that never returns from UCX ends as status 3.
 */
#include "perf/case.h"

#include "perf/mock.h"
#include "perf/session.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define WATCH_NS 20000000
#define ROW_S 1.0

/* How long a thread gets to notice that the run has failed. */
#define GRACE_S 2.0

/* The server waits this much longer, so that the client, which knows more, gives the reason. */
#define SERVER_MARGIN_S 1.0

/* The watchdog itself may be held up for the timeout and this much longer. */
#define STUCK_S 10

static const struct perf_op *const ops[] = {
	[PERF_OP_TAG] = &perf_op_tag,	    [PERF_OP_TAG_SYNC] = &perf_op_tag_sync,
	[PERF_OP_STREAM] = &perf_op_stream, [PERF_OP_AM] = &perf_op_am,
	[PERF_OP_PUT] = &perf_op_put,	    [PERF_OP_GET] = &perf_op_get,
	[PERF_OP_ADD] = &perf_op_add,	    [PERF_OP_FADD] = &perf_op_fadd,
	[PERF_OP_SWAP] = &perf_op_swap,	    [PERF_OP_CSWAP] = &perf_op_cswap,
};

struct worker {
	pthread_t thread;
	bool joined;
	uint64_t own_progress, peer_progress; /* as the watchdog last saw them */
	double idle_s;
	struct perf_flow flow;
};

/* On the heap, options included, because a thread that hangs keeps using it. */
struct crew {
	struct perf_side *side;
	struct perf_options options;
	atomic_uint warming;
	atomic_uint looks; /* by the watchdog */
	unsigned int count;
	struct worker workers[];
};

static void *run_flow(void *arg)
{
	struct perf_flow *flow = arg;

	perf_session_run(flow);
	flow->finished = true;
	return NULL;
}

static int start_worker(struct crew *crew, struct worker *worker, unsigned int index)
{
	struct perf_side *side = crew->side;
	/* The server of --pair has no command line of its own, and takes the CPUs after the client's. */
	bool second = side->options->server_fd;
	const struct perf_list *cpus = second ? &crew->options.cpus : &side->options->cpus;
	struct perf_flow *flow = &worker->flow;
	pthread_attr_t attr;
	int err;

	flow->options = &crew->options;
	flow->op = ops[crew->options.test->op];
	flow->control = &side->control;
	flow->report = side->client ? &side->report : NULL;
	flow->index = index;
	flow->stop = &side->control.channels[perf_flow_channel(flow)].stop;
	flow->warming = &crew->warming;
	flow->client = side->client;
	flow->server = side->server;
	flow->seed = side->seed;
	flow->measured_from = PERF_UNSET;
	flow->activity = "while connecting";
	flow->lane_turns = perf_must(json_object());
	flow->transports = perf_must(json_array());

	pthread_attr_init(&attr);
	if (cpus->count) {
		cpu_set_t cpu;

		CPU_ZERO(&cpu);
		CPU_SET(cpus->item[(index + (second ? crew->options.threads : 0)) % cpus->count], &cpu);
		pthread_attr_setaffinity_np(&attr, sizeof(cpu), &cpu);
	}
	err = pthread_create(&worker->thread, &attr, run_flow, flow);
	pthread_attr_destroy(&attr);
	return err;
}

static void watch_worker(struct crew *crew, struct worker *worker, double elapsed_s)
{
	struct perf_control *control = &crew->side->control;
	struct perf_flow *flow = &worker->flow;
	uint64_t done = perf_meter_done(&flow->meter), own = done + flow->steps;
	uint64_t peer = control->channels[perf_flow_channel(flow)].heartbeats;

	if (own != worker->own_progress)
		perf_control_heartbeat(control, perf_flow_channel(flow));
	worker->idle_s =
		own != worker->own_progress || peer != worker->peer_progress ? 0 : worker->idle_s + elapsed_s;
	worker->own_progress = own;
	worker->peer_progress = peer;
	if (worker->idle_s > crew->options.timeout_s + (flow->client ? 0 : SERVER_MARGIN_S))
		perf_control_fail(control, PERF_TRANSPORT,
				  "no progress for %g s %s (thread %u, %" PRIu64 " iterations begun)",
				  crew->options.timeout_s, flow->activity, flow->index, done);
}

/* Waits for the thread, but no longer than until the next look at all of them is due. */
static bool join_briefly(struct worker *worker)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_nsec += WATCH_NS;
	until.tv_sec += until.tv_nsec / 1000000000;
	until.tv_nsec %= 1000000000;
	worker->joined = !pthread_timedjoin_np(worker->thread, NULL, &until);
	return worker->joined;
}

/* The watchdog allocates, so a thread that hangs with the allocator's lock stops it too. */
static void *watch_watchdog(void *arg)
{
	static const char message[] = "perftest: no progress, and the process is deadlocked\n";
	struct crew *crew = arg;
	unsigned int seen = 0;

	for (unsigned int stuck_s = 0; stuck_s < crew->options.timeout_s + STUCK_S; seen = crew->looks) {
		sleep(1);
		stuck_s = crew->looks == seen ? stuck_s + 1 : 0;
	}
	while (write(STDERR_FILENO, message, sizeof(message) - 1) < 0 && errno == EINTR)
		continue;
	_exit(PERF_TRANSPORT);
}

static void watch(struct crew *crew)
{
	double then = perf_seconds(), row_s = 0, failed_s = 0;

	for (unsigned int first = 0; first < crew->count && failed_s < GRACE_S;) {
		double now, elapsed_s;

		if (join_briefly(&crew->workers[first])) {
			first++;
			continue;
		}
		/* Time in which the whole process stood still, as after Ctrl-Z, does not count. */
		now = perf_seconds();
		elapsed_s = MIN(now - then, 0.25);
		then = now;
		row_s += elapsed_s;
		crew->looks++;
		perf_control_pump(&crew->side->control);
		for (struct worker *worker = &crew->workers[first]; worker < crew->workers + crew->count;
		     worker++) {
			if (!worker->flow.finished)
				watch_worker(crew, worker, elapsed_s);
			if (row_s >= ROW_S)
				worker->flow.meter.row_due = true;
		}
		if (row_s >= ROW_S)
			row_s -= ROW_S;
		if (perf_control_verdict(&crew->side->control, NULL))
			failed_s += elapsed_s;
	}
}

/* Rates add up over the threads; times are averaged. */
static struct perf_figures total_figures(struct crew *crew)
{
	struct perf_figures total = { 0 }, own;

	for (unsigned int i = 0; i < crew->count; i++) {
		perf_meter_figures(&crew->workers[i].flow.meter, &crew->options, &own);
		total.iterations = MAX(total.iterations, own.iterations);
		total.recent = own.recent;
		total.percentile_us += own.percentile_us / crew->count;
		total.overall.latency_us += own.overall.latency_us / crew->count;
		total.overall.mib_per_s += own.overall.mib_per_s;
		total.overall.messages_per_s += own.overall.messages_per_s;
	}
	return total;
}

/* The longest stall of any thread, and each lane's traffic in this case up to its end and after. */
static json_t *describe_stall(const struct crew *crew, const json_t *at_start)
{
	json_t *at_end = perf_mock_traffic(), *lanes = perf_must(json_object());
	const json_t *at_stall = NULL, *bytes;
	double longest_s = 0;
	const char *device;

	for (const struct worker *worker = crew->workers; worker < crew->workers + crew->count; worker++) {
		if (worker->joined && perf_meter_longest_s(&worker->flow.meter) > longest_s) {
			longest_s = perf_meter_longest_s(&worker->flow.meter);
			at_stall = worker->flow.traffic_at_stall;
		}
	}
	json_object_foreach(at_end, device, bytes) {
		json_int_t end = json_integer_value(bytes),
			   split = at_stall ? (json_int_t)perf_json_number(at_stall, device) : end;

		json_object_set_new(lanes, device,
				    json_pack("{sI sI}", "bytes_before",
					      split - (json_int_t)perf_json_number(at_start, device),
					      "bytes_after", end - split));
	}
	json_decref(at_end);
	return json_pack("{sf so}", "longest_stall_s", longest_s, "lanes", lanes);
}

/* Adds the flows' counts to the summary, and returns the details of the case. */
static json_t *collect(struct crew *crew, const struct perf_case *test, const json_t *traffic_at_start)
{
	struct perf_summary *summary = &crew->side->summary;
	json_t *details = describe_stall(crew, traffic_at_start), *transports = perf_must(json_array());
	uint64_t reconnects = 0;

	for (const struct worker *worker = crew->workers; worker < crew->workers + crew->count; worker++) {
		summary->validated_bytes += worker->flow.validated_bytes;
		if (worker->joined) {
			reconnects += worker->flow.reconnects;
			perf_json_unite(transports, worker->flow.transports);
		}
	}
	summary->validating |= crew->options.validate;
	summary->reconnects += reconnects;
	perf_json_unite(summary->transports, transports);
	json_object_set_new(details, "name", perf_json_text(test->name));
	json_object_set_new(details, "reconnects", json_integer((json_int_t)reconnects));
	json_object_set_new(details, "transports", transports);
	if (crew->side->client && json_array_size(transports) &&
	    (reconnects || crew->options.recovery == PERF_RECOVER_FAILOVER))
		json_array_append(summary->stalls, details);
	return details;
}

static void conclude(struct crew *crew, json_t *details)
{
	struct perf_side *side = crew->side;
	const char *refusal = NULL;

	for (unsigned int i = 0; i < crew->count; i++)
		if (*crew->workers[i].flow.refusal.text)
			refusal = crew->workers[i].flow.refusal.text;
	side->unsupported += !!refusal;
	if (side->client && refusal) {
		perf_report_unsupported(&side->report, refusal);
	} else if (side->client) {
		struct perf_figures figures = total_figures(crew);

		perf_report_final(&side->report, &figures, details);
	}
	for (struct worker *worker = crew->workers; worker < crew->workers + crew->count; worker++) {
		json_decref(worker->flow.reply);
		json_decref(worker->flow.lane_turns);
		json_decref(worker->flow.transports);
		json_decref(worker->flow.traffic_at_stall);
	}
	free(crew);
}

bool perf_case_run(struct perf_side *side, const struct perf_case *test)
{
	struct crew *crew =
		perf_must(calloc(1, sizeof(*crew) + test->options.threads * sizeof(*crew->workers)));
	json_t *traffic = perf_mock_traffic(), *details;
	pthread_t last_resort;
	bool passed, guarded;

	crew->side = side;
	crew->options = test->options;
	crew->options.no_mock = side->options->no_mock;
	crew->warming = test->options.threads;
	side->quiet = test->options.quiet || side->options->quiet;
	side->timeout_s = test->options.timeout_s;
	perf_mock_tune(&crew->options);
	guarded = !pthread_create(&last_resort, NULL, watch_watchdog, crew);
	for (; crew->count < test->options.threads; crew->count++) {
		int err = start_worker(crew, &crew->workers[crew->count], crew->count);

		if (err) {
			perf_control_fail(&side->control, PERF_USAGE, "cannot start thread %u: %s%s",
					  crew->count, strerror(err),
					  err == EINVAL ? "; check the CPUs of -c" : "");
			break;
		}
	}
	watch(crew);
	details = collect(crew, test, traffic);
	if (guarded) {
		pthread_cancel(last_resort);
		pthread_join(last_resort, NULL);
	}
	passed = !perf_control_verdict(&side->control, NULL);
	if (passed)
		conclude(crew, details);
	json_decref(details);
	json_decref(traffic);
	return passed; /* NOLINT(clang-analyzer-unix.Malloc): after a failure UCX still points into crew */
}
