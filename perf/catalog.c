/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of tests. Names and default windows are those of ucx_perftest. */
#include "perf/catalog.h"

#include <strings.h>

const struct perf_test perf_tests[] = {
	{ "tag_lat", PERF_OP_TAG, PERF_PINGPONG, 1, true, "tag match latency" },
	{ "tag_bw", PERF_OP_TAG, PERF_STREAM, 32, false, "tag match bandwidth" },
	{ "tag_sync_lat", PERF_OP_TAG_SYNC, PERF_PINGPONG, 1, true, "synchronous tag match latency" },
	{ "tag_sync_bw", PERF_OP_TAG_SYNC, PERF_STREAM, 32, false, "synchronous tag match bandwidth" },
	{ "stream_lat", PERF_OP_STREAM, PERF_PINGPONG, 1, true, "stream latency" },
	{ "stream_bw", PERF_OP_STREAM, PERF_STREAM, 1, false, "stream bandwidth" },
	{ "ucp_am_lat", PERF_OP_AM, PERF_PINGPONG, 1, true, "active message latency" },
	{ "ucp_am_bw", PERF_OP_AM, PERF_STREAM, 32, false, "active message bandwidth" },
	{ "ucp_put_lat", PERF_OP_PUT, PERF_PINGPONG, 1, true, "put latency" },
	{ "ucp_put_bw", PERF_OP_PUT, PERF_ONE_SIDED, 32, false, "put bandwidth" },
	{ "ucp_get", PERF_OP_GET, PERF_ONE_SIDED, 1, true, "get latency and bandwidth" },
	{ "ucp_add", PERF_OP_ADD, PERF_ONE_SIDED, 1, false, "atomic add rate" },
	{ "ucp_fadd", PERF_OP_FADD, PERF_ONE_SIDED, 1, true, "atomic fetch-and-add latency" },
	{ "ucp_swap", PERF_OP_SWAP, PERF_ONE_SIDED, 1, true, "atomic swap latency" },
	{ "ucp_cswap", PERF_OP_CSWAP, PERF_ONE_SIDED, 1, true, "atomic compare-and-swap latency" },
	{ 0 },
};

static const char *const uct_tests[] = { "am_lat", "put_lat", "add_lat", "get",	   "fadd",  "swap",
					 "cswap",  "am_bw",   "put_bw",	 "get_bw", "add_mr" };

const struct perf_test *perf_test_find(const char *name, struct perf_why *why)
{
	const char *problem = "no such test";

	for (const struct perf_test *test = perf_tests; test->name; test++)
		if (!strcasecmp(name, test->name))
			return test;
	for (size_t i = 0; i < PERF_COUNT(uct_tests); i++)
		if (!strcasecmp(name, uct_tests[i]))
			problem = "UCT tests are not supported";
	perf_why_set(why, "%s; --help lists the UCP tests", problem);
	return NULL;
}
