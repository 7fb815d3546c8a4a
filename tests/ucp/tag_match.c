/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * UCP tag matching on the mock: 20 scenarios and their variants. UCX_TLS and the IBMOCK_ variables
 * choose transport and faults. TEST_HUGE=1 runs the last two at full size, which takes 7 GiB.
 *
 * usage: tag_match [PATTERN]
 */
#include "tests/ucp/rig.h"

#include "perf/mock.h"
#include "perf/summary.h"

#include <stdlib.h>
#include <string.h>

#define SENT_TAG 0x111337
#define WANTED_TAG 0x1337
#define MASK 0xffff

#define SMALL 8
#define MEDIUM 50000
#define LARGE 1148576
#define KIB ((size_t)1 << 10)
#define MIB (KIB << 10)

static bool huge(void)
{
	const char *value = getenv("TEST_HUGE");

	return value && *value == '1';
}

static struct transfer *send_one(struct rig *rig, size_t size)
{
	return rig_send(rig, SENDER, size, SENT_TAG);
}

static struct transfer *recv_one(struct rig *rig, size_t size)
{
	return rig_recv(rig, RECEIVER, size, WANTED_TAG, MASK);
}

static struct transfer *blocking(struct transfer *send)
{
	transfer_expect_status(send, UCS_OK);
	return send;
}

static void into_posted(struct rig *rig, size_t size, size_t room)
{
	struct transfer *recv = recv_one(rig, room);

	assert_false(recv->done);
	transfer_expect_match(recv, send_one(rig, size));
}

static void receive_unexpected(struct rig *rig, struct transfer *send)
{
	rig_await_unexpected(rig, WANTED_TAG, MASK);
	transfer_expect_match(recv_one(rig, send->size), send);
}

/* The receiver has the message, or its announcement, and the sender has heard all there is to hear. */
static void receive_held_back(struct rig *rig, struct transfer *send)
{
	rig_await_unexpected(rig, WANTED_TAG, MASK);
	rig_flush(rig, RECEIVER);
	assert_false(send->done);
	receive_unexpected(rig, send);
}

static void truncate_to_nothing(struct rig *rig, size_t size)
{
	struct transfer *send = send_one(rig, size), *recv;

	rig_await_unexpected(rig, WANTED_TAG, MASK);
	recv = recv_one(rig, 0);
	transfer_expect_status(recv, UCS_ERR_MESSAGE_TRUNCATED);
	transfer_expect_untouched(recv, 0);
	transfer_expect_status(send, UCS_OK);
}

static void small_unexpected(void **state)
{
	struct transfer *send = blocking(send_one(*state, SMALL));
	struct rig *rig = *state;
	ucp_tag_recv_info_t info;

	rig_await_unexpected(rig, WANTED_TAG, MASK);
	assert_null(ucp_tag_probe_nb(rig->workers[RECEIVER], WANTED_TAG, UINT64_MAX, 0, &info));
	receive_unexpected(rig, send);
}

static void request_freed_before_arrival(void **state)
{
	struct transfer *recv = recv_one(*state, SMALL), *send;

	transfer_release(recv);
	send = blocking(send_one(*state, SMALL));
	rig_until(*state, transfer_has_bytes(recv, send));
	transfer_expect_untouched(recv, SMALL);
}

static void medium_expected(void **state)
{
	into_posted(*state, MEDIUM, MEDIUM);
}

static void medium_blocking_then_nonblocking(void **state)
{
	struct transfer *recv = recv_one(*state, MEDIUM);

	transfer_expect_match(recv, blocking(send_one(*state, MEDIUM)));
	into_posted(*state, MEDIUM, MEDIUM);
}

static void two_senders_never_mix(void **state)
{
	const size_t size = 3000000;
	struct transfer *sends[2], *recvs[2];
	struct rig *rig = *state;

	for (int posted_first = 1; posted_first >= 0; posted_first--) {
		for (int i = 0; posted_first && i < 2; i++)
			recvs[i] = rig_recv(rig, RECEIVER, size, 0, 0);
		for (int i = 0; i < 2; i++)
			sends[i] = rig_send(rig, SENDER + i, size, 1 + i);
		for (int i = 0; !posted_first && i < 2; i++)
			rig_await_unexpected(rig, 1 + i, UINT64_MAX);
		for (int i = 0; !posted_first && i < 2; i++)
			recvs[i] = rig_recv(rig, RECEIVER, size, 0, 0);
		transfer_expect_status(recvs[0], UCS_OK);
		for (int i = 0; i < 2; i++)
			transfer_expect_match(recvs[i], sends[i ^ (recvs[0]->info.sender_tag == 2)]);
	}
}

static void medium_after_partial_progress(void **state)
{
	struct transfer *send = send_one(*state, MEDIUM), *recv;
	struct rig *rig = *state;

	rig_await_unexpected(rig, WANTED_TAG, MASK);
	recv = recv_one(rig, MEDIUM);
	ucp_worker_progress(rig->workers[RECEIVER]);
	transfer_expect_match(recv, send);
}

static void nonblocking_send_unexpected(void **state)
{
	receive_unexpected(*state, send_one(*state, SMALL));
}

static void callback_frees_its_request(void **state)
{
	struct transfer *recv = rig_recv_releasing(*state, SMALL, WANTED_TAG, MASK);

	transfer_expect_match(recv, send_one(*state, SMALL));
	assert_null(recv->request);
}

static void small_truncated(void **state)
{
	truncate_to_nothing(*state, SMALL);
}

static void small_expected(void **state)
{
	into_posted(*state, SMALL, SMALL);
}

static void thousand_unexpected(void **state)
{
	struct transfer *sends[1000];

	for (size_t i = 0; i < PERF_COUNT(sends); i++)
		sends[i] = send_one(*state, SMALL);
	for (size_t i = 0; i < PERF_COUNT(sends); i++)
		blocking(sends[i]);
	rig_flush(*state, SENDER);
	for (size_t i = 0; i < PERF_COUNT(sends); i++)
		receive_unexpected(*state, sends[i]);
}

static void sync_send_waits_for_its_match(void **state)
{
	receive_held_back(*state, rig_send_sync(*state, SENDER, SMALL, SENT_TAG));
}

static void rendezvous_sync_unexpected(void **state)
{
	receive_held_back(*state, rig_send_sync(*state, SENDER, LARGE, SENT_TAG));
}

static void rendezvous_expected(void **state)
{
	into_posted(*state, LARGE, LARGE);
}

static void rendezvous_unexpected(void **state)
{
	struct rig *rig = *state;

	/* UCX may send eagerly if the transport lacks the scheme that was forced on it. */
	if (strcmp(rig->variant->scheme, "auto") != 0)
		receive_unexpected(rig, send_one(rig, LARGE));
	else
		receive_held_back(rig, send_one(rig, LARGE));
}

static void rendezvous_truncated(void **state)
{
	truncate_to_nothing(*state, LARGE);
}

static void rendezvous_into_larger_buffers(void **state)
{
	into_posted(*state, 16, 32);
	into_posted(*state, LARGE, 2 * LARGE);
}

static void rendezvous_automatic_threshold(void **state)
{
	into_posted(*state, LARGE, LARGE);
}

static void rendezvous_small_then_huge(void **state)
{
	const size_t sizes[] = { 1000, 2000, 8000, huge() ? 2500 * MIB : 2500 * KIB };

	for (size_t i = 0; i < PERF_COUNT(sizes); i++)
		into_posted(*state, sizes[i], sizes[i]);
}

static void rendezvous_both_ways_many_outstanding(void **state)
{
	struct transfer *sends[32][2], *recvs[32][2];

	for (size_t size = 8 * KIB; size <= (huge() ? 512 * MIB : 512 * KIB); size *= 4) {
		size_t count = size <= 32 * KIB ? PERF_COUNT(sends) : size < 2 * MIB ? 6 : 3;

		for (size_t i = 0; i < count; i++) {
			for (enum peer_id to = RECEIVER; to <= SENDER; to++) {
				recvs[i][to] = rig_recv(*state, to, size, WANTED_TAG, MASK);
				sends[i][to] =
					rig_send(*state, to == RECEIVER ? SENDER : RECEIVER, size, SENT_TAG);
			}
		}
		for (size_t i = 0; i < count; i++)
			for (enum peer_id to = RECEIVER; to <= SENDER; to++)
				transfer_expect_match(recvs[i][to], sends[i][to]);
		rig_clear(*state);
	}
}

enum variants {
	BOTH_REQUESTS,
	LIBRARY_REQUESTS,
	EVERY_SCHEME,
};

#define SCENARIO(name) #name, name

static const struct scenario {
	const char *name;
	CMUnitTestFunction run;
	enum variants variants;
	const char *threshold;
	bool two_senders;
} scenarios[] = {
	{ SCENARIO(small_unexpected), .variants = BOTH_REQUESTS },
	{ SCENARIO(request_freed_before_arrival), .variants = LIBRARY_REQUESTS },
	{ SCENARIO(medium_expected), .variants = BOTH_REQUESTS },
	{ SCENARIO(medium_blocking_then_nonblocking), .variants = BOTH_REQUESTS },
	{ SCENARIO(two_senders_never_mix), BOTH_REQUESTS, .threshold = "inf", .two_senders = true },
	{ SCENARIO(medium_after_partial_progress), BOTH_REQUESTS, .threshold = "inf" },
	{ SCENARIO(nonblocking_send_unexpected), .variants = BOTH_REQUESTS },
	{ SCENARIO(callback_frees_its_request), .variants = BOTH_REQUESTS },
	{ SCENARIO(small_truncated), .variants = BOTH_REQUESTS },
	{ SCENARIO(small_expected), .variants = BOTH_REQUESTS },
	{ SCENARIO(thousand_unexpected), .variants = BOTH_REQUESTS },
	{ SCENARIO(sync_send_waits_for_its_match), .variants = BOTH_REQUESTS },
	{ SCENARIO(rendezvous_sync_unexpected), EVERY_SCHEME, .threshold = "1m" },
	{ SCENARIO(rendezvous_expected), EVERY_SCHEME, .threshold = "1m" },
	{ SCENARIO(rendezvous_unexpected), EVERY_SCHEME, .threshold = "1m" },
	{ SCENARIO(rendezvous_truncated), EVERY_SCHEME, .threshold = "1m" },
	{ SCENARIO(rendezvous_into_larger_buffers), EVERY_SCHEME, .threshold = "0" },
	{ SCENARIO(rendezvous_automatic_threshold), EVERY_SCHEME, .threshold = "auto" },
	{ SCENARIO(rendezvous_small_then_huge), EVERY_SCHEME, .threshold = "1m" },
	{ SCENARIO(rendezvous_both_ways_many_outstanding), EVERY_SCHEME, .threshold = "0" },
};

static const char *const schemes[] = { "auto", "put_zcopy", "get_zcopy" };
static const char *const requests[] = { "library_requests", "caller_requests" };

#define MAX_TESTS (PERF_COUNT(scenarios) * PERF_COUNT(schemes))

static size_t list_tests(struct CMUnitTest *tests)
{
	static struct variant variants[MAX_TESTS];
	static char names[MAX_TESTS][80];
	size_t count = 0;

	for (size_t number = 0; number < PERF_COUNT(scenarios); number++) {
		const struct scenario *scenario = &scenarios[number];
		bool by_scheme = scenario->variants == EVERY_SCHEME;
		size_t ways = by_scheme ? PERF_COUNT(schemes) : scenario->variants == BOTH_REQUESTS ? 2 : 1;

		for (size_t way = 0; way < ways; way++, count++) {
			variants[count] =
				(struct variant){ !by_scheme && way, by_scheme ? schemes[way] : NULL,
						  scenario->threshold, 1 + scenario->two_senders };
			snprintf(names[count], sizeof(names[count]), "%02zu_%s/%s", number + 1,
				 scenario->name, by_scheme ? schemes[way] : requests[way]);
			tests[count] = (struct CMUnitTest){ names[count], scenario->run, rig_setup,
							    rig_teardown, &variants[count] };
		}
	}
	return count;
}

/* A pass under faults means something only if they took effect. */
static bool faults_fired(void)
{
	json_t *faults = perf_mock_faults();
	struct perf_why why;
	bool ok =
		!json_array_size(json_object_get(faults, "rules")) || perf_summary_check_faults(faults, &why);

	if (!ok)
		fprintf(stderr, "%s\n", why.text);
	json_decref(faults);
	return ok;
}

int main(int argc, char **argv)
{
	static struct perf_options options;
	struct CMUnitTest tests[MAX_TESTS];
	size_t count = list_tests(tests);

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	perf_options_init(&options);
	options.no_mock = !perf_mock_loaded();
	perf_mock_tune(&options);
	return _cmocka_run_group_tests("tag matching", tests, count, NULL, NULL) || !faults_fired();
}
