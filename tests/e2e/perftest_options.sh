#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Every test of perftest, and every option that changes its traffic, validated under loss and reordering.
# shellcheck disable=SC2317
# shellcheck source=tests/lib.sh
source "$TEST_SOURCE/tests/lib.sh"

export IBMOCK_DROP_RATE=1% IBMOCK_REORDER_RATE=10%

every_test() {
	perftest --help | awk '/ in flight\)$/ { print $1, "-t", $1 }'
}

every_option() {
	cat <<-EOF
		empty        -t tag_bw       -s 0
		iov          -t tag_lat      -s 16,0,48,8K,14 -i 8K -D iov,iov
		iov_send     -t tag_bw       -s 30K:4 -D iov,contig
		iov_receive  -t stream_bw    -s 1000:9 -D contig,iov
		wildcard     -t tag_bw       -C -O 5
		unexpected   -t tag_sync_bw  -U -s 20K
		recv_data    -t stream_lat   -r recv_data -s 10001
		header       -t ucp_am_bw    -H 100 -y
		header_large -t ucp_am_lat   -H 9 -s 100K,100K -D iov,iov
		prereg       -t ucp_put_bw   -z -B -s 70001
		outstanding  -t ucp_get      -O 16 -s 5000
		narrow       -t ucp_cswap    -s 4 -O 8
		sleep        -t tag_lat      -E sleep
		wakeup       -t ucp_am_lat   -I
		threads      -t tag_bw       -T 2 -M multi -s 3000
		serialized   -t ucp_fadd     -T 2 -M serialized
	EOF
}

# passes LINES ROLE: the batch file that LINES prints runs in full, and each byte is counted once.
passes() {
	"$1" >tests
	perftest "$2" -b tests -V -n 40 -w 0 --require-faults --json >result
	jq -e --argjson lines "$(wc -l <tests)" --arg tls "$UCX_TLS" '
		(.results | length == $lines and all(.iterations == 40))
		and .summary.validated_bytes ==
			([.results[] | 40 * .size * .threads * (if .test | endswith("_lat") then $hops else 1 end)] | add)
		and (.summary.transports | any(startswith($tls)))' \
		--argjson hops "$([[ $2 == -l ]] && echo 1 || echo 2)" result
}

idle_responder() {
	printf '%s -t %s\n' put ucp_put_bw ping ucp_put_lat get ucp_get >tests
	exits 0 perftest --pair -b tests -o -V -n 40 -w 0
}

pinned() {
	local cpu

	cpu=$(awk -F '[-,\t]' '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
	exits 0 perftest --pair -t tag_lat -V -n 40 -w 0 -c "$cpu"
	exits 2 perftest -l -t tag_lat -c 1023
	says 'check the CPUs of -c'
}

for transport in rc ud; do
	export UCX_TLS=$transport
	check "every test over $transport" passes every_test --pair
	check "every test over $transport, in one process" passes every_test -l
	check "every option over $transport" passes every_option --pair
done
UCX_TLS=rc check 'one-sided tests need no progress on the responder' idle_responder
UCX_TLS=rc check 'both sides on one CPU' pinned
finish
