/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A set of rules with their running state, in one block without pointers, so that processes can share it.
 * Rules with seq= that differ only in seq, attempt, time or bit become the points of one entry:
 * a record of any length costs one look-up for each packet.
 */
#ifndef IBMOCK_FAULT_BOOK_H
#define IBMOCK_FAULT_BOOK_H

#include "fault/rule.h"

#define IBMOCK_MAX_ENTRIES (1U << 18)
#define IBMOCK_MAX_POINTS (1U << 24)

struct ibmock_point {
	uint64_t seq;
	uint64_t attempts; /* a range */
	uint64_t value;	   /* of time or bit, if the entry's rule has that key */
	_Atomic uint64_t fired;
};

struct ibmock_entry {
	struct ibmock_rule rule;
	uint64_t hash;		/* of the canonical text */
	uint64_t points_offset; /* from the entry; the points are in order */
	uint32_t point_count;
	uint32_t sites;
	uint64_t start_ns; /* from which at= counts */

	_Atomic uint64_t packets;   /* towards after= */
	_Atomic uint64_t opened_ns; /* when after= was reached */
	_Atomic uint64_t matches;
	_Atomic uint64_t fired;
	_Atomic uint64_t step;	     /* see schedule.h */
	_Atomic uint64_t applied;    /* the last step that the ports have followed */
	_Atomic uint64_t mark;	     /* packets when the last occurrence ended */
	_Atomic uint64_t stepped_ns; /* when the last step was taken */
};

struct ibmock_book {
	uint64_t size;	 /* in bytes */
	uint64_t digest; /* equal for the same rules */
	uint32_t count;
	uint32_t general;   /* this many entries come first; the others have qpi= and are in its order */
	uint32_t scheduled; /* port-down and event entries, which are the first of all */
	uint64_t rules;	    /* each point counted */
	struct ibmock_entry entry[];
};

static inline struct ibmock_point *ibmock_entry_points(const struct ibmock_entry *entry)
{
	return (struct ibmock_point *)((char *)entry + entry->points_offset);
}

static inline uint64_t ibmock_mix(uint64_t x)
{
	/* The finalizer of SplitMix64. */
	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
	x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
	return x ^ x >> 31;
}

/* One step of a comparison for qsort(). */
#define RETURN_IF_DIFFERENT(a, b)                  \
	do {                                       \
		if ((a) != (b))                    \
			return (a) < (b) ? -1 : 1; \
	} while (0)

uint64_t ibmock_hash_text(const char *text);

/* Makes an entry, and point if the rule has seq=, of one rule. Both lie in one block. */
void ibmock_entry_init(struct ibmock_entry *entry, struct ibmock_point *point,
		       const struct ibmock_rule *rule);
/* How many rules an entry stands for; and one of them, with the number of times that it took effect. */
static inline uint32_t ibmock_entry_rules(const struct ibmock_entry *entry)
{
	return entry->point_count ? entry->point_count : 1;
}

uint64_t ibmock_entry_rule(const struct ibmock_entry *entry, uint32_t index, struct ibmock_rule *rule);

/* Collects rules. It starts zeroed. */
struct ibmock_draft {
	struct ibmock_group *groups;
	uint32_t *index;
	uint32_t count, room, last;
	uint64_t points;
};

/* A rule that is there already is merged with it, and their counts add up. */
int ibmock_draft_count(struct ibmock_draft *draft, const struct ibmock_rule *rule, uint64_t fired);
/* An ibmock_rule_fn. */
int ibmock_draft_add(const struct ibmock_rule *rule, void *draft);
/* Adds a book's rules with their counts. book may be NULL. */
int ibmock_draft_add_book(struct ibmock_draft *draft, const struct ibmock_book *book);
/* Adds "drop rate=..." or the like, unless the rate is 0. */
int ibmock_draft_add_rate(struct ibmock_draft *draft, enum ibmock_action action, uint64_t rate);
/* A book for free(), the same in whatever order the rules came; or NULL with a reason. Empties the draft. */
struct ibmock_book *ibmock_draft_bind(struct ibmock_draft *draft);
void ibmock_draft_free(struct ibmock_draft *draft);

/* Calls visit for each rule of the book, until it returns something other than 0. */
typedef int ibmock_count_fn(const struct ibmock_rule *rule, uint64_t fired, void *arg);
int ibmock_book_each(const struct ibmock_book *book, ibmock_count_fn *visit, void *arg);

/* Adds to sum the counts of another copy of the same book. */
void ibmock_book_add_counts(struct ibmock_book *sum, const struct ibmock_book *copy);
/* Whether a book read from a file lies within its size. */
bool ibmock_book_sound(const struct ibmock_book *book, size_t size);

#endif
