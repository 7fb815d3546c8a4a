/* SPDX-License-Identifier: BSD-3-Clause */
/* The fabric as a whole: its directory and file, its members, and its QP numbers. */
#ifndef IBMOCK_FABRIC_FABRIC_H
#define IBMOCK_FABRIC_FABRIC_H

#include "fabric/layout.h"

/* Functions here that fail return an errno value and leave ibmock_reason(). */

extern NEARBY struct ibmock_fabric *ibmock_fabric; /* NULL until attached */
extern char ibmock_fabric_path[256];		   /* absolute */

/* dir.c: makes and checks DIR/UID, and gives its absolute path. Needs ibmock_config. */
int ibmock_dir_prepare(char path[200]);
/* Makes a directory that only this user can enter, or checks that the one at path is such. */
int ibmock_dir_private(const char *path);
/* Removes path and all below it, following no link. */
int ibmock_dir_remove(const char *path);

enum ibmock_role {
	IBMOCK_AS_MEMBER,   /* fixes the devices for as long as the process lives */
	IBMOCK_AS_OBSERVER, /* the ibmock command: takes the devices that are there */
};

/* attach.c: maps the fabric that ibmock_config names, making it if need be. */
int ibmock_fabric_attach(enum ibmock_role role);
/* False also if the file has been removed since. Attaching again leaves the old mapping in place. */
bool ibmock_fabric_attached(void);
/* Forgets the fabric, so that an observer can attach to another. */
void ibmock_fabric_detach(void);
/* Fails with ETIMEDOUT if a stopped process keeps the lock. */
int ibmock_fabric_lock(void);
void ibmock_fabric_unlock(void);

/* member.c: raises the epoch and wakes every member's service thread. */
void ibmock_fabric_changed(void);
bool ibmock_member_alive(uint32_t id);
void ibmock_member_wake(uint32_t id);
/* Clears away what dead members left, and returns how many there were. */
unsigned int ibmock_members_reclaim(void);
/* Takes a slot for the calling thread, which must live as long as the process. */
int ibmock_member_claim(uint32_t *id);
/* Makes the member visible to others, or removes it at exit. */
void ibmock_member_publish(uint32_t id);
void ibmock_member_remove(uint32_t id);

/* qpn.c: gives endpoint, in this process's heap, a number below limit; the lowest free one if reuse. */
int ibmock_qpn_publish(struct ibmock_endpoint *endpoint, uint32_t limit, bool reuse);
/* Frees the number, and keeps the endpoint's counts in its home. */
void ibmock_qpn_withdraw(struct ibmock_endpoint *endpoint);
/* Frees the numbers of a member that has gone. */
void ibmock_qpns_release(uint32_t id);

typedef void ibmock_endpoint_fn(struct ibmock_home *home, struct ibmock_endpoint *endpoint, void *arg);
/* Calls visit for each QP of home, which may be any member's, in order of number. */
void ibmock_endpoints_each(struct ibmock_home *home, ibmock_endpoint_fn *visit, void *arg);
/* These add to sum; the last two to one sum for each device. */
void ibmock_endpoint_count(const struct ibmock_endpoint *endpoint, struct ibmock_counters *sum);
void ibmock_home_count(struct ibmock_home *home, struct ibmock_counters sum[IBMOCK_MAX_DEVICES]);
void ibmock_fabric_count(struct ibmock_counters sum[IBMOCK_MAX_DEVICES]);

#endif
