/* SPDX-License-Identifier: BSD-3-Clause */
/* The definitions that this library's hooks hide. */
#ifndef IBMOCK_PRELOAD_REAL_H
#define IBMOCK_PRELOAD_REAL_H

#include "base/util.h"

/* For code that a sanitizer's runtime calls before it has mapped its shadow memory. */
#define UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))

/*
 * The next definition of a function after this library's, or NULL. It calls nothing and takes no
 * lock, so it works before constructors, inside an allocator and in a signal handler.
 */
void *ibmock_real_find(const char *name);

/* The function of this name that this library exports, or NULL. As safe as the above. */
void *ibmock_own_find(const char *name);

/* The same as ibmock_real_find(), remembered in *slot. Aborts if there is none. */
void *ibmock_real_bind(void *_Atomic *slot, const char *name);

/* The next definition of the function with this name, with the type of another. */
#define REAL_AS(like, name)                                                                     \
	({                                                                                      \
		static void *_Atomic slot_;                                                     \
		void *known_ = load_relaxed(&slot_);                                            \
		(__typeof__(like) *)(likely(known_) ? known_ : ibmock_real_bind(&slot_, name)); \
	})

/* The next definition of a declared function: REAL(close)(fd). */
#define REAL(name) REAL_AS(name, #name)

/*
 * The hooks have names of their own in C. So libc's inline wrappers and redirections do not apply
 * to them, nor its promise that a path is never NULL, which programs break to probe for statx().
 * NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parameter lists.
 */
#define IBMOCK_HOOK(type, name, parameters)                              \
	IBMOCK_EXPORT type ibmock_hook_##name parameters __asm__(#name); \
	UNSANITIZED type ibmock_hook_##name parameters
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
