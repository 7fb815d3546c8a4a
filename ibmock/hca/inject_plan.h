/* SPDX-License-Identifier: BSD-3-Clause */
/* The rules that can touch one QP's traffic to one destination. */
#ifndef IBMOCK_HCA_INJECT_PLAN_H
#define IBMOCK_HCA_INJECT_PLAN_H

#include "hca/injector.h"

_Static_assert((int)IBMOCK_FLOW_DATA == IBMOCK_AT_DATA && (int)IBMOCK_FLOW_ACK == IBMOCK_AT_ACK &&
		       (int)IBMOCK_FLOW_RESPONSE == IBMOCK_AT_RESPONSE,
	       "a flow is a site");
_Static_assert(IBMOCK_RC == 0 && IBMOCK_UC == 1 && IBMOCK_UD == 2 && IBMOCK_SRD == 3, "as the words of qp=");
_Static_assert(IBMOCK_OP_SEND == 0 && IBMOCK_OP_WRITE == 1 && IBMOCK_OP_READ == 2 && IBMOCK_OP_ATOMIC == 3,
	       "as the words of op=");

/* One rule on one route. */
struct link {
	uint32_t sites; /* may be none, for a rule that only counts packets */
	uint32_t ops;
	uint64_t sizes;
	enum ibmock_action action;
	bool counts;
	struct ibmock_home *home;
	struct ibmock_judge judge;
};

struct ibmock_plan {
	uint32_t sites;
	uint32_t count, room;
	uint32_t reach; /* how far ahead the next lull is looked for */
	bool counts;
	struct link link[]; /* in the order of the actions */
};

static inline struct link *end_of(struct ibmock_plan *plan)
{
	return plan->link + plan->count;
}

static inline bool applies(const struct link *link, enum ibmock_site site, const struct ibmock_work *work)
{
	return (link->sites & BIT(site)) && (link->ops & BIT(work->op->kind)) &&
	       ibmock_in_range(link->sizes, work->length);
}

#endif
