// SPDX-License-Identifier: BSD-3-Clause
/* Gives an id its two ends: binding, listening, and resolving an address and a route. */
#include "cm/id.h"

static int take_port(struct ibmock_cm_id *id, const struct ibmock_cm_end *end)
{
	int err;

	id->local = *end;
	err = ibmock_binding_take(id->terms.space, &id->local, ibmock_id_binding_flags(id), id->number,
				  &id->binding);
	if (err)
		id->local = (struct ibmock_cm_end){ .device = IBMOCK_NO_DEVICE };
	else
		id->state = IBMOCK_ID_BOUND;
	return err;
}

int ibmock_id_bind(struct ibmock_cm_id *id, const struct sockaddr_in6 *address)
{
	struct ibmock_cm_end end;
	int err = ibmock_id_expect(id, IN_STATE(IDLE)) ?: ibmock_end_import(&end, address);

	if (!err && !ibmock_ip_any(&end.ip))
		err = ibmock_end_locate(&end);
	return err ?: take_port(id, &end);
}

int ibmock_id_listen(struct ibmock_cm_id *id)
{
	int err = id->state == IBMOCK_ID_IDLE
			  ? ibmock_id_bind(id, &(struct sockaddr_in6){ .sin6_family = AF_INET })
			  : ibmock_id_expect(id, IN_STATE(BOUND));

	if (err)
		return err;
	ibmock_addresses_announce();
	err = ibmock_binding_change(id->binding, ibmock_id_binding_flags(id) | IBMOCK_BINDING_LISTENS);
	if (err)
		return err;
	id->state = IBMOCK_ID_LISTENING;
	ibmock_info("listening at %s", ibmock_end_text(&id->local).text);
	return 0;
}

int ibmock_id_resolve_address(struct ibmock_cm_id *id, const struct rdma_ucm_resolve_ip *command)
{
	struct sockaddr_in6 any = { .sin6_family = command->dst_addr.sin6_family };
	struct ibmock_cm_end local, remote;
	int err = ibmock_id_expect(id, IN_STATE(IDLE) | IN_STATE(BOUND))
			  ?: ibmock_end_import(&remote, &command->dst_addr);

	if (!err && id->state == IBMOCK_ID_IDLE)
		err = ibmock_id_bind(id, command->src_addr.sin6_family ? &command->src_addr : &any);
	if (err)
		return err;
	if (id->local.family != remote.family)
		return ibmock_because(EINVAL,
				      "the source and the destination are of different address families");

	local = id->local;
	err = ibmock_end_route(&local, &remote);
	if (err) {
		ibmock_warn("rdma_resolve_addr: ADDR_ERROR: %s", ibmock_reason());
		ibmock_id_raise(id, IBMOCK_CM_ADDR_ERROR, -err);
		return 0;
	}
	id->local = local;
	id->remote = remote;
	id->state = IBMOCK_ID_ADDRESSED;
	ibmock_id_raise(id, IBMOCK_CM_ADDR_RESOLVED, 0);
	return 0;
}

/* Answered as from a cache, whatever the state of the ports: it is the request that meets a dead path. */
int ibmock_id_resolve_route(struct ibmock_cm_id *id)
{
	int err = ibmock_id_expect(id, IN_STATE(ADDRESSED));

	if (err)
		return err;
	if (id->remote.device == IBMOCK_NO_DEVICE)
		return ibmock_because(EINVAL, "a multicast address has no route; join it");
	id->terms.timeout = ibmock_id_timeout(id);
	id->state = IBMOCK_ID_ROUTED;
	ibmock_id_raise(id, IBMOCK_CM_ROUTE_RESOLVED, 0);
	return 0;
}
