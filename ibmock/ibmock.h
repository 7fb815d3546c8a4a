/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Control of the ibmock fabric from C: what the ibmock command does, for use inside a test.
 *
 * Any of these calls joins the fabric, as a first RDMA call does. Those that return int give 0 or a
 * positive errno value; after a failure ibmock_error() says why. All are thread-safe.
 */
#ifndef IBMOCK_H
#define IBMOCK_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, such as "0.1.0". Does not join the fabric. */
const char *ibmock_version(void);

/* Why this thread's last ibmock_* call failed. */
const char *ibmock_error(void);

/* The seed in force in this process. */
uint64_t ibmock_seed(void);

/* Name of the fabric's index-th device, or NULL past the last. */
const char *ibmock_device_name(unsigned int index);

/* Takes a device's port away from the whole fabric, or gives it back. */
int ibmock_port_down(const char *device);
int ibmock_port_up(const char *device);

/* Adds one rule for the whole fabric, until it is deleted. id may be NULL. */
int ibmock_fault_add(const char *rule, uint64_t *id);
int ibmock_fault_del(uint64_t id);
int ibmock_fault_clear(void);

struct ibmock_fault_info {
	const char *rule; /* canonical text, valid during the callback */
	uint64_t id;	  /* of a fabric rule; 0 for one from this process's environment */
	uint64_t fired;	  /* how often it took effect */
};

/*
 * Calls visit for each rule in force: this process's, then the fabric's. A rule that both ends of
 * a flow carry is counted by the sender alone, so the processes' counts add up to the total.
 */
int ibmock_fault_list(void (*visit)(const struct ibmock_fault_info *fault, void *arg), void *arg);

/* Clears the fabric's rules and port state, and removes what dead processes left. */
int ibmock_reset(void);

enum ibmock_scope {
	IBMOCK_SCOPE_PROCESS, /* the calling process's queue pairs, destroyed ones included */
	IBMOCK_SCOPE_FABRIC,  /* every process, past and present */
};

/*
 * Reads a counter of one device, or of all when device is NULL. ibmock(7) lists the names, among
 * them tx_packets, tx_bytes, rx_packets, rx_bytes, retransmits and faults.
 */
int ibmock_counter(enum ibmock_scope scope, const char *device, const char *name, uint64_t *value);

#ifdef __cplusplus
}
#endif

#endif
