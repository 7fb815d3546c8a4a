// SPDX-License-Identifier: BSD-3-Clause
#include "cli/table.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "cli/printable.h"

#define MOST_COLUMNS 32

static struct phrase cell_text(const json_t *cell)
{
	if (json_is_integer(cell))
		return phrase("%" JSON_INTEGER_FORMAT, json_integer_value(cell));
	return phrase("%s", json_is_string(cell) ? json_string_value(cell) : "-");
}

static size_t width_of(const char *text)
{
	size_t width = 0;

	for (; *text; text++)
		width += (*text & 0xc0) != 0x80;
	return width;
}

/* With no row, the headings. */
static void print_row(json_t *first, const json_t *row, const size_t *widths)
{
	size_t column = 0, owed = 0;
	const char *key;
	json_t *model;

	json_object_foreach(first, key, model) {
		struct phrase cell = row ? cell_text(json_object_get(row, key)) : phrase("%s", key);
		bool right = json_is_integer(model) || strchr(key, '/');
		size_t slack = widths[column++ % MOST_COLUMNS] - width_of(cell.text);

		for (char *at = cell.text; !row && *at; at++)
			*at = toupper((unsigned char)*at);
		printf("%*s%s", (int)(owed + (right ? slack : 0)), "", cell.text);
		owed = 2 + (right ? 0 : slack);
	}
	putchar('\n');
}

void table_print(json_t *rows)
{
	size_t widths[MOST_COLUMNS] = { 0 }, column = 0, index;
	json_t *first = json_array_get(rows, 0), *row, *model;
	const char *key;

	json_object_foreach(first, key, model) {
		size_t *width = &widths[column++ % MOST_COLUMNS];

		*width = max_u64(*width, width_of(key));
		json_array_foreach(rows, index, row)
			*width = max_u64(*width, width_of(cell_text(json_object_get(row, key)).text));
	}
	if (first) {
		putchar('\n');
		print_row(first, NULL, widths);
	}
	json_array_foreach(rows, index, row)
		print_row(first, row, widths);
	json_decref(rows);
}
