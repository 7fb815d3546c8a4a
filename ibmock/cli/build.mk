if HAVE_CLI
bin_PROGRAMS += bin/ibmock
bin_ibmock_CPPFLAGS = $(AM_CPPFLAGS) $(JSON_CFLAGS) $(XML_CFLAGS)
bin_ibmock_LDADD = ibmock/libcore.a ibmock/liblaunch.a $(JSON_LIBS) $(XML_LIBS)
bin_ibmock_SOURCES = ibmock/cli/main.c ibmock/cli/commands.def ibmock/cli/cli.c ibmock/cli/cli.h
bin_ibmock_SOURCES += ibmock/cli/options.c ibmock/cli/options.def ibmock/cli/options.h ibmock/cli/help.c
bin_ibmock_SOURCES += ibmock/cli/child.c ibmock/cli/child.h ibmock/cli/control.c
bin_ibmock_SOURCES += ibmock/cli/job.c ibmock/cli/job.h ibmock/cli/record.c ibmock/cli/record.h
bin_ibmock_SOURCES += ibmock/cli/run.c ibmock/cli/summary.c ibmock/cli/summary.h ibmock/cli/tally.c
bin_ibmock_SOURCES += ibmock/cli/hunt.c ibmock/cli/junit.c ibmock/cli/junit.h ibmock/cli/progress.c
bin_ibmock_SOURCES += ibmock/cli/progress.h ibmock/cli/shrink.c ibmock/cli/shrink.h ibmock/cli/trial.c
bin_ibmock_SOURCES += ibmock/cli/trial.h ibmock/cli/warden.c
bin_ibmock_SOURCES += ibmock/cli/markup.c ibmock/cli/markup.h ibmock/cli/printable.c ibmock/cli/printable.h
bin_ibmock_SOURCES += ibmock/cli/tracing.c ibmock/cli/tracing.h ibmock/cli/history.c ibmock/cli/history.h
bin_ibmock_SOURCES += ibmock/cli/wire.c ibmock/cli/wire.h ibmock/cli/pcapng.c ibmock/cli/pcapng.h
bin_ibmock_SOURCES += ibmock/cli/page.c ibmock/cli/page.h ibmock/cli/chart.c ibmock/cli/ladder.c
bin_ibmock_SOURCES += ibmock/cli/drawings.h ibmock/cli/status.c ibmock/cli/survey.c ibmock/cli/survey.h
bin_ibmock_SOURCES += ibmock/cli/table.c ibmock/cli/table.h ibmock/cli/excerpt.c ibmock/cli/excerpt.h
endif
