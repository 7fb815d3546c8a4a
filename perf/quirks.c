/* SPDX-License-Identifier: BSD-3-Clause */
/* The manual lists these too, each with the command that shows the bug. */
#include "perf/quirks.h"

#include <stdlib.h>
#include <string.h>

#define BEFORE(minor) (UCP_API_VERSION < UCP_VERSION(1, minor))

static bool fails_over(const struct perf_options *options)
{
	return options->recovery == PERF_RECOVER_FAILOVER;
}

static bool reconnects(const struct perf_options *options)
{
	return options->recovery == PERF_RECOVER_PEER;
}

static bool sync_sends_can_fail(const struct perf_options *options)
{
	return reconnects(options) && options->test->op == PERF_OP_TAG_SYNC;
}

bool perf_quirks_atomics_can_fail(const struct perf_options *options)
{
	return reconnects(options) && perf_test_is_atomic(options->test);
}

/* For tags and active messages UCX picks protocols as it creates the endpoint. */
static bool picks_protocols_late(const struct perf_options *options)
{
	return !options->no_mock &&
	       (options->test->op == PERF_OP_STREAM || !perf_test_is_message(options->test));
}

static const struct quirk {
	const char *variable, *value;
	bool this_ucx;
	bool (*applies)(const struct perf_options *options);
} quirks[] = {
	/* Failover is tried with the traffic on all lanes. */
	{ "UCX_MAX_RMA_RAILS", "8", true, fails_over },
	{ "UCX_MAX_EAGER_RAILS", "8", true, fails_over },
	/* UCX aborts if an endpoint with a keepalive lane fails during its wire-up. */
	{ "UCX_KEEPALIVE_INTERVAL", "inf", BEFORE(14), reconnects },
	/* It aborts if a synchronous zero-copy send fails before its last fragment. */
	{ "UCX_ZCOPY_THRESH", "inf", BEFORE(16), sync_sends_can_fail },
	/* The second generation of protocols has no atomics for endpoints with error handling. */
	{ "UCX_PROTO_ENABLE", "n", !BEFORE(16), perf_quirks_atomics_can_fail },
	/* UD resends nothing until a protocol uses the interface, so a lost connection packet is a hang. */
	{ "UCX_ADAPTIVE_PROGRESS", "n", !BEFORE(16), picks_protocols_late },
};

void perf_quirks_apply(ucp_config_t *config, const struct perf_options *options)
{
	for (const struct quirk *quirk = quirks; quirk < quirks + PERF_COUNT(quirks); quirk++)
		if (quirk->this_ucx && quirk->applies(options) && !getenv(quirk->variable))
			ucp_config_modify(config, quirk->variable + strlen("UCX_"), quirk->value);
}
