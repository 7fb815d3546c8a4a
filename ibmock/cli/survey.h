/* SPDX-License-Identifier: BSD-3-Clause */
/* What the attached fabric holds at this moment, as the JSON that status and stats print. */
#ifndef IBMOCK_CLI_SURVEY_H
#define IBMOCK_CLI_SURVEY_H

#include <jansson.h>

#define SURVEY_VERSION 1

/* These take no lock that a process of the fabric can hold. */
json_t *survey_status(void);
json_t *survey_stats(void);

static inline const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static inline json_int_t number_of(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

#endif
