// SPDX-License-Identifier: BSD-3-Clause
/* The process's life in the fabric: joining at its first RDMA call, port events, fork and exit. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fabric/job.h"
#include "fabric/netdev.h"
#include "fabric/sysfs.h"
#include "hca/misuse.h"
#include "hca/tap.h"

struct ibmock_hca ibmock_hcas[IBMOCK_MAX_DEVICES];

static atomic_bool joined;

static void choose_name(char name[IBMOCK_NAME_SIZE])
{
	static const char *const ranks[] = { "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
					     "SLURM_PROCID" };
	const char *given = ibmock_config.name;
	uint32_t arrival;
	bool in_job = ibmock_job_join(&arrival);

	for (size_t i = 0; i < ARRAY_SIZE(ranks) && (!given || !*given); i++)
		given = getenv(ranks[i]);
	if (given && *given)
		snprintf(name, IBMOCK_NAME_SIZE, "%s", given);
	else
		snprintf(name, IBMOCK_NAME_SIZE, "%u",
			 in_job ? arrival : atomic_fetch_add(&ibmock_fabric->arrivals, 1));
}

static void init_hca(struct ibmock_hca *hca, unsigned int index)
{
	hca->index = index;
	hca->shared = &ibmock_fabric->devices[index];
	hca->profile = &ibmock_profiles[hca->shared->kind];
	hca->ibv.node_type = hca->profile->node_type;
	hca->ibv.transport_type = hca->profile->transport_type;
	snprintf(hca->ibv.name, sizeof(hca->ibv.name), "%.15s", hca->shared->name);
	ibmock_sysfs_locate(index, &hca->ibv);
	list_init(&hca->contexts);
	memset(hca->objects, 0, sizeof(hca->objects));
	hca->port_changes = atomic_load(&hca->shared->port.changes);
	hca->own_port_changes = 0;
	hca->muted = false;
	hca->gid_changes = atomic_load(&hca->shared->gid_changes);
	hca->active = hca->port_changes % 2 == 0;
}

static int joining(void)
{
	choose_name(ibmock_home->name);
	ibmock_log_name(ibmock_home->name);
	for (unsigned int i = 0; i < ibmock_fabric->spec.count; i++)
		init_hca(&ibmock_hcas[i], i);
	ibmock_tap_start();
	return ibmock_inject_start();
}

static void report_port(struct ibmock_hca *hca)
{
	bool active = hca->port_changes % 2 == 0 && hca->own_port_changes % 2 == 0;

	if (active == hca->active)
		return;
	hca->active = active;
	ibmock_info("%s: the port is %s", hca->ibv.name, active ? "up" : "down");
	ibmock_hca_event(hca, active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
	if (ibmock_tap_on)
		ibmock_tap_port(hca);
}

/* A flap that came and went unseen still gives both events. */
static void follow(struct ibmock_hca *hca, uint32_t *seen, const struct ibmock_port *port)
{
	for (uint32_t now = atomic_load(&port->changes); *seen != now; report_port(hca))
		++*seen;
}

void ibmock_hcas_sync(void)
{
	ibmock_control_lock();
	for (unsigned int i = 0; ibmock_home && i < ibmock_fabric->spec.count; i++) {
		struct ibmock_hca *hca = &ibmock_hcas[i];
		uint32_t gid_changes = atomic_load(&hca->shared->gid_changes);

		follow(hca, &hca->port_changes, &hca->shared->port);
		follow(hca, &hca->own_port_changes, &ibmock_home->ports[i]);
		if (ibmock_tap_on && hca->muted != (ibmock_port_active(ibmock_home, i) &&
						    !ibmock_port_passes(ibmock_home, i))) {
			hca->muted = !hca->muted;
			ibmock_tap_port(hca);
		}
		if (hca->gid_changes != gid_changes)
			ibmock_hca_event(hca, IBV_EVENT_GID_CHANGE);
		hca->gid_changes = gid_changes;
	}
	ibmock_control_unlock();
}

static void changed(void)
{
	ibmock_inject_sync();
	ibmock_hcas_sync();
}

static void forked(void)
{
	store_relaxed(&joined, false);
	ibmock_service_forked();
	ibmock_keys_forget();
	ibmock_mws_forget();
	ibmock_cqs_forget();
	ibmock_qps_forget();
}

static void prepare(void)
{
	ibmock_config_load();
	ibmock_log_open();
	ibmock_inject_load();
	pthread_atfork(ibmock_control_lock, ibmock_control_unlock, forked);
}

/* A fabric that is there and does not suit is as bad as a setting: UCX would fall back to TCP and pass. */
int ibmock_attach(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int err;

	pthread_once(&once, prepare);
	ibmock_control_lock();
	err = ibmock_fabric_attached() ? 0 : ibmock_fabric_attach(IBMOCK_AS_MEMBER);
	if (err == EEXIST || err == EPROTO || err == EPERM)
		ibmock_config_die("%s", ibmock_reason());
	ibmock_control_unlock();
	return err;
}

/* The first addresses are no change, so they are taken in before there is a context to tell. */
static void follow_interfaces(void)
{
	if (ibmock_netdevs_start())
		ibmock_config_die("%s", ibmock_reason());
	ibmock_hcas_sync();
}

int ibmock_join(void)
{
	static const struct ibmock_service_ops ops = { joining, changed };
	int err;

	if (likely(load_acquire(&joined)))
		return 0;
	err = ibmock_attach();
	ibmock_control_lock();
	if (!ibmock_home) {
		if (!err)
			err = ibmock_service_start(&ops);
		if (err)
			ibmock_warn("cannot join fabric '%s': %s", ibmock_config.fabric, ibmock_reason());
		else
			follow_interfaces();
		store_release(&joined, !err);
	}
	ibmock_control_unlock();
	return err;
}

void ibmock_leave(void)
{
	uint64_t deadline = now_ns() + 100 * NS_PER_MS;
	unsigned int round = 0;

	if (!load_acquire(&joined))
		return;
	if (ibmock_misuse_on)
		ibmock_misuse_exit();
	/* If another thread keeps the lock, the next process to come clears up. */
	while (!ibmock_control_trylock()) {
		if (now_ns() > deadline)
			return;
		ibmock_backoff(&round);
	}
	ibmock_service_leave();
	ibmock_control_unlock();
}
