/* SPDX-License-Identifier: BSD-3-Clause */
#include "fault/book.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "trace/log.h"

struct ibmock_group {
	struct ibmock_entry entry;
	struct ibmock_point *points;
	uint32_t room;
};

uint64_t ibmock_hash_text(const char *text)
{
	uint64_t hash = 0xcbf29ce484222325ULL; /* FNV-1a */

	for (; *text; text++)
		hash = (hash ^ (unsigned char)*text) * 0x100000001b3ULL;
	return ibmock_mix(hash);
}

static uint64_t *varying_value(struct ibmock_rule *rule)
{
	return rule->action == IBMOCK_DO_CORRUPT ? &rule_get(rule, BIT) : &rule_get(rule, TIME);
}

/* Moves what is particular to a rule with seq= to point. */
static void split(struct ibmock_rule *rule, struct ibmock_point *point)
{
	*point = (struct ibmock_point){ rule_get(rule, SEQ), rule_get(rule, ATTEMPT), *varying_value(rule),
					0 };
	rule_set(rule, SEQ, 0);
	rule_unset(rule, ATTEMPT);
	*varying_value(rule) = 0;
}

static void start_entry(struct ibmock_entry *entry, const struct ibmock_rule *rule)
{
	char text[IBMOCK_RULE_SIZE];

	ibmock_rule_print(text, rule);
	*entry = (struct ibmock_entry){ .rule = *rule,
					.hash = ibmock_hash_text(text),
					.sites = ibmock_rule_sites(rule) };
}

void ibmock_entry_init(struct ibmock_entry *entry, struct ibmock_point *point, const struct ibmock_rule *rule)
{
	struct ibmock_rule common = *rule;

	if (rule_has(rule, SEQ))
		split(&common, point);
	start_entry(entry, &common);
	entry->point_count = rule_has(rule, SEQ);
	entry->points_offset = (char *)point - (char *)entry;
}

uint64_t ibmock_entry_rule(const struct ibmock_entry *entry, uint32_t index, struct ibmock_rule *rule)
{
	const struct ibmock_point *point;

	*rule = entry->rule;
	if (!entry->point_count)
		return load_relaxed(&entry->fired);
	point = &ibmock_entry_points(entry)[index];
	rule_set(rule, SEQ, point->seq);
	if (point->attempts)
		rule_set(rule, ATTEMPT, point->attempts);
	*varying_value(rule) = point->value;
	return load_relaxed(&point->fired);
}

static int out_of_memory(void)
{
	return ibmock_because(ENOMEM, "out of memory for the rules");
}

/* The place in the index, which has twice the room, that holds the rule's group or is free for it. */
static uint32_t *index_slot(const struct ibmock_draft *draft, const struct ibmock_rule *rule)
{
	uint64_t words[sizeof(*rule) / sizeof(uint64_t)], hash = 0;
	uint32_t mask = 2 * draft->room - 1, at;

	memcpy(words, rule, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (words[i])
			hash += ibmock_mix(ibmock_mix(words[i]) + i);
	for (at = hash & mask; draft->index[at]; at = (at + 1) & mask)
		if (!memcmp(&draft->groups[draft->index[at] - 1].entry.rule, rule, sizeof(*rule)))
			break;
	return &draft->index[at];
}

static int make_room(struct ibmock_draft *draft)
{
	uint32_t room = draft->room ? 2 * draft->room : 8, *index = calloc(2 * room, sizeof(*index));
	struct ibmock_group *groups = index ? reallocarray(draft->groups, room, sizeof(*groups)) : NULL;

	if (!groups) {
		free(index);
		return out_of_memory();
	}
	free(draft->index);
	draft->groups = groups;
	draft->index = index;
	draft->room = room;
	for (uint32_t i = 0; i < draft->count; i++)
		*index_slot(draft, &groups[i].entry.rule) = i + 1;
	return 0;
}

/* Makes draft->last the rule's group. */
static int find_group(struct ibmock_draft *draft, const struct ibmock_rule *rule)
{
	uint32_t *slot;

	if (draft->count && !memcmp(&draft->groups[draft->last].entry.rule, rule, sizeof(*rule)))
		return 0;
	if (draft->count == draft->room && make_room(draft))
		return ENOMEM;
	slot = index_slot(draft, rule);
	if (!*slot) {
		if (draft->count == IBMOCK_MAX_ENTRIES)
			return ibmock_because(
				E2BIG, "at most %u rules may differ in more than seq, attempt, time and bit",
				IBMOCK_MAX_ENTRIES);
		memset(&draft->groups[draft->count], 0, sizeof(struct ibmock_group));
		start_entry(&draft->groups[draft->count].entry, rule);
		*slot = ++draft->count;
	}
	draft->last = *slot - 1;
	return 0;
}

static int add_point(struct ibmock_group *group, const struct ibmock_point *point)
{
	if (group->entry.point_count == group->room) {
		uint32_t room = group->room ? 2 * group->room : 4;
		struct ibmock_point *points = reallocarray(group->points, room, sizeof(*points));

		if (!points)
			return out_of_memory();
		group->points = points;
		group->room = room;
	}
	group->points[group->entry.point_count++] = *point;
	return 0;
}

int ibmock_draft_count(struct ibmock_draft *draft, const struct ibmock_rule *rule, uint64_t fired)
{
	struct ibmock_rule common = *rule;
	struct ibmock_point point;
	int err;

	if (rule_has(rule, SEQ)) {
		if (draft->points++ == IBMOCK_MAX_POINTS)
			return ibmock_because(E2BIG, "there may be at most %u rules", IBMOCK_MAX_POINTS);
		split(&common, &point);
		store_relaxed(&point.fired, fired);
	}
	err = find_group(draft, &common);
	if (err)
		return err;
	add_relaxed(&draft->groups[draft->last].entry.fired, fired);
	return rule_has(rule, SEQ) ? add_point(&draft->groups[draft->last], &point) : 0;
}

int ibmock_draft_add(const struct ibmock_rule *rule, void *draft)
{
	return ibmock_draft_count(draft, rule, 0);
}

int ibmock_draft_add_rate(struct ibmock_draft *draft, enum ibmock_action action, uint64_t rate)
{
	struct ibmock_rule rule = { .action = action };

	rule_set(&rule, RATE, rate);
	return rate ? ibmock_draft_add(&rule, draft) : 0;
}

static int compare_points(const void *left, const void *right)
{
	const struct ibmock_point *a = left, *b = right;

	RETURN_IF_DIFFERENT(a->seq, b->seq);
	RETURN_IF_DIFFERENT(a->attempts, b->attempts);
	RETURN_IF_DIFFERENT(a->value, b->value);
	return 0;
}

/* 0 for scheduled entries, 1 for the other general ones, then by QP. */
static uint64_t section(const struct ibmock_rule *rule)
{
	if (ibmock_rule_scheduled(rule))
		return 0;
	return rule_has(rule, QPI) && !rule_has(rule, AFTER) ? 2 + rule_get(rule, QPI) : 1;
}

static int compare_groups(const void *left, const void *right)
{
	const struct ibmock_rule *a = &((const struct ibmock_group *)left)->entry.rule;
	const struct ibmock_rule *b = &((const struct ibmock_group *)right)->entry.rule;

	RETURN_IF_DIFFERENT(section(a), section(b));
	RETURN_IF_DIFFERENT(strcmp(a->proc, b->proc), 0);
	RETURN_IF_DIFFERENT(a->action, b->action);
	RETURN_IF_DIFFERENT(a->given, b->given);
	for (size_t key = 0; key < IBMOCK_RULE_KEYS; key++)
		RETURN_IF_DIFFERENT(a->value[key], b->value[key]);
	return strcmp(a->peer, b->peer);
}

/* Sorts the group's points into to, merging equal ones, and returns how many are left. */
static uint32_t bind_points(struct ibmock_group *group, struct ibmock_point *to, uint64_t *digest)
{
	uint32_t count = 0;

	if (group->points)
		qsort(group->points, group->entry.point_count, sizeof(*to), compare_points);
	for (uint32_t i = 0; group->points && i < group->entry.point_count; i++) {
		const struct ibmock_point *point = &group->points[i];

		if (count && !compare_points(&to[count - 1], point)) {
			add_relaxed(&to[count - 1].fired, load_relaxed(&point->fired));
			continue;
		}
		to[count++] = *point;
		*digest = ibmock_mix(ibmock_mix(ibmock_mix(*digest + point->seq) + point->attempts) +
				     point->value);
	}
	return count;
}

struct ibmock_book *ibmock_draft_bind(struct ibmock_draft *draft)
{
	struct ibmock_book *book = calloc(1, sizeof(*book) + draft->count * sizeof(struct ibmock_entry) +
						     draft->points * sizeof(struct ibmock_point));
	struct ibmock_point *points;

	if (!book) {
		ibmock_draft_free(draft);
		out_of_memory();
		return NULL;
	}
	if (draft->count)
		qsort(draft->groups, draft->count, sizeof(*draft->groups), compare_groups);
	points = (struct ibmock_point *)&book->entry[draft->count];
	for (; book->count < draft->count; book->count++) {
		struct ibmock_group *group = &draft->groups[book->count];
		struct ibmock_entry *entry = &book->entry[book->count];

		*entry = group->entry;
		book->digest = ibmock_mix(book->digest + entry->hash);
		entry->points_offset = (char *)points - (char *)entry;
		entry->point_count = bind_points(group, points, &book->digest);
		points += entry->point_count;
		book->scheduled += section(&entry->rule) == 0;
		book->general += section(&entry->rule) <= 1;
		book->rules += ibmock_entry_rules(entry);
	}
	book->size = (char *)points - (char *)book;
	ibmock_draft_free(draft);
	return book;
}

void ibmock_draft_free(struct ibmock_draft *draft)
{
	for (uint32_t i = 0; i < draft->count; i++)
		free(draft->groups[i].points);
	free(draft->groups);
	free(draft->index);
	*draft = (struct ibmock_draft){ 0 };
}

int ibmock_book_each(const struct ibmock_book *book, ibmock_count_fn *visit, void *arg)
{
	struct ibmock_rule rule;
	int err = 0;

	for (uint32_t i = 0; book && i < book->count; i++) {
		for (uint32_t j = 0; !err && j < ibmock_entry_rules(&book->entry[i]); j++) {
			uint64_t fired = ibmock_entry_rule(&book->entry[i], j, &rule);

			err = visit(&rule, fired, arg);
		}
	}
	return err;
}

static int add_counted(const struct ibmock_rule *rule, uint64_t fired, void *draft)
{
	return ibmock_draft_count(draft, rule, fired);
}

int ibmock_draft_add_book(struct ibmock_draft *draft, const struct ibmock_book *book)
{
	return ibmock_book_each(book, add_counted, draft);
}

void ibmock_book_add_counts(struct ibmock_book *sum, const struct ibmock_book *copy)
{
	for (uint32_t i = 0; i < sum->count && i < copy->count; i++) {
		struct ibmock_entry *to = &sum->entry[i];
		const struct ibmock_entry *from = &copy->entry[i];

		add_relaxed(&to->fired, load_relaxed(&from->fired));
		for (uint32_t j = 0; j < to->point_count && j < from->point_count; j++)
			add_relaxed(&ibmock_entry_points(to)[j].fired,
				    load_relaxed(&ibmock_entry_points(from)[j].fired));
	}
}

bool ibmock_book_sound(const struct ibmock_book *book, size_t size)
{
	size_t end =
		size < sizeof(*book) ? SIZE_MAX : sizeof(*book) + book->count * sizeof(struct ibmock_entry);

	for (uint32_t i = 0; end <= size && i < book->count; i++) {
		const struct ibmock_entry *entry = &book->entry[i];

		if (entry->rule.action >= IBMOCK_ACTIONS ||
		    entry->points_offset != end - ((const char *)entry - (const char *)book))
			return false;
		end += entry->point_count * sizeof(struct ibmock_point);
	}
	return end == size && book->size == size;
}
