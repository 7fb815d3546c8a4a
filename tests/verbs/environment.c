/* SPDX-License-Identifier: BSD-3-Clause */
/* IBMOCK_* variables: a bad one ends the program, and faults in force are announced. */
#include <sys/wait.h>

#include "support/support.h"

struct setting {
	const char *assignment;
	int status;
	const char *says[3];
};

static const struct setting settings[] = {
	{ "IBMOCK_DROP_RATE=lots", 2, { "IBMOCK_DROP_RATE", "ppm" } },
	{ "IBMOCK_DROP_RATE=101%", 2, { "IBMOCK_DROP_RATE" } },
	{ "IBMOCK_DROP_RATE=-1", 2, { "IBMOCK_DROP_RATE" } },
	{ "IBMOCK_DROP_RATE=nan", 2, { "IBMOCK_DROP_RATE" } },
	{ "IBMOCK_DROP_RATE=1000001", 2, { "IBMOCK_DROP_RATE" } },
	{ "IBMOCK_REORDER_RATE=5%%", 2, { "IBMOCK_REORDER_RATE" } },
	{ "IBMOCK_SEED=12x", 2, { "IBMOCK_SEED", "random" } },
	{ "IBMOCK_SEED=99999999999999999999999", 2, { "IBMOCK_SEED" } },
	{ "IBMOCK_TIME_SCALE=0", 2, { "IBMOCK_TIME_SCALE" } },
	{ "IBMOCK_TIME_SCALE=fast", 2, { "IBMOCK_TIME_SCALE" } },
	{ "IBMOCK_TIME_SCALE=inf", 2, { "IBMOCK_TIME_SCALE" } },
	{ "IBMOCK_LOG=loud", 2, { "IBMOCK_LOG", "debug" } },
	{ "IBMOCK_DEVICES=ib,mlx5", 2, { "IBMOCK_DEVICES", "roce" } },
	{ "IBMOCK_FABRIC=../other", 2, { "IBMOCK_FABRIC" } },
	{ "IBMOCK_FABRIC=..", 2, { "IBMOCK_FABRIC" } },
	{ "IBMOCK_FAULTS=explode rate=1%", 2, { "IBMOCK_FAULTS", "explode" } },
	{ "IBMOCK_FAULTS=@/nonexistent/rules", 2, { "/nonexistent/rules" } },
	{ "IBMOCK_DROPRATE=1%", 2, { "IBMOCK_DROPRATE", "IBMOCK_DROP_RATE" } },
	{ "IBMOCK_SEDE=1", 2, { "IBMOCK_SEDE", "IBMOCK_SEED" } },
	{ "IBMOCK_SOMETHING_ELSE=1", 0, { "IBMOCK_SOMETHING_ELSE" } },
	{ "IBMOCK_DROP_RATE=10", 0, { "0.001%", "10", "seed" } },
	{ "IBMOCK_REORDER_RATE=0.5%", 0, { "0.5%", "5000", "seed" } },
	{ "IBMOCK_SEED=random", 0, { "IBMOCK_SEED=" } },
	{ "IBMOCK_DROP_RATE=0", 0, { NULL } },
	{ "IBMOCK_DROP_RATE=", 0, { NULL } },
};

static void list_devices(int fd, void *assignment)
{
	(void)fd;
	if (assignment)
		putenv(assignment);
	ibv_free_device_list(must(ibv_get_device_list(NULL)));
}

static void setting_is_judged(void)
{
	const struct setting *setting = this_case.row;
	char text[4096];
	int status = child_capture(list_devices, (void *)setting->assignment, text, sizeof(text));

	assert_int_equal(status, W_EXITCODE(setting->status, 0));
	for (size_t i = 0; i < COUNT(setting->says) && setting->says[i]; i++)
		must(strstr(text, setting->says[i]));
	if (!setting->says[0])
		assert_string_equal(text, "");
}

static void do_no_rdma(int fd, void *unused)
{
	(void)fd;
	(void)unused;
	setenv("IBMOCK_DROP_RATE", "lots", 1);
	setenv("IBMOCK_DIR", "unused", 1);
	execlp("true", "true", NULL);
	abort();
}

static void a_program_without_rdma_is_left_alone(void)
{
	char text[256];

	require(!chdir(must(getenv("TEST_TMP"))));
	assert_int_equal(child_capture(do_no_rdma, NULL, text, sizeof(text)), 0);
	assert_string_equal(text, "");
	assert_int_equal(access("unused", F_OK), -1);
}

static void expect_devices(int fd, void *count)
{
	int found;

	(void)fd;
	ibv_free_device_list(must(ibv_get_device_list(&found)));
	assert_int_equal(found, (intptr_t)count);
}

static void ask_for(void *devices)
{
	setenv("IBMOCK_DEVICES", devices, 1);
}

static void the_first_live_process_fixes_the_devices(void)
{
	struct ep *first = ep_open(OPTS(.host = host_start_with(ask_for, "ib,ib,ib")));
	char text[1024];

	child_finish(child_start(expect_devices, (void *)3));
	assert_int_equal(child_capture(list_devices, "IBMOCK_DEVICES=ib,roce", text, sizeof(text)),
			 W_EXITCODE(2, 0));
	require(strstr(text, "ib,ib,ib") && strstr(text, "ib,roce") && strstr(text, "IBMOCK_FABRIC"));
	child_kill(*first->opts.host);
	ask_for("ib");
	expect_devices(-1, (void *)1);
}

static void join(void *fabric)
{
	setenv("IBMOCK_FABRIC", fabric, 1);
}

static void fabrics_do_not_meet(void)
{
	struct ep *outside = ep_open(OPTS(.host = host_start_with(join, "elsewhere")));
	struct ep *ep = ep_open(OPTS(.timeout = 8));

	ep_connect(ep, outside->self);
	ep_connect(outside, ep->self);
	post_recv(outside, .length = 8);
	post(ep, SEND, .length = 8);
	expect_no_wc(outside, RQ);
}

static const struct test_case cases[] = {
	CASE(setting_is_judged, ROWS(settings)),
	CASE(a_program_without_rdma_is_left_alone),
	CASE(the_first_live_process_fixes_the_devices),
	CASE(fabrics_do_not_meet),
};

RUN_CASES(cases)
