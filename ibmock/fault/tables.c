/* SPDX-License-Identifier: BSD-3-Clause */
/* The grammar's tables, from the .def files. */
#include "fault/rule.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <strings.h>

#define WORD(text)             \
	{                      \
		.name = (text) \
	}
#define CONSTANT(constant)                             \
	{                                              \
		.name = #constant, .value = (constant) \
	}
#define END WORD(NULL)

/* A set's members are numbered by their place here, as the adapter numbers them. */
static const struct ibmock_word transports[] = { WORD("rc"), WORD("uc"), WORD("ud"), WORD("srd"), END };
static const struct ibmock_word operations[] = { WORD("send"), WORD("write"), WORD("read"), WORD("atomic"),
						 END };
static const struct ibmock_word packets[] = { WORD("data"), WORD("ack"), WORD("response"), WORD("cm"), END };
static const struct ibmock_word completions[] = { WORD("send"), WORD("recv"), END };
static const struct ibmock_word timers[] = { WORD("real"), END };
static const struct ibmock_word answers[] = { WORD("no"), WORD("yes"), END };

static const struct ibmock_word devices[IBMOCK_MAX_DEVICES + 1] = { WORD("mock0"),
								    WORD("mock1"),
								    WORD("mock2"),
								    WORD("mock3"),
								    WORD("mock4"),
								    WORD("mock5"),
								    WORD("mock6"),
								    WORD("mock7"),
								    WORD("mock8"),
								    WORD("mock9"),
								    WORD("mock10"),
								    WORD("mock11"),
								    WORD("mock12"),
								    WORD("mock13"),
								    WORD("mock14"),
								    WORD("mock15"),
								    END };

static const struct ibmock_word errnos[] = {
	CONSTANT(EACCES),     CONSTANT(EADDRINUSE), CONSTANT(EADDRNOTAVAIL), CONSTANT(EAGAIN),
	CONSTANT(EBUSY),      CONSTANT(EFAULT),	    CONSTANT(EINTR),	     CONSTANT(EINVAL),
	CONSTANT(EIO),	      CONSTANT(EMFILE),	    CONSTANT(ENETUNREACH),   CONSTANT(ENFILE),
	CONSTANT(ENODATA),    CONSTANT(ENODEV),	    CONSTANT(ENOMEM),	     CONSTANT(ENOSYS),
	CONSTANT(EOPNOTSUPP), CONSTANT(EPERM),	    CONSTANT(ETIMEDOUT),     END
};

static const struct ibmock_word calls[] = {
#define CALL(call, ...) { .name = #call, .errnos = (const int[]){ __VA_ARGS__, 0 } },
#include "fault/calls.def"
	END
};

_Static_assert(ARRAY_SIZE(calls) <= 64, "sets of calls are kept in one word");

static const struct ibmock_word events[] = {
#define EVENT(type, effect, text) \
	{ .name = #type, .value = IBV_EVENT_##type, .extra = IBMOCK_##effect, .meaning = (text) },
#include "fault/events.def"
	END
};

#define RECEIVE_SHIFT 4

enum {
	NONE,
	RC = BIT(0),
	UC = BIT(1),
	UD = BIT(2),
	SRD = BIT(3)
};

static const struct ibmock_word statuses[] = {
#define STATUS(status, sends, receives) \
	{ .name = #status, .value = IBV_WC_##status, .extra = (sends) | (receives) << RECEIVE_SHIFT },
#include "fault/statuses.def"
	END
};

#define ALWAYS IBMOCK_ALWAYS
#define HOUR (3600 * NS_PER_S)
#define YEAR (HOUR * 24 * 365)

const struct ibmock_key_info ibmock_rule_keys[] = {
#define KEY(constant, name, type, ...) { name, IBMOCK_VALUE_##type, __VA_ARGS__ },
#include "fault/keys.def"
};

#define K(key) (1ULL << IBMOCK_KEY_##key)
#define AT(site) BIT(IBMOCK_AT_##site)
#define PACKETS (AT(DATA) | AT(ACK) | AT(RESPONSE) | AT(CM))
#define COMPLETIONS (AT(SEND) | AT(RECV))
#define CHANCE (K(RATE) | K(NTH) | K(COUNT))
#define SCHEDULE (K(AFTER) | K(AT) | K(FOR) | K(EVERY))
#define OF_QP (K(QP) | K(QPI) | K(OP) | K(SIZE))
#define TRAFFIC (CHANCE | SCHEDULE | OF_QP | K(PROC) | K(PEER) | K(DEV) | K(FROM) | K(TO) | K(SEQ))

const struct ibmock_action_info ibmock_actions[] = {
#define ACTION(constant, name, keys, required, sites, usual, time_us, meaning) \
	{ name, keys, required, sites, usual, NS_PER_US * (time_us), meaning },
#include "fault/actions.def"
};

int ibmock_word_find(const struct ibmock_word *words, const char *name)
{
	for (int i = 0; words[i].name; i++)
		if (!strcasecmp(words[i].name, name))
			return i;
	return -1;
}

uint32_t ibmock_rule_sites(const struct ibmock_rule *rule)
{
	uint32_t sites = rule_get(rule, PACKET) | rule_get(rule, COMPLETION) << IBMOCK_AT_SEND;

	if (sites)
		return sites;
	sites = ibmock_actions[rule->action].default_sites;
	if (rule_has(rule, SEQ))
		return sites & -sites;
	return rule->given & (OF_QP | K(ATTEMPT)) ? sites & ~AT(CM) : sites;
}

int ibmock_rule_errno(const struct ibmock_rule *rule)
{
	return rule_has(rule, ERRNO) ? rule_word(rule, ERRNO)->value : rule_word(rule, CALL)->errnos[0];
}

uint32_t ibmock_rule_status_transports(const struct ibmock_rule *rule, enum ibmock_site site)
{
	uint32_t both = rule_word(rule, STATUS)->extra;

	return site == IBMOCK_AT_RECV ? both >> RECEIVE_SHIFT : both % BIT(RECEIVE_SHIFT);
}
