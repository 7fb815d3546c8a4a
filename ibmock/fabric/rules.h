/* SPDX-License-Identifier: BSD-3-Clause */
/* The rules that processes share: the fabric's own, and the book in each member's heap. */
#ifndef IBMOCK_FABRIC_RULES_H
#define IBMOCK_FABRIC_RULES_H

#include "fabric/fabric.h"
#include "fabric/heap.h"

static inline struct ibmock_book *ibmock_home_book(const struct ibmock_home *home)
{
	return home->book ? ibmock_at(home, home->book) : NULL;
}

/* The fabric's first rule in force at or after *place, which it moves on; NULL after the last. */
static inline struct ibmock_fabric_rule *ibmock_rules_next(unsigned int *place)
{
	for (; *place < IBMOCK_MAX_RULES; *place = (*place | 63) + 1) {
		uint64_t rest = load_acquire(&ibmock_fabric->rules_in_force[*place / 64]) >> *place % 64;

		if (rest) {
			*place += __builtin_ctzll(rest);
			return &ibmock_fabric->rules[(*place)++];
		}
	}
	return NULL;
}

/* rules.c. These fail with an errno value and a reason. */

/* Adds all the rules of a text or @FILE, or none. Without count there must be just one. */
int ibmock_rules_add(const char *source, uint64_t *first_id, unsigned int *count);
int ibmock_rules_delete(uint64_t id);
int ibmock_rules_clear(void);
/* Clears the rules, brings every port up, and removes what dead processes left. */
int ibmock_rules_reset(void);
/* Takes the named device's port from the whole fabric, or gives it back. */
int ibmock_rules_switch_port(const char *device, bool down);

/* Calls visit for each of the fabric's rules, oldest first. */
typedef void ibmock_listed_fn(const struct ibmock_rule *rule, uint64_t id, uint64_t fired, void *arg);
void ibmock_rules_list(ibmock_listed_fn *visit, void *arg);

/* flap.c: port-down and event rules. home is the member whose book holds the entry, or NULL for the fabric.
 */

/* Takes the steps that are due, and returns when the next one is. */
uint64_t ibmock_flap_run(struct ibmock_entry *entry, struct ibmock_home *home);
/* The same for all the fabric's rules, which stand still while it has no members. */
void ibmock_flaps_catch_up(void);
/* Begins an occurrence of an entry that has counted its packets. */
void ibmock_flap_begin(struct ibmock_entry *entry, struct ibmock_home *home);
/* Makes the entry's ports what the rules in force say. */
void ibmock_flap_apply(const struct ibmock_entry *entry, struct ibmock_home *home);

/* Counts a fault that belongs to no QP. home may be NULL, and device IBMOCK_NO_DEVICE. */
void ibmock_count_fault(struct ibmock_home *home, int device);

#endif
