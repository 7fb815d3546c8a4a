/* SPDX-License-Identifier: BSD-3-Clause */
/* What the whole run did: the evidence that a pass means something. */
#ifndef PERF_SUMMARY_H
#define PERF_SUMMARY_H

#include "perf/json.h"
#include "perf/options.h"

struct perf_summary {
	json_t *transports;
	json_t *stalls;	      /* of each case with -e: the longest, and the lanes' traffic around it */
	json_t *fabric_rules; /* as they were at the start */
	uint64_t validated_bytes, reconnects;
	bool validating;
};

void perf_summary_init(struct perf_summary *summary);
void perf_summary_fini(struct perf_summary *summary);

/* This process's part, for the peer. */
json_t *perf_summary_share(const struct perf_summary *summary);

/* The summary of both sides, as --json prints it. The peer's share may be NULL. */
json_t *perf_summary_join(const struct perf_summary *summary, const json_t *peer_share);

/* The condition of --require-faults. */
bool perf_summary_check_faults(const json_t *joined, struct perf_why *why);

/* Whether a corrupt rule was in force. */
bool perf_summary_corrupts(const json_t *joined);

void perf_summary_print(const struct perf_summary *summary, const json_t *joined, FILE *out);

#endif
