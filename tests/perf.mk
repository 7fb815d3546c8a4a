# perftest, and UCP on the mock. `make check TESTS='$(PERF_TESTS)'` runs only these, as in a
# second tree that is configured against another UCX.

PERF_TESTS =
PERF_E2E = tests/e2e/perftest_faults.sh tests/e2e/perftest_options.sh tests/e2e/perftest_scripts.sh \
	tests/e2e/perftest_usage.sh
EXTRA_DIST += $(PERF_E2E) tests/e2e/tag_match.sh tests/fuzz/batch.c

if HAVE_UCX
PERF_TESTS += $(PERF_E2E)

if HAVE_CMOCKA
check_PROGRAMS += tests/unit/perf_validator tests/ucp/tag_match
PERF_TESTS += tests/unit/perf_validator tests/e2e/tag_match.sh

tests_unit_perf_validator_CPPFLAGS = $(PERF_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_unit_perf_validator_LDADD = $(PERF_LIBS) $(CMOCKA_LIBS)

tests_ucp_tag_match_SOURCES = tests/ucp/tag_match.c tests/ucp/rig.c tests/ucp/rig.h
tests_ucp_tag_match_CPPFLAGS = $(PERF_CPPFLAGS) $(CMOCKA_CFLAGS)
tests_ucp_tag_match_LDADD = $(PERF_LIBS) $(CMOCKA_LIBS)
endif
endif

TESTS += $(PERF_TESTS)
