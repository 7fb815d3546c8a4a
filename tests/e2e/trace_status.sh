#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Explained errors, status, stats and the counter files.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/trace/lib.sh
. "$TEST_SOURCE/tests/trace/lib.sh"

# holds COMMAND FILTER [JQ_ARGUMENT...]
holds() {
	ibmock "$1" --json >json
	jq -e "${@:3}" "$2" json || {
		cat json
		return 1
	}
}

# explains REGEX SCENE...: the sender's one line.
explains() {
	IBMOCK_NAME=a exits 0 mocked scenes "${@:2}"
	says "^ibmock\[a:[0-9]+\]: .*$1"
	[[ $(grep '^ibmock\[a:' output | grep -vc 'faults in force') == 1 ]]
}

names_the_key() {
	explains 'REM_ACCESS_ERR: rkey .* covers 0x.*000 to 0x.*000 \(4096 bytes\), and 0x.*ff8 to 0x.*038 ' past_the_end
	says "rkey $(grep ^0x output) "
}

names_the_dead() {
	PEER_NAME=victim explains 'RETRY_EXC_ERR: .*has ended' dead_peer
	says "victim"
}

names_the_rule() {
	IBMOCK_FAULTS=$1 exits 1 mocked scenes failing_send
	says "completes with $2: .*${1%% *} .*${1##* }"
}

folds_repeats() {
	exits 0 mocked scenes missing_attribute 1000
	(($(wc -l <output) < 20))
	IBMOCK_LOG=off exits 0 mocked scenes missing_attribute 1
	[[ ! -s output ]]
}

# waits FILTER SCENE...
waits() {
	stage "${@:2}"
	await says ready scene.log
	await holds status ".qps[0] | $1"
}

explains_rnr() {
	IBMOCK_NAME=a waits '.waiting_for == "the peer to post a receive"' hang_without_receive
	holds status '.qps[0] | .process == "a" and .state == "RTS" and .type == "RC" and .sends_outstanding == 3
		and .peer == { device: "mock1", qpn: 17, process: "peer" }'
	exits 0 ibmock status
	says '^ *16 +a +mock0 +RC +RTS +mock1/17 \(peer\) +3 +0 +the peer to post a receive$'
	says '^mock1 +ib +up +2 +127\.0\.1\.2'
}

explains_stopped_peer() {
	waits '.receives_posted == 2 and (.waiting_for | test("peer process is stopped"))' hang_on_peer 0
	holds status '[.processes[].state] == ["running", "stopped"]'
	ibmock port mock0 down
	holds status '.devices[0].port == "down" and (.qps[0].waiting_for | test("its own port"))'
}

counts_shared_receives() {
	waits .srq hang_with_srq
	holds status '.qps[1].receives_posted == 3'
}

names_stay_text() {
	PEER_NAME=$quoted_name IBMOCK_NAME=$markup_name waits true hang_without_receive
	for command in status stats; do
		# shellcheck disable=SC2016
		holds "$command" '[.qps[].process] == [$a, $b]' --arg a "$markup_name" --arg b "$quoted_name"
		ibmock "$command" >table
		grep -F "$markup_name" table
		grep -F "$quoted_name" table
	done
}

mends_broken_text() {
	IBMOCK_NAME=$'a\xff\xc2\x9bz' waits '.process == "a???z"' hang_without_receive
}

counts() {
	ibmock fault add 'drop packet=ack seq=3'
	IBMOCK_NAME=a IBMOCK_FAULTS='drop proc=a seq=1' stage on_demand
	printf 12345 >&3
	await holds stats '.qps[1].counters.rx_packets == 5'
	holds stats '[.qps[0], .ports[0] | .counters | [.tx_packets, .tx_bytes, .retransmits, .faults, .duplicates]]
		| unique == [[7, 700, 2, 2, 1]]'
	holds stats '.ports[1].counters.rx_bytes == 500 and .version == 1 and
		[.rules[] | [.id, .process, .fired]] == [[1, null, 1], [null, "a", 1], [null, "peer", 0]]'
	exits 0 ibmock stats
	says '^PORT +TX_PACKETS +TX_BYTES +RX_PACKETS +RX_BYTES +RETRANSMITS +FAULTS .*DUPLICATES$'
	says '^mock0 +7 +700 +0 +0 +2 +2 '
	says '^ +1 +fabric, id 1 +drop packet=ack seq=3$'
}

watches() {
	stage on_demand
	await holds stats '.qps | length == 2'
	"$TEST_BUILD/bin/ibmock" stats --watch --interval 20ms --json >looks 3>&- &
	# shellcheck disable=SC2064
	trap "kill $!; exec 3>&-; wait" EXIT
	await test -s looks
	printf 123 >&3
	await jq -se 'last.qps[0] | .counters.tx_packets == 3 and .rates.tx_packets == 0' looks
	head -n "$(wc -l <looks)" looks | jq -se 'any(.qps[0].rates | .tx_packets > 0 and .tx_packets <= 150 and
		(.tx_bytes / .tx_packets | round) == 100)'
	exits 0 ibmock stats --count 2 --interval 1ms
	[[ $(grep -c '^PORT .*TX_BYTES/S' output) == 2 ]]
}

shows_an_empty_fabric() {
	exits 0 ibmock status
	says 'has no process'
	holds stats '.qps == [] and (.ports | length) == 2'
}

refuses() {
	exits 2 ibmock "${@:2}"
	says "$1"
}

files_outlast_the_program() {
	local port=/sys/class/infiniband/mock0/ports/1
	mocked scenes sends 7
	ibmock port mock0 down
	ibmock port mock0 up
	mocked cat "$port"/counters/{port_xmit_packets,port_xmit_data,link_downed,symbol_error} >values
	printf '%s\n' 7 175 1 0 | same values
	mocked scenes sends 1
	mocked grep -r . "$port"/hw_counters >values
	says '/tx_packets:8$' values
	says '/local_ack_timeout_err:0$' values
}

check "a transition's missing attribute is named" explains 'RESET.*INIT.*PKEY_INDEX' missing_attribute 1
check "a key's range is named, and flushes are silent" names_the_key
check "a dead peer is named" names_the_dead
check "a missing receive is named" explains 'RNR_RETRY_EXC_ERR: QP 17 had no receive' no_receive
check "the rule that lost the packets is named" names_the_rule 'drop rate=100%' RETRY_EXC_ERR
check "the rule that refused the packets is named" names_the_rule 'rnr rate=100%' RNR_RETRY_EXC_ERR
check "the rule that made the error is named" names_the_rule 'error status=REM_OP_ERR' REM_OP_ERR
check "repeats are folded" folds_repeats
with jq "status: no receive" explains_rnr
with jq "status: a stopped peer, and a port that is down" explains_stopped_peer
with jq "status: a receive from a dead peer" waits '.peer.process == null and (.waiting_for | test("gone"))' hang_on_peer 1
with jq "status: a send to a dead peer" waits '.sends_outstanding == 1 and (.waiting_for | test("ended"))' hang_on_peer 2
with jq "status: an SRQ" counts_shared_receives
with jq "names stay text" names_stay_text
with jq "a name that is not UTF-8" mends_broken_text
with jq "stats for ports, QPs and rules" counts
with jq "stats --watch" watches
with jq "an empty fabric" shows_an_empty_fabric
check "status refuses an argument" refuses 'unexpected argument mock0' status mock0
check "status refuses --watch" refuses 'unknown option --watch' status --watch
check "stats refuses a bad interval" refuses 'bad --interval' stats --interval 0
check "counter files are current" mocked scenes counter_files
if [[ -z ${TEST_SANITIZERS:-} ]]; then
	check "counter files, read by other programs" files_outlast_the_program
else
	skip "counter files, read by other programs" "they were built without the sanitizers"
fi
finish
