/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts perftest on the mock, suits UCX to it, and reads its counters. */
#include "perf/mock.h"

#include "base/launch.h"
#include "ibmock.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Looked up at run time, because --no-mock runs without the library. */
#define MOCK(name) ((__typeof__(&ibmock_##name))dlsym(RTLD_DEFAULT, "ibmock_" #name))

/* Marks the second start, so that a library that will not load cannot cause a third. */
#define RESTARTED "PERFTEST_RESTARTED"

static bool always(const struct perf_options *options)
{
	(void)options;
	return true;
}

static bool meets_faults(const struct perf_options *options)
{
	json_t *faults = perf_mock_faults();
	bool any = json_array_size(json_object_get(faults, "rules"));

	(void)options;
	json_decref(faults);
	return any;
}

static bool survives_lanes(const struct perf_options *options)
{
	return options->recovery != PERF_RECOVER_NONE;
}

static bool sleeps(const struct perf_options *options)
{
	return options->sleep || options->idle_responder;
}

/*
 * UCX's UD timers suit a large cluster: a lost datagram costs 10 ms or more, where a round trip on
 * the mock takes a microsecond. A loss costs about ten ticks, but the shortest tick also makes UCX resend
 * to a peer that is merely busy, so it is kept for runs with faults. The peer timeout is cut only where a
 * dead peer is survivable. Of two rows for one variable, the first that applies counts.
 */
static struct setting {
	const char *name, *alias, *value;
	bool (*applies)(const struct perf_options *options);
	bool ours;
} settings[] = {
	{ "UCX_TLS", "UCX_TLS", "ib", always, false },
	{ "UCX_UD_TIMER_TICK", "UCX_UD_VERBS_TIMER_TICK", "10us", meets_faults, false },
	{ "UCX_UD_TIMER_TICK", "UCX_UD_VERBS_TIMER_TICK", "200us", always, false },
	{ "UCX_UD_ASYNC_TIMER_TICK", "UCX_UD_VERBS_ASYNC_TIMER_TICK", "1ms", sleeps, false },
	{ "UCX_UD_TIMEOUT", "UCX_UD_VERBS_TIMEOUT", "2s", survives_lanes, false },
};

#ifdef __SANITIZE_ADDRESS__
/* The preload puts the library ahead of the sanitizer's runtime. */
__attribute__((visibility("default"))) const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
#endif

bool perf_mock_loaded(void)
{
	return MOCK(version);
}

bool perf_mock_enter(const struct perf_options *options, char **argv, struct perf_why *why)
{
	bool preload = !options->no_mock && !perf_mock_loaded();
	/* UCX logs to standard output, and reads this variable before main(). */
	bool move_log = (options->csv || options->json) && !getenv("UCX_LOG_FILE");
	char *self;

	if (getenv(RESTARTED)) {
		unsetenv(RESTARTED);
		return !preload || perf_why_set(why, "libibmock.so did not load; check LD_PRELOAD");
	}
	if (!preload && !move_log)
		return true;
	if (preload && ibmock_launch_preload())
		return perf_why_set(why, "cannot run on the mock; --no-mock uses the machine's own devices");
	if (move_log)
		setenv("UCX_LOG_FILE", "stderr", 1);
	setenv(RESTARTED, "1", 1);
	self = realpath("/proc/self/exe", NULL);
	if (self)
		execv(self, argv);
	perf_why_set(why, "cannot start again: %s", strerror(errno));
	free(self);
	return false;
}

void perf_mock_join(const char *name)
{
	if (name)
		setenv("IBMOCK_NAME", name, 1);
	perf_mock_seed();
}

uint64_t perf_mock_seed(void)
{
	return perf_mock_loaded() ? MOCK(seed)() : 1;
}

void perf_mock_tune(const struct perf_options *options)
{
	if (options->no_mock)
		return;
	for (struct setting *setting = settings; setting < settings + PERF_COUNT(settings); setting++)
		if (setting->ours)
			setting->ours = unsetenv(setting->name);
	for (struct setting *setting = settings; setting < settings + PERF_COUNT(settings); setting++)
		if (setting->applies(options) && !getenv(setting->name) && !getenv(setting->alias))
			setting->ours = !setenv(setting->name, setting->value, 1);
}

static json_int_t counter(const char *device, const char *name)
{
	uint64_t value = 0;

	return MOCK(counter)(IBMOCK_SCOPE_PROCESS, device, name, &value) ? 0 : (json_int_t)value;
}

json_t *perf_mock_traffic(void)
{
	json_t *traffic = perf_must(json_object());
	const char *device;

	for (unsigned int i = 0; perf_mock_loaded() && (device = MOCK(device_name)(i)); i++)
		json_object_set_new(traffic, device,
				    json_integer(counter(device, "tx_bytes") + counter(device, "rx_bytes")));
	return traffic;
}

static void add_rule(const struct ibmock_fault_info *fault, void *rules)
{
	json_array_append_new(rules, json_pack("{so sI sI}", "rule", perf_json_text(fault->rule), "id",
					       (json_int_t)fault->id, "fired", (json_int_t)fault->fired));
}

json_t *perf_mock_faults(void)
{
	json_t *rules = perf_must(json_array());

	if (!perf_mock_loaded())
		return json_pack("{so}", "rules", rules);
	MOCK(fault_list)(add_rule, rules);
	return json_pack("{sI sI so}", "retransmits", counter(NULL, "retransmits"), "faults",
			 counter(NULL, "faults"), "rules", rules);
}
