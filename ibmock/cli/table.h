/* SPDX-License-Identifier: BSD-3-Clause */
/* Aligned text tables. */
#ifndef IBMOCK_CLI_TABLE_H
#define IBMOCK_CLI_TABLE_H

#include <jansson.h>

/*
 * Prints an array of objects, unless it is empty, and frees it. The first object's keys are the
 * headings. Numbers, and rates such as "bytes/s", align to the right.
 */
void table_print(json_t *rows);

#endif
