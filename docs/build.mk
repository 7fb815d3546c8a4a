man_MANS += docs/man/perftest.1
