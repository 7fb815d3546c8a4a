/* SPDX-License-Identifier: BSD-3-Clause */
/* Queue pairs, and the work requests in their send queues. */
#ifndef IBMOCK_HCA_QP_H
#define IBMOCK_HCA_QP_H

#include "hca/cells.h"
#include "hca/mr.h"

struct ibmock_plan;

/* What faults have done to one work request. */
struct ibmock_damage {
	char *refuser;	 /* the text of the rule behind refusal, or NULL */
	uint64_t *flips; /* bits of the message */
	uint32_t flip_count;
	uint32_t scatter_us; /* the end of a write lands this long before its start */
	struct ibmock_hold send_hold, recv_hold;
	bool duplicated;
	uint8_t refusal; /* enum ibmock_error that the responder is to find */
};

/* How far a work request has come. All zero at first. */
struct ibmock_progress {
	uint64_t posted_ns, due_ns;
	uint32_t sent, answered;	 /* request and response packets that have passed the rules */
	uint32_t placed;		 /* bytes of a write or read that have landed */
	uint32_t tail_placed;		 /* where that has come to in the second half of a scattered write */
	uint32_t member;		 /* the place in the table of multicast attachments */
	uint32_t attempt, reply_attempt; /* at the next packet of each, as the rules count */
	uint32_t acknowledged;		 /* packets that had passed at the last loss */
	uint64_t stalled_ns;		 /* since when the responder has had no room for it */
	uint32_t rnr_tries;
	uint32_t behind_cq, behind_position; /* the arrivals that have to land first */
	uint32_t asked_from; /* tap.c's: the response packet from which a read was last asked for */
	uint8_t retries;     /* since the last progress */
	uint8_t wait;	     /* enum ibmock_wait */
	uint8_t error;	     /* enum ibmock_error, kept until the request is the oldest */
	uint8_t status;	     /* of IBMOCK_ERR_INJECTED */
	bool started;	     /* it has its numbers in the flow */
	bool delivered;	     /* the responder has executed it */
	bool finished;	     /* it waits only for its turn to complete */
	bool refused;	     /* by an RNR NAK, after its packets had passed the rules */
	bool timing_out;     /* due_ns ends an acknowledgement timeout */
	uint16_t overtakers; /* that a reordered datagram still waits for */
	uint64_t result;     /* of an atomic operation */
	char *reason;	     /* of the error */
	struct ibmock_damage damage;
};

struct ibmock_work {
	const struct ibmock_op *op;
	uint64_t wr_id;
	const struct ibv_sge *sge;
	uint32_t sge_count;
	uint32_t flags; /* enum ibv_send_flags */
	uint64_t length;
	uint32_t imm; /* or the key to invalidate */
	uint32_t dest_qpn, qkey;
	const struct ibmock_address *address;
	union {
		struct {
			uint64_t remote_addr, compare_add, swap;
			uint32_t rkey;
		};
		struct ibmock_bind bind;
	};

	/* Set when it starts. */
	uint32_t psn;
	uint32_t packets, replies; /* request packets; response packets, or 1 for an acknowledgement */
	uint64_t index;		   /* among the QP's work requests */
	uint64_t seq, reply_seq;   /* of its first request and reply packet in the QP's flows */

	struct ibmock_progress *progress;
};

/* A work request that outlives ibv_post_send(), with copies of what it points to. */
struct ibmock_kept {
	struct list link;
	struct ibmock_work work;
	struct ibmock_progress progress;
	struct ibmock_address address;
	bool completed;	      /* only the datagram is left, not the request */
	struct ibv_sge sge[]; /* then inline data */
};

/* The way to the last destination, valid while the fabric's epoch and the QP's entry stay the same. */
struct ibmock_route {
	uint32_t epoch, qpn;
	uint64_t entry;
	int asked, device; /* as the address has it, and as it is now */
	enum ibmock_wait blocked;
	char *lost;			 /* the name of the peer, if it has died */
	struct ibmock_peer *peer;	 /* NULL if the QP does not exist */
	struct ibmock_shared_qp *target; /* to be read during a visit only */
	struct ibmock_plan *plan;	 /* NULL when no rule can touch the request in hand; see lull */
};

/* Requests that the rules are known to spare: inject.c's. */
struct ibmock_lull {
	struct ibmock_plan *plan; /* NULL when no rule can touch the route */
	uint32_t ops;		  /* BIT(enum ibmock_op_kind) */
	uint32_t least, most;	  /* bytes */
	uint64_t seq_end, reply_end, index_end;
	uint64_t express_end;  /* an index */
	uint32_t express_span; /* bytes beyond least */
};

/* What the last request found at the other end of the route; see express.c. */
struct ibmock_express {
	uint32_t epoch; /* of the fabric; 0 if there is no note */
	enum ibv_wr_opcode opcode;
	uint32_t refused_flags, needed_flags, most_pieces, longest;
	uint32_t qkey;
	uint64_t address;
	uint32_t version, state; /* of the target */
	bool bound;		 /* the sender takes the receive */
	uint32_t headroom;	 /* for a GRH */
	struct ibmock_arrival arrival;
	struct ibmock_key_memo from[2], to; /* for the first piece and the others; for the receive */
	struct ibmock_home *host;
	struct ibmock_shared_rq *rq;
	struct ibmock_shared_cq *cq;
	struct ibmock_qp *local;    /* the target, if it is this process's */
	struct ibmock_qp *owner;    /* the same, if the sender completes its receives */
	struct ibmock_cq *owner_cq; /* the owner's receive CQ, which the note holds */
	uint32_t grh_for;	    /* the length of payload */
	char grh[IBMOCK_GRH_SIZE];
};

/* Requests between ibv_wr_start() and ibv_wr_complete(), each followed by its entries and inline data. */
struct ibmock_batch {
	struct ibmock_lock lock;
	char *requests;
	uint32_t stride, count, room;
	int err;
};

/* What misuse.c knows of a QP, under its lock. */
struct ibmock_watch {
	struct list requests; /* zero before the first */
	uint32_t owed[2];     /* completions that are still to be polled, by cqe->receive */
	uint32_t receives_seen, findings;
};

struct ibmock_qp {
	union {
		struct ibv_qp ibv;
		struct ibv_qp_ex ex;
	};
	void *newer_ops[8]; /* struct ibv_qp_ex grows */
	struct ibmock_owned owned;
	struct ibmock_hca *hca;
	struct ibmock_shared_qp *shared;
	struct ibmock_cq *send_cq, *recv_cq;
	struct ibmock_rq *rq; /* own_rq, or the SRQ's */
	enum ibmock_transport transport;
	uint32_t pd;
	bool signals_all;
	uint64_t send_ops; /* of the ibv_wr_* interface */
	struct ibmock_batch *batch;

	/* Under the send queue's lock. */
	OWN_LINE struct ibmock_lock lock;
	uint32_t psn;
	uint32_t mtu_shift, max_send_size;
	uint32_t unsignaled; /* finished requests that the next completion will free */
	uint64_t next_index, next_seq, next_reply_seq;
	struct list queue;	  /* kept requests, in order */
	struct list *undelivered; /* the first of those that the responder has not executed, or the head */
	struct list loose;	  /* those that others may overtake: SRD's, and reordered datagrams */
	struct ibmock_route route;
	struct ibmock_express express;
	struct ibmock_lull lull;
	struct ibmock_parked *parked; /* route.c's */
	struct ibmock_offer *taken;   /* a receive of the peer's that is still to be completed */
	uint32_t taken_from;	      /* the tag of the peer QP at that time, or 0 */
	void *fault_state;	      /* inject.c's */
	bool flushed;		      /* the move to the error state is complete */
	bool announces_drain;
	bool draining; /* in SQD, with requests in progress */
	struct ibv_qp_attr attr;
	struct ibmock_address address;

	struct ibmock_watch watch;
	uint32_t held[2]; /* completions held back, by cqe->receive; under the CQs' locks */
	bool passed_over[2];
	struct ibmock_key_memo landing; /* under the receive CQ's lock */
	struct ibmock_listener listener;
	struct ibmock_timer timer;
	struct ibmock_rq own_rq;
};

#define to_qp(qp) container_of(qp, struct ibmock_qp, ibv)

/* Needs the send queue's lock. */
static inline void ibmock_qp_count(struct ibmock_qp *qp, enum ibmock_counter counter, uint64_t amount)
{
	add_relaxed(&qp->shared->endpoint.counters[IBMOCK_BANK_SEND].value[counter], amount);
}

static inline bool ibmock_connected(enum ibmock_transport transport)
{
	return transport <= IBMOCK_UC;
}

/* How arrivals name a QP. */
static inline uint32_t ibmock_qp_tag(const struct ibmock_shared_qp *qp)
{
	return load_relaxed(&qp->incarnation) * IBMOCK_MAX_QPNS + qp->endpoint.qpn;
}

/* qp.c. attr->cap gets the real sizes. SRD is IBV_QPT_DRIVER. */
int ibmock_qp_create(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, struct ibmock_qp **qp);
void ibmock_qp_query(struct ibmock_qp *qp, struct ibv_qp_attr *attr, struct ibv_qp_init_attr *init);
int ibmock_qp_destroy(struct ibmock_qp *qp);
/* This process's QPs by number. An entry is safe under the control lock, or that of its CQ. */
extern struct ibmock_qp *_Atomic ibmock_qps[IBMOCK_MAX_QPNS];
void ibmock_qps_forget(void);
/* Raises an asynchronous event about the QP. Under any lock. */
void ibmock_qp_event(struct ibmock_qp *qp, enum ibv_event_type type);
/* Moves the QP to the error state, with this event or IBMOCK_NO_EVENT. Takes the send queue's lock. */
void ibmock_qp_fail(struct ibmock_qp *qp, int event);
/* The same from any process and under any lock: the owner's service thread does the rest. */
void ibmock_qp_condemn(struct ibmock_home *owner, struct ibmock_shared_qp *qp, enum ibmock_error error);
/* Flushes what a QP in the error state still has. Takes the send queue's lock. */
void ibmock_qp_settle(struct ibmock_qp *qp);
/* These need the send queue's lock. The first flushes; the second discards all work. */
void ibmock_qp_enter_error(struct ibmock_qp *qp);
void ibmock_qp_reset(struct ibmock_qp *qp);

/* Calls visit for each QP of the context; it may fail the QP, and not destroy it. */
void ibmock_qps_each(struct ibv_context *context, void (*visit)(struct ibmock_qp *qp, void *arg), void *arg);

/* modify.c. The first gives a QP in RESET the attributes that it has without being told. */
void ibmock_qp_defaults(struct ibmock_qp *qp);
int ibmock_qp_modify(struct ibmock_qp *qp, const struct ibv_qp_attr *attr, int mask);

enum ibmock_interface {
	IBMOCK_BY_POST,
	IBMOCK_BY_WR, /* ibv_wr_*: all requests are posted or none, and each is a struct ibmock_full_wr */
	IBMOCK_BY_BIND,
};

/* A one-sided request on SRD needs both a remote address and a destination. */
struct ibmock_full_wr {
	struct ibv_send_wr wr;
	typeof(((struct ibv_send_wr *)NULL)->wr.ud) ud;
};

/* post.c and post_recv.c: the data path. */
int ibmock_post_send(struct ibmock_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad,
		     enum ibmock_interface interface);
int ibmock_post_recv(struct ibmock_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int ibmock_post_bind(struct ibmock_qp *qp, struct ibv_mw *mw, const struct ibv_mw_bind *bind);

#endif
