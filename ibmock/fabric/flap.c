/* SPDX-License-Identifier: BSD-3-Clause */
/* Takes port-down and event rules through their steps. Each member raises the events itself. */
#include <endian.h>

#include "fabric/device.h"
#include "fabric/job.h"
#include "fabric/peer.h"
#include "fabric/profile.h"
#include "fabric/rules.h"
#include "fabric/sysfs.h"
#include "fault/schedule.h"

#define ALIAS_BIT (1ULL << 40) /* tells a spare GID from the port's own */

void ibmock_count_fault(struct ibmock_home *home, int device)
{
	unsigned int index = device < 0 ? 0 : device;
	struct ibmock_counters *counters =
		home ? &home->retired[index] : &ibmock_fabric->devices[index].departed;

	atomic_fetch_add(&counters->value[IBMOCK_FAULTS], 1);
}

/* A bit for the phase in which the rule holds the device, if it does. */
static uint32_t hold_of(const struct ibmock_entry *entry, unsigned int device)
{
	enum ibmock_phase phase = ibmock_phase(atomic_load(&entry->step));

	if (entry->rule.action != IBMOCK_DO_PORT_DOWN || !rule_allows(&entry->rule, DEV, device) ||
	    (phase == IBMOCK_PHASE_LAGGING && !rule_has(&entry->rule, LAG)))
		return 0;
	return BIT(phase);
}

/* view is the member whose own port is meant, or NULL for the fabric's. */
static uint32_t holds_on(const struct ibmock_home *view, unsigned int device)
{
	const struct ibmock_book *book = view ? ibmock_home_book(view) : NULL;
	const struct ibmock_fabric_rule *slot;
	uint32_t holds = 0;

	for (uint32_t i = 0; book && i < book->scheduled; i++)
		holds |= hold_of(&book->entry[i], device);
	for (unsigned int place = 0; (slot = ibmock_rules_next(&place));)
		if (rule_has(&slot->entry.rule, PROC)
			    ? view && ibmock_rule_names(&slot->entry.rule, view->name)
			    : !view)
			holds |= hold_of(&slot->entry, device);
	return holds;
}

/* False if another thread has moved the port or a rule meanwhile, so that the port may be wrong. */
static bool set_port(struct ibmock_home *view, unsigned int device)
{
	uint32_t changes = ibmock_port_changes(view, device), holds = holds_on(view, device);
	bool down = holds & BIT(IBMOCK_PHASE_DOWN);

	if (!down)
		ibmock_port_mute(view, device, holds & BIT(IBMOCK_PHASE_LAGGING));
	return ibmock_port_set_since(view, device, down, changes) && holds == holds_on(view, device);
}

static void set_ports(const struct ibmock_rule *rule, struct ibmock_home *view)
{
	for (unsigned int device = 0; device < ibmock_fabric->spec.count; device++)
		while (rule_allows(rule, DEV, device) && !set_port(view, device))
			;
}

struct search {
	const struct ibmock_rule *rule;
	bool found;
};

static void set_ports_if_named(struct ibmock_peer *peer, void *arg)
{
	struct search *search = arg;

	if (ibmock_rule_names(search->rule, peer->home->name)) {
		set_ports(search->rule, peer->home);
		search->found = true;
	}
}

/* False if the rule names a process that is not there. */
static bool apply(const struct ibmock_rule *rule, struct ibmock_home *home)
{
	struct search search = { rule, home || !rule_has(rule, PROC) };

	if (search.found)
		set_ports(rule, home);
	else
		ibmock_peers_each(set_ports_if_named, &search);
	return search.found;
}

void ibmock_flap_apply(const struct ibmock_entry *entry, struct ibmock_home *home)
{
	if (entry->rule.action == IBMOCK_DO_PORT_DOWN)
		apply(&entry->rule, home);
}

/* The same, once the entry has taken this step. */
static bool apply_step(struct ibmock_entry *entry, struct ibmock_home *home, uint64_t step)
{
	bool found = apply(&entry->rule, home);

	raise_to(&entry->applied, step);
	return found;
}

static void toggle_spare_gid(unsigned int index)
{
	struct ibmock_device *device = &ibmock_fabric->devices[index];
	struct ibmock_gid alias = device->gids[0];
	struct ibmock_gid *spare = &device->gids[ibmock_profiles[device->kind].port.gid_tbl_len - 1];

	alias.gid.global.interface_id ^= htobe64(ALIAS_BIT);
	if (ibmock_gid_empty(&spare->gid))
		*spare = alias;
	else if (!memcmp(&spare->gid, &alias.gid, sizeof(alias.gid)))
		*spare = (struct ibmock_gid){ 0 };
	ibmock_sysfs_update(index);
}

static void note_port_down(struct ibmock_entry *entry, struct ibmock_home *home, uint64_t occurrence)
{
	struct ibmock_rule exact;

	atomic_fetch_add(&entry->fired, 1);
	ibmock_count_fault(home ? home : ibmock_home, __builtin_ctzll(rule_or(&entry->rule, DEV, 1)));
	ibmock_schedule_exact(&exact, entry, occurrence, home ? home->name : NULL);
	ibmock_job_record(&exact);
}

static void take_step(struct ibmock_entry *entry, struct ibmock_home *home, uint64_t step, uint64_t now)
{
	const struct ibmock_rule *rule = &entry->rule;
	bool begins = ibmock_phase(step) == IBMOCK_PHASE_WAITING;

	if (!ibmock_schedule_advance(entry, step, now))
		return;
	if (rule->action == IBMOCK_DO_PORT_DOWN) {
		/* Noted first where that is possible: the program may not outlive the event. */
		bool certain = home || !rule_has(rule, PROC);

		if (begins && certain)
			note_port_down(entry, home, ibmock_occurrences(step));
		if (apply_step(entry, home, step + 1) && begins && !certain)
			note_port_down(entry, home, ibmock_occurrences(step));
	} else if (begins && !home && rule_word(rule, TYPE)->extra == IBMOCK_CHANGE_GID) {
		for (unsigned int device = 0; device < ibmock_fabric->spec.count; device++)
			if (rule_allows(rule, DEV, device))
				toggle_spare_gid(device);
	}
	ibmock_fabric_changed();
}

/* Whoever took the last step may have stalled or died before the ports followed, and no flap may be lost. */
static uint64_t applied_step(struct ibmock_entry *entry, struct ibmock_home *home)
{
	uint64_t step = atomic_load(&entry->step);

	if (entry->rule.action == IBMOCK_DO_PORT_DOWN && atomic_load(&entry->applied) < step)
		apply_step(entry, home, step);
	return step;
}

uint64_t ibmock_flap_run(struct ibmock_entry *entry, struct ibmock_home *home)
{
	if (home && !ibmock_rule_names(&entry->rule, home->name))
		return NEVER;
	for (;;) {
		uint64_t step = applied_step(entry, home), due_ns = ibmock_schedule_due_ns(entry, step),
			 now = now_ns();

		if (due_ns > now)
			return due_ns;
		take_step(entry, home, step, now);
	}
}

void ibmock_flaps_catch_up(void)
{
	struct ibmock_fabric_rule *slot;

	for (unsigned int place = 0; (slot = ibmock_rules_next(&place));)
		if (ibmock_rule_scheduled(&slot->entry.rule))
			ibmock_flap_run(&slot->entry, NULL);
}

void ibmock_flap_begin(struct ibmock_entry *entry, struct ibmock_home *home)
{
	uint64_t step = applied_step(entry, home);

	if (ibmock_phase(step) == IBMOCK_PHASE_WAITING && !ibmock_schedule_packets_left(entry))
		take_step(entry, home, step, now_ns());
	ibmock_flap_run(entry, home);
}
