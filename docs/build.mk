man_MANS += docs/man/perftest.1

# These take their lists from the .def files.
FILLED = docs/man/ibmock.1 docs/man/ibmock.7 docs/ibmock
FILL_INPUTS = docs/lists.in docs/fill.awk ibmock/base/options.def ibmock/cli/commands.def \
	ibmock/cli/options.def ibmock/fault/actions.def ibmock/fault/calls.def ibmock/fault/events.def \
	ibmock/fault/keys.def ibmock/fault/statuses.def ibmock/trace/counters.def
FILL = $(MKDIR_P) $(@D) && $(CC) -E -P -x c -I$(top_srcdir)/ibmock $(top_srcdir)/docs/lists.in | \
	$(AWK) -f $(top_srcdir)/docs/fill.awk -
CLEANFILES += $(FILLED)

docs/man/ibmock.1: docs/man/ibmock.1.in $(FILL_INPUTS)
	$(AM_V_GEN)$(FILL) $(top_srcdir)/docs/man/ibmock.1.in >$@.new && mv $@.new $@
docs/man/ibmock.7: docs/man/ibmock.7.in $(FILL_INPUTS)
	$(AM_V_GEN)$(FILL) $(top_srcdir)/docs/man/ibmock.7.in >$@.new && mv $@.new $@
docs/ibmock: docs/ibmock.bash.in $(FILL_INPUTS)
	$(AM_V_GEN)$(FILL) $(top_srcdir)/docs/ibmock.bash.in >$@.new && mv $@.new $@

man_MANS += docs/man/ibmock.7
if HAVE_CLI
man_MANS += docs/man/ibmock.1
completiondir = $(datadir)/bash-completion/completions
completion_DATA = docs/ibmock
endif
