#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The bugs of docs/gallery.md, each with its control.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/lib.sh
. "$TEST_SOURCE/tests/lib.sh"

PATH=$TEST_BUILD/gallery:$PATH
seeds=50
[[ ${TEST_LONG:-} == 1 ]] && seeds=200
ulimit -c 0

is_found() {
	exits 1 ibmock hunt -j2 --reruns 20 --out rules -- "$1"
	says "\| $1: .*$2"
	says 'reproduced 20 of 20'
	(($(grep -vc '^#' rules) <= 3))
	await exits 1 ibmock replay rules --require-faults -- "$1"
	exits 0 ibmock replay rules -- "$1" --fixed
}

raises_no_alarm() {
	exits 0 ibmock hunt -j4 --require-faults --seed "$2" --seeds "$seeds" -- "$1" --fixed
	says "nothing found in $seeds seeds"
}

# older VERSION FIRST_FIXED
older() {
	[[ $(printf '%s\n' "$1" "$2" | sort -V | head -1) != "$2" ]]
}

ucx_11092() {
	export ASAN_OPTIONS=detect_leaks=0 # UCX's own
	[[ -z ${1:-} ]] || export LD_LIBRARY_PATH=$1/lib
	exits 0 ibmock run -- ucx_qpn_reuse
	if older "$(sed -n 's/^UCX //p' output)" 1.20.1; then
		exits 134 ibmock run --fault qpn-reuse -- ucx_qpn_reuse
		says 'ud_ep.c:[0-9]+ +Assertion'
	else
		exits 0 ibmock run --fault qpn-reuse --require-faults -- ucx_qpn_reuse
	fi
}

libfabric_8858() {
	local error=(--require-faults --fault 'error status=RETRY_EXC_ERR nth=10')
	export ASAN_OPTIONS=detect_leaks=0
	exits 0 ibmock run -- rxm_reconnect
	if older "$(sed -n 's/^libfabric //p' output)" 1.18; then
		exits 1 ibmock run "${error[@]}" -- rxm_reconnect
		says 'the connection stays dead'
	else
		exits 0 ibmock run "${error[@]}" -- rxm_reconnect
	fi
}

first=1
while read -r program symptom; do
	check "hunt finds the bug in $program" is_found "$program" "$symptom"
	check "chaos raises no alarm on $program --fixed" raises_no_alarm "$program" "$first"
	first=$((first + seeds))
done <<'END'
early_reply is freed while
early_reuse holds the data of
datagram_order went back from
resend_twice deposits of 1 came to
END

if ! command -v ucx_qpn_reuse >/dev/null; then
	skip "UCX pull request 11092" "built without UCX"
else
	check "UCX pull request 11092" ucx_11092
	if [[ -n ${TEST_UCX_PREFIX:-} ]]; then
		check "UCX pull request 11092, newer UCX" ucx_11092 "$TEST_UCX_PREFIX"
	else
		skip "UCX pull request 11092, newer UCX" "TEST_UCX_PREFIX is not set"
	fi
fi

if command -v rxm_reconnect >/dev/null; then
	check "libfabric pull request 8858" libfabric_8858
else
	skip "libfabric pull request 8858" "built without libfabric"
fi
finish
