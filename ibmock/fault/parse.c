/* SPDX-License-Identifier: BSD-3-Clause */
/* From the text of one rule to a rule that makes sense. */
#include "fault/rule.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "trace/log.h"

#define MAX_LENGTH 4096
#define BLANKS " \t\r\v\f"
#define refuse(...) ibmock_because(EINVAL, __VA_ARGS__)

/* What to offer in place of a word that is not known: the nearest choice, or else all of them. */
struct choices {
	const char *typed, *nearest;
	unsigned int distance;
	char list[320];
};

static void offer(struct choices *choices, const char *name)
{
	unsigned int distance = strlen(choices->typed) < 64 ? ibmock_edit_distance(choices->typed, name) : 64;
	size_t used = strlen(choices->list);

	if (distance <= 2 && distance < strlen(name) && (!choices->nearest || distance < choices->distance)) {
		choices->nearest = name;
		choices->distance = distance;
	}
	if (used + strlen(name) + sizeof(", , ...") <= sizeof(choices->list))
		snprintf(choices->list + used, sizeof(choices->list) - used, "%s%s", used ? ", " : "", name);
	else if (choices->list[used - 1] != '.')
		snprintf(choices->list + used, sizeof(choices->list) - used, ", ...");
}

static COLD int refuse_choice(const struct choices *choices, const char *owner, const char *what)
{
	if (choices->nearest)
		return refuse("%s has no %s '%.64s'; did you mean %s?", owner, what, choices->typed,
			      choices->nearest);
	return refuse("%s has no %s '%.64s'; it takes %s", owner, what, choices->typed, choices->list);
}

static int parse_action(const char *word, struct ibmock_rule *rule)
{
	for (rule->action = 0; rule->action < IBMOCK_ACTIONS; rule->action++)
		if (!strcasecmp(word, ibmock_actions[rule->action].name))
			return 0;

	struct choices choices = { .typed = word };

	for (size_t i = 0; i < IBMOCK_ACTIONS; i++)
		offer(&choices, ibmock_actions[i].name);
	return refuse_choice(&choices, "a rule", "action");
}

static int parse_word(const struct ibmock_key_info *key, const char *word, uint64_t *index)
{
	static const char *const prefixes[] = { "IBV_WC_", "IBV_EVENT_" };
	int found;

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (!strncasecmp(word, prefixes[i], strlen(prefixes[i])))
			word += strlen(prefixes[i]);
	found = ibmock_word_find(key->words, word);
	*index = found;
	if (found >= 0)
		return 0;

	struct choices choices = { .typed = word };

	for (size_t i = 0; key->words[i].name; i++)
		offer(&choices, key->words[i].name);
	return refuse_choice(&choices, key->name, "value");
}

static int parse_set(const struct ibmock_key_info *key, char *text, uint64_t *set)
{
	for (char *word; (word = strsep(&text, ","));) {
		uint64_t index;

		if (parse_word(key, word, &index))
			return EINVAL;
		*set |= 1ULL << index;
	}
	return 0;
}

static COLD int refuse_value(const struct ibmock_key_info *key, const char *text)
{
	char least[32], most[32];

	switch (key->type) {
	case IBMOCK_VALUE_RATE:
		ibmock_print_rate(least, key->least);
		return refuse(
			"%s=%.64s: expected a rate from %s to 100%%, such as 10 (per million), 250ppm or 0.5%%",
			key->name, text, least);
	case IBMOCK_VALUE_TIME:
	case IBMOCK_VALUE_PERIOD:
		ibmock_print_time(least, key->least);
		ibmock_print_time(most, key->most);
		return refuse(
			"%s=%.64s: expected %sa time from %s to %s, with its unit: ns, us, ms, s, m or h",
			key->name, text, key->type == IBMOCK_VALUE_PERIOD ? "a count, or " : "", least, most);
	case IBMOCK_VALUE_RANGE:
		return refuse("%s=%.64s: expected a number or a range below 4G, such as 8, 1-64, 4K- or -1M",
			      key->name, text);
	case IBMOCK_VALUE_NAME:
		return refuse("%s=%.64s: expected a name of 1 to %d bytes", key->name, text,
			      IBMOCK_NAME_SIZE - 1);
	default:
		return refuse("%s=%.64s: expected a whole number from %llu to %llu", key->name, text,
			      (unsigned long long)key->least, (unsigned long long)key->most);
	}
}

static int parse_value(struct ibmock_rule *rule, enum ibmock_rule_key index, char *text)
{
	const struct ibmock_key_info *key = &ibmock_rule_keys[index];
	uint64_t *value = &rule->value[index], flag = 0;
	bool good;

	switch (key->type) {
	case IBMOCK_VALUE_WORD:
		return parse_word(key, text, value);
	case IBMOCK_VALUE_SET:
		return parse_set(key, text, value);
	case IBMOCK_VALUE_RANGE:
		return ibmock_parse_range(text, value) ? 0 : refuse_value(key, text);
	case IBMOCK_VALUE_NAME:
		good = ibmock_parse_name(text, index == IBMOCK_KEY_PROC ? rule->proc : rule->peer);
		break;
	case IBMOCK_VALUE_RATE:
		good = ibmock_parse_rate(text, value);
		break;
	case IBMOCK_VALUE_TIME:
		good = ibmock_parse_time(text, value);
		break;
	default:
		good = ibmock_parse_number(text, value);
		if (!good && key->type == IBMOCK_VALUE_PERIOD) {
			good = ibmock_parse_time(text, value);
			flag = IBMOCK_IS_TIME;
		}
	}
	if (!good || *value < key->least || *value > key->most)
		return refuse_value(key, text);
	*value |= flag;
	return 0;
}

static int parse_pair(struct ibmock_rule *rule, char *word)
{
	const struct ibmock_action_info *action = &ibmock_actions[rule->action];
	char *value = strchr(word, '=');

	if (!value)
		return refuse("expected key=value, not '%.64s'", word);
	*value++ = 0;
	for (unsigned int key = 0; key < IBMOCK_RULE_KEYS; key++) {
		const char *name = ibmock_rule_keys[key].name;

		if ((*word | 0x20) != *name || !(action->keys >> key & 1) || strcasecmp(word, name) != 0)
			continue;
		if (rule->given >> key & 1)
			return refuse("%s is given twice", name);
		rule->given |= 1ULL << key;
		return parse_value(rule, key, value);
	}

	struct choices choices = { .typed = word };

	for (unsigned int key = 0; key < IBMOCK_RULE_KEYS; key++)
		if (action->keys >> key & 1)
			offer(&choices, ibmock_rule_keys[key].name);
	return refuse_choice(&choices, action->name, "key");
}

static const char *first_key(uint64_t keys)
{
	return ibmock_rule_keys[__builtin_ctzll(keys)].name;
}

#define K KEY_BIT

static const struct {
	uint64_t key, needs, excludes;
} relations[] = {
	{ K(SEQ), 0,
	  K(RATE) | K(BURST) | K(ENTER) | K(NTH) | K(COUNT) | K(AFTER) | K(AT) | K(FOR) | K(EVERY) |
		  K(JITTER) },
	{ K(BURST), K(RATE), K(ENTER) | K(LEAVE) },
	{ K(ENTER), K(LEAVE), 0 },
	{ K(LEAVE), K(ENTER), 0 },
	{ K(AFTER), 0, K(AT) },
	{ K(LAG), K(FOR), 0 },
};

static int check_relations(const struct ibmock_rule *rule)
{
	uint64_t missing = ibmock_actions[rule->action].required & ~rule->given;

	if (missing)
		return refuse("%s needs %s=", ibmock_actions[rule->action].name, first_key(missing));
	for (size_t i = 0; i < ARRAY_SIZE(relations); i++) {
		if (!(rule->given & relations[i].key))
			continue;
		if (relations[i].needs & ~rule->given)
			return refuse("%s needs %s=", first_key(relations[i].key),
				      first_key(relations[i].needs));
		if (relations[i].excludes & rule->given)
			return refuse("%s does not go with %s", first_key(relations[i].key),
				      first_key(relations[i].excludes & rule->given));
	}
	return 0;
}

static int check_period(const struct ibmock_rule *rule)
{
	uint64_t every = rule_get(rule, EVERY), interval = every & ~IBMOCK_IS_TIME;
	bool timed = every & IBMOCK_IS_TIME;

	if (every && (timed ? rule->action != IBMOCK_DO_EVENT : rule->action == IBMOCK_DO_PORT_DOWN) &&
	    !rule_has(rule, FOR))
		return refuse("every needs for=, to say how long each time lasts");
	if (every && !timed && ibmock_rule_scheduled(rule) && rule_has(rule, AT))
		return refuse("at needs every to be a time; after counts packets");
	if (timed && interval <= rule_get(rule, FOR) + rule_get(rule, LAG))
		return refuse("every must be longer than for%s",
			      rule_has(rule, LAG) ? " and lag together" : "");
	if (timed && ibmock_rule_scheduled(rule) && interval < NS_PER_MS)
		return refuse("every must be at least 1ms for %s", ibmock_actions[rule->action].name);
	return 0;
}

static int check_errno(const struct ibmock_rule *rule)
{
	const struct ibmock_word *call = rule_word(rule, CALL), *word = rule_word(rule, ERRNO);
	struct choices choices = { .typed = "" };

	for (const int *err = call->errnos; *err; err++)
		if (*err == word->value)
			return 0;
	for (const int *err = call->errnos; *err; err++)
		for (const struct ibmock_word *at = ibmock_rule_keys[IBMOCK_KEY_ERRNO].words; at->name; at++)
			if (at->value == *err)
				offer(&choices, at->name);
	return refuse("%s does not fail with %s; it takes %s", call->name, word->name, choices.list);
}

static int check(const struct ibmock_rule *rule)
{
	const struct ibmock_action_info *action = &ibmock_actions[rule->action];
	uint64_t burst = rule_get(rule, BURST), foreign = ibmock_rule_sites(rule) & ~action->sites;

	if (check_relations(rule) || check_period(rule) || (rule_has(rule, ERRNO) && check_errno(rule)))
		return EINVAL;
	if (foreign)
		return refuse("%s does not apply to packet=%s", action->name,
			      ibmock_rule_keys[IBMOCK_KEY_PACKET].words[__builtin_ctzll(foreign)].name);
	if (burst && rule_get(rule, RATE) * (burst + 1) > IBMOCK_ALWAYS * burst)
		return refuse("bursts of %u cannot lose that much; raise burst or lower rate",
			      (unsigned int)burst);
	for (enum ibmock_site site = IBMOCK_AT_SEND; rule_has(rule, STATUS) && site <= IBMOCK_AT_RECV; site++)
		if ((ibmock_rule_sites(rule) & BIT(site)) &&
		    !(ibmock_rule_status_transports(rule, site) & rule_or(rule, QP, ~0U)))
			return refuse(
				"a %s queue%s never reports %s", site == IBMOCK_AT_SEND ? "send" : "receive",
				rule_has(rule, QP) ? " of that type" : "", rule_word(rule, STATUS)->name);
	if (rule_has(rule, TYPE) && rule_word(rule, TYPE)->extra >= IBMOCK_TELL_PORT &&
	    (rule->given & (K(QP) | K(QPI))))
		return refuse("%s concerns no QP", rule_word(rule, TYPE)->name);
	return 0;
}

int ibmock_rule_parse(const char *text, size_t length, struct ibmock_rule *rule)
{
	char copy[MAX_LENGTH + 1], *rest, *word;
	int err;

	if (length > MAX_LENGTH)
		return refuse("a rule is at most %d bytes long", MAX_LENGTH);
	for (size_t i = 0; i < length; i++) {
		copy[i] = text[i];
		if ((unsigned char)text[i] < ' ' && (!text[i] || !strchr(BLANKS, text[i])))
			return refuse("a rule cannot hold the control character 0x%02x", text[i]);
	}
	copy[length] = 0;
	memset(rule, 0, sizeof(*rule));
	word = strtok_r(copy, BLANKS, &rest);
	err = parse_action(word ? word : "", rule);
	while (!err && (word = strtok_r(NULL, BLANKS, &rest)))
		err = parse_pair(rule, word);
	return err ? err : check(rule);
}

int ibmock_rule_check_devices(const struct ibmock_rule *rule, unsigned int count)
{
	uint64_t absent = (rule_get(rule, DEV) | rule_get(rule, FROM) | rule_get(rule, TO)) >> count;

	if (!absent)
		return 0;
	return refuse("the fabric has no device mock%u; its last is mock%u", count + __builtin_ctzll(absent),
		      count - 1);
}
