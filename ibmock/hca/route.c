// SPDX-License-Identifier: BSD-3-Clause
/* From an address and a QP number to the process and the QP behind them. */
#include <stdlib.h>
#include <string.h>

#include "hca/send.h"

#define PARKED 31 /* a prime, since the peers' QP numbers tend to be evenly spaced */

/* A route that no rule touches, and its note, while the QP sends elsewhere. */
struct ibmock_parked {
	struct ibmock_route route;
	struct ibmock_express express;
	uint32_t version; /* of the sending QP */
};

static enum ibmock_wait find_block(const struct ibmock_qp *qp)
{
	const struct ibmock_route *route = &qp->route;

	if (!ibmock_port_passes(ibmock_home, qp->hca->index))
		return IBMOCK_WAIT_OWN_PORT;
	if (route->device < 0)
		return IBMOCK_WAIT_NO_DEVICE;
	if (!ibmock_port_passes(route->peer ? route->peer->home : NULL, route->device))
		return IBMOCK_WAIT_PEER_PORT;
	if (!route->peer)
		return route->entry || route->lost ? IBMOCK_WAIT_DEAD : IBMOCK_WAIT_NO_QP;
	return IBMOCK_WAIT_NONE;
}

static void find_peer(struct ibmock_route *route, uint32_t qpn)
{
	uint64_t entry = qpn < IBMOCK_MAX_QPNS ? atomic_load(&ibmock_fabric->qpns[qpn]) : 0;
	struct ibmock_peer *old = route->peer;
	bool died = old && !ibmock_peer_alive(old);

	if (!old || died || old->id != entry >> 32)
		route->peer = entry ? ibmock_peer_get(entry >> 32) : NULL;
	else
		old = NULL;
	if (unlikely(route->lost) && (route->peer || route->qpn != qpn)) {
		free(route->lost);
		route->lost = NULL;
	}
	if (died && !route->peer && route->qpn == qpn)
		route->lost = strndup(old->home->name, IBMOCK_NAME_SIZE);
	ibmock_peer_put(old);
	route->qpn = qpn;
	route->entry = entry;
	route->target = route->peer ? ibmock_at(route->peer->home, (uint32_t)entry) : NULL;
}

void ibmock_route_refresh(struct ibmock_qp *qp, const struct ibmock_address *address, uint32_t qpn)
{
	struct ibmock_route *route = &qp->route;

	qp->express.epoch = 0;
	route->epoch = atomic_load(&ibmock_fabric->epoch);
	route->asked = route->device = address->device;
	/* Only the addresses of RoCE devices change. */
	if (qp->hca->shared->kind == IBMOCK_ROCE && !ibmock_gid_multicast(&address->attr.grh.dgid))
		route->device = ibmock_device_resolve(qp->hca->index, &address->attr);
	find_peer(route, qpn);
	route->blocked = find_block(qp);
	ibmock_inject_plan(qp);
}

static void let_go(struct ibmock_route *route, struct ibmock_express *express)
{
	ibmock_peer_put(route->peer);
	free(route->lost);
	ibmock_cq_hold(&express->owner_cq, NULL);
}

/* What the first holds goes to the second. */
HOT void move(struct ibmock_route *route, struct ibmock_express *express, struct ibmock_route *to_route,
	      struct ibmock_express *to_express)
{
	if (unlikely(to_route->peer || to_route->lost || to_express->owner_cq))
		let_go(to_route, to_express);
	copy_quickly(to_route, route, sizeof(*route));
	copy_quickly(to_express, express, sizeof(*express));
	route->peer = NULL;
	route->lost = NULL;
	express->owner_cq = NULL;
	express->epoch = 0;
}

bool ibmock_route_switch(struct ibmock_qp *qp, uint32_t qpn)
{
	uint32_t version = load_relaxed(&qp->shared->version);
	struct ibmock_parked *parked;

	if (qpn == qp->route.qpn || !list_empty(&qp->queue) || !list_empty(&qp->loose))
		return false;
	if (qp->express.epoch && !qp->lull.plan &&
	    (qp->parked || (qp->parked = calloc(PARKED, sizeof(*parked))))) {
		parked = &qp->parked[qp->route.qpn % PARKED];
		move(&qp->route, &qp->express, &parked->route, &parked->express);
		parked->version = version;
	}
	parked = qp->parked ? &qp->parked[qpn % PARKED] : NULL;
	if (!parked || !parked->express.epoch || parked->route.qpn != qpn || parked->version != version)
		return false;
	move(&parked->route, &parked->express, &qp->route, &qp->express);
	qp->lull.plan = NULL;
	return true;
}

void ibmock_route_forget(struct ibmock_qp *qp)
{
	for (unsigned int i = 0; qp->parked && i < PARKED; i++)
		let_go(&qp->parked[i].route, &qp->parked[i].express);
	let_go(&qp->route, &qp->express);
	free(qp->parked);
	free(qp->taken);
	qp->route = (struct ibmock_route){ .plan = qp->route.plan };
	qp->parked = NULL;
	qp->taken = NULL;
	qp->express.epoch = 0;
}

void ibmock_route_explain(const struct ibmock_qp *qp, enum ibmock_wait wait)
{
	const struct ibmock_route *route = &qp->route;
	const char *process = route->peer ? route->peer->home->name : route->lost;

	ibmock_reason_set("it waited for %s (from %s to QP %u%s%s%s%s)", ibmock_wait_texts[wait],
			  qp->hca->ibv.name, route->qpn, route->device >= 0 ? " on " : "",
			  route->device >= 0 ? ibmock_fabric->devices[route->device].name : "",
			  process ? " in process " : "", process ? process : "");
}
