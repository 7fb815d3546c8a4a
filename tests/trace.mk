# What ibmock shows: explained errors, counters, status, captures, pages and --check.

TRACE_E2E =
EXTRA_DIST += $(TRACE_E2E)

if HAVE_CLI
if HAVE_CMOCKA
check_PROGRAMS += tests/trace/scenes
tests_trace_scenes_LDADD = $(MOCK_TEST_LIBS)
TESTS += $(TRACE_E2E)
endif
endif
