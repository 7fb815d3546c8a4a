/* SPDX-License-Identifier: BSD-3-Clause */
/* One fault rule, the tables of its grammar, and its text. Functions that fail leave ibmock_reason(). */
#ifndef IBMOCK_FAULT_RULE_H
#define IBMOCK_FAULT_RULE_H

#include <string.h>

#include "base/config.h"

#define IBMOCK_ALWAYS 1000000000ULL /* rates are parts of this */
#define IBMOCK_IS_TIME (1ULL << 63) /* in the value of every= */
#define IBMOCK_RULE_SIZE 1536	    /* holds any rule's canonical text */
#define IBMOCK_DEFAULT_WINDOW 8

enum ibmock_action {
#define ACTION(constant, ...) IBMOCK_DO_##constant,
#include "fault/actions.def"
#undef ACTION
	IBMOCK_ACTIONS
};

enum ibmock_rule_key {
#define KEY(constant, ...) IBMOCK_KEY_##constant,
#include "fault/keys.def"
#undef KEY
	IBMOCK_RULE_KEYS
};

/* Where a rule can strike. */
enum ibmock_site {
	IBMOCK_AT_DATA,
	IBMOCK_AT_ACK,
	IBMOCK_AT_RESPONSE,
	IBMOCK_AT_CM,
	IBMOCK_AT_SEND, /* completions */
	IBMOCK_AT_RECV,
	IBMOCK_AT_CALL,
	IBMOCK_AT_CREATE, /* a new QP */
};

#define IBMOCK_PACKET_SITES (IBMOCK_AT_CM + 1)

/* It holds no pointer and no padding, so it can be shared and compared as bytes. */
struct ibmock_rule {
	uint64_t action;
	uint64_t given;			  /* a bit for each key */
	uint64_t value[IBMOCK_RULE_KEYS]; /* a word's index, a set's bits, or a range as first << 32 | last */
	char proc[IBMOCK_NAME_SIZE], peer[IBMOCK_NAME_SIZE];
};

#define KEY_BIT(key) (1ULL << IBMOCK_KEY_##key)
#define rule_has(rule, key) (!!((rule)->given & KEY_BIT(key)))
#define rule_get(rule, key) ((rule)->value[IBMOCK_KEY_##key])
#define rule_or(rule, key, otherwise) (rule_has(rule, key) ? rule_get(rule, key) : (otherwise))
#define rule_set(rule, key, to) ((rule)->given |= KEY_BIT(key), rule_get(rule, key) = (to))
#define rule_unset(rule, key) ((rule)->given &= ~KEY_BIT(key), rule_get(rule, key) = 0)
/* Whether a set, if given, has this member. */
#define rule_allows(rule, key, member) ibmock_set_has(rule_or(rule, key, UINT64_MAX), member)

/* What is no member of any set, such as no device, is only in the set of everything. */
static inline bool ibmock_set_has(uint64_t set, unsigned int member)
{
	return member < 64 ? set >> member & 1 : set == UINT64_MAX;
}

static inline uint64_t ibmock_range(uint32_t first, uint32_t last)
{
	return (uint64_t)first << 32 | last;
}

static inline bool ibmock_in_range(uint64_t range, uint64_t value)
{
	return value >= range >> 32 && value <= (uint32_t)range;
}

static inline bool ibmock_rule_names(const struct ibmock_rule *rule, const char *process)
{
	return !rule_has(rule, PROC) || !strncmp(rule->proc, process, IBMOCK_NAME_SIZE);
}

/* tables.c */
struct ibmock_action_info {
	const char *name;
	uint64_t keys, required;
	uint32_t sites, default_sites; /* none for an action that follows a schedule of its own */
	uint64_t default_time_ns;
	const char *meaning;
};

enum ibmock_value_type {
	IBMOCK_VALUE_NUMBER,
	IBMOCK_VALUE_RATE,
	IBMOCK_VALUE_TIME,
	IBMOCK_VALUE_PERIOD,
	IBMOCK_VALUE_RANGE,
	IBMOCK_VALUE_WORD,
	IBMOCK_VALUE_SET,
	IBMOCK_VALUE_NAME,
};

/* A list of these ends with a NULL name. */
struct ibmock_word {
	const char *name;
	int value;	    /* the constant of that name */
	unsigned int extra; /* a status's transports, or an event's effect */
	const int *errnos;  /* of a call; ends with 0 */
	const char *meaning;
};

struct ibmock_key_info {
	const char *name;
	enum ibmock_value_type type;
	const struct ibmock_word *words;
	uint64_t least, most;
	const char *form, *meaning;
};

enum ibmock_effect {
	IBMOCK_TELL_QP,
	IBMOCK_FAIL_QP,
	IBMOCK_FAIL_RESPONDER,
	IBMOCK_FAIL_SRQ_USER,
	IBMOCK_FAIL_CQ,
	IBMOCK_FAIL_SRQ,
	IBMOCK_DISARM_SRQ,
	/* From here on they concern no QP. */
	IBMOCK_TELL_PORT,
	IBMOCK_LOWER_PORT,
	IBMOCK_RAISE_PORT,
	IBMOCK_CHANGE_GID,
	IBMOCK_FAIL_DEVICE,
};

extern const struct ibmock_action_info ibmock_actions[IBMOCK_ACTIONS];
extern const struct ibmock_key_info ibmock_rule_keys[IBMOCK_RULE_KEYS];

/* The word that a key of the rule holds. */
#define rule_word(rule, key) (&ibmock_rule_keys[IBMOCK_KEY_##key].words[rule_get(rule, key)])
/* The index of a word, in any case, or -1. */
int ibmock_word_find(const struct ibmock_word *words, const char *name);
/* BIT(enum ibmock_site) for each site at which the rule can strike. */
uint32_t ibmock_rule_sites(const struct ibmock_rule *rule);
/* A bit, as in qp=, for each transport whose completions at the site can have an error rule's status. */
uint32_t ibmock_rule_status_transports(const struct ibmock_rule *rule, enum ibmock_site site);
/* The errno value of a fail rule. */
int ibmock_rule_errno(const struct ibmock_rule *rule);

static inline bool ibmock_rule_scheduled(const struct ibmock_rule *rule)
{
	return rule->action >= IBMOCK_DO_PORT_DOWN;
}

/* values.c. These leave no reason. */
bool ibmock_parse_number(const char *text, uint64_t *number);
bool ibmock_parse_rate(const char *text, uint64_t *rate);
bool ibmock_parse_time(const char *text, uint64_t *ns);
bool ibmock_parse_range(const char *text, uint64_t *range);
bool ibmock_parse_name(const char *text, char name[IBMOCK_NAME_SIZE]);

/* parse.c: one rule, without comment or separator. */
int ibmock_rule_parse(const char *text, size_t length, struct ibmock_rule *rule);
/* EINVAL if it names a device beyond the first count. */
int ibmock_rule_check_devices(const struct ibmock_rule *rule, unsigned int count);

/* Calls take for each rule of a text with comments, separators and perhaps a record's header. */
typedef int ibmock_rule_fn(const struct ibmock_rule *rule, void *arg);
int ibmock_rules_parse(const char *text, size_t length, ibmock_rule_fn *take, void *arg);

/* The first line of a record. */
#define IBMOCK_RECORD_HEADER "# ibmock record, format "
#define IBMOCK_RECORD_FORMAT 1

/* source.c: the same for a file, whose comments go to note unless that is NULL, and for text that may be
 * @FILE. */
typedef void ibmock_comment_fn(const char *text, size_t length, void *arg);
int ibmock_rules_parse_file(const char *path, ibmock_rule_fn *take, ibmock_comment_fn *note, void *arg);
int ibmock_rules_parse_source(const char *source, ibmock_rule_fn *take, void *arg);

/* print.c. These return the end of what they wrote, where they put a NUL. A value needs 32 bytes. */
char *ibmock_print_rate(char *to, uint64_t rate);
char *ibmock_print_time(char *to, uint64_t ns);
char *ibmock_rule_print(char to[IBMOCK_RULE_SIZE], const struct ibmock_rule *rule);
/* The same with the rate in both units, for people. */
char *ibmock_rule_explain(char to[IBMOCK_RULE_SIZE], const struct ibmock_rule *rule);

#endif
