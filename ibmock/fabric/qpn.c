// SPDX-License-Identifier: BSD-3-Clause
/* QP numbers, which index one table for the whole fabric, and the counts of the QPs behind them. */
#include <errno.h>

#include "fabric/device.h"
#include "fabric/heap.h"
#include "fabric/peer.h"
#include "trace/log.h"

/* Numbers 0 and 1 are special on InfiniBand. */
#define FIRST_QPN 16

static int find_number(struct ibmock_endpoint *endpoint, uint32_t limit, bool reuse)
{
	uint64_t entry = (uint64_t)ibmock_home->id << 32 | ibmock_offset(endpoint);
	uint32_t span = limit - FIRST_QPN;

	for (uint32_t tries = 0; tries < span; tries++) {
		uint32_t qpn =
			FIRST_QPN + (reuse ? tries : atomic_fetch_add(&ibmock_fabric->qpn_cursor, 1) % span);
		uint64_t vacant = 0;

		endpoint->qpn = qpn;
		raise_to(&ibmock_fabric->qpn_top, qpn + 1);
		if (atomic_compare_exchange_strong(&ibmock_fabric->qpns[qpn], &vacant, entry))
			return 0;
	}
	return ibmock_because(ENOMEM, "all %u QP numbers of the fabric are in use", span);
}

int ibmock_qpn_publish(struct ibmock_endpoint *endpoint, uint32_t limit, bool reuse)
{
	if (!reuse && !find_number(endpoint, limit, false))
		return 0;
	ibmock_members_reclaim();
	return find_number(endpoint, limit, true);
}

void ibmock_qpn_withdraw(struct ibmock_endpoint *endpoint)
{
	uint64_t entry = (uint64_t)ibmock_home->id << 32 | ibmock_offset(endpoint);

	/* After the process has left the fabric, the number may be another's. */
	atomic_compare_exchange_strong(&ibmock_fabric->qpns[endpoint->qpn], &entry, 0);
	ibmock_endpoint_count(endpoint, &ibmock_home->retired[endpoint->device]);
}

void ibmock_qpns_release(uint32_t id)
{
	for (uint32_t qpn = FIRST_QPN, top = atomic_load(&ibmock_fabric->qpn_top); qpn < top; qpn++) {
		if (load_relaxed(&ibmock_fabric->qpns[qpn]) >> 32 == id) {
			ibmock_groups_leave(qpn);
			atomic_store(&ibmock_fabric->qpns[qpn], 0);
		}
	}
}

void ibmock_endpoints_each(struct ibmock_home *home, ibmock_endpoint_fn *visit, void *arg)
{
	for (uint32_t qpn = FIRST_QPN, top = atomic_load(&ibmock_fabric->qpn_top); qpn < top; qpn++) {
		uint64_t entry = load_acquire(&ibmock_fabric->qpns[qpn]);

		if (entry && entry >> 32 == home->id)
			visit(home, ibmock_at(home, (uint32_t)entry), arg);
	}
}

void ibmock_endpoint_count(const struct ibmock_endpoint *endpoint, struct ibmock_counters *sum)
{
	for (unsigned int bank = 0; bank < IBMOCK_BANKS; bank++)
		ibmock_counters_add(sum, &endpoint->counters[bank]);
}

static void count_endpoint(UNUSED struct ibmock_home *home, struct ibmock_endpoint *endpoint, void *sum)
{
	ibmock_endpoint_count(endpoint,
			      (struct ibmock_counters *)sum + endpoint->device % IBMOCK_MAX_DEVICES);
}

void ibmock_home_count(struct ibmock_home *home, struct ibmock_counters sum[IBMOCK_MAX_DEVICES])
{
	for (unsigned int device = 0; device < IBMOCK_MAX_DEVICES; device++)
		ibmock_counters_add(&sum[device], &home->retired[device]);
	ibmock_endpoints_each(home, count_endpoint, sum);
}

static void count_peer(struct ibmock_peer *peer, void *sum)
{
	ibmock_home_count(peer->home, sum);
}

void ibmock_fabric_count(struct ibmock_counters sum[IBMOCK_MAX_DEVICES])
{
	ibmock_members_reclaim();
	for (unsigned int device = 0; device < IBMOCK_MAX_DEVICES; device++)
		ibmock_counters_add(&sum[device], &ibmock_fabric->devices[device].departed);
	ibmock_peers_each(count_peer, sum);
}
