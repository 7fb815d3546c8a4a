/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The parts of the adapter's objects that lie in their owner's heap, where senders and the ibmock
 * command reach them. Fields are grouped in cache lines by who writes them.
 */
#ifndef IBMOCK_HCA_SHARED_H
#define IBMOCK_HCA_SHARED_H

#include "fabric/heap.h"
#include "fabric/profile.h"

#define IBMOCK_GRH_SIZE 40
#define IBMOCK_PSN_MASK 0xffffffU
#define IBMOCK_KEYS_PER_CHUNK 1024

/* A memory region or a bound window. A key is index << 8 | tag. */
struct ibmock_key {
	_Atomic uint32_t key; /* 0 while invalid; read before and after the rest */
	_Atomic uint32_t pd, access;
	_Atomic uint32_t qpn; /* of a type 2 window */
	_Atomic uint64_t iova, length, address;
	_Atomic uint32_t window;   /* its type; 0 for a region */
	_Atomic uint32_t receives; /* a posted receive has named it */
};

/* A posted receive, as senders see it. */
struct ibmock_cell {
	_Atomic uint64_t state; /* (position + 1) << 32 | number of the QP that took it */
	uint32_t id, count;
	struct ibv_sge sge[];
};

struct ibmock_cells {
	uint32_t mask, stride;
	OWN_LINE _Atomic uint32_t head; /* where a sender starts to look */
	OWN_LINE char cell[];
};

struct ibmock_shared_rq {
	_Atomic uint32_t cells; /* offset; 0 where the owner binds receives to arrivals */
	uint32_t pd;
	_Atomic uint32_t limit; /* of an SRQ, while armed */
	_Atomic uint32_t failed;
	struct ibmock_notice notice;

	OWN_LINE _Atomic uint32_t posted;
	_Atomic uint32_t completed; /* and polled */
	_Atomic uint32_t skew;	    /* receives that went without an arrival, less arrivals that found none */

	OWN_LINE _Atomic uint32_t arrivals;
	_Atomic uint32_t credit; /* posted - skew when a sender last looked */
};

enum ibmock_slot_flag {
	IBMOCK_SLOT_SOLICITED = BIT(0),
	IBMOCK_SLOT_WRITE = BIT(1), /* RDMA write with immediate data */
	IBMOCK_SLOT_HELD = BIT(2),
};

/* How a fault holds a completion back. */
struct ibmock_hold {
	uint32_t delay_us; /* at most this long; 0 for not at all */
	uint16_t window;   /* or until this many others have passed; 0 for however many */
	uint16_t illegal;  /* even those of its own work queue may pass */
};

#define IBMOCK_SLOT_INLINE 76

/* What a sender tells the owner of a receive that it completed. */
struct ibmock_arrival {
	uint32_t qp; /* the low bits of the QP's incarnation << 18 | its number */
	uint32_t id; /* of the receive, unless the owner binds it */
	uint32_t length;
	uint32_t imm;
	uint32_t src_qp;
	uint16_t slid;
	uint16_t size; /* of the payload that travels with it, and has yet to land */
	uint8_t sl, wc_flags, flags, error;
};

enum ibmock_slot_stage {
	IBMOCK_SLOT_PUBLISHED = 1,
	IBMOCK_SLOT_CONSUMED, /* only in a retired inbox */
	IBMOCK_SLOT_FILLED,   /* a datagram that lacks only its receive */
};

struct ibmock_slot {
	OWN_LINE _Atomic uint32_t sequence; /* position + enum ibmock_slot_stage */
	uint32_t stage_end;		    /* position in the staging area after this payload */
	struct ibmock_arrival arrival;
	char payload[IBMOCK_SLOT_INLINE];
	struct ibmock_hold hold;
	uint64_t time_ns; /* of arrival, for a timestamp or a hold */
};

/* Arrivals from any number of senders. The staging area for longer payloads follows the slots. */
struct ibmock_inbox {
	uint32_t mask, stage_size;
	uint32_t room;	      /* slots that may be in use */
	_Atomic uint32_t gap; /* a slot was published after one that was not */

	/* Each is a slot position << 32 | a staging position. */
	OWN_LINE _Atomic uint64_t tail; /* bit 0 closes the inbox */
	_Atomic uint64_t head_seen;
	_Atomic uint32_t last; /* the sequence of some published slot, usually the newest */
	OWN_LINE _Atomic uint64_t head;
	_Alignas(128) struct ibmock_slot slot[];
};

/* Which arrivals the owner wants to be told of. */
enum ibmock_armed {
	IBMOCK_ARMED_SOLICITED = BIT(0),
	IBMOCK_ARMED = BIT(1),
	IBMOCK_WATCHED = BIT(2), /* the program is not polling, and the CQ could overrun */
};

struct ibmock_shared_cq {
	_Atomic uint32_t inbox; /* offset */
	_Atomic uint32_t armed;
	_Atomic uint32_t next; /* in home->receivers */
	bool has_channel, timestamps;
	/* The addresses that payloads from connected QPs have been bound for. */
	_Atomic uint64_t lowest, highest;
	OWN_LINE struct ibmock_notice notice;
};

/* Why a QP's oldest unfinished send does not go on: WAIT(constant, text). */
#define IBMOCK_WAITS(WAIT)                                                     \
	WAIT(NONE, "nothing")                                                  \
	WAIT(DELAY, "a delay rule")                                            \
	WAIT(LOSS, "an acknowledgement: a rule drops the packets")             \
	WAIT(RNR, "the peer to post a receive")                                \
	WAIT(BUSY, "the peer process to take what it has been sent")           \
	WAIT(DRAINED, "the QP to leave SQD")                                   \
	WAIT(OWN_PORT, "its own port, which passes no traffic")                \
	WAIT(PEER_PORT, "the peer's port, which passes no traffic")            \
	WAIT(NO_DEVICE, "a device with the destination address")               \
	WAIT(NO_QP, "the destination QP, which does not exist on that device") \
	WAIT(DEAD, "the peer process, which has ended")                        \
	WAIT(NOT_READY, "the peer QP, which is not in a state to receive")     \
	WAIT(MISMATCH, "the peer QP, which has another type, peer or key")     \
	WAIT(PSN, "the peer QP, which expects another PSN")

enum ibmock_wait {
#define WAIT(constant, text) IBMOCK_WAIT_##constant,
	IBMOCK_WAITS(WAIT)
#undef WAIT
	IBMOCK_WAIT_REASONS
};

extern const char *const ibmock_wait_texts[];
/* RESET, INIT and so on. */
const char *ibmock_state_name(enum ibv_qp_state state);

enum ibmock_qp_notice {
	IBMOCK_QP_FAILED = BIT(0),
	IBMOCK_QP_ESTABLISHED = BIT(1),
};

struct ibmock_shared_qp {
	struct ibmock_endpoint endpoint;
	uint32_t index;	    /* order of creation in its process, from 0 */
	uint32_t transport; /* enum ibmock_transport */
	uint32_t pd;
	uint32_t rq, cq; /* offsets of the receive queue or SRQ, and of the receive CQ */
	bool has_srq;

	/* Written by ibv_modify_qp(); a visitor that finds a fatal error writes the first two. */
	OWN_LINE _Atomic uint32_t state;
	_Atomic uint32_t error;	      /* enum ibmock_error that a visitor found */
	_Atomic uint32_t incarnation; /* changes when receives are flushed or discarded */
	_Atomic uint32_t version;     /* changes with any of the following */
	_Atomic uint32_t qkey, access, mtu, dest_qpn, max_dest_rd_atomic, min_rnr_timer, pkey;
	_Atomic int32_t dest_device;
	_Atomic uint32_t established; /* a packet has arrived in RTR */
	struct ibmock_notice notice;

	/* Written by visitors. */
	OWN_LINE _Atomic uint32_t expected_psn;
	_Atomic uint32_t holding;  /* a receive is taken and its arrival not published */
	_Atomic uint32_t given_up; /* marks the receive queue as it was when a datagram last waited in vain */

	/* Written by the owner. */
	OWN_LINE _Atomic uint32_t sends_posted, sends_polled;
	_Atomic uint32_t sends_waiting; /* not completed yet */
	_Atomic uint32_t wait;		/* enum ibmock_wait */
};

#endif
