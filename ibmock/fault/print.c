/* SPDX-License-Identifier: BSD-3-Clause */
/* A rule's canonical text. Decisions hash it, so a change here changes what every seed does. */
#include "fault/rule.h"

#include <string.h>

#define PPM (IBMOCK_ALWAYS / 1000000)
#define PERCENT (IBMOCK_ALWAYS / 100)

static char *print_number(char *to, uint64_t number)
{
	char digits[21], *at = digits + sizeof(digits);

	*--at = 0;
	do
		*--at = '0' + number % 10;
	while (number /= 10);
	return stpcpy(to, at);
}

/* scale is a power of ten. */
static char *print_scaled(char *to, uint64_t value, uint64_t scale, const char *unit)
{
	to = print_number(to, value / scale);
	value %= scale;
	if (value)
		*to++ = '.';
	for (scale /= 10; value; value %= scale, scale /= 10)
		*to++ = '0' + value / scale;
	return stpcpy(to, unit);
}

static bool in_percent(uint64_t rate)
{
	return rate >= PERCENT / 10;
}

char *ibmock_print_rate(char *to, uint64_t rate)
{
	return in_percent(rate) ? print_scaled(to, rate, PERCENT, "%") : print_scaled(to, rate, PPM, "ppm");
}

char *ibmock_print_time(char *to, uint64_t ns)
{
	if (ns >= NS_PER_S)
		return print_scaled(to, ns, NS_PER_S, "s");
	return ns >= NS_PER_MS ? print_scaled(to, ns, NS_PER_MS, "ms")
			       : print_scaled(to, ns, NS_PER_US, "us");
}

static char *print_range(char *to, uint32_t first, uint32_t last)
{
	to = print_number(to, first);
	if (first == last)
		return to;
	to = stpcpy(to, "-");
	return last == UINT32_MAX ? to : print_number(to, last);
}

/* Escapes whatever a rule or a shell would read as something else. */
static char *print_name(char *to, const char *name)
{
	for (size_t i = 0; i < IBMOCK_NAME_SIZE && name[i]; i++) {
		unsigned char c = name[i];

		if ((c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') ||
		    strchr("._-:/+", c)) {
			*to++ = c;
		} else {
			*to++ = '%';
			*to++ = "0123456789ABCDEF"[c >> 4];
			*to++ = "0123456789ABCDEF"[c & 15];
		}
	}
	*to = 0;
	return to;
}

static char *print_set(char *to, const struct ibmock_word *words, uint64_t set)
{
	const char *separator = "";

	for (unsigned int i = 0; words[i].name; i++) {
		if (set >> i & 1) {
			to = stpcpy(stpcpy(to, separator), words[i].name);
			separator = ",";
		}
	}
	return to;
}

static char *print_value(char *to, const struct ibmock_rule *rule, enum ibmock_rule_key key)
{
	const struct ibmock_key_info *info = &ibmock_rule_keys[key];
	uint64_t value = rule->value[key];

	switch (info->type) {
	case IBMOCK_VALUE_RATE:
		return ibmock_print_rate(to, value);
	case IBMOCK_VALUE_TIME:
		return ibmock_print_time(to, value);
	case IBMOCK_VALUE_RANGE:
		return print_range(to, value >> 32, value);
	case IBMOCK_VALUE_WORD:
		return print_set(to, info->words, 1ULL << value % 64);
	case IBMOCK_VALUE_SET:
		return print_set(to, info->words, value);
	case IBMOCK_VALUE_NAME:
		return print_name(to, key == IBMOCK_KEY_PROC ? rule->proc : rule->peer);
	default:
		return value & IBMOCK_IS_TIME ? ibmock_print_time(to, value & ~IBMOCK_IS_TIME)
					      : print_number(to, value);
	}
}

static char *print_rule(char *to, const struct ibmock_rule *rule, bool both_units)
{
	to = stpcpy(to, ibmock_actions[rule->action % IBMOCK_ACTIONS].name);
	for (unsigned int key = 0; key < IBMOCK_RULE_KEYS; key++) {
		uint64_t value = rule->value[key];

		if (!(rule->given >> key & 1))
			continue;
		*to++ = ' ';
		to = stpcpy(to, ibmock_rule_keys[key].name);
		*to++ = '=';
		to = print_value(to, rule, key);
		if (both_units && key == IBMOCK_KEY_RATE)
			to = in_percent(value) ? print_scaled(stpcpy(to, " ("), value, PPM, "ppm)")
					       : print_scaled(stpcpy(to, " ("), value, PERCENT, "%)");
	}
	return to;
}

char *ibmock_rule_print(char to[IBMOCK_RULE_SIZE], const struct ibmock_rule *rule)
{
	return print_rule(to, rule, false);
}

char *ibmock_rule_explain(char to[IBMOCK_RULE_SIZE], const struct ibmock_rule *rule)
{
	return print_rule(to, rule, true);
}
