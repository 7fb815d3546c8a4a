#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The tag-matching suite of tests/ucp, over each transport and under each kind of fault.
# shellcheck disable=SC2317
# shellcheck source=tests/lib.sh
source "$TEST_SOURCE/tests/lib.sh"

suite() {
	UCX_TLS=$1 IBMOCK_FAULTS=$2 exits 0 mocked "$TEST_BUILD/tests/ucp/tag_match"
	says 'PASSED +\] 47 test'
}

for transport in rc ud; do
	check "$transport without faults" suite $transport ''
	check "$transport with loss" suite $transport 'drop rate=1%'
	check "$transport with reordering" suite $transport 'reorder rate=20%'
done
finish
