#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# --check finds each mistake, and passes the same program without it.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/trace/lib.sh
. "$TEST_SOURCE/tests/trace/lib.sh"

# finds SCENE REGEX
finds() {
	exits 0 ibmock run --check -- scenes "$1" 0
	says 'check: no misuse found'
	exits 1 ibmock run --check -- scenes "$1" 1
	says "^ibmock: check: 0 \(scenes, pid [0-9]+\): (QP [0-9]+: )?$2"
}

is_off_by_default() {
	exits 0 ibmock run --html run.html -- scenes changed_buffer 1
	never_says 'check:'
}

keeps_the_status() {
	exits 7 ibmock run --check -- sh -c 'scenes leak 1; exit 7'
	says leaked
	exits 137 ibmock run --check -- scenes killed 1
	says 'no misuse found'
}

passes_under_faults() {
	exits 0 ibmock run --check --drop 5% --reorder 30% -- scenes ping_pong 300
	says 'no misuse found'
}

goes_on_the_page() {
	IBMOCK_NAME=$quoted_name exits 1 ibmock run --check --html run.html -- scenes changed_buffer 1
	grep -F "check: $quoted_name (scenes" output
	says 'misuse: QP 16: the buffer of send 0x51' run.html
}

fails_a_hunt() {
	exits 2 ibmock hunt --check -- scenes leak 1
	says 'without any fault, the command exited with status 1'
	says leaked
}

# A process that cannot keep a log has not been checked.
is_incomplete_without_a_log() {
	# shellcheck disable=SC2016
	exits 1 ibmock run --check -- sh -c 'scenes sends 1 && : >"$IBMOCK_JOB/events.cut"'
	says 'left out: 1 log'
	says 'check: incomplete'
}

while read -r scene finding; do
	check "${scene//_/ }" finds "$scene" "$finding"
done <<'END'
changed_buffer the buffer of send 0x51 .* was changed before its completion
changed_unsignaled the buffer of write 0x52 .* was changed
changed_before_reply the buffer of send 0x53 .* was changed
received_over the buffer of send 0x58 .* was changed
deregistered_send ibv_dereg_mr took away the region with lkey 0x[0-9a-f]+ while read 0x54 refers to it
deregistered_receive ibv_dereg_mr took away .* while receive 0x55 refers to it
unmapped_send the buffer of write 0x56 .* was unmapped
unmapped_receive the buffer of receive 0x57 .* was unmapped
small_cq its send CQ is too small: its size is 63, and that of the queue 64
small_shared_cq its receive CQ is too small: its size is 8, and 9 completions
leak leaked 1 PD, 1 MR, 2 CQs, 1 QP$
leak_at_close leaked 1 PD$
END
check "nothing is checked unless asked" is_off_by_default
check "a failing command keeps its status, and a killed one leaks nothing" keeps_the_status
check "no report under loss and reordering" passes_under_faults
check "findings go on the page" goes_on_the_page
check "a finding fails a try of hunt" fails_a_hunt
check "a missing log fails the check" is_incomplete_without_a_log
finish
