/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the processes of a fabric share: the file "fabric", and the start of each member's heap file.
 * Any process may stop or die at any instruction, so the data path changes these with single atomic
 * operations. Raise IBMOCK_LAYOUT with any change to a shared structure, here or in hca/shared.h.
 */
#ifndef IBMOCK_FABRIC_LAYOUT_H
#define IBMOCK_FABRIC_LAYOUT_H

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/uio.h>

#include "base/config.h"
#include "fault/book.h"
#include "trace/counters.h"

#define IBMOCK_LAYOUT 2
#define IBMOCK_MAX_MEMBERS 1024
#define IBMOCK_MAX_QPNS (1U << 18)
#define IBMOCK_MAX_GIDS 16
#define IBMOCK_MAX_ATTACHMENTS 4096
#define IBMOCK_MAX_RULES 256 /* of the fabric itself */
#define IBMOCK_BINDING_SETS 128
#define IBMOCK_BINDING_WAYS 128
#define IBMOCK_VISITS 128
#define IBMOCK_NOTICE_BITS 4096
#define IBMOCK_KEY_CHUNKS 1024

/* A member's id: its slot in the low bits, a serial number above them. Never 0. */
#define IBMOCK_SLOT(id) ((id) % IBMOCK_MAX_MEMBERS)

struct ibmock_port {
	_Atomic uint32_t changes; /* between up and down, so odd while down */
	_Atomic uint32_t muted;	  /* passes nothing, though it shows as active */
};

struct ibmock_gid {
	union ibv_gid gid; /* zero in an empty entry */
	uint32_t type;	   /* enum ibv_gid_type */
	uint32_t ifindex;
};

struct ibmock_device {
	char name[16];
	uint32_t kind; /* enum ibmock_kind */
	uint16_t lid;  /* 0 on RoCE and EFA */
	__be64 guid;
	__be32 ipv4; /* an address of its own */
	struct ibmock_port port;
	_Atomic uint32_t gid_changes; /* each one raises GID_CHANGE in every member */
	struct ibmock_gid gids[IBMOCK_MAX_GIDS];
	_Atomic uint32_t mtu; /* enum ibv_mtu of the port */

	/* Of roce:NETDEV; see netdev.h. */
	_Atomic uint32_t network; /* the namespace that has the interface, or 0 */
	uint32_t carrier_changes;
	bool link_down;

	_Atomic uint32_t pkey_violations, qkey_violations;
	struct ibmock_counters departed; /* of members that have gone */
};

struct ibmock_member {
	OWN_LINE pthread_mutex_t alive; /* robust; held by the service thread, or by who clears the slot */
	_Atomic uint32_t id;		/* 0 unless the member is ready */
	_Atomic uint32_t tid;		/* of the service thread */
	uint32_t file;			/* id of the heap file that is still to be removed, or 0 */
	OWN_LINE _Atomic uint32_t bell; /* futex on which the service thread sleeps */
};

/* One QP in one multicast group. */
struct ibmock_attachment {
	_Atomic uint32_t qpn; /* 0 when free */
	uint16_t device, lid;
	union ibv_gid gid;
};

/* A rule for the whole fabric. Places are reused in turn, long after routes have let go of them. */
struct ibmock_fabric_rule {
	_Atomic uint64_t id;
	struct ibmock_entry entry;
	struct ibmock_point point;
};

/* A port that an id of the connection manager has bound; see cm/binding.c. */
struct ibmock_binding {
	_Atomic uint64_t key; /* member, port, port space and flags; 0 when free */
	struct ibmock_binding_place {
		struct in6_addr ip;
		uint32_t network, owner;
	} place;
};

struct ibmock_fabric {
	/* Every version starts with these three. */
	char magic[8];
	uint32_t layout;
	uint32_t size;
	char boot_id[40];
	uint64_t birth; /* in the names of its files, which a removed fabric's members still use */
	struct ibmock_device_list spec;

	/* Raised after any change to rules, ports or addresses; routes are cached under it. */
	OWN_LINE _Atomic uint32_t epoch;

	OWN_LINE pthread_mutex_t lock; /* robust; control path only */
	_Atomic uint32_t serial, arrivals, member_top;
	_Atomic uint32_t qpn_cursor, qpn_top, attachment_top;

	struct ibmock_device devices[IBMOCK_MAX_DEVICES];
	_Atomic uint64_t rules_in_force[IBMOCK_MAX_RULES / 64]; /* a bit for each; set under the lock */
	uint64_t rule_serial, rule_cursor;
	struct ibmock_fabric_rule rules[IBMOCK_MAX_RULES];
	struct ibmock_member members[IBMOCK_MAX_MEMBERS];
	struct ibmock_attachment attachments[IBMOCK_MAX_ATTACHMENTS];
	_Atomic uint32_t port_cursor;
	struct ibmock_binding bindings[IBMOCK_BINDING_SETS][IBMOCK_BINDING_WAYS];
	_Atomic uint64_t qpns[IBMOCK_MAX_QPNS]; /* member id << 32 | offset of the endpoint in its heap */
};

/* A sender at work in another member's heap; see visit.h. */
struct ibmock_visit {
	OWN_LINE _Atomic uint64_t state; /* visitor's id << 32 | ticket; the id is 0 when free */
	_Atomic uint32_t qpn, tid;
	_Atomic uint32_t copying; /* odd from just before a copy until its end */
	_Atomic uint32_t key;	  /* under which it copies; 0 for several */
	_Atomic uint32_t revoked;
	struct iovec local; /* the kernel reads this very iovec, so the host can cancel the copy */
};

/* Lets another process ask an object's owner to look at it; see service.h. */
struct ibmock_notice {
	uint32_t index;
	_Atomic uint32_t flags;
};

enum ibmock_bank {
	IBMOCK_BANK_SEND, /* written by the owner under the send queue's lock */
	IBMOCK_BANK_RECV, /* by the owner under the receive CQ's lock */
	IBMOCK_BANK_PEER, /* by visitors */
	IBMOCK_BANKS
};

/* What the fabric knows of a QP: the start of struct ibmock_shared_qp. */
struct ibmock_endpoint {
	struct ibmock_counters counters[IBMOCK_BANKS];
	uint32_t qpn, device;
};

/* The start of a member's heap. Offsets count from here, and 0 means none. */
struct ibmock_home {
	uint32_t id;
	int32_t pid;
	uint64_t pid_namespace;
	uint32_t network;	  /* its namespace; never 0 */
	_Atomic uint32_t mailbox; /* offset of the connection manager's */
	uint64_t address;	  /* of this structure in its owner */
	uint64_t seed;
	char name[IBMOCK_NAME_SIZE];
	char program[IBMOCK_NAME_SIZE];
	uint32_t book;	     /* offset of the rules from its environment */
	uint32_t job_number; /* see job.h */
	char job[256];
	struct ibmock_port ports[IBMOCK_MAX_DEVICES]; /* its own view, on top of the fabric's */
	_Atomic uint32_t receivers;		      /* the first of its CQs that have an inbox */
	_Atomic uint32_t key_changes;		      /* raised when a region loses its key */
	_Atomic uint32_t key_chunks[IBMOCK_KEY_CHUNKS];

	OWN_LINE _Atomic uint64_t atomic_lock; /* names the visit that runs an atomic operation */
	OWN_LINE _Atomic uint64_t notices[IBMOCK_NOTICE_BITS / 64];
	_Atomic uint64_t memory_wanted[IBMOCK_MAX_MEMBERS / 64]; /* slots that ask for /proc/self/mem */
	struct ibmock_visit visits[IBMOCK_VISITS];
	struct ibmock_counters retired[IBMOCK_MAX_DEVICES]; /* of destroyed QPs, and faults outside any */
};

#endif
