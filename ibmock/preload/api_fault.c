/* SPDX-License-Identifier: BSD-3-Clause */
/* The part of ibmock.h that controls faults. */
#pragma GCC visibility push(default)
#include "ibmock.h"
#pragma GCC visibility pop

#include <errno.h>

#include "fabric/rules.h"
#include "hca/hca.h"

/* The caller's own events are there when the call returns. */
static int synced(int err)
{
	ibmock_hcas_sync();
	return err;
}

static int switch_port(const char *device, bool down)
{
	int err = ibmock_join();

	return err ? err : synced(ibmock_rules_switch_port(device, down));
}

int ibmock_port_down(const char *device)
{
	return switch_port(device, true);
}

int ibmock_port_up(const char *device)
{
	return switch_port(device, false);
}

int ibmock_fault_add(const char *rule, uint64_t *id)
{
	uint64_t unwanted;
	int err = ibmock_join();

	return err ? err : synced(ibmock_rules_add(rule ? rule : "", id ? id : &unwanted, NULL));
}

int ibmock_fault_del(uint64_t id)
{
	int err = ibmock_join();

	return err ? err : synced(ibmock_rules_delete(id));
}

int ibmock_fault_clear(void)
{
	int err = ibmock_join();

	return err ? err : synced(ibmock_rules_clear());
}

int ibmock_reset(void)
{
	int err = ibmock_join();

	return err ? err : synced(ibmock_rules_reset());
}

struct listing {
	void (*visit)(const struct ibmock_fault_info *fault, void *arg);
	void *arg;
};

static void list_shared(const struct ibmock_rule *rule, uint64_t id, uint64_t fired, void *arg)
{
	const struct listing *listing = arg;
	char text[IBMOCK_RULE_SIZE];

	ibmock_rule_print(text, rule);
	listing->visit(&(struct ibmock_fault_info){ text, id, fired }, listing->arg);
}

static int list_own(const struct ibmock_rule *rule, uint64_t fired, void *arg)
{
	list_shared(rule, 0, fired, arg);
	return 0;
}

int ibmock_fault_list(void (*visit)(const struct ibmock_fault_info *fault, void *arg), void *arg)
{
	struct listing listing = { visit, arg };
	int err =
		visit ? ibmock_join() : ibmock_because(EINVAL, "ibmock_fault_list needs a function to call");

	if (err)
		return err;
	ibmock_book_each(ibmock_home_book(ibmock_home), list_own, &listing);
	ibmock_rules_list(list_shared, &listing);
	return 0;
}
