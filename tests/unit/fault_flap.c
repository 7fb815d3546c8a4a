/* SPDX-License-Identifier: BSD-3-Clause */
/* Flapping ports, when a process that takes part stalls or dies half-way through a step. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <cmocka.h>

#include "fabric/device.h"
#include "fabric/rules.h"
#include "fault/schedule.h"

static struct ibmock_entry *only_rule(const char *text)
{
	uint64_t id;

	assert_int_equal(ibmock_rules_reset(), 0);
	assert_int_equal(ibmock_rules_add(text, &id, NULL), 0);
	return &ibmock_rules_next(&(unsigned int){ 0 })->entry;
}

static void another_process_finishes_the_step(UNUSED void **state)
{
	static const struct {
		const char *rule;
		uint32_t changes;
	} rows[] = {
		{ "port-down dev=mock0 at=1h", 1 },
		{ "port-down dev=mock0 at=1h for=1ms", 2 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct ibmock_entry *entry = only_rule(rows[i].rule);
		uint32_t before = ibmock_port_changes(NULL, 0);

		/* The first step was taken long ago, and the port left as it was. */
		assert_true(ibmock_schedule_advance(entry, 0, 1));
		ibmock_flaps_catch_up();
		assert_int_equal(ibmock_port_changes(NULL, 0) - before, rows[i].changes);
		assert_int_equal(ibmock_port_changes(NULL, 1), 0);
	}
}

static void a_finished_step_leaves_the_port_to_the_user(UNUSED void **state)
{
	only_rule("port-down dev=mock0");
	assert_false(ibmock_port_active(NULL, 0));
	assert_int_equal(ibmock_rules_switch_port("mock0", false), 0);
	ibmock_flaps_catch_up();
	assert_true(ibmock_port_active(NULL, 0));
}

static void a_latecomer_does_not_repeat_the_flap(UNUSED void **state)
{
	uint32_t before;

	assert_int_equal(ibmock_rules_reset(), 0);
	before = ibmock_port_changes(NULL, 0);
	ibmock_port_set(NULL, 0, true);
	ibmock_port_set(NULL, 0, false);
	assert_false(ibmock_port_set_since(NULL, 0, true, before));
	assert_int_equal(ibmock_port_changes(NULL, 0) - before, 2);
}

static int attach(UNUSED void **state)
{
	ibmock_config_load();
	return ibmock_fabric_attach(IBMOCK_AS_OBSERVER);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(another_process_finishes_the_step),
		cmocka_unit_test(a_finished_step_leaves_the_port_to_the_user),
		cmocka_unit_test(a_latecomer_does_not_repeat_the_flap),
	};

	return cmocka_run_group_tests(tests, attach, NULL);
}
