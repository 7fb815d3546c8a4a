/* SPDX-License-Identifier: BSD-3-Clause */
/* Parsers for the values of options. Each stores into field, whose type its comment gives. */
#ifndef PERF_VALUES_H
#define PERF_VALUES_H

#include "perf/options.h"

typedef bool perf_parser(const struct perf_option *row, const char *text, void *field, struct perf_why *why);

perf_parser perf_parse_flag;	/* bool */
perf_parser perf_parse_count;	/* uint64_t */
perf_parser perf_parse_bytes;	/* uint64_t; takes K, M and G */
perf_parser perf_parse_real;	/* double */
perf_parser perf_parse_seconds; /* double; takes ms, s, m and h */
perf_parser perf_parse_choice;	/* int: the index of the word in row->value, 0 without text */
perf_parser perf_parse_test;	/* const struct perf_test * */
perf_parser perf_parse_sizes;	/* struct perf_options */
perf_parser perf_parse_sweep;	/* struct perf_sweep */
perf_parser perf_parse_cpus;	/* struct perf_list */
perf_parser perf_parse_layouts; /* bool[2] */
perf_parser perf_parse_memory;	/* nothing: only host memory passes */
perf_parser perf_parse_batch;	/* struct perf_options */

#endif
