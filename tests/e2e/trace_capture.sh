#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# --pcap, as Wireshark reads it.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/trace/lib.sh
. "$TEST_SOURCE/tests/trace/lib.sh"

capture() {
	exits "${status:-0}" ibmock run --pcap run.pcapng "$@"
}

# fields FIELD...: a line for each packet in ./fields, without the empty fields. No packet may be malformed.
fields() {
	local field options=()
	for field in "$@" _ws.malformed; do options+=(-e "${field/#./infiniband.}"); done
	tshark -n -r run.pcapng --disable-protocol rpcordma -o ip.check_checksum:TRUE -Tfields "${options[@]}" |
		tr -s '\t' ' ' | sed 's/ $//' >fields
	never_says Malformed fields
}

every_operation() {
	local a b address key
	capture -- scenes operations
	read -r a b address key < <(grep ^0x output)
	fields .bth.{opcode,destqp,psn,se,padcnt} udp.length .reth.{va,r_key,dmalen} .atomiceth.{swapdt,cmpdt} \
		.aeth.{syndrome,msn} .atomicacketh.origremdt
	sed -i 's/True/1/; s/False/0/' fields
	same fields <<-END
		4 $b 16777214 1 3 32
		17 $a 16777214 0 0 28 31 1
		0 $b 16777215 0 0 1048
		1 $b 0 0 0 1048
		3 $b 1 0 0 480
		17 $a 1 0 0 28 31 2
		6 $b 2 0 0 1064 $address $key 2048
		8 $b 3 0 0 1048
		17 $a 3 0 0 28 31 3
		11 $b 4 0 0 44 $address $key 0
		17 $a 4 0 0 28 31 4
		12 $b 5 0 0 40 $address $key 3000
		13 $a 5 0 0 1052 31 5
		14 $a 6 0 0 1048
		15 $a 7 0 0 980 31 5
		20 $b 8 0 0 52 $address $key 2 0
		18 $a 8 0 0 36 31 6 40
		19 $b 9 0 0 52 $address $key 7 42
		18 $a 9 0 0 36 31 7 42
	END
	fields ip.{src,dst,checksum.status} udp.dstport .immdt
	says '^127.0.1.1 127.0.1.2 1 4791 .*01020304' fields
	says '^127.0.1.1 127.0.1.2 1 4791 .*0a0b0c0d' fields
	[[ $(grep -c '^127.0.1.2 127.0.1.1 1 4791' fields) == 9 ]]
}

unreliable_transports() {
	capture -- scenes unreliable
	fields .bth.{opcode,psn} .deth.{q_key,srcqp}
	same fields <<-END
		32 291
		34 292
		100 291 0x0000000000001234 $(grep ^0x output)
	END
}

lost_data() {
	IBMOCK_NAME=a capture --fault 'drop proc=a seq=1' -- scenes long_write 3000
	fields .bth.{opcode,psn} .aeth.syndrome frame.comment
	same fields <<-END
		6 291
		7 292 fault: drop proc=a qpi=0 seq=1 [a, QP 16],dropped
		8 293 out of sequence
		17 292 96
		7 292 retransmission
		8 293
		17 293 31
	END
}

lost_acknowledgement() {
	IBMOCK_NAME=a capture --fault 'drop packet=ack seq=0' -- scenes long_write 100
	fields .bth.{opcode,psn} frame.comment
	same fields <<-END
		10 291
		17 291 fault: drop proc=a qpi=0 packet=ack seq=0 [a, QP 16],dropped
		10 291 retransmission
		17 291 retransmission
	END
}

lost_response() {
	capture --fault 'drop packet=response seq=1' -- scenes long_read 3000
	fields .bth.{opcode,psn} .reth.dmalen
	same fields <<-END
		12 291 3000
		13 291
		14 292
		12 292 1976
		13 292
		15 293
	END
}

refusals() {
	capture -- scenes no_receive
	fields .bth.{opcode,psn} .aeth.syndrome frame.comment
	same fields <<-END
		4 291
		17 291 33
		4 291 retransmission
		17 291 33
		4 291 retransmission
		17 291 33 send completion RNR_RETRY_EXC_ERR, wr_id 0x0: QP 17 had no receive posted in 3 tries [0, QP 16]
	END
	capture -- scenes past_the_end
	fields .aeth.syndrome frame.comment
	says '^98 send completion REM_ACCESS_ERR, wr_id 0x77: rkey' fields
}

# The capture, the summary and the faults agree, and time never runs backwards.
agrees_with_the_counters() {
	local sent resent faults
	PEER_NAME=$quoted_name IBMOCK_NAME=$markup_name capture --drop 5% -- scenes ping_pong 300
	read -r sent resent faults < <(sed -En 's/.* sent ([0-9]+) .* ([0-9]+) retransmitted.; ([0-9]+) faults.*/\1 \2 \3/p' output)
	fields .bth.opcode frame.{time_delta,interface_description,comment}
	((faults > 20))
	[[ $(grep -c '^4 ' fields) == "$sent" && $(grep -c '^4 .*retransmission' fields) == "$resent" ]]
	[[ $(grep -c 'fault: drop .*by rule: drop rate=5%.*dropped' fields) == "$faults" ]]
	never_says '^[0-9]+ -' fields
	grep -qF " $markup_name (scenes, pid" fields
	sed 's/\\\\/\\/' fields | grep -F " $quoted_name (scenes, pid" >/dev/null
}

survives_sigkill() {
	status=137 capture -- scenes killed 700
	fields .bth.{opcode,psn}
	[[ $(wc -l <fields) == 1400 && $(tail -n 1 fields) == "17 $((291 + 699))" ]]
}

# A full log keeps the stretch around the failure, and the end.
is_bounded() {
	capture --trace-limit 1M -- scenes lane_failure 30000
	says 'event log: left out: [0-9]+ events'
	(($(stat -c %s run.pcapng) < 8800000))
	fields .bth.psn ip.src frame.comment
	says "^$((291 + 29990)) 127.0.1.1" fields
	says 'not heard.*RETRY_EXC_ERR' fields
	says "^$((291 + 29999)) 127.0.1.2" fields
	says 'left out' fields
	capinfos -k run.pcapng >comments
	says 'left out: [0-9]+ events' comments
}

shortens_long_messages() {
	capture --trace-limit 1M -- scenes long_write $((16 << 20))
	says 'run.pcapng: left out: 12288 packets'
	fields .bth.{opcode,psn} frame.comment
	[[ $(wc -l <fields) == 4097 ]]
	says '^7 2338 12288 packets left out after this$' fields
	says "^8 $((291 + 16383))$" fields
}

is_valid_when_empty() {
	capture -- true
	capinfos -c run.pcapng >count
	says 'packets: +0$' count
}

refuses() {
	exits 2 ibmock run "${@:2}" -- touch ran
	says "$1"
	[[ ! -e ran ]]
}

full_disk() {
	exits 2 ibmock run "$1" /dev/full -- scenes sends 10
	says 'cannot write /dev/full'
}

with tshark "each operation's opcodes, PSNs and headers" every_operation
with tshark "UC and UD" unreliable_transports
with tshark "a lost packet: NAK and retransmission" lost_data
with tshark "a lost acknowledgement" lost_acknowledgement
with tshark "a lost read response" lost_response
with tshark "RNR and access NAKs" refusals
with tshark "two processes with odd names, against the counters" agrees_with_the_counters
with tshark "the log survives SIGKILL" survives_sigkill
with tshark "the log is bounded and says so" is_bounded
with tshark "long messages lose their middle" shortens_long_messages
with capinfos "a run without packets" is_valid_when_empty
check "a capture that cannot be made" refuses 'cannot write missing/x' --pcap missing/x
check "one file for two outputs" refuses 'the same file' --pcap x --html x
for limit in 0 1K 17G -1M 1X 99999999999999999999G; do
	check "--trace-limit $limit" refuses 'expected a size from 1M to 16G' --trace-limit "$limit"
done
check "--pcap on a full disk" full_disk --pcap
check "--html on a full disk" full_disk --html
finish
