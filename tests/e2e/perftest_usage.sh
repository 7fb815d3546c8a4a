#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# perftest's command line, batch files, output formats, and its roles as client and server.
# shellcheck disable=SC2317
# shellcheck source=tests/lib.sh
source "$TEST_SOURCE/tests/lib.sh"

# refused MESSAGE OPTION...
refused() {
	exits 2 perftest "${@:2}"
	says "^perftest: .*$1"
}

bad_options_name_their_cause() {
	refused 'no test is named' -l
	refused 'no such test' -l -t tag
	refused 'unknown option -Z' -l -t tag_lat -Z
	refused '-n needs a value' -l -t tag_lat -n
	refused '-n -1: expected a whole number' -l -t tag_lat -n -1
	refused '-s 1T: expected a whole number' -l -t tag_lat -s 1T
	refused 'may span 64 GiB' -l -t tag_lat -s 64G:2
	refused 'does not fit the stride' -l -t tag_lat -D iov -s 16,64 -i 32
	refused '4 or 8 contiguous bytes' -l -t ucp_fadd -s 16
	refused 'expected peer.failover.none' -l -t tag_lat -eretry
	refused 'only one of -l' -l --pair -t tag_lat
	refused 'only one of -v and --json' -l -t tag_lat -v --json
	refused 'needs the mock' -l -t tag_lat --no-mock --require-faults
}

what_is_lacking_is_refused_by_name() {
	refused 'UCT tests are not supported' -l -t am_lat
	refused '-x rc_verbs: not supported .*UCX_TLS' -l -t tag_lat -x rc_verbs
	refused '-m cuda: GPU' -l -t tag_lat -m cuda
	refused 'layouts of UCT tests' -l -t tag_lat -D zcopy
}

bad_environment_is_status_2() {
	IBMOCK_DROP_RATE=lots exits 2 perftest --pair -t tag_lat -n 1
	says IBMOCK_DROP_RATE
}

bad_batch_files_name_their_line() {
	refused 'missing: No such file' -l -b missing
	printf 'good -t tag_lat\nbad -t tag_lat -p 1\n' >tests
	refused 'tests: .*2.*belongs on the command line' -l -b tests
}

batch_files_multiply() {
	printf '# tests\r\n\r\nping\t-t TAG_LAT -V\r\nget -t ucp_get -V' >tests
	printf 'small -s 8\nlarge -s 1k # a comment\n' >sizes
	perftest --pair -b tests -b sizes -n 10 -w 0 --json >result
	jq -e '[.results[].name] == ["ping/small", "ping/large", "get/small", "get/large"]
		and .summary.validated_bytes == 3 * 10 * (8 + 1024)' result
}

sweep_ends_at_its_last_size() {
	perftest -l -t tag_bw --sweep 0:100:4 -n 10 --json >result
	jq -e '[.results[].size] == [0, 1, 4, 16, 64, 100] and all(.results[]; .iterations == 10)' result
}

timed_run_prints_progress() {
	perftest -l -t tag_lat --duration 1h >output &
	trap 'kill $!' EXIT
	await says '^\[thread 0\]( +[0-9.]+){8}$'
}

timed_run_ends() {
	perftest --pair -t tag_bw --duration 50ms --json >result
	jq -e '.results[0] | .iterations > 0 and .iterations * .latency_us > 10000' result
}

columns_are_those_of_ucx_perftest() {
	local format

	for format in -f -v; do
		perftest -l -t tag_lat -n 10 "$format" >ours
		UCX_TLS=self ucx_perftest -l -t tag_lat -n 10 "$format" >theirs
		diff <(grep -E 'iterations|usec' ours) <(grep -E 'iterations|usec' theirs)
	done
	says '^10(,[0-9.]+){7}$' ours
}

separators_and_percentile() {
	exits 0 perftest -l -t tag_bw -n 12345 -N -R 99
	says ' 99\.0%ile '
	says '^Final: +12,345 '
}

names_stay_text() {
	printf '%s -t tag_lat\n' '=a,"b"' >tests
	perftest -l -b tests -n 1 -v >output
	says $'^"\'=a,""b""",1,'
	perftest -l -b tests -n 1 --json | jq -e '.results[0].name == "=a,\"b\""'
}

# start_server OPTION...: sets server and port.
start_server() {
	perftest -p 0 "$@" >server.log 2>&1 &
	server=$!
	trap 'kill $server 2>/dev/null || true' EXIT
	await says 'on port [0-9]+' server.log
	port=$(grep -Eo '[0-9]+' server.log | tail -n 1)
}

# client_meets_server ADDRESS OPTION...
client_meets_server() {
	start_server "${@:2}"
	exits 0 perftest "$@" -p "$port" -t ucp_am_lat -s 100 -n 50 -w 0 -V
	says '^Validated: +10000 bytes'
	wait "$server"
	says '^Result: +passed' server.log
}

killed_server_is_status_3() {
	local client status=0

	start_server
	perftest 127.0.0.1 -p "$port" -t tag_lat -n 0 -e >output 2>&1 &
	client=$!
	await says Running server.log
	kill -KILL "$server"
	wait "$client" || status=$?
	((status == 3))
	says 'server: ended before the run was over'
}

stopped_server_is_status_3() {
	start_server
	trap 'kill -KILL $server' EXIT
	kill -STOP "$server"
	exits 3 perftest 127.0.0.1 -p "$port" -t tag_lat --timeout 10ms
	says 'the server said nothing'
}

only_verbs_transports_by_default() {
	perftest --pair -t tag_lat -n 1 --json >result
	jq -e '.summary.transports | length > 0 and all(test("^(rc|ud)_verbs/mock[01]:1$"))' result
}

no_mock_leaves_the_library_out() {
	IBMOCK_DIR=$PWD/fabrics UCX_TLS=tcp UCX_NET_DEVICES=lo \
		perftest --no-mock --pair -t tag_lat -V -n 10 -w 0 --json >result
	jq -e '.summary | .mock == false and .transports == ["tcp/lo"] and .validated_bytes == 160' result
	[[ ! -e fabrics ]]
}

manual_lists_every_option() {
	sed '1,/^\.\\" Start of/d; /^\.\\" End of/,$d' "$TEST_SOURCE/docs/man/perftest.1" |
		diff - <(perftest --man-lists)
}

for name in bad_options_name_their_cause what_is_lacking_is_refused_by_name bad_environment_is_status_2 \
	bad_batch_files_name_their_line batch_files_multiply sweep_ends_at_its_last_size \
	timed_run_prints_progress timed_run_ends separators_and_percentile names_stay_text \
	killed_server_is_status_3 stopped_server_is_status_3 only_verbs_transports_by_default \
	no_mock_leaves_the_library_out manual_lists_every_option; do
	check "${name//_/ }" "$name"
done
check 'client meets server' client_meets_server 127.0.0.1
if grep -qs '^0\{31\}1 ' /proc/net/if_inet6; then
	check 'client meets server over IPv6' client_meets_server ::1 -6
else
	skip 'client meets server over IPv6' 'the loopback interface has no IPv6 address'
fi
if command -v ucx_perftest >/dev/null; then
	check 'columns are those of ucx_perftest' columns_are_those_of_ucx_perftest
else
	skip 'columns are those of ucx_perftest' 'ucx_perftest is not installed'
fi
finish
