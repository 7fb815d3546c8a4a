# The library under abuse: signals, forks, damaged surroundings and confinement.

if HAVE_CMOCKA
SURVIVAL_TESTS = tests/verbs/survival_lifecycle tests/verbs/survival_rules tests/verbs/survival_scale \
	tests/verbs/survival_signals tests/verbs/survival_system
check_PROGRAMS += $(SURVIVAL_TESTS)
TESTS += $(SURVIVAL_TESTS)
tests_verbs_survival_lifecycle_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_survival_rules_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_survival_scale_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_survival_signals_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_survival_system_LDADD = $(VERBS_TEST_LIBS)
endif
