// SPDX-License-Identifier: BSD-3-Clause
#include "cli/markup.h"

#include <stdarg.h>

void tag_open(xmlTextWriterPtr out, const char *name, const char *class)
{
	xmlTextWriterStartElement(out, BAD_CAST name);
	if (class)
		xmlTextWriterWriteAttribute(out, BAD_CAST "class", BAD_CAST class);
}

void tag_set(xmlTextWriterPtr out, const char *attribute, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	xmlTextWriterWriteVFormatAttribute(out, BAD_CAST attribute, format, args);
	va_end(args);
}

void tag_text(xmlTextWriterPtr out, const char *text)
{
	xmlTextWriterWriteString(out, BAD_CAST text);
}

/* HTML does not know <p/>. */
void tag_close(xmlTextWriterPtr out)
{
	xmlTextWriterFullEndElement(out);
}

void tag(xmlTextWriterPtr out, const char *name, const char *class, const char *text)
{
	tag_open(out, name, class);
	tag_text(out, text);
	tag_close(out);
}

void svg_open(xmlTextWriterPtr out, int width, int height, const char *label)
{
	tag_open(out, "svg", NULL);
	tag_set(out, "viewBox", "0 0 %d %d", width, height);
	tag_set(out, "aria-label", "%s", label);
}

void svg_text(xmlTextWriterPtr out, const char *class, double x, double y, const char *text)
{
	tag_open(out, "text", class);
	tag_set(out, "x", "%.0f", x);
	tag_set(out, "y", "%.0f", y);
	tag_text(out, text);
	tag_close(out);
}

void svg_path(xmlTextWriterPtr out, const char *class, const char *tooltip, const char *format, ...)
{
	va_list args;

	tag_open(out, "path", class);
	va_start(args, format);
	xmlTextWriterWriteVFormatAttribute(out, BAD_CAST "d", format, args);
	va_end(args);
	if (tooltip)
		tag(out, "title", NULL, tooltip);
	xmlTextWriterEndElement(out);
}
