// SPDX-License-Identifier: BSD-3-Clause
#include "cli/excerpt.h"

#include <errno.h>
#include <stdlib.h>

#include "cli/wire.h"

#define PACKET_OVERHEAD 128 /* the headers of a frame and of its block */
#define SHORTEST_RUN 16
#define FAR (1U << 30)

static void measure_remoteness(uint32_t *remoteness, const struct history *history)
{
	uint32_t faults = 0, alarms = 0;

	for (size_t i = 0; i < history->count; i++) {
		const struct entry *entry = &history->entries[i];
		uint32_t own = i && i + 1 < history->count ? FAR - 1 : 0;

		if (entry->event.kind == IBMOCK_EVENT_FAULT)
			own = min_u64(own, faults++);
		else if (ibmock_is_landmark(entry->event.kind) || entry_is_error(entry))
			own = min_u64(own, alarms++);
		remoteness[i] = i ? min_u64(own, remoteness[i - 1] + 1) : 0;
	}
	for (size_t i = history->count; i > 1; i--)
		remoteness[i - 2] = min_u64(remoteness[i - 2], remoteness[i - 1] + 1);
}

/* Also counts what is skipped. */
static uint64_t size_of(struct excerpt *excerpt, const struct history *history)
{
	uint64_t bytes = 0;

	excerpt->skipped = 0;
	for (size_t i = 0; i < history->count; i++) {
		const struct ibmock_event *event = &history->entries[i].event;
		uint32_t count = wire_carries(event) ? wire_count(event) : 0;
		uint64_t kept = excerpt_has(excerpt, i) ? min_u64(count, excerpt->longest) : 0;

		excerpt->skipped += count - kept;
		if (kept)
			bytes += kept * (PACKET_OVERHEAD + wire_payload(event, 0));
	}
	return bytes;
}

int excerpt_choose(struct excerpt *excerpt, const struct history *history, uint64_t bytes)
{
	uint32_t fits = 0, too_far = FAR;

	*excerpt = (struct excerpt){ 1U << 24, calloc(history->count + 1, sizeof(uint32_t)), FAR, 0 };
	if (!excerpt->remoteness)
		return ENOMEM;
	while (size_of(excerpt, history) > bytes && excerpt->longest > SHORTEST_RUN)
		excerpt->longest /= 4;
	if (size_of(excerpt, history) <= bytes)
		return 0;
	measure_remoteness(excerpt->remoteness, history);
	for (too_far = min_u64(too_far, history->count + 1); fits + 1 < too_far;) {
		excerpt->reach = fits + (too_far - fits) / 2;
		if (size_of(excerpt, history) <= bytes)
			fits = excerpt->reach;
		else
			too_far = excerpt->reach;
	}
	excerpt->reach = fits;
	size_of(excerpt, history);
	return 0;
}
