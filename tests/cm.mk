# The connection manager under the real librdmacm, and devices that follow a network interface.

if HAVE_CMOCKA
check_LIBRARIES += tests/libcm.a
tests_libcm_a_SOURCES = tests/verbs/support/cm.c tests/verbs/support/cm.h

CM_TESTS = tests/verbs/cm_channel tests/verbs/cm_connect tests/verbs/cm_faults tests/verbs/cm_networks
check_PROGRAMS += $(CM_TESTS)
TESTS += $(CM_TESTS)
tests_verbs_cm_channel_LDADD = tests/libcm.a $(VERBS_TEST_LIBS) $(RDMACM_LIBS)
tests_verbs_cm_connect_LDADD = tests/libcm.a $(VERBS_TEST_LIBS) $(RDMACM_LIBS)
tests_verbs_cm_faults_LDADD = tests/libcm.a $(MOCK_TEST_LIBS) $(RDMACM_LIBS)
tests_verbs_cm_networks_LDADD = tests/libcm.a $(MOCK_TEST_LIBS) $(RDMACM_LIBS)
endif

if HAVE_UCX
check_PROGRAMS += tests/ucp/sockaddr
tests_ucp_sockaddr_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CFLAGS)
tests_ucp_sockaddr_LDADD = $(UCX_LIBS)
endif

TESTS += tests/e2e/cm_tools.sh
EXTRA_DIST += tests/e2e/cm_tools.sh
