// SPDX-License-Identifier: BSD-3-Clause
/* Reads bytes as two processes' event logs. The page must be well formed, and the capture whole blocks. */
/* fuzz-sources: ibmock/cli/chart.c ibmock/cli/excerpt.c ibmock/cli/history.c ibmock/cli/ladder.c */
/* fuzz-sources: ibmock/cli/markup.c ibmock/cli/page.c ibmock/cli/pcapng.c ibmock/cli/printable.c */
/* fuzz-sources: ibmock/cli/wire.c ibmock/hca/tables.c */
/* fuzz-packages: libxml-2.0 */
#include <libxml/parser.h>
#include <stdlib.h>
#include <string.h>

#include "cli/page.h"
#include "cli/pcapng.h"

#define CAPTURE_BYTES (64 << 10)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct input {
	const uint8_t *data;
	size_t size;
};

static void take(struct input *input, void *to, size_t size)
{
	size = min_u64(size, input->size);
	memcpy(to, input->data, size);
	input->data += size;
	input->size -= size;
}

/* A log is mostly zeros, so the input goes to the parts that matter. */
static void add_log(struct history *history, struct input input)
{
	size_t size = ibmock_blocks_offset(1) + sizeof(struct ibmock_block);
	struct ibmock_events_head *head = memset(aligned_alloc(64, size), 0, size);
	struct ibmock_block *block = (struct ibmock_block *)((char *)head + ibmock_blocks_offset(1));
	uint8_t bin = 0;
	FILE *log;

	memcpy(head->magic, IBMOCK_EVENTS_MAGIC, sizeof(head->magic));
	head->version = IBMOCK_EVENTS_VERSION;
	head->writer.devices = 1;
	head->writer.member = history->source_count + 1;
	block->used = min_u64(input.size / sizeof(*block->slot), IBMOCK_BLOCK_SLOTS + 1);
	take(&input, block->slot, min_u64(block->used, IBMOCK_BLOCK_SLOTS) * sizeof(*block->slot));
	take(&input, head->writer.name, 8);
	take(&input, &head->origin_ns, 8);
	take(&input, &head->latest_ns, 8);
	take(&input, &block->first, 8);
	take(&input, &bin, 1);
	take(&input, (struct ibmock_bin *)(head + 1) + bin * (IBMOCK_BINS / 256), sizeof(struct ibmock_bin));
	log = fmemopen(head, size, "r");
	if (history_add(history, log))
		abort();
	fclose(log);
	free(head);
}

static void check_page(const struct history *history)
{
	char *text, *body;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	xmlDocPtr document;

	if (page_write(out, history, "command", "outcome"))
		abort();
	fclose(out);
	body = strstr(text, "<main>");
	document = xmlReadMemory(body, strstr(body, "\n</html>") - body, NULL, "UTF-8", XML_PARSE_NONET);
	if (!document || strstr(text, "<script"))
		abort();
	xmlFreeDoc(document);
	free(text);
}

static void check_capture(const struct history *history)
{
	uint32_t length, trailer;
	uint64_t skipped;
	size_t size;
	char *bytes;
	FILE *out = open_memstream(&bytes, &size);

	if (pcapng_write(out, history, CAPTURE_BYTES, &skipped))
		abort();
	fclose(out);
	for (size_t at = 0; at < size; at += length) {
		memcpy(&length, bytes + at + 4, 4);
		if (length < 12 || length % 4 || length > size - at)
			abort();
		memcpy(&trailer, bytes + at + length - 4, 4);
		if (trailer != length)
			abort();
	}
	free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	size_t first = size > 1024 ? 1024 : size;
	struct history history = { 0 };

	add_log(&history, (struct input){ data, first });
	if (size > first)
		add_log(&history, (struct input){ data + first, size - first });
	history_sort(&history);
	check_page(&history);
	check_capture(&history);
	history_free(&history);
	return 0;
}
