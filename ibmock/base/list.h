/* SPDX-License-Identifier: BSD-3-Clause */
/* Intrusive circular lists. */
#ifndef IBMOCK_BASE_LIST_H
#define IBMOCK_BASE_LIST_H

#include "base/util.h"

struct list {
	struct list *next, *prev;
};

#define LIST_INIT(name)          \
	{                        \
		&(name), &(name) \
	}

/* Declares item. The body may remove it from the list, and leaves early by return or goto, not break. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define list_for_each(item, head, type, member)                                                          \
	for (struct list *item##_at = (head)->next, *item##_next = item##_at->next; item##_at != (head); \
	     item##_at = item##_next, item##_next = item##_at->next)                                     \
		for (type *item = container_of(item##_at, type, member); item; item = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void list_init(struct list *list)
{
	list->next = list->prev = list;
}

static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

/* Puts node before at; before the head is at the end. */
static inline void list_append(struct list *at, struct list *node)
{
	node->next = at;
	node->prev = at->prev;
	at->prev->next = node;
	at->prev = node;
}

static inline void list_remove(struct list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	list_init(node);
}

#endif
