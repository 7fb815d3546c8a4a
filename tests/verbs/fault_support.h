/* SPDX-License-Identifier: BSD-3-Clause */
/* What the tests of fault rules share. */
#ifndef TESTS_VERBS_FAULT_SUPPORT_H
#define TESTS_VERBS_FAULT_SUPPORT_H

#include "ibmock.h"
#include "support/support.h"

/* Both are for use before the first RDMA call; the second as a host's preparation. */
static inline void carry(const char *rules)
{
	setenv("IBMOCK_FAULTS", rules, 1);
	setenv("IBMOCK_NAME", "client", 1);
}

static inline void serve_with(void *rules)
{
	setenv("IBMOCK_FAULTS", rules, 1);
	setenv("IBMOCK_NAME", "server", 1);
}

/* "client" on mock0 and "server" on mock1, each with rules of its own. */
#define PAIR_CARRYING(ours, theirs, ...)                                                     \
	({                                                                                   \
		struct child *host_ = host_start_with(serve_with, (void *)(theirs));         \
		carry(ours);                                                                 \
		pair_open(OPTS(__VA_ARGS__), OPTS(.host = host_, .device = 1, __VA_ARGS__)); \
	})

static inline uint64_t add_rule(const char *rule)
{
	uint64_t id = 0;

	if (ibmock_fault_add(rule, &id))
		fail_at(AT, "%s: %s", rule, ibmock_error());
	return id;
}

static inline void add_fired(const struct ibmock_fault_info *fault, void *sum)
{
	*(uint64_t *)sum += fault->fired;
}

static inline void count_fired(struct ep *ep, void *sum)
{
	(void)ep;
	assert_int_equal(ibmock_fault_list(add_fired, sum), 0);
}

/* How often the rules that the endpoint's process sees have taken effect. */
static inline uint64_t fired(struct ep *ep)
{
	uint64_t sum = 0;

	ep_call(ep, count_fired, &sum, sizeof(sum));
	return sum;
}

static inline uint64_t counter(const char *name)
{
	uint64_t value = 0;

	assert_int_equal(ibmock_counter(IBMOCK_SCOPE_FABRIC, NULL, name, &value), 0);
	return value;
}

static inline void send_numbered(struct pair pair, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		post_recv(pair.b, .id = i, .length = GRH_BYTES);
	for (unsigned int i = 0; i < count; i++)
		post(pair.a, SEND_WITH_IMM, .id = i, .imm = i);
}

/* The numbers of the next receives, as text. */
static inline const char *arrivals(struct ep *ep, unsigned int count)
{
	static char text[32];

	for (unsigned int i = 0; i < count; i++)
		text[i] = '0' + expect_ok(ep, RQ).imm_data;
	text[count] = 0;
	return text;
}

#endif
