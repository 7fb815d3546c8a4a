#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# What perftest says and how it ends when packets are lost or damaged and lanes fail.
# shellcheck disable=SC2317
# shellcheck source=tests/lib.sh
source "$TEST_SOURCE/tests/lib.sh"

# The bit lies beyond UCX's own headers.
CORRUPT='corrupt rate=1% after=500 size=1K- bit=4000'

quick_timers() {
	export IBMOCK_TIME_SCALE=0.01
	[[ $UCX_TLS == rc ]] || export UCX_UD_TIMEOUT=200ms
}

has_failover() {
	perftest --version | awk '{ split($NF, part, "."); exit part[1] * 100 + part[2] < 122 }'
}

as_typed() {
	IBMOCK_DROP_RATE=10 exits 0 perftest -l -t tag_lat -V
	says '^Final: +1000000 '
	says '^Faults: +[1-9][0-9]* took effect'
}

loss_is_counted() {
	IBMOCK_DROP_RATE=5% perftest --pair -t tag_lat -s 10K -V -n 200 -w 0 --require-faults --json >result
	jq -e '.summary | .faults > 20 and .faults == .rules[0].fired and .validated_bytes == 400 * 10240
		and (.retransmits > 0) == (env.UCX_TLS == "rc") and .reconnects == 0' result
}

corruption_is_explained_and_repeats() {
	local bytes='( [0-9a-f]{2})+'

	IBMOCK_SEED=7 IBMOCK_FAULTS=$CORRUPT exits 1 perftest --pair -t tag_lat -s 64K -V -w 0
	says "iteration [0-9]+.*: offset [0-9]+ of 65536: expected$bytes, actual$bytes; likely a flipped bit \(seed 7\)"
	says '^Result: +wrong data'
	exits 1 sh -c "$(sed -n 's/^perftest: to reproduce: //p' output)"
	says 'a flipped bit \(seed 7\)'
}

# On RC the tag lies in the first 9 bytes of a small message.
damaged_tag_is_wrong_data() {
	IBMOCK_FAULTS='corrupt qp=rc after=50 bit=40' exits 1 perftest -l -t tag_lat -V -w 0
	says 'tag: expected 0x[0-9a-f]+, actual'
}

damaged_connection_is_status_3() {
	UCX_TLS=ud IBMOCK_FAULTS='corrupt bit=0' exits 3 perftest -l -t tag_lat -V --timeout 1
	says "UCX aborted|bad address|UCX's own headers"
}

idle_rule_is_status_4() {
	IBMOCK_FAULTS='drop rate=5%; drop rate=1% proc=nobody' exits 4 perftest --pair -t tag_lat -n 200 --require-faults
	says "proc=nobody.*' never took effect"
	exits 4 perftest -l -t tag_lat -n 10 --require-faults
	says 'no fault took effect'
}

# Neither lane comes back before the other is needed, so the run ends on the lane that it began on.
lanes_fail_in_turn() {
	quick_timers
	IBMOCK_FAULTS='port-down dev=mock0 after=500 for=1s; port-down dev=mock1 after=3000' \
		perftest --pair -t tag_lat -V -e -s 5000 -n 4000 -w 0 --require-faults --json >result
	jq -e '.results[0].iterations == 4000 and .summary.validated_bytes == 8000 * 5000
		and .summary.reconnects >= 1' result
}

silent_lane_is_left() {
	quick_timers
	IBMOCK_FAULTS='drop rate=100% dev=mock0 after=500' exits 0 perftest --pair -t tag_bw -V -e -s 5000 -n 2000 -w 0
	says 'goes on over .*mock1'
	says '^Validated: +10000000 bytes'
}

dead_lane_at_the_start_is_left() {
	quick_timers
	IBMOCK_FAULTS='drop rate=100% dev=mock0' exits 0 perftest --pair -t tag_lat -V -e -n 100 -w 0
	says 'goes on over .*mock1'
}

# An add whose acknowledgement is lost has happened, and must not be counted twice.
delivered_but_failed() {
	quick_timers
	IBMOCK_FAULTS='drop rate=100% packet=ack dev=mock0 after=500; drop rate=100% packet=response dev=mock0 after=500' \
		exits 0 perftest --pair -t "$1" -V -e -O 4 -n 2000 -w 0
	says '^Reconnects: +[1-9]'
	says '^Validated: +16000 bytes'
}

no_lane_is_status_3() {
	quick_timers
	IBMOCK_FAULTS='port-down dev=mock0 after=500; port-down dev=mock1 after=500' \
		exits 3 perftest --pair -t tag_lat -V -e -n 0 --timeout 1
	says 'no progress for 1 s'
	says '^perftest: to reproduce: IBMOCK_SEED=1 .*port-down.* --pair '
}

lane_failure_without_e_is_status_3() {
	quick_timers
	IBMOCK_FAULTS='port-down dev=mock0 after=500' exits 3 perftest --pair -t tag_lat -V -n 0 --timeout 2
	says 'to reproduce'
}

quiet_says_nothing() {
	IBMOCK_LOG=off IBMOCK_FAULTS=$CORRUPT exits 1 perftest -l -t tag_lat -s 64K -V -q
	never_says '^perftest:'
}

old_ucx_cannot_fail_over() {
	exits 2 perftest --pair -t ucp_put_bw -efailover
	says 'needs UCX 1.22.*use -e'
}

tags_cannot_fail_over() {
	exits 2 perftest --pair -t tag_lat -efailover
	says 'only puts, gets and active messages; use -e'
}

fails_over() {
	quick_timers
	IBMOCK_FAULTS='port-down dev=mock1 after=2000' \
		perftest --pair -t "$1" -V -efailover -s 1M -n 60 -w 0 --require-faults --json >result
	jq -e '.summary.reconnects == 0 and (.results[0] | .iterations == 60 and .longest_stall_s > 0
		and .lanes.mock0.bytes_before > 0 and .lanes.mock1.bytes_before > 0
		and .lanes.mock0.bytes_before + .lanes.mock0.bytes_after > 50 * 1048576)' result
}

check 'the first command of the manual' as_typed
for transport in rc ud; do
	export UCX_TLS=$transport
	for name in loss_is_counted corruption_is_explained_and_repeats lanes_fail_in_turn silent_lane_is_left \
		dead_lane_at_the_start_is_left no_lane_is_status_3 lane_failure_without_e_is_status_3; do
		check "$transport: ${name//_/ }" "$name"
	done
done
export UCX_TLS=rc
check 'a rule that never fires is status 4' idle_rule_is_status_4
check 'a damaged tag is wrong data' damaged_tag_is_wrong_data
check 'a damaged connection is status 3' damaged_connection_is_status_3
check '-q says nothing' quiet_says_nothing
for test in ucp_fadd ucp_put_bw tag_bw; do
	check "$test: delivered, but completed in error" delivered_but_failed $test
done
if has_failover; then
	check 'tags cannot fail over' tags_cannot_fail_over
	check 'puts fail over' fails_over ucp_put_bw
	check 'gets fail over' fails_over ucp_get
else
	check 'an old UCX cannot fail over' old_ucx_cannot_fail_over
	skip 'native failover' 'it needs UCX 1.22'
fi
finish
