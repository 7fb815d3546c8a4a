/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Completion queues. Senders publish arrivals in a shared inbox; the owner absorbs them into a
 * private ring, where they join the send completions, and that ring is what a program polls.
 */
#ifndef IBMOCK_HCA_CQ_H
#define IBMOCK_HCA_CQ_H

#include "hca/hca.h"

struct ibmock_qp;
struct ibmock_recv;

struct ibmock_channel {
	struct ibv_comp_channel ibv;
	uint32_t generation;
	struct ibmock_events events;
};

struct ibmock_cqe {
	struct ibv_wc wc;
	struct ibmock_qp *qp;
	uint64_t time_ns;
	struct ibmock_recv *recv; /* that it frees */
	_Atomic uint32_t *polled; /* counts the free entries of its work queue */
	uint32_t frees;
	bool receive, solicited;
};

struct ibmock_cq {
	union {
		struct ibv_cq ibv;
		struct ibv_cq_ex ex;
	};
	struct ibmock_owned owned;
	struct ibmock_shared_cq *shared;

	/* An empty poll reads these without the lock. */
	OWN_LINE struct ibmock_slot *_Atomic next_slot;
	_Atomic uint32_t next_sequence;
	_Atomic uint32_t count;
	_Atomic uint32_t *_Atomic gap;
	void *_Atomic poller; /* the thread that last polled it, or made it */
	atomic_bool drained;  /* the last poll took less than it asked for */
	atomic_bool unusual;  /* it has failed, or has a retired inbox to watch */

	struct ibmock_lock lock;
	struct ibmock_cqe *ring;
	uint32_t first, capacity;
	uint32_t plain_below;	    /* with fewer entries than this, one more needs no special care */
	_Atomic uint32_t unwatched; /* where the entries of an SRQ are counted */
	struct ibmock_inbox *inbox; /* NULL until a QP receives through it */
	uint64_t head;		    /* this process's copy of the inbox's */
	struct list retired;
	struct list held;
	uint64_t appended, release_at; /* completions so far; the count at which a held one is due */
	bool failed, ignores_overrun;
	bool lags;    /* the last poll left arrivals in the inbox */
	bool careful; /* payloads land in memory that may be unmapped */

	struct ibmock_lock batch_lock; /* from ibv_start_poll() to ibv_end_poll() */
	struct ibmock_cqe current;
	_Atomic uint32_t holders; /* of this memory: the program, and notes of express.c */
	uint32_t owed;		  /* misuse.c's, as is the next */
	bool found_small;
	_Atomic uint32_t unacked; /* completion events */
	struct list receivers;	  /* in the list of CQs that have an inbox */
	struct ibmock_listener listener;
	struct ibmock_timer timer;
};

#define to_cq(cq) container_of(cq, struct ibmock_cq, ibv)
#define to_channel(channel) container_of(channel, struct ibmock_channel, ibv)

enum ibmock_cq_notice {
	IBMOCK_CQ_LOOK = BIT(0),
	IBMOCK_CQ_FAILED = BIT(1)
};

/* cq.c */
int ibmock_channel_create(struct ibv_context *context, struct ibmock_channel **channel);
int ibmock_channel_destroy(struct ibmock_channel *channel);
int ibmock_cq_create(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr,
		     struct ibmock_cq **cq);
int ibmock_cq_resize(struct ibmock_cq *cq, int entries);
int ibmock_cq_destroy(struct ibmock_cq *cq);
/* Makes *held this CQ or NULL. Once destroyed, one that is held has only its lock and its poller left. */
void ibmock_cq_hold(struct ibmock_cq **held, struct ibmock_cq *cq);
/* Gives it an inbox, for a QP that will receive through it. */
int ibmock_cq_open_inbox(struct ibmock_cq *cq);
/* Lands every payload that has arrived for this process, in memory that may be unmapped. */
void ibmock_cqs_land(void);
void ibmock_cqs_forget(void);

/* completer.c: the data path. These take the CQ's lock. Without wc, a poll fills cq->current. */
int ibmock_cq_poll(struct ibmock_cq *cq, int most, struct ibv_wc *wc);
void ibmock_cq_arm(struct ibmock_cq *cq, bool solicited_only);
/* Removes the completions of a QP that is reset or destroyed. */
void ibmock_cq_purge(struct ibmock_cq *cq, struct ibmock_qp *qp);

void ibmock_cq_commit_with_care(struct ibmock_cq *cq, struct ibmock_cqe *cqe, const struct ibmock_hold *hold);

HOT struct ibmock_cqe *ibmock_cq_entry(const struct ibmock_cq *cq, uint32_t place)
{
	place += cq->first;
	return &cq->ring[place > cq->capacity ? place - cq->capacity - 1 : place];
}

HOT bool ibmock_cqe_wakes(const struct ibmock_cqe *cqe, uint32_t armed)
{
	return armed & IBMOCK_ARMED || (armed & IBMOCK_ARMED_SOLICITED && (cqe->solicited || cqe->wc.status));
}

/* These need the CQ's lock. An entry is filled in between the first two. hold may be NULL. */
HOT struct ibmock_cqe *ibmock_cq_begin(struct ibmock_cq *cq)
{
	return ibmock_cq_entry(cq, load_relaxed(&cq->count));
}

HOT void ibmock_cq_commit(struct ibmock_cq *cq, struct ibmock_cqe *cqe, const struct ibmock_hold *hold)
{
	uint32_t count = load_relaxed(&cq->count), armed = load_relaxed(&cq->shared->armed);

	if (likely(count < cq->plain_below && !(hold && hold->delay_us) &&
		   (likely(!armed) || !ibmock_cqe_wakes(cqe, armed))))
		store_relaxed(&cq->count, count + 1);
	else
		ibmock_cq_commit_with_care(cq, cqe, hold);
}

/* Fills the fields that an error completion leaves undefined with poison. */
void ibmock_cqe_fail(struct ibmock_cqe *cqe, enum ibv_wc_status status, unsigned int error);
/* Raises CQ_ERR, and has each QP that uses the CQ fail. */
void ibmock_cq_fail(struct ibmock_cq *cq);
/* Takes what has arrived for a program that is not polling. */
void ibmock_cq_absorb_carefully(struct ibmock_cq *cq);
void ibmock_cq_append(struct ibmock_cq *cq, const struct ibmock_cqe *cqe);

struct ibmock_held {
	struct list link;
	struct ibmock_cqe cqe;
	uint64_t due_ns, release_at;
	bool ordered; /* later completions of its work queue stay behind it */
};

/* held.c: completions that a fault holds back. These need the CQ's lock. True if it keeps the entry. */
bool ibmock_held_keep(struct ibmock_cq *cq, struct ibmock_cqe *cqe, const struct ibmock_hold *hold);
/* Releases those that are due, and with qp all of that QP's. */
void ibmock_held_release(struct ibmock_cq *cq, const struct ibmock_qp *qp);

void ibmock_held_free(struct ibmock_held *held);

/* inbox.c: the owner's side. These need the CQ's lock. */
void ibmock_inbox_init(struct ibmock_cq *cq);
int ibmock_inbox_replace(struct ibmock_cq *cq, uint32_t entries);
void ibmock_inbox_free(struct ibmock_cq *cq);
void ibmock_inbox_drain(struct ibmock_cq *cq);
/* For a poll: adds at least this many completions to the ring, if so many have arrived. */
void ibmock_inbox_drain_some(struct ibmock_cq *cq, uint32_t wanted);

/*
 * Without the lock this may look at an inbox that another poller has replaced, even once its block has
 * been reused. Any answer is harmless then, since the drain looks again.
 */
RACY bool ibmock_inbox_ready(const struct ibmock_cq *cq)
{
	return load_acquire(&load_acquire(&cq->next_slot)->sequence) == load_relaxed(&cq->next_sequence) ||
	       unlikely(load_relaxed(load_acquire(&cq->gap)) || load_relaxed(&cq->unusual));
}

HOT void ibmock_cq_absorb(struct ibmock_cq *cq)
{
	if (ibmock_inbox_ready(cq))
		ibmock_inbox_drain(cq);
}

/* Has the owner's service thread take what has arrived. */
void ibmock_inbox_nudge(struct ibmock_home *host, struct ibmock_shared_cq *cq);

/* The longest payload that travels through the inbox. */
#define IBMOCK_STAGE_MAX 16384

#endif
