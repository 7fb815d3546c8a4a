/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The event log. The file "trace" in a job's directory turns it on, and each process then maps a
 * file "events.*" of its own. An entry is written first and counted afterwards, so the file is whole
 * whenever its writer is killed. Raise IBMOCK_EVENTS_VERSION with any change to these structures.
 */
#ifndef IBMOCK_TRACE_EVENTS_H
#define IBMOCK_TRACE_EVENTS_H

#include "base/config.h"

#define IBMOCK_EVENTS_VERSION 1
#define IBMOCK_EVENTS_MAGIC "ibmockEV"
#define IBMOCK_TRACE_FILE "trace"
#define IBMOCK_EVENTS_PREFIX "events."

enum ibmock_trace_flag {
	IBMOCK_TRACE_PACKETS = BIT(0),
	IBMOCK_TRACE_CHECK = BIT(1)
};

/* What happened near a block's events. A full log keeps the first blocks of each rank but the lowest. */
enum ibmock_rank {
	IBMOCK_RANK_PLAIN,
	IBMOCK_RANK_FAULT,
	IBMOCK_RANK_ALARM,
	IBMOCK_RANKS
};

struct ibmock_trace_job {
	char magic[8];
	uint32_t version, flags;
	uint64_t limit; /* on the bytes in all blocks; each process may have one step of growth beyond it */
	_Atomic uint64_t used;
	_Atomic uint32_t unlogged;		/* processes that could not make their file */
	_Atomic uint32_t notable[IBMOCK_RANKS]; /* events of each rank, in any process */
};

enum ibmock_event_kind {
	IBMOCK_EVENT_PACKETS,
	IBMOCK_EVENT_NAK,
	IBMOCK_EVENT_COMPLETION,
	IBMOCK_EVENT_FAULT,
	IBMOCK_EVENT_PORT,
	IBMOCK_EVENT_MISUSE,
	IBMOCK_EVENT_KINDS
};

enum ibmock_event_flag {
	IBMOCK_EVENT_RESENT = BIT(0), /* the first of the packets */
	IBMOCK_EVENT_SOLICITED = BIT(1),
	IBMOCK_EVENT_RECEIVE = BIT(2),
	IBMOCK_EVENT_ON_PACKET = BIT(3), /* a fault whose flow and PSN name a packet */
	/*
	 * Fresh pages cost more than the rest of tracing, so a small request that goes straight through
	 * is one entry: these stand for the events that follow it, at the same time.
	 */
	IBMOCK_EVENT_QUICK = BIT(4),
	IBMOCK_EVENT_ACKNOWLEDGED = BIT(5),
	IBMOCK_EVENT_COMPLETED = BIT(6), /* of a send, which has wr_id in place of remote_addr */
	IBMOCK_EVENT_RECEIVED = BIT(7),	 /* in the same process; receive_id is in place of first and count */
};

enum ibmock_port_state {
	IBMOCK_PORT_UP,
	IBMOCK_PORT_DOWN,
	IBMOCK_PORT_SILENT,
	IBMOCK_PORT_STATES
};

#define IBMOCK_EVENT_NOWHERE 0xff /* in place of a device */
#define IBMOCK_EVENT_GROUP 0xfe

/* Packets are seen from the QP that made the request, also those that come back to it. */
struct ibmock_event {
	uint64_t time_ns;
	uint8_t kind, flags;
	uint8_t device, peer_device;
	uint8_t transport, flow;
	uint8_t opcode;	 /* enum ibv_wr_opcode; of a completion, enum ibv_wc_opcode */
	uint8_t outcome; /* by kind: journey, AETH syndrome, status, -, port state, - */
	uint32_t qpn, peer_qpn;
	uint32_t peer;			  /* member id, or 0 */
	uint32_t psn : 24, mtu_shift : 8; /* the PSN is that of the first of the packets */
	union {
		struct {
			uint64_t remote_addr;
			uint32_t key; /* R_Key, or a datagram's Q_Key */
			uint32_t imm; /* as on the wire, or the key to invalidate; in an answer, the MSN */
			union {
				struct {
					uint32_t first, count, length; /* the length is the message's */
					uint32_t msn;		       /* of a quick request */
				};
				uint64_t receive_id;
				struct {
					uint64_t compare_add, swap; /* in the answer, swap is the result */
				};
			};
		};
		struct {
			uint64_t wr_id;
			uint32_t byte_len;
			uint32_t text_slots; /* that follow it and hold its text */
		};
	};
};

static inline bool ibmock_is_landmark(enum ibmock_event_kind kind)
{
	return kind >= IBMOCK_EVENT_PORT;
}

static inline bool ibmock_has_text(enum ibmock_event_kind kind)
{
	return kind >= IBMOCK_EVENT_COMPLETION;
}

#define IBMOCK_BLOCK_SLOTS 255
#define IBMOCK_TEXT_SLOTS 8

struct ibmock_block {
	OWN_LINE uint64_t first; /* how many events its process had logged before */
	_Atomic uint32_t used;
	uint8_t rank;
	bool kept;
	OWN_LINE struct ibmock_event slot[IBMOCK_BLOCK_SLOTS];
};

/* Totals of one device for a stretch of time. They cover the events that were overwritten too. */
struct ibmock_bin {
	uint64_t bytes; /* payload that arrived, in either direction */
	uint32_t packets, faults, errors;
};

/* Bins widen with time, as floating-point numbers do, so none ever has to be merged. */
#define IBMOCK_BIN_SHIFT 12
#define IBMOCK_OCTAVE_BITS 8
#define IBMOCK_BINS (28U << IBMOCK_OCTAVE_BITS)

static inline unsigned int ibmock_bin_index(uint64_t elapsed_ns)
{
	uint64_t ticks = elapsed_ns >> IBMOCK_BIN_SHIFT;
	unsigned int octave = 63 - IBMOCK_OCTAVE_BITS - __builtin_clzll(ticks | BIT(IBMOCK_OCTAVE_BITS));

	return min_u64((octave << IBMOCK_OCTAVE_BITS) + (ticks >> octave), IBMOCK_BINS - 1);
}

static inline uint64_t ibmock_bin_start(unsigned int index)
{
	unsigned int octave = max_u64(index >> IBMOCK_OCTAVE_BITS, 1) - 1;

	return (uint64_t)(index - (octave << IBMOCK_OCTAVE_BITS)) << octave << IBMOCK_BIN_SHIFT;
}

struct ibmock_writer {
	uint32_t member;
	int32_t pid;
	char name[IBMOCK_NAME_SIZE], program[IBMOCK_NAME_SIZE], fabric[IBMOCK_NAME_SIZE];
	uint32_t devices;
	uint32_t ipv4[IBMOCK_MAX_DEVICES]; /* in network order */
};

#define IBMOCK_LANDMARK_SLOTS 2048
#define IBMOCK_OBJECT_KINDS 8

/* The start of a process's file. IBMOCK_BINS bins for each device follow, and then the blocks. */
struct ibmock_events_head {
	char magic[8];
	uint32_t version;
	struct ibmock_writer writer;
	uint64_t origin_ns; /* of the bins; 0 before the first event */
	uint64_t latest_ns; /* of any event */

	/* Destructors may free objects after the library has seen the exit, so the reader looks for leaks. */
	uint32_t objects[IBMOCK_OBJECT_KINDS];
	uint32_t abandoned[IBMOCK_OBJECT_KINDS]; /* in contexts that were closed */
	uint32_t exited;

	/* Port changes and misuse are never overwritten. */
	_Atomic uint32_t landmarks_used;
	uint64_t landmarks_lost;
	OWN_LINE struct ibmock_event landmarks[IBMOCK_LANDMARK_SLOTS];
};

static inline size_t ibmock_blocks_offset(unsigned int devices)
{
	return align_up(sizeof(struct ibmock_events_head) + sizeof(struct ibmock_bin) * IBMOCK_BINS * devices,
			1 << 16);
}

/*
 * Starts this process's log if the job asks for one, and returns the job's flags, or 0. In a forked
 * child it lets go of the parent's.
 */
uint32_t ibmock_events_open(const char *job_dir, const struct ibmock_writer *writer);

/* Takes the log's lock, and gives an entry that is zero but for its kind, time and text, which may be NULL.
 */
struct ibmock_event *ibmock_event_begin(enum ibmock_event_kind kind, const char *text);
/* The same for packets that went at this time, and the given number of events that their flags stand for. */
struct ibmock_event *ibmock_event_begin_at(uint64_t time_ns, unsigned int folded);
/* For use between begin and commit. */
struct ibmock_bin *ibmock_event_bin(unsigned int device);
void ibmock_event_commit(const struct ibmock_event *event, enum ibmock_rank rank);

/* Adds one of those flags to the latest packets, if they are a quick request of this QP, and any with this
 * id. */
bool ibmock_event_amend(uint32_t qpn, enum ibmock_event_flag flag, const uint64_t *wr_id);

/* The start of this process's log, once it has one. */
struct ibmock_events_head *ibmock_events_head(void);

#endif
