/* SPDX-License-Identifier: BSD-3-Clause */
/* Values that JSON has no type for, and forgiving reads of what the peer sent. */
#ifndef PERF_JSON_H
#define PERF_JSON_H

#include "perf/common.h"

#include <jansson.h>

/* Any bytes as a JSON string, and back; the caller frees the result, which is NULL for a bad string. */
json_t *perf_json_bytes(const void *data, size_t length);
void *perf_json_to_bytes(const json_t *string);

/* Text for a person: bytes that are not UTF-8 become '?'. */
json_t *perf_json_text(const char *text);

/* A member that is missing, or of another type, reads as 0 or "". */
uint64_t perf_json_number(const json_t *object, const char *name);
const char *perf_json_string(const json_t *object, const char *name);

/* Appends those strings of the array more that the array set lacks. */
void perf_json_unite(json_t *set, const json_t *more);
bool perf_json_contains(const json_t *array, const json_t *value);

#endif
