/* SPDX-License-Identifier: BSD-3-Clause */
/* Text and numbers as the reports show them. */
#ifndef IBMOCK_CLI_PRINTABLE_H
#define IBMOCK_CLI_PRINTABLE_H

#include "base/util.h"

/* Ends the text within size, and turns control characters and what is not UTF-8 into '?'. Returns text. */
char *make_printable(char *text, size_t size);

/* Formatted text that can be returned and passed by value. */
struct phrase {
	char text[640];
};

struct phrase phrase(const char *format, ...) PRINTF_LIKE(1);
/* Three digits and an SI prefix: "12.5 MB/s". */
struct phrase phrase_si(double value, const char *unit);
struct phrase phrase_duration(double ns);
/* "1 packet", "2 packets". */
struct phrase phrase_count(uint64_t count, const char *noun);

#endif
