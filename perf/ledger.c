/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps a ring of bits for the messages beyond the first missing one. */
#include "perf/ledger.h"

#include <string.h>

static uint64_t *word_of(struct perf_ledger *ledger, uint64_t seq)
{
	return &ledger->ahead[seq % PERF_LEDGER_REACH / 64];
}

static uint64_t bit_of(uint64_t seq)
{
	return UINT64_C(1) << seq % 64;
}

void perf_ledger_reset(struct perf_ledger *ledger, uint64_t next)
{
	memset(ledger->ahead, 0, sizeof(ledger->ahead));
	ledger->next = next;
}

bool perf_ledger_add(struct perf_ledger *ledger, uint64_t seq, uint64_t end, struct perf_why *why)
{
	if (seq >= end)
		return perf_why_set(why, "no such message was sent");
	if (seq >= ledger->next + PERF_LEDGER_REACH)
		return perf_why_set(why, "the message %d before it is still missing", PERF_LEDGER_REACH);
	if (seq < ledger->next || *word_of(ledger, seq) & bit_of(seq))
		return perf_why_set(why, "the message was delivered twice");
	*word_of(ledger, seq) |= bit_of(seq);
	for (; *word_of(ledger, ledger->next) & bit_of(ledger->next); ledger->next++)
		*word_of(ledger, ledger->next) &= ~bit_of(ledger->next);
	return true;
}
