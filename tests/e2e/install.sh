#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Uses an installation as a newcomer would. It is the one in TEST_PREFIX, which should have the
# library and the TEST_PARTS (command, perftest); or else this build's, installed for the test.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/lib.sh
. "$TEST_SOURCE/tests/lib.sh"

staging=''
if [[ -z ${TEST_PREFIX:-} ]]; then
	staging=$TEST_TMP/staging TEST_PREFIX=$TEST_TMP/staging TEST_PARTS=''
	[[ ! -x $TEST_BUILD/bin/ibmock ]] || TEST_PARTS+=' command'
	[[ ! -x $TEST_BUILD/bin/perftest ]] || TEST_PARTS+=' perftest'
	MAKEFLAGS='' make -s -C "$TEST_BUILD" install DESTDIR="$staging" >/dev/null || exit 99
	find "$staging" -name ibmock.pc -exec sed -i "s|=/|=$staging/|" {} +
fi

# installed NAME: the path of the one file of that name.
installed() {
	find "$TEST_PREFIX" -type f -path "*/$1" | grep . || {
		echo "$1 is not installed" >&2
		return 1
	}
}

has() {
	[[ " $TEST_PARTS " == *" $1 "* ]]
}

library=$(installed libibmock.so) || exit 1
export PKG_CONFIG_PATH=${library%/*}/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
version=$(pkg-config --modversion ibmock) || exit 1

needs_only_libc() {
	readelf -d "$library" >output
	says 'NEEDED.*libc\.so'
	grep NEEDED output | grep -Ev 'lib(c|dl|m|pthread|[a-z]+san)\.so|ld-linux' >extra || true
	never_says . extra
}

# compile OUTPUT SOURCE
compile() {
	local flags
	flags=$(pkg-config --cflags --libs ibmock libibverbs cmocka)
	# shellcheck disable=SC2086
	${CC:-cc} -Wall -Wextra -Werror ${TEST_SANITIZERS:+-fsanitize=$TEST_SANITIZERS} -o "$1" "$2" $flags
}

example_passes() {
	compile example "$(installed examples/lane_failure.c)"
	exits 0 ./example
	says 'PASSED.* 2 test'
}

example_can_fail() {
	sed 's/for (; current < LANES;/for (; current < 1;/' "$(installed examples/lane_failure.c)" >broken.c
	compile broken broken.c
	exits 1 ./broken
	says 'FAILED.*survives_the_loss_of_a_lane'
}

# program_is_complete NAME
program_is_complete() {
	exits 0 "$(installed "bin/$1")" --version
	says "$version"
	installed "man1/$1.1"
}

completes() {
	# shellcheck disable=SC2016
	exits 0 bash -c '. "$1" && complete -p ibmock' - "$(installed completions/ibmock)"
	installed man7/ibmock.7
}

runs_a_program() {
	exits 0 "$(installed bin/ibmock)" run -- printenv LD_PRELOAD
	says "$library"
}

does_the_main_job() {
	local perftest
	perftest=$(installed bin/perftest)
	IBMOCK_DROP_RATE=1% IBMOCK_REORDER_RATE=5% exits 0 "$perftest" --pair -t tag_lat -s 8192 -n 300 -V --require-faults
	IBMOCK_FAULTS='corrupt size=4096- nth=50 bit=20000' exits 1 "$perftest" --pair -t tag_lat -s 8192 -n 300 -V
}

# follows PAGE LINE: runs the block that starts there, as typed in a built checkout that also
# has a program of the reader's, ./my_test.
follows() {
	local bin
	bin=$(installed bin/ibmock)
	mkdir build
	ln -s "${library%/*}" build/lib
	ln -s "$TEST_SOURCE/examples" .
	compile my_test examples/lane_failure.c
	tail -n "+$(($2 + 1))" "$1" | sed '/^```/,$d' >commands
	cat commands
	PATH=${bin%/*}:$PATH timeout --kill-after=5 120 bash -e commands </dev/null
}

# The manual marks the blocks that can run anywhere as "sh tested".
check_manual() {
	local page line
	while IFS=: read -r page line _; do
		check "the commands at ${page#"$TEST_SOURCE/"}:$line" follows "$page" "$line"
	done < <(grep -Hnx '```sh tested' "$TEST_SOURCE"/README.md "$TEST_SOURCE"/docs/*.md)
}

uninstalls() {
	MAKEFLAGS='' make -s -C "$TEST_BUILD" uninstall DESTDIR="$staging"
	find "$staging" ! -type d >output
	never_says .
}

check "the library needs only libc" needs_only_libc
if pkg-config --exists cmocka; then
	check "the example builds with pkg-config, and passes" example_passes
	check "the example fails without its failover" example_can_fail
else
	skip "the example" "cmocka is not installed"
fi
if has command; then
	check "ibmock has a version and a man page" program_is_complete ibmock
	check "bash completion and ibmock(7) are there" completes
	check "ibmock run preloads the installed library" runs_a_program
fi
if has perftest; then
	check "perftest has a version and a man page" program_is_complete perftest
	if [[ ${TEST_SANITIZERS:-} == *thread* ]]; then
		skip "the main job" "ThreadSanitizer cannot follow UCX"
	else
		check "perftest passes under loss, and fails under corruption" does_the_main_job
	fi
fi
if [[ -n ${TEST_SANITIZERS:-} ]] || ! has command || ! has perftest; then
	skip "the manual's commands" "they need a whole build, without sanitizers"
elif ! hash rping ucmatose ibv_devices jq 2>/dev/null || ! pkg-config --exists cmocka; then
	skip "the manual's commands" "they need rdma-core's tools, jq and cmocka"
else
	check_manual
fi
[[ -z $staging ]] || check "make uninstall leaves no file" uninstalls
finish
