if HAVE_UCX
# Everything but main(); the unit tests link it too.
noinst_LIBRARIES += perf/libperf.a
perf_libperf_a_CPPFLAGS = $(PERF_CPPFLAGS)
perf_libperf_a_SOURCES = \
	perf/batch.c perf/batch.h perf/buffer.c perf/buffer.h perf/case.c perf/case.h \
	perf/catalog.c perf/catalog.h perf/common.c perf/common.h perf/control.c perf/control.h \
	perf/damage.c perf/drive.c perf/drive.h perf/flow.c perf/flow.h perf/help.c \
	perf/json.c perf/json.h perf/lanes.c perf/lanes.h perf/ledger.c perf/ledger.h \
	perf/link.c perf/link.h perf/meet.c perf/meet.h perf/meter.c perf/meter.h \
	perf/mock.c perf/mock.h perf/model.c perf/model.h perf/op_am.c perf/op_remote.c \
	perf/op_remote.h perf/op_stream.c perf/op_tag.c perf/options.c perf/options.h perf/payload.c \
	perf/payload.h perf/plan.c perf/plan.h perf/quirks.c perf/quirks.h \
	perf/report.c perf/report.h perf/reproduce.c \
	perf/reproduce.h perf/rings.c perf/rings.h perf/session.c perf/session.h perf/summary.c \
	perf/summary.h perf/talk.c perf/talk.h perf/values.c perf/values.h perf/verify.c \
	perf/verify.h

PERF_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CFLAGS) $(JSON_CFLAGS)
PERF_LIBS = perf/libperf.a ibmock/liblaunch.a $(UCX_LIBS) $(JSON_LIBS) -ldl

bin_PROGRAMS += bin/perftest
bin_perftest_SOURCES = perf/main.c
bin_perftest_CPPFLAGS = $(PERF_CPPFLAGS)
bin_perftest_LDADD = $(PERF_LIBS)

dist_pkgdata_DATA = perf/envelope.batch
endif
