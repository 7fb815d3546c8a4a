/* SPDX-License-Identifier: BSD-3-Clause */
/* The process's settings, read once from the environment. */
#ifndef IBMOCK_BASE_CONFIG_H
#define IBMOCK_BASE_CONFIG_H

#include <net/if.h>

#include "base/util.h"

#define IBMOCK_MAX_DEVICES 16
#define IBMOCK_NAME_SIZE 64

enum ibmock_kind {
	IBMOCK_IB,
	IBMOCK_ROCE,
	IBMOCK_EFA
};
enum ibmock_level {
	IBMOCK_LOG_OFF,
	IBMOCK_LOG_WARN,
	IBMOCK_LOG_INFO,
	IBMOCK_LOG_DEBUG
};

struct ibmock_device_spec {
	uint32_t kind;
	char netdev[IF_NAMESIZE]; /* of roce:NETDEV, else empty */
};

/* Unused bytes are zero, so memcmp() compares two lists. */
struct ibmock_device_list {
	uint32_t count; /* 0 in the settings when the variable is unset */
	struct ibmock_device_spec spec[IBMOCK_MAX_DEVICES];
};

struct ibmock_config {
	const char *drop_rate, *reorder_rate, *faults; /* as typed; fault/ parses them */
	const char *fabric, *dir, *name, *log_file, *job;
	uint64_t seed;
	double time_scale;
	bool eager_arming;
	enum ibmock_level log;
	struct ibmock_device_list devices;
};

extern struct ibmock_config ibmock_config;

/* Fills ibmock_config. A bad value, or a near miss of a variable's name, ends the process with status 2. */
void ibmock_config_load(void);

/* Says that variable's value is bad, why (may be NULL) and what is accepted; exits with status 2. */
_Noreturn void ibmock_config_reject(const char *variable, const char *value, const char *why);

/* Says why the settings cannot be used, whatever the log level, and exits with status 2. */
_Noreturn void ibmock_config_die(const char *format, ...) PRINTF_LIKE(1);

/* Insertions, deletions, changes and swaps that turn a into b, ignoring case; for hints. */
unsigned int ibmock_edit_distance(const char *a, const char *b);

const char *ibmock_kind_name(enum ibmock_kind kind);

#define IBMOCK_DEVICE_LIST_SIZE (IBMOCK_MAX_DEVICES * (IF_NAMESIZE + 6))
/* Writes the list as IBMOCK_DEVICES spells it, and returns text. */
const char *ibmock_device_list_text(const struct ibmock_device_list *list,
				    char text[IBMOCK_DEVICE_LIST_SIZE]);

#endif
