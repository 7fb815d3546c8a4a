# Fault rules and the ibmock command. `make check TESTS='$(FAULT_TESTS)'` runs only these.

FAULT_TESTS =
FAULT_E2E = tests/e2e/command.sh tests/e2e/fault_docs.sh tests/e2e/gallery.sh tests/e2e/hunt.sh
EXTRA_DIST += $(FAULT_E2E) tests/fuzz/record.c tests/fuzz/rule.c tests/fuzz/rules.seeds tests/verbs/fault_support.h

if HAVE_CMOCKA
FAULT_C_TESTS = tests/unit/fault_decide tests/unit/fault_flap tests/unit/fault_grammar \
	tests/verbs/fault_control tests/verbs/fault_error tests/verbs/fault_traffic
check_PROGRAMS += $(FAULT_C_TESTS)
FAULT_TESTS += $(FAULT_C_TESTS)
tests_unit_fault_decide_LDADD = ibmock/libcore.a $(CMOCKA_LIBS)
tests_unit_fault_flap_LDADD = ibmock/libcore.a $(CMOCKA_LIBS)
tests_unit_fault_grammar_LDADD = ibmock/libcore.a $(CMOCKA_LIBS)
tests_verbs_fault_control_LDADD = $(MOCK_TEST_LIBS)
tests_verbs_fault_error_LDADD = $(MOCK_TEST_LIBS)
tests_verbs_fault_traffic_LDADD = $(MOCK_TEST_LIBS)
endif

if HAVE_CLI
FAULT_TESTS += $(FAULT_E2E)
endif

TESTS += $(FAULT_TESTS)
