/* SPDX-License-Identifier: BSD-3-Clause */
/* The values that the words of atomic tests go through. Each comes from a hash, so none needs storing. */
#include "perf/model.h"

#include <inttypes.h>

static uint64_t trim(const struct perf_model *model, uint64_t value)
{
	return model->size == sizeof(uint32_t) ? (uint32_t)value : value;
}

uint64_t perf_model_value(const struct perf_model *model, uint64_t seq)
{
	uint64_t changes = seq / model->words;
	struct perf_key key = { model->seed, model->sender, 0 };

	/* Every second compare-and-swap on a word is made to fail. */
	if (model->op == PERF_OP_CSWAP)
		changes = (changes + 1) / 2;
	key.seq = changes * model->words + seq % model->words;
	return trim(model, perf_key_hash(&key));
}

void perf_model_operands(const struct perf_model *model, uint64_t seq, uint64_t *operand, uint64_t *reply)
{
	uint64_t before = perf_model_value(model, seq), after = perf_model_value(model, seq + model->words);

	*reply = trim(model, ~before);
	if (model->op == PERF_OP_SWAP) {
		*operand = after;
	} else if (model->op != PERF_OP_CSWAP) {
		*operand = trim(model, after - before);
	} else if (after != before) {
		*operand = before;
		*reply = after;
	} else {
		*operand = before ^ UINT64_C(1) << seq / model->words / 2 % (8 * model->size);
	}
}

static bool mismatch(const struct perf_model *model, const char *what, uint64_t seq, uint64_t actual,
		     struct perf_why *why)
{
	uint64_t expected = perf_model_value(model, seq);
	const char *kind = "a damaged operand, or an operation that was lost or repeated";

	if (__builtin_popcountll(actual ^ expected) == 1)
		kind = "a flipped bit";
	else if (actual == trim(model, ~expected))
		kind = "never written";
	else if (seq >= model->words && actual == perf_model_value(model, seq - model->words))
		kind = "stale: the previous operation on the word was lost";
	else if (actual == perf_model_value(model, seq + model->words))
		kind = "an operation that was carried out twice, or never posted";
	return perf_why_set(why, "%s: expected %#" PRIx64 ", actual %#" PRIx64 "; likely %s", what, expected,
			    actual, kind);
}

bool perf_model_check_reply(const struct perf_model *model, uint64_t seq, uint64_t reply,
			    struct perf_why *why)
{
	return reply == perf_model_value(model, seq) || mismatch(model, "returned value", seq, reply, why);
}

bool perf_model_check_word(const struct perf_model *model, uint64_t seq, bool posted, uint64_t word,
			   struct perf_why *why)
{
	return word == perf_model_value(model, seq) ||
	       (posted && word == perf_model_value(model, seq + model->words)) ||
	       mismatch(model, "final value", seq, word, why);
}
