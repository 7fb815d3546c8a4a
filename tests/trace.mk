# What ibmock shows: explained errors, counters, status, captures, pages and --check.

# These run only this project's programs on the mock, so they work under the sanitizers.
TRACE_OWN = tests/e2e/trace_capture.sh tests/e2e/trace_check.sh tests/e2e/trace_page.sh tests/e2e/trace_status.sh
TRACE_E2E = $(TRACE_OWN) tests/e2e/trace_clients.sh
EXTRA_DIST += $(TRACE_E2E) tests/trace/inspect.js tests/trace/lib.sh tests/fuzz/events.c

if HAVE_CLI
if HAVE_CMOCKA
check_PROGRAMS += tests/trace/scenes
tests_trace_scenes_SOURCES = tests/trace/scenes.c tests/trace/scenes.h tests/trace/mistakes.c
tests_trace_scenes_LDADD = $(MOCK_TEST_LIBS)
TESTS += $(TRACE_E2E)
endif
endif
