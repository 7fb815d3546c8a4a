#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Stock ucx_info and ucx_perftest, from the system and from TEST_UCX_PREFIX.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/clients/lib.sh
. "$TEST_SOURCE/tests/clients/lib.sh"
needs ucx_info ucx_perftest ibmock jq ss

# A lost datagram is otherwise sent again after 10 ms or more.
export UCX_UD_TIMER_TICK=1ms UCX_WARN_UNUSED_ENV_VARS=n
# UCX 1.22's strong fence reads with an invalid rkey on any adapter but mlx5.
export UCX_FENCE_MODE=weak
complaint='UCX +(ERROR|WARN|FATAL)|< failed'
iterations=200

# lists BIN TRANSPORT...
lists() {
	local transport
	exits 0 client "$1/ucx_info" -d
	never_says "$complaint|^ibmock"
	for transport in "${@:2}"; do
		grep -A1 "Transport: $transport\$" output >found
		says 'Device: mock0:1' found
	done
}

# batch BIN FLAG...: runs the tests on the input, one a line, in one pair of processes.
batch() {
	awk '{ print "test" NR, $0 }' >tests
	converse -p -p "$1/ucx_perftest" -b tests -n "$iterations" -w 10 -f "${@:2}"
	never_says "$complaint" server
	never_says "$complaint" client
	[[ $(grep -Ec "^ *test[0-9]+ +$iterations " client) == $(wc -l <tests) ]]
	at_least $((iterations * $(wc -l <tests))) rx_packets
}

# uct BIN TRANSPORT
uct() {
	{
		echo "-t am_lat -D short -s 8"
		echo "-t am_bw -D bcopy -s 1024"
		echo "-t am_bw -D zcopy -s 1024"
		[[ $2 == ud_verbs ]] || echo "-t get -D zcopy -s 65536"
		[[ $2 != rc_verbs ]] || printf '%s\n' "-t put_lat -D short" "-t put_bw -D zcopy -s 65536" "-t fadd" "-t cswap"
	} | batch "$1" -x "$2" -d mock0:1
}

# ucp BIN TRANSPORTS
ucp() {
	export UCX_TLS=$2
	batch "$1" <<-'END'
		-t tag_lat -s 8
		-t tag_bw -s 65536
		-t ucp_am_bw -s 4096
		-t stream_bw -s 1000
		-t ucp_put_bw -s 16384
		-t ucp_get -s 16384
		-t ucp_fadd -s 8
	END
}

# UCX does not poll again after arming, so with strict arming it can sleep through a message.
sleeps() {
	export UCX_TLS=rc_v
	batch "$1" -E sleep <<<"-t tag_lat"
}

one_process() {
	UCX_TLS=$2 exits 0 client "$1/ucx_perftest" -l -t tag_bw -n "$iterations" -w 10
	says "^Final: +$iterations "
	at_least "$iterations" rx_packets
}

# suite NAME BIN
suite() {
	local kind
	for kind in ib roce; do
		check "$1: ucx_info on $kind" on $kind lists "$2" rc_verbs ud_verbs
		check_both "$1: UCT rc_verbs on $kind" on $kind uct "$2" rc_verbs
		check_both "$1: UCT ud_verbs on $kind" on $kind uct "$2" ud_verbs
		check_both "$1: UCP rc_verbs on $kind" on $kind ucp "$2" rc_v
		check_both "$1: UCP ud_verbs on $kind" on $kind ucp "$2" ud_v
	done
	check_both "$1: UCP sleeps between messages" sleeps "$2"
}

suite "system UCX" "$(dirname "$(command -v ucx_info)")"

newer=${TEST_UCX_PREFIX:-/nonexistent}/bin
if [[ -x $newer/ucx_perftest ]]; then
	suite "newer UCX" "$newer"
	check "newer UCX: ucx_info on efa" on efa lists "$newer" srd ud_verbs
	check_both "newer UCX: UCT srd" on efa uct "$newer" srd
	check_both "newer UCX: UCP srd" on efa ucp "$newer" srd
	check_both "newer UCX: UCP ud_verbs on efa" on efa ucp "$newer" ud_v
	check "newer UCX: srd in one process" on efa one_process "$newer" srd
	check "newer UCX: ud in one process on efa" on efa one_process "$newer" ud
else
	skip "newer UCX, and srd" "TEST_UCX_PREFIX names none"
fi
finish
