/* SPDX-License-Identifier: BSD-3-Clause */
/* Feeds bytes to perftest's batch-file reader, and each line that it accepts to the checks of a case. */
/* fuzz-sources: perf/batch.c perf/catalog.c perf/common.c perf/options.c perf/plan.c perf/values.c */
#include "perf/plan.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *in = size ? fmemopen((void *)data, size, "r") : NULL;
	struct perf_why why = { "" };
	struct perf_batch batch;

	if (!in)
		return 0;
	if (!perf_batch_read(&batch, in, &why) && !*why.text)
		abort();
	for (size_t i = 0; i < batch.count; i++) {
		struct perf_case test = { .lines = { { 1, (char *[]){ "perftest", NULL }, 0 },
						     batch.lines[i] },
					  .line_count = 2,
					  .sweep_size = PERF_UNSET };

		if (perf_case_resolve(&test, &why) &&
		    (test.options.size > PERF_MAX_SIZE || !test.options.window))
			abort();
	}
	perf_batch_free(&batch);
	fclose(in);
	return 0;
}
