/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads bytes as a record file. What it accepts must come out of a book, and go back in, unchanged. */
/* fuzz-seeds: tests/fuzz/rules.seeds */
/* fuzz-sources: ibmock/base/config.c ibmock/trace/log.c ibmock/fault/book.c */
/* fuzz-sources: ibmock/fault/parse.c ibmock/fault/print.c ibmock/fault/source.c */
/* fuzz-sources: ibmock/fault/tables.c ibmock/fault/values.c */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fault/book.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_comment(const char *text, size_t length, UNUSED void *arg)
{
	if (*text != '#' || memchr(text, '\n', length))
		abort();
}

static int add_as_text(const struct ibmock_rule *rule, UNUSED uint64_t fired, void *draft)
{
	char text[IBMOCK_RULE_SIZE];

	return ibmock_rules_parse(text, ibmock_rule_print(text, rule) - text, ibmock_draft_add, draft);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ibmock_draft draft = { 0 };
	struct ibmock_book *first, *second;
	int fd = memfd_create("record", 0);
	char path[32];

	if (fd < 0 || write(fd, data, size) != (ssize_t)size)
		abort();
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	ibmock_rules_parse_file(path, ibmock_draft_add, check_comment, &draft);
	close(fd);

	first = ibmock_draft_bind(&draft);
	if (!first || !ibmock_book_sound(first, first->size) || ibmock_book_each(first, add_as_text, &draft))
		abort();
	second = ibmock_draft_bind(&draft);
	if (!second || second->rules != first->rules || second->digest != first->digest)
		abort();
	free(first);
	free(second);
	return 0;
}
