# An installation as its user meets it, and the manual's commands. scripts/check-install has the slow checks.

examplesdir = $(docdir)/examples
dist_examples_DATA = examples/github-actions.yml examples/lane_failure.c

TESTS += tests/e2e/install.sh
EXTRA_DIST += tests/e2e/install.sh
