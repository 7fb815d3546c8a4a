#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# ibmock hunt: its verdicts, its reports, its shards, and the processes that a try leaves.
# shellcheck disable=SC2016,SC2317 # Inner shells expand their own variables, and check calls the cases.
# shellcheck source=tests/lib.sh
. "$TEST_SOURCE/tests/lib.sh"

gallery=$TEST_BUILD/gallery
# ibv_devinfo opens the device once, so this makes it fail under about a quarter of the seeds.
flaky=(--fault 'fail call=ibv_open_device rate=25%')
probe='ibv_devinfo -d mock0'

xpath() {
	xmllint --xpath "$1" report.xml
}

is_gone() {
	! kill -0 "$1" 2>/dev/null
}

needs_a_passing_start() {
	exits 2 ibmock hunt --junit report.xml -- sh -c 'echo broken; exit 3'
	says 'without any fault, the command exited with status 3'
	says '\| broken$'
	[[ $(xpath 'string(//testsuite/@errors)') == 1 ]]
	exits 2 ibmock hunt -- true
	says 'never used the mock'
	exits 2 ibmock hunt -- ./nothing
	says 'cannot run ./nothing'
	exits 2 ibmock hunt --timeout 50ms -- sleep 600
	says 'without any fault, the command hung'
}

says_when_nothing_took_effect() {
	exits 0 ibmock hunt --seeds 2 --drop 1% -- ibv_devices
	says 'no fault took effect'
	exits 4 ibmock hunt --seeds 2 --drop 1% --require-faults -- ibv_devices
}

prints_a_line_that_works() {
	local odd=$'it\'s <b>&"$x" \x01\xff'
	exits 1 ibmock hunt "${flaky[@]}" --out 'my rules' --junit report.xml -- sh -c "echo \"\$0\"; $probe" "$odd"
	says 'reproduced 20 of 20'
	[[ $(grep -v '^#' 'my rules') == 'fail call=ibv_open_device proc=0 seq=0' ]]
	exits 1 bash -c "$(grep -a '^ibmock replay' output)"
	grep -aqxF "$odd" output
	[[ $(xpath 'string(//testsuite/@failures)') == 1 ]]
	[[ $(xpath 'string(//failure/@message)') == 'exited with status 1' ]]
	[[ $(xpath 'string(//system-out)') == *'it'\''s <b>&"$x" ??'* ]]
}

jobs_find_the_same_seed() {
	exits 1 ibmock hunt "${flaky[@]}" --seed 20 --reruns 1 --out one -- sh -c "$probe"
	exits 1 ibmock hunt "${flaky[@]}" --seed 20 --reruns 1 --out four -j4 -- sh -c "$probe"
	diff one four
}

keeps_to_the_same_failure() {
	# Each process that fails adds 1 to the status, so neither fault can be left out.
	local count="n=0; for i in 1 2 3 4 5 6; do $probe || case \$i in 2 | 5) n=\$((n + 1)) ;; esac; done; exit \$n"
	exits 1 ibmock hunt --fault 'fail call=ibv_open_device' --reruns 1 --out rules --record all -- sh -c "$count"
	[[ $(grep -o 'proc=.' rules | xargs) == 'proc=1 proc=4' ]]
	[[ $(grep -c '^fail' all) == 6 ]]
}

lengthens_a_delay_that_is_too_short() {
	# Stands for a program that a delay of 100 ms fails every other time, and one of 1 s always.
	local racy='"$@"; echo >>runs; case ${IBMOCK_FAULTS-} in *=1s) exit 1 ;; *=100ms) exit $((($(wc -l <runs) + 1) % 2)) ;; esac'
	exits 1 ibmock hunt --fault 'delay proc=client seq=0 time=100ms' --reruns 2 -- \
		sh -c "$racy" - "$gallery/early_reply" --fixed
	says 'seq=0 time=1s$'
	says 'reproduced 2 of 2'
}

match_picks_the_failure() {
	exits 0 ibmock hunt "${flaky[@]}" --seeds 20 --match 'another message' -- sh -c "$probe"
	exits 1 ibmock hunt "${flaky[@]}" --seeds 20 --match '^Failed to open' --reruns 1 -- sh -c "$probe"
}

hang_is_found_and_all_ends() {
	local pid script='(setsid sleep 600 & echo $! >>pids); exec "$@"'
	exits 1 ibmock hunt --fault 'delay proc=client seq=3 time=30m' --shrink 1ns --reruns 1 -- \
		sh -c "$script" - "$gallery/early_reply" --fixed
	says 'seed 1: the command hung, after 1 fault$'
	says 'reproduced 1 of 1'
	while read -r pid; do is_gone "$pid"; done <pids
}

killed_hunt_ends_its_try() {
	local signal
	for signal in TERM KILL; do
		rm -f pid
		ibmock hunt -- sh -c 'setsid sleep 600 & echo $! >draft; mv draft pid; wait' &
		await test -e pid
		kill -"$signal" $!
		wait $! || (($? > 128))
		await is_gone "$(<pid)"
	done
}

shards_cover_each_seed_once() {
	local hunt=(ibmock hunt --seed 5 --seeds 10 --shard '{}/3' --junit 'shard{}.xml' -- ibv_devices) shards
	for shards in '1 2 3' '0 1 2'; do
		rm -f shard*.xml
		# shellcheck disable=SC2086
		PARALLEL_HOME=$PWD parallel --plain -j3 "${hunt[@]}" ::: $shards
		[[ $(grep -ho '"seed [0-9]*' shard*.xml | cut -d' ' -f2 | sort -n | xargs) == "$(seq -s' ' 5 14)" ]]
	done
}

for name in needs_a_passing_start says_when_nothing_took_effect prints_a_line_that_works \
	jobs_find_the_same_seed keeps_to_the_same_failure match_picks_the_failure hang_is_found_and_all_ends \
	lengthens_a_delay_that_is_too_short killed_hunt_ends_its_try; do
	check "${name//_/ }" "$name"
done
if parallel --version 2>/dev/null | grep -q GNU; then
	check "shards cover each seed once" shards_cover_each_seed_once
else
	skip "shards cover each seed once" "GNU parallel is not installed"
fi
finish
