/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes HTML and SVG through libxml2, which escapes all text and attributes. */
#ifndef IBMOCK_CLI_MARKUP_H
#define IBMOCK_CLI_MARKUP_H

#include <libxml/xmlwriter.h>

#include "base/util.h"

/* class may be NULL. */
void tag_open(xmlTextWriterPtr out, const char *name, const char *class);
void tag_set(xmlTextWriterPtr out, const char *attribute, const char *format, ...) PRINTF_LIKE(3);
void tag_text(xmlTextWriterPtr out, const char *text);
void tag_close(xmlTextWriterPtr out);
/* A whole element that holds only text. */
void tag(xmlTextWriterPtr out, const char *name, const char *class, const char *text);

/* Opens a drawing. */
void svg_open(xmlTextWriterPtr out, int width, int height, const char *label);
/* These write whole elements. tooltip may be NULL. */
void svg_text(xmlTextWriterPtr out, const char *class, double x, double y, const char *text);
void svg_path(xmlTextWriterPtr out, const char *class, const char *tooltip, const char *format, ...)
	PRINTF_LIKE(4);

#endif
