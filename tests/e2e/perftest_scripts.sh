#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The scripts around perftest: the demo, the envelope and the fault matrix.
# shellcheck disable=SC2317
# shellcheck source=tests/lib.sh
source "$TEST_SOURCE/tests/lib.sh"

export PERFTEST=perftest
scripts=$TEST_SOURCE/scripts

demo_passes() {
	exits 0 "$scripts/demo"
	(($(grep -c 'passed (exit 0)' output) == 10 && $(grep -c 'wrong data (exit 1)' output) == 2))
}

envelope_runs() {
	exits 0 "$scripts/envelope" --brief
	(($(grep -c ' ran$' output) == 40))
}

envelope_checks_ranges() {
	printf '%s -t tag_lat -n 10 # usec 0 %s\n' wide 1000000000 narrow 0 >cases
	ENVELOPE_BATCH=cases exits 1 "$scripts/envelope" rc
	says 'wide .* ok$'
	says 'narrow .* OUT OF RANGE$'
}

matrix_passes() {
	# Hooking the memory calls can cost UCX half a second in each of these many runs.
	export UCX_MEM_EVENTS=n
	exits 0 "$scripts/fault-matrix" --junit report.xml "$@"
	says '^[1-9][0-9]* passed, 0 failed'
	[[ $(xmllint --xpath 'count(//testcase) = /testsuite/@tests and not(//failure)' report.xml) == true ]]
}

# With UD alone and hardly a packet getting through, the run fails; the program's name needs quoting.
matrix_reports_a_failure() {
	local directory="<a & 'b'>" command

	mkdir "$directory"
	ln -s "$(command -v perftest)" "$scripts/fault-matrix" "$directory"
	IBMOCK_DROP_RATE=100% PERFTEST=$directory/perftest exits 1 "$directory/fault-matrix" \
		--tests tag_lat --transports ud --faults loss --seeds 5 --timeout 1 --junit report.xml
	says '^tag_lat +ud +FAIL 1/1'
	says '^FAIL: tag_lat over ud, loss, seed 5: status 3, not 0: .*no progress'
	command=$(xmllint --xpath 'string(//failure)' report.xml | sed -n 1p)
	grep -Fx -- "  $command" output
	exits 3 sh -c "$command"
}

matrix_refuses_bad_lists() {
	exits 2 "$scripts/fault-matrix" --faults flood
	says 'no fault is named flood; there are .*loss'
	exits 2 "$scripts/fault-matrix" --tests tag
	exits 2 "$scripts/fault-matrix" --seeds x
	exits 2 "$scripts/fault-matrix" --junit missing/report.xml
}

matrix_of_nothing_fails() {
	exits 1 "$scripts/fault-matrix" --tests tag_lat --faults failover --seeds 1
	says '^0 passed'
}

for name in demo_passes envelope_runs envelope_checks_ranges matrix_reports_a_failure matrix_refuses_bad_lists \
	matrix_of_nothing_fails; do
	check "${name//_/ }" "$name"
done
if [[ ${TEST_LONG:-} == 1 ]]; then
	check 'the whole matrix passes' matrix_passes
else
	check 'every test survives lane failure and notices corruption' matrix_passes --faults lanes,corrupt --seeds 1
	check 'three lanes' matrix_passes --faults three-lanes --transports rc --tests ucp_put_lat --seeds 1 --timeout 5
fi
finish
