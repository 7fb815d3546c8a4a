#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# --html, as Chromium shows it.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/trace/lib.sh
. "$TEST_SOURCE/tests/trace/lib.sh"

page() {
	exits 0 ibmock run --html run.html "$@"
}

# Leaves the facts of tests/trace/inspect.js in ./facts. The copy lacks the policy that forbids scripts.
inspect() {
	local line flags=(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
		--disable-component-update --disable-sync)
	((EUID != 0)) || flags+=(--no-sandbox)
	{
		grep -v Content-Security-Policy run.html
		echo "<script>$(<"$TEST_SOURCE/tests/trace/inspect.js")</script>"
	} >copy.html
	DBUS_SYSTEM_BUS_ADDRESS=disabled: DBUS_SESSION_BUS_ADDRESS=disabled: \
		timeout 120 chromium "${flags[@]}" --user-data-dir="$TEST_TMP/profile" --dump-dom "file://$PWD/copy.html" >dom 2>browser.log ||
		tail browser.log
	while read -r line; do printf '%b\n' "${line//%/\\x}"; done <dom >facts
	says '^heading: ' facts
	never_says '^(foreign: |link: broken)' facts
}

shows_a_lane_failure() {
	local first_end down_start second_start
	page --fault 'drop seq=100 qpi=0' -- scenes lane_failure 5000
	inspect
	never_says '^clipped: .' facts
	read -r first_end down_start < <(awk '/^lane: mock0/ { print $5, $7 }' facts)
	second_start=$(awk '/^lane: mock1 .* down never/ { print $4 }' facts)
	((first_end <= down_start + 1 && down_start <= second_start + 1 && second_start > 0))
	says '^label: 500 kB, 5004 packets, 1 fault, 1 error$' facts
	says '^label: 500 kB, 5000 packets, 0 faults, 0 errors$' facts
	says '^open: .*mock0 is down$' facts
	says '^open: .*send completion RETRY_EXC_ERR, wr_id 0xbad: .*its own port' facts
	says '^summary: .*fault: drop proc=0 qpi=0 seq=100$' facts
	grep -A8 -m1 'PSN 391: dropped' facts | grep -v '^label: [-+0]' >ladder
	# If the service thread resends it, the receive completes only when it is polled.
	tail -n +3 ladder >resent
	says '^label: receive done, wr_id 0x0$' resent
	grep -v 'receive done' ladder >sender
	same sender <<-END
		label: send 100 B, PSN 391: dropped
		label: send 100 B, PSN 391, again
		label: ACK, PSN 391
		label: send done, wr_id 0x0
	END
	says '^label: send 8 B, PSN 5291, again: not heard$' facts
	says '^label: receive done' facts
	[[ $(grep -c '^link: good' facts) == 4 ]]
}

names_stay_text() {
	PEER_NAME=$quoted_name IBMOCK_NAME=$markup_name page -- env "X=$markup_name"$'\xff\e' scenes past_the_end
	inspect
	grep -qxF "label: $markup_name" facts
	grep -qxF "label: $quoted_name" facts
	grep -qF "process: $quoted_name (scenes" facts
	grep -qxF "heading: env 'X=$markup_name??' scenes past_the_end" facts
	says '^label: 50 sends flushed$' facts
	says '^label: NAK, remote access error' facts
}

is_self_contained() {
	page -- scenes past_the_end
	says "default-src 'none'" run.html
	never_says '<script|src=|https?:|url\(|@import' run.html
}

# TEST_LONG=1 makes it ten million packets.
stays_small() {
	page --drop 1% --trace-limit 4M -- scenes sends $((${TEST_LONG:-0} ? 10000000 : 100000))
	says 'left out: [0-9]+ events' run.html
	says 'Not drawn, to keep the page small: [0-9]+ faults' run.html
	says "$(sed -En 's/.* sent ([0-9]+) .* ([0-9]+) faults.*/\1 packets, \2 faults/p' output)" run.html
	(($(stat -c %s run.html) < 5000000))
}

shows_a_silent_port() {
	page --fault 'port-down dev=mock1 after=10 for=1ms lag=50ms' -- scenes sends 100
	says 'mock1 passes no traffic' run.html
	says 'port silent' run.html
}

says_when_unused() {
	page -- true
	says 'No process used the mock' run.html
}

# hunts PAGE OPTION...
hunts() {
	exits 1 ibmock hunt --fault 'error status=REM_OP_ERR rate=50%' --reruns 1 "${@:2}" -- scenes failing_send
	says "$1 shows the failure"
	says 'The command exited with status 1' "$1"
	says 'completion REM_OP_ERR' "$1"
}

hunts_with_files() {
	hunts named.html --html named.html --pcap named.pcapng --out found.rules
	[[ -s named.pcapng && ! -e found.html ]]
}

with chromium "a lane failure: chart, marks and ladders" shows_a_lane_failure
with chromium "names and commands stay text" names_stay_text
check "the page needs nothing else" is_self_contained
check "a long lossy run gives a small page that counts everything" stays_small
check "a silent port" shows_a_silent_port
check "a command that does not use the mock" says_when_unused
check "hunt writes the page beside its rules" hunts found.html --out found.rules
check "hunt with --html and --pcap" hunts_with_files
finish
