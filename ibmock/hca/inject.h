/* SPDX-License-Identifier: BSD-3-Clause */
/* Where the adapter asks the fault rules. These count what fired; the caller makes it happen. */
#ifndef IBMOCK_HCA_INJECT_H
#define IBMOCK_HCA_INJECT_H

#include "hca/qp.h"

/* Reads this process's rules, or ends it. Called once, before it touches the fabric. */
void ibmock_inject_load(void);
/* Publishes them in ibmock_home and starts their clocks. Called again in a forked child that joins. */
int ibmock_inject_start(void);
/* The fabric's epoch has moved. Under the control lock. */
void ibmock_inject_sync(void);
/*
 * Raises the events that were due before what they concern existed. qp has just changed state, or is NULL
 * for a new context or SRQ limit. Under the control lock alone.
 */
void ibmock_inject_overdue(struct ibmock_qp *qp);

/* Sets qp->route.plan for the route's peer, which may be NULL, and device. Under the send queue's lock. */
void ibmock_inject_plan(struct ibmock_qp *qp);
/* Frees the plan and qp->fault_state of a QP that is destroyed. */
void ibmock_inject_forget(struct ibmock_qp *qp);

static inline bool ibmock_lull_covers(const struct ibmock_lull *lull, const struct ibmock_work *work)
{
	return (lull->ops & BIT(work->op->kind)) && work->length >= lull->least &&
	       work->length <= lull->most && work->seq + work->packets <= lull->seq_end &&
	       work->reply_seq + work->replies <= lull->reply_end && work->index < lull->index_end;
}

/* Finds out how long the rules will leave such requests alone, from this one on. */
bool ibmock_inject_find_lull(struct ibmock_qp *qp, const struct ibmock_work *work);

/*
 * Whether no rule touches a request that has just got its numbers. qp->route.plan is then NULL until
 * the next one starts, so that the request runs as it would without rules.
 */
static inline bool ibmock_inject_spares(struct ibmock_qp *qp, const struct ibmock_work *work)
{
	bool spared;

	if (likely(!qp->lull.plan))
		return true;
	spared = list_empty(&qp->queue) && list_empty(&qp->loose) &&
		 (ibmock_lull_covers(&qp->lull, work) || ibmock_inject_find_lull(qp, work));
	qp->express.epoch = 0;
	qp->route.plan = spared ? NULL : qp->lull.plan;
	return spared;
}

/* Works out which of the sends that follow this spared one may take the short cut of express.c. */
void ibmock_inject_note_lull(struct ibmock_qp *qp, const struct ibmock_work *work);

HOT bool ibmock_inject_spares_next(const struct ibmock_qp *qp, uint32_t length)
{
	return likely(!qp->lull.plan) ||
	       (qp->next_index < qp->lull.express_end && length - qp->lull.least <= qp->lull.express_span);
}

enum ibmock_flow {
	IBMOCK_FLOW_DATA,     /* requests and datagrams, from the QP */
	IBMOCK_FLOW_ACK,      /* acknowledgements, to it */
	IBMOCK_FLOW_RESPONSE, /* read and atomic responses, to it */
};

/* Consecutive packets of one message. */
struct ibmock_run {
	enum ibmock_flow flow;
	uint32_t first, count; /* within the message: the first is work->seq + first, or reply_seq + first */
	uint32_t attempt;      /* of the first; the others are at their first */
};

/* What happens to one packet. */
struct ibmock_fate {
	bool drop;
	const struct ibmock_rule *cause; /* of a drop or an RNR NAK; good until the route changes */
	bool lasting; /* the drop is not random, or its rule says rto=real: the QP's real timer applies */
	bool duplicate;
	bool rnr;
	bool corrupt;
	uint32_t bit;		    /* to flip, modulo the packet's payload */
	uint64_t delay_ns;	    /* from when the request was posted */
	uint32_t scatter_us;	    /* for a write: its end lands this long before its start */
	struct ibmock_hold reorder; /* for UD and SRD: later datagrams may overtake this one */
};

/* The rest is called only while qp->route.plan is set, under the send queue's lock and outside a visit. */

/*
 * Returns how many packets of the run pass untouched. If that is less than all, fate, which comes
 * zeroed, is what happens to the next. A rule that changes a port may end the run early with no fate;
 * the caller looks at the route again after every fate.
 */
uint32_t ibmock_inject_packets(struct ibmock_qp *qp, const struct ibmock_work *work,
			       const struct ibmock_run *run, struct ibmock_fate *fate);
/*
 * Returns the status with which the request fails before it is sent, with a reason, or IBV_WC_SUCCESS.
 * Notes in its damage whether the responder is to refuse it, and which completions are held back.
 */
enum ibv_wc_status ibmock_inject_request(struct ibmock_qp *qp, const struct ibmock_work *work);

/* The error that a rule has the responder find in the request, with a reason; or IBMOCK_OK. */
HOT enum ibmock_error ibmock_inject_refusal(const struct ibmock_work *work)
{
	const struct ibmock_damage *damage = &work->progress->damage;

	if (unlikely(damage->refusal))
		ibmock_reason_set("the rule '%s' made the responder refuse it",
				  damage->refuser ? damage->refuser : "error");
	return damage->refusal;
}

/*
 * Whether one transmission of a connection-manager message gets from this process's device from to
 * device to, in peer, which may be NULL. It does not if a port passes nothing or a rule drops it;
 * fate->lasting then says that the real timer applies. Otherwise fate->delay_ns may be set. Under any lock.
 */
bool ibmock_inject_cm(struct ibmock_peer *peer, unsigned int from, unsigned int to, struct ibmock_fate *fate);

/* Whether a new QP gets the lowest free number. Under the control lock. */
bool ibmock_inject_qpn_reuse(struct ibmock_hca *hca);

/* The fabric's epoch when no rule could fail a call in this process, else any other; for calls off and on the
 * data path. */
extern NEARBY _Atomic uint32_t ibmock_inject_calm_epoch[2];
int ibmock_inject_call_slow(const char *call, int device);

/* Whether the call posts or polls. For a constant name the compiler knows. */
HOT bool ibmock_inject_on_data_path(const char *call)
{
	return !__builtin_strncmp(call, "ibv_po", 6);
}

HOT bool ibmock_inject_calm(const char *call)
{
	return likely(load_relaxed(&ibmock_inject_calm_epoch[ibmock_inject_on_data_path(call)]) ==
		      load_relaxed(&ibmock_fabric->epoch));
}

/* The errno value with which this call, such as "ibv_reg_mr", fails now, or 0. device may be
 * IBMOCK_NO_DEVICE. */
static inline int ibmock_inject_call(const char *call, int device)
{
	return ibmock_inject_calm(call) ? 0 : ibmock_inject_call_slow(call, device);
}

#endif
