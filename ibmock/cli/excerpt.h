/* SPDX-License-Identifier: BSD-3-Clause */
/* Chooses the packets of a history that fit in a capture of a given size. */
#ifndef IBMOCK_CLI_EXCERPT_H
#define IBMOCK_CLI_EXCERPT_H

#include "cli/history.h"

/*
 * The middle of long messages goes first, and then what is far from the start, the end, and the
 * faults and errors, of which the earlier ones count for more.
 */
struct excerpt {
	uint32_t longest;     /* run of packets that is kept whole */
	uint32_t *remoteness; /* of each entry; for free() */
	uint32_t reach;	      /* entries as remote as this are left out */
	uint64_t skipped;     /* packets */
};

/* Returns 0 or ENOMEM. */
int excerpt_choose(struct excerpt *excerpt, const struct history *history, uint64_t bytes);

static inline bool excerpt_has(const struct excerpt *excerpt, size_t index)
{
	return excerpt->remoteness[index] < excerpt->reach;
}

#endif
