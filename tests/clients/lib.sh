# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Sourced by the tests that run other people's programs. They get an installed copy of ibmock.

# shellcheck source=tests/lib.sh
. "$TEST_SOURCE/tests/lib.sh"

case ${TEST_SANITIZERS:-} in
*thread*)
	skip "${0##*/}" "ThreadSanitizer cannot follow programs that were built without it"
	exit 77
	;;
*address*) export ASAN_OPTIONS=detect_leaks=0 ;; # the programs' own leaks
esac

MAKEFLAGS='' make -s -C "$TEST_BUILD" install-exec DESTDIR="$TEST_TMP/installed" >install.log 2>&1 || {
	cat install.log
	exit 99
}
library=$(find "$TEST_TMP/installed" -name libibmock.so)
TEST_PRELOAD=${TEST_PRELOAD%"$TEST_BUILD/lib/libibmock.so"}$library
PATH=$(find "$TEST_TMP/installed" -type d -name bin):$PATH

# Seconds that any one program gets.
patience=${TEST_PATIENCE:-120}

# needs PROGRAM...: ends the whole file as skipped if one is missing.
needs() {
	local program
	for program; do
		command -v "$program" >/dev/null || {
			skip "${0##*/}" "$program is not installed"
			exit 77
		}
	done
}

is_long() {
	[[ ${TEST_LONG:-0} == 1 ]]
}

# client COMMAND...: runs it under the bare preload, with a deadline.
client() {
	timeout --foreground --kill-after=5 "$patience" env "LD_PRELOAD=$TEST_PRELOAD" "$@"
}

# on DEVICES COMMAND...
on() {
	export IBMOCK_DEVICES=$1
	"${@:2}"
}

# counted COUNTER: its sum over the ports of this case's fabric.
counted() {
	ibmock stats --json | jq -e --arg name "$1" '[.ports[].counters[$name]] | add'
}

# at_least MINIMUM COUNTER
at_least() {
	local count
	count=$(counted "$2")
	((count >= $1)) || {
		echo "the fabric counted $count $2, and should have counted at least $1"
		return 1
	}
}

# lossy COMMAND...: runs it at 1% loss with reordering, and expects that faults took effect.
lossy() {
	IBMOCK_DROP_RATE=1% IBMOCK_REORDER_RATE=10% "$@"
	at_least 1 faults
}

# check_both NAME COMMAND...: one case without faults, and one lossy.
check_both() {
	check "$1" "${@:2}"
	check "$1, at 1% loss with reordering" lossy "${@:2}"
}

# despite RACE COMMAND...: for a client with a race of its own, which docs/compatibility.md describes.
# A run that fails is repeated only if `RACE STATUS` finds that very symptom, and one of five must pass.
despite() {
	local try status patience=20
	for try in 1 2 3 4 5; do
		# shellcheck disable=SC2031 # This runs in check's subshell.
		IBMOCK_FABRIC=${IBMOCK_FABRIC%-try?}-try$try # so that counters tell of this try alone
		status=0
		"${@:2}" || status=$?
		((status != 0)) || return 0
		"$1" "$status"
		echo "try $try ended in a race of the client's own"
	done
	return 1
}

listens() {
	[[ -n $(ss -Hltn "sport = :$1") ]]
}

# Below the range from which the kernel picks.
free_port() {
	local port=$((20000 + SRANDOM % 12000))
	if [[ -n $(ss -Htan "sport = :$port") ]]; then free_port; else echo "$port"; fi
}

is_up_or_gone() {
	listens "$1" || ! kill -0 "$2"
}

# converse SERVER_PORT_FLAG CLIENT_PORT_FLAG COMMAND...: runs it as a server and as its client, and
# expects both to succeed. What they print is in ./server and ./client.
converse() {
	local port server status=0
	port=$(free_port)
	timeout --foreground --kill-after=5 "$patience" env "LD_PRELOAD=$TEST_PRELOAD" \
		"${@:3}" "$1" "$port" >server 2>&1 &
	server=$!
	await is_up_or_gone "$port" "$server" &&
		client "${@:3}" "$2" "$port" 127.0.0.1 >./client 2>&1 || status=$?
	((status == 0)) || kill "$server" 2>/dev/null || true
	wait "$server" || status=$?
	tail -n 15 server client
	return "$status"
}
