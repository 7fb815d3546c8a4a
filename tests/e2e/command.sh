#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# ibmock run, replay, port, fault and reset, and bad values of the fault variables.
# shellcheck disable=SC2016,SC2317 # Inner shells expand their own variables, and check calls the cases.
# shellcheck source=tests/lib.sh
. "$TEST_SOURCE/tests/lib.sh"

pingpong=("$TEST_BUILD/gallery/early_reply" --fixed)
mix='drop rate=2%; duplicate rate=1%; reorder rate=2%; rnr rate=1%; corrupt rate=1%;
	delay rate=1% packet=data,ack completion=send time=30us jitter=20us'

rules_of() {
	grep -v '^#' "$1"
}

no_job_is_left() {
	[[ -z $(find "$IBMOCK_DIR" -name '*job-*') ]]
}

help_and_version() {
	exits 0 ibmock --version
	says '^ibmock [0-9]+\.[0-9]+\.[0-9]+$'
	exits 0 ibmock hunt --help
	says '^  -j, --jobs N '
	exits 0 ibmock help rules
	says '^  qpn-reuse$'
	says ' ibv_reg_mr( |$)'
	exits 2 ibmock
	exits 2 ibmock hnut
	says 'did you mean hunt'
}

bad_usage_is_refused() {
	local why words
	while IFS='|' read -r why words; do
		# shellcheck disable=SC2086
		exits 2 ibmock $words </dev/null
		says "$why"
	done <<-'END'
		no command to run|run --drop 1%
		unknown option --dorp|run --dorp 1% -- true
		unknown option --seeds|run --seeds 3 -- true
		--drop needs a value|run --drop
		bad --drop 'lots'|run --drop lots -- true
		did you mean drop|run --fault dorp -- true
		nowhere: No such file|run --fault @nowhere -- true
		IBMOCK_SEED='x'|run --seed x -- true
		IBMOCK_DEVICES='iwarp'|run --devices iwarp -- true
		cannot write no/where|run --record no/where -- touch ran
		no file to replay|replay -- true
		nowhere: No such file|replay nowhere -- true
		bad --shard|hunt --shard 3/2 -- true
		bad --seeds|hunt --seeds 0 -- true
		bad --timeout|hunt --timeout soon -- true
		bad --match|hunt --match ( -- true
		down or up|port mock0 sideways
		no device 'mock9'|port mock9 down
		add, list, del or clear|fault
		no rule 7|fault del 7
		no device mock5|fault add drop dev=mock5
		no arguments|reset now
	END
	[[ ! -e ran ]]
}

bad_variables_end_the_process() {
	IBMOCK_DROP_RATE=1.5x exits 2 mocked ibv_devices
	says "IBMOCK_DROP_RATE='1.5x'.*250ppm"
	IBMOCK_REORDER_RATE=200% exits 2 mocked ibv_devices
	says 'IBMOCK_REORDER_RATE'
	IBMOCK_FAULTS='drop; drop dev=mock2' exits 2 mocked ibv_devices
	says 'IBMOCK_FAULTS.*no device mock2'
	printf 'drop\n\ndrop rate=much\n' >rules
	IBMOCK_FAULTS=@rules exits 2 mocked ibv_devices
	says 'rules:3: rate=much'
}

faults_are_announced() {
	exits 0 mocked ibv_devices
	never_says 'faults in force'
	IBMOCK_DROP_RATE=10 IBMOCK_SEED=5 exits 0 mocked ibv_devices
	says 'faults in force, seed 5: drop rate=10ppm \(0.001%\)$'
	ibmock fault add 'reorder rate=2%'
	ibmock port mock1 down
	exits 0 mocked ibv_devices
	says ': reorder rate=2% \(20000ppm\) \[fabric\]; mock1 is down \[fabric\]$'
}

status_is_passed_on() {
	exits 7 ibmock run -- sh -c 'exit 7'
	exits 137 ibmock run -- sh -c 'kill -9 $$'
	exits 127 ibmock run -- ./nothing
	[[ $(echo in | ibmock run -- cat) == in ]]
	no_job_is_left
}

sanitized_programs_start() {
	ASAN_OPTIONS=detect_leaks=0 exits 0 ibmock run -- printenv ASAN_OPTIONS
	says '^verify_asan_link_order=0:detect_leaks=0$'
}

signals_are_passed_on() {
	local status=0
	ibmock run -- sh -c 'trap "exit 9" TERM; touch ready; while :; do sleep 0.01; done' &
	await test -e ready
	kill $!
	wait $! || status=$?
	((status == 9))
}

summary_counts_and_names() {
	exits 0 ibmock run --fault 'drop proc=client packet=data nth=5 count=3' --fault 'corrupt op=read' -- "${pingpong[@]}"
	says '2 processes sent 2003 packets \(16024 bytes, 3 retransmitted\); 3 faults took effect; seed 1$'
	says ' 3  drop proc=client packet=data nth=5 count=3$'
	says 'never took effect: corrupt op=read$'
}

green_means_something() {
	exits 4 ibmock run --drop 1% -- true
	says 'never used the mock'
	IBMOCK_DROP_RATE=1% exits 4 ibmock run -- true
	exits 0 ibmock run --drop 0 -- true
	exits 4 ibmock run --require-faults -- "${pingpong[@]}"
	exits 4 ibmock run --require-faults --drop 1% --fault 'drop qp=ud' -- "${pingpong[@]}"
	exits 0 ibmock run --require-faults --drop 1% -- "${pingpong[@]}"
	exits 0 ibmock run --require-faults --chaos -- "${pingpong[@]}"
}

random_seed_is_one_for_all() {
	exits 0 ibmock run --seed random --drop 1 -- "${pingpong[@]}"
	[[ $(grep -Eo '(seed |SEED=)[0-9]+' output | grep -Eo '[0-9]+' | uniq -c) =~ ^\ +4\ [0-9]+$ ]]
}

private_fabric_is_apart() {
	ibmock port mock0 down
	exits 0 ibmock run --private --devices ib -- "${pingpong[@]}"
	no_job_is_left
	mkdir elsewhere
	IBMOCK_DIR=relative ibmock run --private -- sh -c 'cd elsewhere; ibv_devices'
	rmdir elsewhere
}

fabric_is_controlled() {
	ibmock port mock0 down
	exits 0 mocked ibv_devinfo -d mock0
	says PORT_DOWN
	ibmock port mock0 up
	[[ $(ibmock fault add drop packet=ack count=4) == 1 ]]
	[[ $(ibmock fault add 'rnr size=1M; port-down dev=mock1') == $'2\n3' ]]
	exits 0 ibmock run -- "${pingpong[@]}"
	says ' 4  drop packet=ack count=4 \[fabric'
	ibmock fault del 2
	exits 0 ibmock fault list
	says '^1 +4  drop packet=ack count=4$'
	never_says rnr
	ibmock port mock0 down
	ibmock reset
	[[ -z $(ibmock fault list) ]]
	exits 0 mocked ibv_devinfo
	never_says PORT_DOWN
}

reset_removes_a_killed_run() {
	ibmock run --private -- sh -c 'ibv_devices; kill -9 $PPID' || true
	if no_job_is_left; then return 1; fi
	ibmock reset
	no_job_is_left
}

one_seed_gives_one_record() {
	local i
	# They run side by side, to load the machine.
	for i in {1..20}; do
		ibmock run --private --seed 3 --fault "$mix" --record "record$i" -- "${pingpong[@]}" 2>/dev/null &
		((i % 4)) || wait
	done
	(($(rules_of record1 | wc -l) > 200))
	for i in {2..20}; do diff record1 "record$i"; done
	ibmock run --seed 4 --fault "$mix" --record other -- "${pingpong[@]}"
	[[ $(rules_of record1) != "$(rules_of other)" ]]
}

replay_repeats_the_record() {
	exits 0 ibmock run --seed 3 --devices ib,ib,ib --record first --fault "$mix" --fault qpn-reuse \
		--fault 'event type=SM_CHANGE proc=client after=50 every=100 count=2' \
		--fault 'port-down dev=mock2 proc=server after=70' -- "${pingpong[@]}"
	says '^# ibmock record, format 1$' first
	IBMOCK_DROP_RATE=50% exits 0 ibmock replay first --require-faults --record second -- "${pingpong[@]}"
	diff first second

	# As an editor on another system might save it.
	sed 's/ proc=/\tPROC=/; s/$/\r\n/' first | head -c -3 >edited
	exits 0 ibmock replay --record third edited -- "${pingpong[@]}"
	diff first third

	echo 'drop proc=client qpi=0 seq=5000' >>first
	exits 0 ibmock replay first -- "${pingpong[@]}"
	says 'never took effect: drop proc=client qpi=0 seq=5000$'
	sed -i 1s/1/2/ first
	exits 2 ibmock replay first -- true
	says 'first:1: the record has format 2'
}

arrival_names_count_in_the_job() {
	local twice='ibv_devinfo -d mock0; ibv_devinfo -d mock0'
	exits 1 ibmock run --record record --fault 'fail call=ibv_open_device proc=1' -- sh -c "$twice"
	[[ $(rules_of record) == 'fail call=ibv_open_device proc=1 seq=0' ]]
	exits 1 ibmock replay record --require-faults -- sh -c "$twice"
	says ' 1  fail call=ibv_open_device proc=1 seq=0$'
}

record_survives_sigkill() {
	# The client hangs at its tenth request, and its parent's death kills both sides.
	local script='"$@" 2>log & until grep -q "fault: delay" log; do sleep 0.01; done; kill -9 $!'
	IBMOCK_LOG=debug exits 0 ibmock run --record record --fault 'drop proc=client packet=data count=2' \
		--fault 'delay proc=client seq=9 time=30m' -- bash -c "$script" - "${pingpong[@]}"
	says '2 processes sent [0-9]+ packets.* 3 faults took effect'
	diff - <(rules_of record) <<-'END'
		drop proc=client qpi=0 seq=0
		drop proc=client qpi=0 seq=0 attempt=1
		delay proc=client qpi=0 seq=9 time=1800s
	END
}

million_rules_replay() {
	awk 'BEGIN { for (i = 0; i < 1000000; i++) print "drop proc=client qpi=0 seq=" i * 10 }' >record
	exits 0 ibmock replay record -- "${pingpong[@]}"
	says '; 100 faults took effect'
	says 'never took effect: 999880 more of the 1000000 rules'
}

for name in help_and_version bad_usage_is_refused bad_variables_end_the_process faults_are_announced \
	status_is_passed_on signals_are_passed_on summary_counts_and_names green_means_something \
	random_seed_is_one_for_all private_fabric_is_apart fabric_is_controlled reset_removes_a_killed_run \
	one_seed_gives_one_record replay_repeats_the_record arrival_names_count_in_the_job \
	record_survives_sigkill sanitized_programs_start million_rules_replay; do
	check "${name//_/ }" "$name"
done
finish
