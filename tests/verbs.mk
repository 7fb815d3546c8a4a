# The adapter, as a program that links the real libibverbs sees it.
# A test adds $(VERBS_TEST_LIBS) to its LDADD, or $(MOCK_TEST_LIBS) if it calls ibmock.h.

VERBS_TEST_LIBS = tests/libverbs.a $(CMOCKA_LIBS) $(VERBS_LIBS)
MOCK_TEST_LIBS = tests/libverbs.a lib/libibmock.so $(CMOCKA_LIBS) $(VERBS_LIBS)

if HAVE_CMOCKA
check_LIBRARIES += tests/libverbs.a
tests_libverbs_a_SOURCES = tests/verbs/support/support.h tests/verbs/support/case.c \
	tests/verbs/support/endpoint.c tests/verbs/support/pattern.c tests/verbs/support/process.c \
	tests/verbs/support/system.c tests/verbs/support/work.c

check_PROGRAMS += tests/verbs/transfer
TESTS += tests/verbs/transfer
tests_verbs_transfer_LDADD = $(VERBS_TEST_LIBS)
endif
