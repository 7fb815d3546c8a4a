# Fault rules and the ibmock command. `make check TESTS='$(FAULT_TESTS)'` runs only these.

FAULT_TESTS =
FAULT_E2E =
EXTRA_DIST += $(FAULT_E2E) tests/fuzz/record.c tests/fuzz/rule.c

if HAVE_CMOCKA
FAULT_C_TESTS = tests/unit/fault_decide tests/unit/fault_grammar
check_PROGRAMS += $(FAULT_C_TESTS)
FAULT_TESTS += $(FAULT_C_TESTS)
tests_unit_fault_decide_LDADD = ibmock/libcore.a $(CMOCKA_LIBS)
tests_unit_fault_grammar_LDADD = ibmock/libcore.a $(CMOCKA_LIBS)
endif

if HAVE_CLI
FAULT_TESTS += $(FAULT_E2E)
endif

TESTS += $(FAULT_TESTS)
