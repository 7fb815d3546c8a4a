#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# rdma-core's own test suite.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/clients/lib.sh
. "$TEST_SOURCE/tests/clients/lib.sh"
needs /usr/bin/python3 ip

packaged=/usr/share/doc/rdma-core/tests
patience=400

suite() {
	IBMOCK_DEVICES=$1 client /usr/bin/python3 -B "$TEST_SOURCE/tests/clients/pyverbs_suite.py" "$packaged" \
		"$TEST_SOURCE/tests/clients/pyverbs-required.txt" "$1" --dev mock0 "${@:2}"
}

if [[ -e $packaged/run_tests.py ]]; then
	check "pyverbs on ib" suite ib
	check "pyverbs on roce" suite roce --gid 1
	check "pyverbs on efa" suite efa
else
	skip "pyverbs" "python3-pyverbs has installed no tests in $packaged"
fi
finish
