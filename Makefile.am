# The build tree has bin/ and lib/ side by side, as an installation does, so programs find the
# library in the same way in both.

AM_CPPFLAGS = -I$(top_srcdir) -I$(top_srcdir)/ibmock $(VERBS_CFLAGS) $(NL_CFLAGS) \
	-include config.h -DIBMOCK_LIBDIR='"$(libdir)"'
AM_CFLAGS = -std=gnu11 -pthread -fPIC -fvisibility=hidden -Wall -Wextra -Wstrict-prototypes \
	-Wmissing-prototypes -Wshadow $(WERROR) $(SANITIZE)
AM_LDFLAGS = -pthread $(SANITIZE)

bin_PROGRAMS =
noinst_PROGRAMS =
noinst_LIBRARIES =
check_PROGRAMS =
check_LIBRARIES =
man_MANS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = README.md CHANGELOG.md LICENSE docs scripts tests/lib.sh tests/stall.c .clang-format .clang-tidy

include ibmock/build.mk
include perf/build.mk
include gallery/build.mk
include docs/build.mk

AM_TESTS_ENVIRONMENT = export TEST_BUILD='$(abs_top_builddir)' TEST_SOURCE='$(abs_top_srcdir)' \
	TEST_SANITIZERS='$(SANITIZERS)' CC='$(CC)';
LOG_COMPILER = $(top_srcdir)/scripts/run-test

include tests/verbs.mk
include tests/survival.mk
include tests/fault.mk
include tests/trace.mk
include tests/cm.mk
include tests/clients.mk
include tests/perf.mk
include tests/install.mk
include tests/bench.mk

# What runs under the sanitizers: all that needs no uninstrumented client.
SANITIZED_TESTS = $(filter tests/unit/% tests/verbs/% $(TRACE_OWN) %/command.sh %/hunt.sh,$(TESTS))
THREADED_TESTS = $(filter tests/verbs/%,$(TESTS))

print-list:
	@echo $($(LIST))

print-lint-flags:
	@echo -I. $(DEFS) $(AM_CPPFLAGS) $(UCX_CFLAGS) $(JSON_CFLAGS) $(XML_CFLAGS) $(CMOCKA_CFLAGS) \
		$$($(PKG_CONFIG) --silence-errors --cflags ompi-c) -std=gnu11 -UIBMOCK_LIBDIR '-DIBMOCK_LIBDIR=""'

distclean-local:
	rm -rf ucx-include
