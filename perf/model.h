/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What validated atomics must do. UCP does not order atomics, so each one in flight has a word of
 * its own: operation seq works on word seq % words, and on no word are two in flight at once.
 */
#ifndef PERF_MODEL_H
#define PERF_MODEL_H

#include "perf/catalog.h"
#include "perf/payload.h"

struct perf_model {
	enum perf_op_id op;
	uint64_t seed, sender;
	uint64_t words;
	size_t size; /* 4 or 8 */
};

/* What operation seq finds in its word, and so returns. It leaves there what seq + words finds. */
uint64_t perf_model_value(const struct perf_model *model, uint64_t seq);

/* The operand of seq, and what its reply buffer starts with: the new value of a cswap, else poison. */
void perf_model_operands(const struct perf_model *model, uint64_t seq, uint64_t *operand, uint64_t *reply);

bool perf_model_check_reply(const struct perf_model *model, uint64_t seq, uint64_t reply,
			    struct perf_why *why);

/*
 * Checks the word of operation seq, given that all before seq have happened. If seq itself was
 * posted, it may or may not have.
 */
bool perf_model_check_word(const struct perf_model *model, uint64_t seq, bool posted, uint64_t word,
			   struct perf_why *why);

#endif
