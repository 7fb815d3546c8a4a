/* SPDX-License-Identifier: BSD-3-Clause */
/* What the scenes share. */
#ifndef TESTS_TRACE_SCENES_H
#define TESTS_TRACE_SCENES_H

#include "tests/verbs/support/support.h"

/* A table of these ends with a NULL name. */
struct scene {
	const char *name;
	void (*play)(void);
};

#define SCENE(function)             \
	{                           \
#function, function \
	}

extern const struct scene mistakes[];
extern unsigned long number; /* the program's second argument */

void take_name(void *arg);

/* a is here on mock0, and b in another process on mock1. */
#define APART(...) \
	pair_open(OPTS(__VA_ARGS__), OPTS(.device = 1, .host = host_start_with(take_name, NULL), __VA_ARGS__))

void pair_close(struct pair pair);

#endif
