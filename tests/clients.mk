# Other people's programs, unmodified, on an installed copy of the library.

CLIENT_TESTS = tests/e2e/clients_libfabric.sh tests/e2e/clients_loading.sh tests/e2e/clients_mpi.sh \
	tests/e2e/clients_perftest.sh tests/e2e/clients_pyverbs.sh tests/e2e/clients_sysfs.sh \
	tests/e2e/clients_tools.sh tests/e2e/clients_ucx.sh
TESTS += $(CLIENT_TESTS)
EXTRA_DIST += $(CLIENT_TESTS) tests/clients/lib.sh tests/clients/collectives.c tests/clients/lookup.c \
	tests/clients/plugin.c tests/clients/pyverbs_suite.py tests/clients/pyverbs-required.txt

if HAVE_CMOCKA
check_PROGRAMS += tests/verbs/efa
TESTS += tests/verbs/efa
tests_verbs_efa_LDADD = $(VERBS_TEST_LIBS) -lefa
endif
