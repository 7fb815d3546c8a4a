// SPDX-License-Identifier: BSD-3-Clause
/* The processes run on meanwhile, so an offset is followed only if its QP still exists after it is read. */
#include "cli/survey.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/printable.h"
#include "fabric/device.h"
#include "fabric/peer.h"
#include "fabric/rules.h"
#include "hca/shared.h"
#include "hca/tables.h"

/* A copy of a QP, and the process that has it. */
struct sighting {
	uint64_t entry;
	struct ibmock_peer *owner;
	struct ibmock_shared_qp qp;
};

static json_t *name_json(const char *name)
{
	char copy[IBMOCK_NAME_SIZE];

	memcpy(copy, name, sizeof(copy));
	return json_string(make_printable(copy, sizeof(copy)));
}

static json_t *device_json(int index)
{
	return index >= 0 && (unsigned int)index < ibmock_fabric->spec.count
		       ? json_string(ibmock_fabric->devices[index].name)
		       : json_null();
}

static bool still_exists(const struct sighting *sighting)
{
	return atomic_load(&ibmock_fabric->qpns[sighting->qp.endpoint.qpn]) == sighting->entry;
}

/* If it gives true, the caller puts the owner. */
static bool sight(uint32_t qpn, struct sighting *sighting)
{
	uint64_t entry = qpn < IBMOCK_MAX_QPNS ? atomic_load(&ibmock_fabric->qpns[qpn]) : 0;

	sighting->owner = entry ? ibmock_peer_get(entry >> 32) : NULL;
	if (!sighting->owner)
		return false;
	memcpy(&sighting->qp, ibmock_at(sighting->owner->home, (uint32_t)entry), sizeof(sighting->qp));
	sighting->entry = entry;
	fence(memory_order_acquire);
	if (sighting->qp.endpoint.qpn == qpn && still_exists(sighting) &&
	    sighting->qp.transport < IBMOCK_TRANSPORTS)
		return true;
	ibmock_peer_put(sighting->owner);
	return false;
}

static json_t *survey_qps(void (*describe)(json_t *qp, const struct sighting *sighting))
{
	json_t *qps = json_array();

	for (uint32_t qpn = 0; qpn < load_relaxed(&ibmock_fabric->qpn_top); qpn++) {
		struct sighting sighting;
		json_t *qp;

		if (!sight(qpn, &sighting))
			continue;
		qp = json_pack("{si so si si ss so}", "qpn", qpn, "process",
			       name_json(sighting.owner->home->name), "pid", sighting.owner->home->pid,
			       "index", sighting.qp.index, "type",
			       ibmock_transport_names[sighting.qp.transport], "device",
			       device_json(sighting.qp.endpoint.device));
		describe(qp, &sighting);
		json_array_append_new(qps, qp);
		ibmock_peer_put(sighting.owner);
	}
	return qps;
}

/* By a signal or a debugger. A process in another PID namespace counts as running. */
static bool is_stopped(const struct ibmock_home *home)
{
	char line[256] = "", *name_end;
	struct stat namespace;
	FILE *file;

	if (stat("/proc/self/ns/pid", &namespace) || namespace.st_ino != home->pid_namespace)
		return false;
	file = fopen(phrase("/proc/%d/stat", home->pid).text, "re");
	if (!file)
		return false;
	name_end = fread(line, 1, sizeof(line) - 1, file) ? strrchr(line, ')') : NULL;
	fclose(file);
	return name_end && (!strncmp(name_end, ") T", 3) || !strncmp(name_end, ") t", 3));
}

static const char *port_state(const struct ibmock_home *home, unsigned int device)
{
	if (!ibmock_port_active(home, device))
		return "down";
	return ibmock_port_passes(home, device) ? "up" : "silent";
}

static uint32_t receives_posted(const struct sighting *sighting)
{
	const struct ibmock_shared_rq *rq = ibmock_at(sighting->owner->home, sighting->qp.rq);
	uint32_t used, cells;

	if (!sighting->qp.rq)
		return 0;
	cells = sighting->qp.has_srq ? rq->cells : 0;
	if (cells && !still_exists(sighting))
		return 0;
	used = cells ? ((const struct ibmock_cells *)ibmock_at(sighting->owner->home, cells))->head
		     : rq->completed;
	return (int32_t)(rq->posted - used) > 0 ? rq->posted - used : 0;
}

/* What a QP with no send under way waits for. peer is NULL unless it has one that exists. */
static struct phrase idle_wait(const struct sighting *self, const struct sighting *peer, uint32_t receives)
{
	const struct ibmock_shared_qp *qp = &self->qp;
	bool connected = qp->transport <= IBMOCK_UC;

	if (qp->state == IBV_QPS_ERR || qp->state == IBV_QPS_SQE)
		return phrase("nothing: it is in an error state, and flushes its work");
	if (qp->state < IBV_QPS_RTR)
		return phrase("the program to move it to RTR");
	if (!receives)
		return phrase("the program to %s",
			      qp->sends_posted != qp->sends_polled ? "poll or post" : "post work");
	if (!ibmock_port_passes(self->owner->home, qp->endpoint.device % IBMOCK_MAX_DEVICES))
		return phrase("a message, but its own port passes no traffic");
	if (connected && !peer)
		return phrase("a message, but the peer QP or its process is gone");
	if (connected && peer->qp.state != IBV_QPS_RTS)
		return phrase("a message, but the peer QP is in %s", ibmock_state_name(peer->qp.state));
	if (connected && peer->qp.sends_waiting && peer->qp.wait)
		return phrase("a message, which the peer QP cannot get through");
	if (connected && is_stopped(peer->owner->home))
		return phrase("a message, but the peer process is stopped");
	return phrase("a message");
}

static void describe_state(json_t *json, const struct sighting *self)
{
	const struct ibmock_shared_qp *qp = &self->qp;
	bool connected = qp->transport <= IBMOCK_UC && qp->state >= IBV_QPS_RTR && qp->dest_qpn;
	uint32_t receives = receives_posted(self);
	struct sighting peer;
	bool has_peer = connected && sight(qp->dest_qpn, &peer);
	struct phrase wait = idle_wait(self, has_peer ? &peer : NULL, receives);
	json_t *peer_json = json_null();

	if (qp->sends_waiting && qp->wait && qp->wait < IBMOCK_WAIT_REASONS)
		wait = phrase("%s%s", ibmock_wait_texts[qp->wait],
			      has_peer && is_stopped(peer.owner->home) ? " (the peer process is stopped)"
								       : "");
	if (connected)
		peer_json =
			json_pack("{so si so}", "device", device_json(qp->dest_device), "qpn", qp->dest_qpn,
				  "process", has_peer ? name_json(peer.owner->home->name) : json_null());
	json_object_update_new(json,
			       json_pack("{ss so sI sI sI sb ss}", "state", ibmock_state_name(qp->state),
					 "peer", peer_json, "sends_outstanding",
					 (json_int_t)qp->sends_waiting, "send_queue_used",
					 (json_int_t)(qp->sends_posted - qp->sends_polled), "receives_posted",
					 (json_int_t)receives, "srq", qp->has_srq, "waiting_for", wait.text));
	if (has_peer)
		ibmock_peer_put(peer.owner);
}

static void add_process(struct ibmock_peer *peer, void *processes)
{
	const struct ibmock_home *home = peer->home;
	json_t *ports = json_object();

	for (unsigned int i = 0; i < ibmock_fabric->spec.count; i++)
		json_object_set_new(ports, ibmock_fabric->devices[i].name, json_string(port_state(home, i)));
	json_array_append_new(processes, json_pack("{so si so ss so}", "name", name_json(home->name), "pid",
						   home->pid, "program", name_json(home->program), "state",
						   is_stopped(home) ? "stopped" : "running", "ports", ports));
}

static json_t *survey_devices(void)
{
	json_t *devices = json_array();

	for (unsigned int i = 0; i < ibmock_fabric->spec.count; i++) {
		const struct ibmock_device *device = &ibmock_fabric->devices[i];
		const char *netdev = ibmock_fabric->spec.spec[i].netdev;
		char address[INET_ADDRSTRLEN];

		json_array_append_new(devices,
				      json_pack("{ss ss ss si ss ss?}", "name", device->name, "kind",
						ibmock_kind_name(device->kind), "port", port_state(NULL, i),
						"lid", device->lid, "address",
						inet_ntop(AF_INET, &device->ipv4, address, sizeof(address)),
						"netdev", *netdev ? netdev : NULL));
	}
	return devices;
}

struct listing {
	json_t *rules;
	const struct ibmock_home *home; /* NULL for the fabric's */
};

static void add_rule(const struct ibmock_rule *rule, uint64_t id, uint64_t fired, void *arg)
{
	const struct listing *listing = arg;
	char text[IBMOCK_RULE_SIZE];

	ibmock_rule_print(text, rule);
	json_array_append_new(listing->rules,
			      json_pack("{ss so so sI}", "rule", make_printable(text, sizeof(text)), "id",
					listing->home ? json_null() : json_integer(id), "process",
					listing->home ? name_json(listing->home->name) : json_null(), "fired",
					(json_int_t)fired));
}

static int add_own_rule(const struct ibmock_rule *rule, uint64_t fired, void *listing)
{
	add_rule(rule, 0, fired, listing);
	return 0;
}

static void add_book(struct ibmock_peer *peer, void *rules)
{
	const struct ibmock_book *book = ibmock_home_book(peer->home);

	if (book)
		ibmock_book_each(book, add_own_rule, &(struct listing){ rules, peer->home });
}

static json_t *survey_rules(void)
{
	json_t *rules = json_array();

	ibmock_rules_list(add_rule, &(struct listing){ rules, NULL });
	ibmock_peers_each(add_book, rules);
	return rules;
}

json_t *survey_status(void)
{
	json_t *processes = json_array();

	ibmock_peers_each(add_process, processes);
	return json_pack("{si ss so so so so}", "version", SURVEY_VERSION, "fabric", ibmock_config.fabric,
			 "devices", survey_devices(), "processes", processes, "qps",
			 survey_qps(describe_state), "rules", survey_rules());
}

static void set_counters(json_t *object, const struct ibmock_counters *counters)
{
	json_t *values = json_object();

	for (unsigned int i = 0; i < IBMOCK_COUNTERS; i++)
		json_object_set_new(values, ibmock_counter_names[i], json_integer(counters->value[i]));
	json_object_set_new(object, "counters", values);
}

static void describe_counts(json_t *json, const struct sighting *self)
{
	struct ibmock_counters sum = { 0 };

	ibmock_endpoint_count(&self->qp.endpoint, &sum);
	set_counters(json, &sum);
}

json_t *survey_stats(void)
{
	struct ibmock_counters sums[IBMOCK_MAX_DEVICES] = { 0 };
	json_t *ports = json_array();

	ibmock_fabric_count(sums);
	for (unsigned int i = 0; i < ibmock_fabric->spec.count; i++) {
		json_t *port = json_pack("{so}", "device", device_json(i));

		set_counters(port, &sums[i]);
		json_array_append_new(ports, port);
	}
	return json_pack("{si ss so so so}", "version", SURVEY_VERSION, "fabric", ibmock_config.fabric,
			 "ports", ports, "qps", survey_qps(describe_counts), "rules", survey_rules());
}
