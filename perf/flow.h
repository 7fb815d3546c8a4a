/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A flow is one thread's end of one connection. Its iterations are numbered from 0, warm-up included,
 * and run in rounds; between rounds, and to reconnect, the two ends keep step over the side channel.
 */
#ifndef PERF_FLOW_H
#define PERF_FLOW_H

#include "perf/buffer.h"
#include "perf/control.h"
#include "perf/ledger.h"
#include "perf/meter.h"
#include "perf/model.h"
#include "perf/report.h"

#include <sys/queue.h>

/* One operation that may be in flight. Without -V the slots of a ring share one buffer. */
struct perf_slot {
	struct perf_flow *flow;
	struct perf_slot *next;
	ucp_request_param_t param;
	void *data; /* data and count as UCP takes them: bytes, or iov entries */
	size_t count;
	uint64_t remote; /* the address that a put, get or atomic works on */
	uint64_t seq;
	union {
		uint32_t u32;
		uint64_t u64;
	} operand;
	void *request; /* a receive that has to be cancelled if the connection goes */
	bool busy;
	bool arrived;	     /* UCP reported that the data is complete */
	struct perf_key key; /* of the bytes that should arrive */
	struct perf_buffer buffer;
	uint8_t *header; /* of an active message */
};

struct perf_ring {
	struct perf_slot *slots, *head, *tail; /* head is posted next, tail is retired next */
	size_t count, used;
	size_t offset, span; /* in the mapped memory: of the first buffer, and from one to the next */
	struct perf_layout layout;
	uint64_t whole_size; /* the one segment of a contiguous layout */
	ucp_dt_iov_t *segments;
};

/* What exists once for each connection. A reconnect starts again from nothing. */
struct perf_link {
	ucp_context_h context;
	ucp_worker_h worker;
	ucp_ep_h ep;
	ucp_mem_h memh;
	ucp_rkey_h rkey;
	uint8_t *memory;
	uint64_t remote_memory; /* laid out as memory is */
	int event_fd;
	bool ready;   /* the rings are laid over memory */
	bool primed;  /* and -V has given the buffers their contents */
	bool closing; /* errors are expected */

	/* Put tests. */
	uint64_t bells_rung, bells_heard;

	/* Atomic tests that supply UCX's requests: one for each tx slot. */
	uint8_t *requests;
	size_t request_size;

	/* Stream tests. */
	size_t piece; /* bytes that the last receive brought */
	void *chunk;  /* data that UCX has lent */
	size_t chunk_length, chunk_used;
	ucp_dt_iov_t rest[PERF_MAX_SEGMENTS]; /* what the receive under way has to fill */

	/* Active message tests. */
	uint8_t *headers;
	struct perf_slot *first_waiting;
	size_t waiting, early; /* slots without a message, and the reverse where nothing need be kept */
	STAILQ_HEAD(, perf_arrival) arrivals;
};

struct perf_flow {
	const struct perf_options *options;
	const struct perf_op *op;
	struct perf_control *control;
	struct perf_report *report; /* NULL on the server */
	atomic_uint *stop;	    /* the channel's */
	atomic_uint *warming;	    /* flows of this process that are not ready to be measured */
	unsigned int index;
	bool client, server; /* both in loopback */
	uint64_t seed;

	struct perf_link link;
	struct perf_ring tx, rx; /* tx is the local side of a get or an atomic too */
	struct perf_model model;
	json_t *reply; /* the peer's half of the last exchange */

	uint64_t position, goal; /* the round runs from one to the other */
	uint64_t measured_from;	 /* PERF_UNSET during the warm-up */
	uint64_t done;		 /* all before it are finished, as far as this end can tell */
	uint64_t posted;	 /* sends */
	uint64_t retired;	 /* receives, with -V */
	uint64_t confirmed;	 /* puts and atomics before it are known to have reached the peer's memory */
	uint64_t credited;	 /* all before it are in validated_bytes */

	json_t *lane_turns; /* for each pair of devices, when it was last tried */
	uint64_t turn;
	struct perf_why refusal; /* why the test cannot run here; else empty */

	/* For the watchdog. */
	_Atomic(const char *) activity;
	atomic_uint steps; /* progress outside the rounds */
	atomic_bool finished;

	/* Results. */
	atomic_uint_least64_t validated_bytes;
	uint64_t reconnects;
	json_t *transports;
	json_t *traffic_at_stall; /* each lane's bytes when the longest stall ended */
	struct perf_meter meter;

	struct perf_ledger ledger;
};

/* How one kind of operation is posted. Those that a kind does not need are NULL. */
struct perf_op {
	uint64_t features;
	bool failover; /* UCX can move it to another lane */
	bool fetches;  /* data lands in the tx ring */
	ucp_atomic_op_t atomic;
	bool (*open)(struct perf_flow *flow);
	void (*close)(struct perf_flow *flow);
	ucs_status_ptr_t (*send)(struct perf_flow *flow, struct perf_slot *slot);
	void (*recv)(struct perf_flow *flow, struct perf_slot *slot);
	/* With -V: fails if something has arrived that should not have. Unless idle, more is expected. */
	void (*check_strays)(struct perf_flow *flow, bool idle);
};

extern const struct perf_op perf_op_tag, perf_op_tag_sync, perf_op_stream, perf_op_am, perf_op_put,
	perf_op_get, perf_op_add, perf_op_fadd, perf_op_swap, perf_op_cswap;

static inline bool perf_flow_running(const struct perf_flow *flow)
{
	return !atomic_load_explicit(flow->stop, memory_order_relaxed);
}

static inline bool perf_flow_failed(const struct perf_flow *flow)
{
	return *flow->stop & PERF_STOP_FAILED;
}

static inline unsigned int perf_flow_channel(const struct perf_flow *flow)
{
	return 1 + flow->index;
}

/* Names the message seq that this end sends, or receives. */
static inline struct perf_key perf_flow_key(const struct perf_flow *flow, bool sending, uint64_t seq)
{
	bool from_client = sending ? flow->client : flow->server;

	return (struct perf_key){ flow->seed, 2 * flow->index + !from_client, seq };
}

/* How far one wait has come towards sleeping. */
enum perf_idle {
	PERF_IDLE_NOT,
	PERF_IDLE_ARMED,
	PERF_IDLE_SURE,
};

void perf_flow_progress_or_sleep(struct perf_flow *flow, enum perf_idle *idle);

/* Makes progress until the condition is false or the flow stops. */
#define perf_flow_wait_while(flow, condition)                                              \
	for (enum perf_idle idle = PERF_IDLE_NOT; (condition) && perf_flow_running(flow);) \
	(flow)->options->sleep ? perf_flow_progress_or_sleep(flow, &idle)                  \
			       : (void)ucp_worker_progress((flow)->link.worker)

/* Waits for the slot's operation. Like every wait here, returns false once the flow has stopped. */
static inline bool perf_slot_await(struct perf_flow *flow, const struct perf_slot *slot)
{
	perf_flow_wait_while(flow, slot->busy);
	return perf_flow_running(flow);
}

/* Ends the slot's operation. A receive passes the length that it got. */
void perf_slot_complete(struct perf_slot *slot, ucs_status_t status, const char *what);
void perf_slot_received(struct perf_slot *slot, ucs_status_t status, size_t length);

/* Waits until all that was sent has reached the peer. */
bool perf_flow_flush(struct perf_flow *flow);

/*
 * Sends message, an object, and waits for the peer's, which becomes flow->reply. Returns false if the
 * run has failed or if either message said that the connection is cut, so both ends get the same answer.
 */
bool perf_flow_exchange(struct perf_flow *flow, json_t *message, bool progress);

/* The ways in which a flow stops. All return false. */
bool perf_flow_error(struct perf_flow *flow, ucs_status_t status, const char *what);
bool perf_flow_wrong(struct perf_flow *flow, uint64_t seq, const char *format, ...) PERF_PRINTF(3);
bool perf_flow_refuse(struct perf_flow *flow, const char *format, ...) PERF_PRINTF(2);

#endif
