/* SPDX-License-Identifier: BSD-3-Clause */
/* Log lines. Each is one write, names the process, and leaves errno alone. */
#ifndef IBMOCK_TRACE_LOG_H
#define IBMOCK_TRACE_LOG_H

#include "base/config.h"

/* Checks that IBMOCK_LOG_FILE can be written, or ends the process. */
void ibmock_log_open(void);

/* The name that lines carry; the string must stay. */
void ibmock_log_name(const char *name);

/* Lines about one topic, by default the format string, are folded after the first few, except at the debug
 * level. */
void ibmock_log_about(const void *topic, enum ibmock_level level, const char *format, ...)
	PRINTF_LIKE(3) COLD;

#define ibmock_log(level, ...) ibmock_log_about(NULL, level, __VA_ARGS__)
#define ibmock_warn_about(topic, ...) ibmock_log_about(topic, IBMOCK_LOG_WARN, __VA_ARGS__)
#define ibmock_warn(...) ibmock_log(IBMOCK_LOG_WARN, __VA_ARGS__)
#define ibmock_info(...) ibmock_log(IBMOCK_LOG_INFO, __VA_ARGS__)
#define ibmock_debug(...) ibmock_log(IBMOCK_LOG_DEBUG, __VA_ARGS__)

/* Explains a refused call, and is err. */
#define ibmock_refuse(err, ...) (ibmock_warn(__VA_ARGS__), (err))
/* The same for a refusal that correct programs provoke to learn what the device can do. */
#define ibmock_decline(err, ...) (ibmock_info(__VA_ARGS__), (err))

/*
 * A reason, kept for this thread by the code that knows it and read by the caller that knows who
 * should hear it: the log, ibmock_error() or the command's user.
 */
void ibmock_reason_set(const char *format, ...) PRINTF_LIKE(1) COLD;
const char *ibmock_reason(void);
#define ibmock_because(result, ...) (ibmock_reason_set(__VA_ARGS__), (result))

/* Keeps the reason "<text>: <strerror(errno)>", and returns errno, which is never 0. */
int ibmock_because_errno(const char *format, ...) PRINTF_LIKE(1) COLD;

#endif
