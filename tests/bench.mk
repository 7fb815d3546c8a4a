# The timing programs of scripts/bench.

TIMERS = tests/bench/baseline tests/bench/loop
check_PROGRAMS += $(TIMERS)
tests_bench_baseline_SOURCES = tests/bench/baseline.c tests/bench/bench.h
tests_bench_loop_SOURCES = tests/bench/loop.c tests/bench/bench.h
tests_bench_loop_LDADD = $(VERBS_LIBS)
