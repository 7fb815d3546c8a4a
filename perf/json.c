/* SPDX-License-Identifier: BSD-3-Clause */
/* Small additions to jansson. */
#include "perf/json.h"

#include <stdlib.h>
#include <string.h>

static const char digits[] = "0123456789abcdef";

json_t *perf_json_bytes(const void *data, size_t length)
{
	char *hex = perf_must(malloc(2 * length + 1));
	const uint8_t *bytes = data;
	json_t *string;

	for (size_t i = 0; i < length; i++) {
		hex[2 * i] = digits[bytes[i] >> 4];
		hex[2 * i + 1] = digits[bytes[i] & 15];
	}
	hex[2 * length] = '\0';
	string = json_string(hex);
	free(hex);
	return string;
}

void *perf_json_to_bytes(const json_t *string)
{
	const char *hex = json_string_value(string);
	size_t length = json_string_length(string);
	uint8_t *bytes;

	if (!hex || length % 2 || strspn(hex, digits) != length)
		return NULL;
	/* One byte more, so that text comes back with its terminator. */
	bytes = perf_must(calloc(length / 2 + 1, 1));
	for (size_t i = 0; i < length; i++)
		bytes[i / 2] = bytes[i / 2] << 4 | (strchr(digits, hex[i]) - digits);
	return bytes;
}

json_t *perf_json_text(const char *text)
{
	json_t *string = json_string(text);
	char *ascii;

	if (string)
		return string;
	ascii = perf_must(strdup(text));
	for (char *at = ascii; *at; at++)
		if (*at & 0x80)
			*at = '?';
	string = json_string(ascii);
	free(ascii);
	return string;
}

uint64_t perf_json_number(const json_t *object, const char *name)
{
	return json_integer_value(json_object_get(object, name));
}

const char *perf_json_string(const json_t *object, const char *name)
{
	const char *text = json_string_value(json_object_get(object, name));

	return text ? text : "";
}

bool perf_json_contains(const json_t *array, const json_t *value)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		if (json_equal(json_array_get(array, i), value))
			return true;
	return false;
}

void perf_json_unite(json_t *set, const json_t *more)
{
	for (size_t i = 0; i < json_array_size(more); i++) {
		const json_t *value = json_array_get(more, i);

		if (json_is_string(value) && !perf_json_contains(set, value))
			json_array_append_new(set, json_deep_copy(value));
	}
}
