# The adapter, as a program that links the real libibverbs sees it.
# A test adds $(VERBS_TEST_LIBS) to its LDADD, or $(MOCK_TEST_LIBS) if it calls ibmock.h.

VERBS_TEST_LIBS = tests/libverbs.a $(CMOCKA_LIBS) $(VERBS_LIBS)
MOCK_TEST_LIBS = tests/libverbs.a lib/libibmock.so $(CMOCKA_LIBS) $(VERBS_LIBS)

if HAVE_CMOCKA
check_LIBRARIES += tests/libverbs.a
tests_libverbs_a_SOURCES = tests/verbs/support/support.h tests/verbs/support/case.c \
	tests/verbs/support/endpoint.c tests/verbs/support/pattern.c tests/verbs/support/process.c \
	tests/verbs/support/system.c tests/verbs/support/work.c

ADAPTER_TESTS = tests/verbs/concurrency tests/verbs/datagram tests/verbs/device \
	tests/verbs/environment tests/verbs/errors tests/verbs/events tests/verbs/extended \
	tests/verbs/memory tests/verbs/model tests/verbs/ordering tests/verbs/queues tests/verbs/reliability \
	tests/verbs/states tests/verbs/transfer tests/verbs/warm
check_PROGRAMS += $(ADAPTER_TESTS)
TESTS += $(ADAPTER_TESTS)
tests_verbs_concurrency_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_datagram_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_device_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_environment_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_errors_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_events_LDADD = $(MOCK_TEST_LIBS)
tests_verbs_extended_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_memory_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_model_LDADD = $(MOCK_TEST_LIBS)
tests_verbs_ordering_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_queues_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_reliability_LDADD = $(MOCK_TEST_LIBS)
tests_verbs_states_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_transfer_LDADD = $(VERBS_TEST_LIBS)
tests_verbs_warm_LDADD = $(MOCK_TEST_LIBS)
endif

TESTS += tests/e2e/exports.sh
EXTRA_DIST += tests/e2e/exports.sh
