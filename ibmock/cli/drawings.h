/* SPDX-License-Identifier: BSD-3-Clause */
/* The page's drawings. */
#ifndef IBMOCK_CLI_DRAWINGS_H
#define IBMOCK_CLI_DRAWINGS_H

#include "cli/history.h"
#include "cli/markup.h"

#define DRAWING_WIDTH 1000
#define LADDER_ROWS 25

/* The events of one connection around a fault, an error or a port change. */
struct ladder {
	const struct entry *subject;
	const struct entry *link; /* packets that name both ends, or NULL */
	const struct entry *rows[LADDER_ROWS];
	uint32_t repeats[LADDER_ROWS]; /* like completions folded into the row */
	unsigned int row_count;
};

/* ladder.c */
void ladder_gather(struct ladder *ladder, const struct history *history, const struct entry *subject);
void ladder_draw(xmlTextWriterPtr out, const struct history *history, const struct ladder *ladder);

/* chart.c: throughput of each lane, with a link to "#at-N" for ladder N, from 1. Returns 0 or ENOMEM. */
int chart_draw(xmlTextWriterPtr out, const struct history *history, const struct ladder *ladders,
	       size_t count);

#endif
