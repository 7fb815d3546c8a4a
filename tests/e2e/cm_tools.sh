#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Programs that connect through librdmacm: the system's, and those under TEST_UCX_PREFIX.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/clients/lib.sh
. "$TEST_SOURCE/tests/clients/lib.sh"
needs rping ucmatose rdma_server rdma_client mckey udaddy ib_write_bw ibmock jq

# pair SERVER... -- CLIENT...: starts the client once the server listens or has joined its group.
# What they print is in ./server and ./client.
pair() {
	local command=() server status=0
	while [[ $1 != -- ]]; do
		command+=("$1")
		shift
	done
	rm -f server.log
	IBMOCK_LOG=info IBMOCK_LOG_FILE=server.log timeout --kill-after=5 "$patience" \
		env "LD_PRELOAD=$TEST_PRELOAD" "${command[@]}" >server 2>&1 &
	server=$!
	await grep -Eq 'listening at|joining the group' server.log && client "${@:2}" >./client 2>&1 || status=$?
	((status == 0)) || kill "$server" 2>/dev/null || true
	wait "$server" || status=$((status ? status : $?))
	tail -n 30 server.log server client
	return "$status"
}

pinged_well() {
	never_says 'mismatch|cq completion failed|rping client failed' client
	at_least $((100 * 2 * 8000)) rx_bytes
}

# rping's last steps race with its event thread, which then fails or hangs.
rping_raced() {
	pinged_well
	says '^destroy cm_id' client
	grep -q 'rdma_get_cm_event: Bad file' client server || { (($1 == 124)) && says '^destroy cm_id' server; }
}

# -V checks the data.
run_rping() {
	local rping=(stdbuf -oL rping -d -C 100 -S 8000 -V)
	despite rping_raced pair "${rping[@]}" -s -a "$1" -- "${rping[@]}" -c -a "$2" "${@:3}"
	pinged_well
}

run_ucmatose() {
	pair ucmatose -c 8 -C 20 -S 8000 -m -- ucmatose -s 127.0.1.2 -c 8 -C 20 -S 8000 -m
	says 'return status 0' server
	at_least $((8 * 20 * 2 * 8000)) rx_bytes
}

# The two send 16 bytes each, so faults need many runs, each with a seed of its own.
run_rdma_server() {
	local seed
	for ((seed = 1; seed == 1 || (${#IBMOCK_DROP_RATE} > 0 && $(counted faults) == 0); seed++)); do
		IBMOCK_SEED=$seed pair rdma_server -- rdma_client
		says 'end 0' server
		says 'end 0' client
	done
	at_least 32 rx_bytes
}

run_udaddy() {
	pair udaddy -c 2 -C 20 -- udaddy -s 127.0.0.1 -c 2 -C 20
	says 'return status 0' client
	at_least $((2 * 20 * 2 * 100)) rx_bytes
}

run_mckey() {
	pair mckey -m 239.1.1.1 -b 127.0.1.2 -C 20 -- mckey -m 239.1.1.1 -b 127.0.1.1 -C 20 -s
	says 'return status 0' server
	at_least $((20 * 100)) rx_bytes
}

# After one connection, its client may ask for the second before its server listens again.
write_bw_raced() {
	says 'RDMA_CM_EVENT_REJECTED; error: 8' client
	at_least 1 rx_bytes
}

run_write_bw() {
	despite write_bw_raced pair ib_write_bw -R -F -n 200 -- ib_write_bw -R -F -n 200 127.0.0.1
	says '^ 65536 +200 ' client
	at_least $((200 * 65536)) rx_bytes
}

run_ucp() {
	export UCX_TLS=rc_verbs,ud_verbs UCX_SOCKADDR_TLS_PRIORITY=rdmacm
	pair "$TEST_BUILD/tests/ucp/sockaddr" server 0.0.0.0 7471 -- \
		"$TEST_BUILD/tests/ucp/sockaddr" client 127.0.1.2 7471
	says "UCX $1.* intact" client
	never_says 'UCX +(ERROR|WARN)' client
	never_says 'UCX +(ERROR|WARN)' server
	at_least $((12 << 20)) rx_bytes
}

newer() {
	export PATH=$TEST_UCX_PREFIX/bin:$PATH
	"$@"
}

# with_libraries COMMAND...: gives a program of this system the newer librdmacm and UCX.
with_libraries() {
	local name
	mkdir lib
	for name in librdmacm libibverbs libmlx5 libefa libnl-3 libnl-route-3 libuc{p,t,s,m}; do
		ln -s "$TEST_UCX_PREFIX/lib/$name".so.* lib
	done
	ln -s "$TEST_UCX_PREFIX/lib/ucx" lib
	export LD_LIBRARY_PATH=$PWD/lib
	"$@"
}

# suite LABEL WRAPPER FIRST_DEVICES SECOND_DEVICES
suite() {
	check_both "$1 rping on $3" "$2" on "$3" run_rping 0.0.0.0 127.0.0.1
	check_both "$1 rping over IPv6 on $4" "$2" on "$4" run_rping :: ::1
	check "$1 rping with its own QP, across devices" "$2" on "$3" run_rping 127.0.1.2 127.0.1.2 -I 127.0.1.1 -q
	check_both "$1 ucmatose on $4" "$2" on "$4" run_ucmatose
	check_both "$1 rdma_server and rdma_client on $3" "$2" on "$3" run_rdma_server
	check "$1 udaddy on $4" "$2" on "$4" run_udaddy
	check "$1 mckey on $3" "$2" on "$3" run_mckey
}

as_is() {
	"$@"
}

export IBMOCK_DROP_RATE=
suite "the system's" as_is ib,ib roce,roce
check_both "ib_write_bw -R on ib" on ib run_write_bw
check_both "ib_write_bw -R on roce" on roce run_write_bw
if [[ -x $TEST_BUILD/tests/ucp/sockaddr ]]; then
	check_both "a UCP endpoint from a socket address on ib" on ib,ib run_ucp ''
	check_both "a UCP endpoint from a socket address on roce" on roce,roce run_ucp ''
else
	skip "a UCP endpoint from a socket address" "built without UCX"
fi

if [[ ! -x ${TEST_UCX_PREFIX:-}/bin/ucx_info || -z ${TEST_UCX_PREFIX:-} ]]; then
	skip "the newer librdmacm and UCX" "TEST_UCX_PREFIX is not set"
	finish
fi
suite "the newer" newer roce,roce ib,ib
check_both "ib_write_bw -R with the newer librdmacm" with_libraries on ib run_write_bw
for program in connect channel faults networks; do
	[[ ! -x $TEST_BUILD/tests/verbs/cm_$program ]] ||
		check "cm_$program with the newer librdmacm" with_libraries client env IBMOCK_DIR="$TEST_TMP/$program" "$TEST_BUILD/tests/verbs/cm_$program"
done
if [[ -x $TEST_BUILD/tests/ucp/sockaddr ]]; then
	version=$("$TEST_UCX_PREFIX/bin/ucx_info" -v | grep -Eom1 '[0-9]+\.[0-9]+')
	check_both "a UCP endpoint of UCX $version on ib" with_libraries on ib,ib run_ucp "$version"
	check_both "a UCP endpoint of UCX $version on roce" with_libraries on roce,roce run_ucp "$version"
fi
finish
