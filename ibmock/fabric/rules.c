/* SPDX-License-Identifier: BSD-3-Clause */
/* Adding and deleting the fabric's own rules. */
#include "fabric/rules.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "fabric/device.h"
#include "fault/schedule.h"
#include "trace/log.h"

struct batch {
	unsigned int count;
	struct ibmock_rule rule[IBMOCK_MAX_RULES];
};

static int too_many(void)
{
	return ibmock_because(ENOSPC, "a fabric holds at most %d rules; IBMOCK_FAULTS takes more",
			      IBMOCK_MAX_RULES);
}

static int collect(const struct ibmock_rule *rule, void *arg)
{
	struct batch *batch = arg;

	if (batch->count == IBMOCK_MAX_RULES)
		return too_many();
	batch->rule[batch->count++] = *rule;
	return ibmock_rule_check_devices(rule, ibmock_fabric->spec.count);
}

static unsigned int free_places(void)
{
	unsigned int count = IBMOCK_MAX_RULES;

	for (unsigned int place = 0; ibmock_rules_next(&place);)
		count--;
	return count;
}

static void install(const struct ibmock_rule *rule)
{
	struct ibmock_fabric_rule *slot;
	unsigned int place;

	do
		place = ibmock_fabric->rule_cursor++ % IBMOCK_MAX_RULES;
	while (load_relaxed(&ibmock_fabric->rules_in_force[place / 64]) >> place % 64 & 1);
	slot = &ibmock_fabric->rules[place];
	ibmock_entry_init(&slot->entry, &slot->point, rule);
	slot->entry.start_ns = now_ns();
	store_relaxed(&slot->id, ++ibmock_fabric->rule_serial);
	atomic_fetch_or(&ibmock_fabric->rules_in_force[place / 64], 1ULL << place % 64);
	if (ibmock_rule_scheduled(rule))
		ibmock_flap_run(&slot->entry, NULL);
}

static int install_all(const struct batch *batch, uint64_t *first_id)
{
	int err = ibmock_fabric_lock();

	if (err)
		return err;
	err = batch->count > free_places() ? too_many() : 0;
	*first_id = ibmock_fabric->rule_serial + 1;
	for (unsigned int i = 0; !err && i < batch->count; i++)
		install(&batch->rule[i]);
	ibmock_fabric_unlock();
	ibmock_fabric_changed();
	return err;
}

int ibmock_rules_add(const char *source, uint64_t *first_id, unsigned int *count)
{
	struct batch *batch = calloc(1, sizeof(*batch));
	int err;

	if (!batch)
		return ibmock_because(ENOMEM, "out of memory for the rule");
	err = ibmock_rules_parse_source(source, collect, batch);
	if (!err && !batch->count)
		err = ibmock_because(EINVAL, "there is no rule to add");
	if (!err && !count && batch->count > 1)
		err = ibmock_because(EINVAL, "expected one rule, not %u", batch->count);
	if (!err)
		err = install_all(batch, first_id);
	if (count)
		*count = batch->count;
	free(batch);
	return err;
}

/* id 0 stands for all. */
static int withdraw(uint64_t id)
{
	struct ibmock_fabric_rule *slot;
	int err = ibmock_fabric_lock();
	bool found = !id;

	if (err)
		return err;
	for (unsigned int next = 0; (slot = ibmock_rules_next(&next));) {
		if (id && load_relaxed(&slot->id) != id)
			continue;
		found = true;
		atomic_fetch_and(&ibmock_fabric->rules_in_force[(next - 1) / 64], ~(1ULL << (next - 1) % 64));
		if (ibmock_phase(atomic_load(&slot->entry.step)) != IBMOCK_PHASE_WAITING)
			ibmock_flap_apply(&slot->entry, NULL);
	}
	ibmock_fabric_unlock();
	ibmock_fabric_changed();
	return found ? 0 : ibmock_because(ENOENT, "the fabric has no rule %" PRIu64, id);
}

int ibmock_rules_delete(uint64_t id)
{
	return id ? withdraw(id) : ibmock_because(ENOENT, "the fabric has no rule 0");
}

int ibmock_rules_clear(void)
{
	return withdraw(0);
}

static void switch_port(unsigned int device, bool down)
{
	if (!down)
		ibmock_port_mute(NULL, device, false);
	ibmock_port_set(NULL, device, down);
}

int ibmock_rules_reset(void)
{
	int err = ibmock_rules_clear();

	for (unsigned int device = 0; device < IBMOCK_MAX_DEVICES; device++) {
		if (device < ibmock_fabric->spec.count)
			switch_port(device, false);
		else
			ibmock_fabric->devices[device].port = (struct ibmock_port){ 0 };
	}
	ibmock_members_reclaim();
	return err;
}

int ibmock_rules_switch_port(const char *device, bool down)
{
	int index = ibmock_device_find(device);

	if (index == IBMOCK_NO_DEVICE)
		return ENODEV;
	if (down && ibmock_port_active(NULL, index))
		ibmock_count_fault(ibmock_home, index);
	switch_port(index, down);
	return 0;
}

void ibmock_rules_list(ibmock_listed_fn *visit, void *arg)
{
	for (uint64_t last = 0;;) {
		struct ibmock_fabric_rule *slot, *oldest = NULL;
		struct ibmock_rule rule;
		uint64_t fired;

		for (unsigned int place = 0; (slot = ibmock_rules_next(&place));)
			if (load_relaxed(&slot->id) > last &&
			    (!oldest || load_relaxed(&slot->id) < load_relaxed(&oldest->id)))
				oldest = slot;
		if (!oldest)
			return;
		last = load_relaxed(&oldest->id);
		fired = ibmock_entry_rule(&oldest->entry, 0, &rule);
		visit(&rule, last, fired, arg);
	}
}
