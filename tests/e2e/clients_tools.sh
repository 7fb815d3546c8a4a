#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# rdma-core's example programs.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/clients/lib.sh
. "$TEST_SOURCE/tests/clients/lib.sh"
needs ibv_devinfo ibmock jq ss

# describes PROGRAM LINK_LAYER
describes() {
	exits 0 client "$1" -v
	says '^hca_id:\s+mock0$'
	says 'state:\s+PORT_ACTIVE'
	says "link_layer:\s+$2"
	says 'board_id:\s+ibmock'
	says 'GID\[ +0\]:'
	never_says '[Ff]ailed|^ibmock'
}

lists_devices() {
	exits 0 client ibv_devices
	[[ $(awk '/mock[0-9]/ { print $2 }' output | sort -u | grep -cv '^0*$') == 3 ]]
}

# With -c the server checks each page that it receives.
pingpong() {
	converse -p -p "$@" -n 300
	says '^300 iters in' server
	says '^300 iters in' client
	never_says 'invalid data' server
	at_least 600 rx_packets
}

watches_events() {
	local watcher
	timeout --foreground "$patience" env "LD_PRELOAD=$TEST_PRELOAD" ibv_asyncwatch -d mock1 >output 2>&1 &
	watcher=$!
	# shellcheck disable=SC2064
	trap "kill $watcher" EXIT
	await says 'async event FD'
	ibmock port mock0 down
	ibmock port mock1 down
	await says 'IBV_EVENT_PORT_ERR \(10\), port 1'
	ibmock port mock1 up
	await says 'IBV_EVENT_PORT_ACTIVE \(9\), port 1'
	[[ $(grep -c event_type output) == 2 ]]
}

refuses_xrc() {
	exits 1 client ibv_xsrq_pingpong -p "$(free_port)"
	says "Couldn't (Open|open) the XRC Domain"
}

check "ibv_devinfo on ib" on ib describes ibv_devinfo InfiniBand
check "ibv_devinfo on roce" on roce describes ibv_devinfo Ethernet
check "ibv_devinfo on efa" on efa describes ibv_devinfo Unspecified
check "ibv_devices" on ib,roce,efa lists_devices
check "ibv_asyncwatch" watches_events
check "ibv_xsrq_pingpong is refused" refuses_xrc

for transport in rc uc ud srq; do
	check "ibv_${transport}_pingpong" pingpong "ibv_${transport}_pingpong" -c
	check "ibv_${transport}_pingpong -e" pingpong "ibv_${transport}_pingpong" -c -e
	check "ibv_${transport}_pingpong on roce" on roce pingpong "ibv_${transport}_pingpong" -c -g 1
done
check "ibv_ud_pingpong on efa" on efa pingpong ibv_ud_pingpong -c -g 0
# Only the RC program has these flags.
for flags in "-N" "-N -e" "-t" "-s 1048576"; do
	# shellcheck disable=SC2086
	check "ibv_rc_pingpong $flags" pingpong ibv_rc_pingpong -c $flags
done

newer=${TEST_UCX_PREFIX:-/nonexistent}/bin
if [[ -x $newer/ibv_devinfo ]]; then
	check "newer ibv_devinfo" on roce describes "$newer/ibv_devinfo" Ethernet
	check "newer ibv_rc_pingpong -N" pingpong "$newer/ibv_rc_pingpong" -c -N
	check "newer ibv_ud_pingpong" pingpong "$newer/ibv_ud_pingpong" -c
else
	skip "the newer rdma-core's programs" "TEST_UCX_PREFIX names none"
fi
finish
