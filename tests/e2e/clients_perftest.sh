#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The ib_* benchmarks of the perftest package.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/clients/lib.sh
. "$TEST_SOURCE/tests/clients/lib.sh"
needs ib_send_bw ibmock jq ss

iterations=300

bench() {
	converse -p -p "$@" -F -n "$iterations"
	says "^ *[0-9]+\s+[0-9]+00\s+[0-9.]+" client
	at_least "$iterations" rx_packets
}

# each CHECK DEVICES: one case for each line of the input.
each() {
	local -a words
	while read -ra words; do
		"$1" "${words[*]} on $2" on "$2" bench "${words[@]}" </dev/null
	done
}

each check_both ib <<'END'
ib_send_lat
ib_send_bw
ib_write_lat
ib_write_bw
ib_read_lat
ib_read_bw
ib_atomic_lat
ib_atomic_bw
END

each check ib <<'END'
ib_send_lat -c UC
ib_send_lat -c UD
ib_send_bw -c UC
ib_send_bw -c UD -s 2048
ib_write_lat -c UC
ib_write_bw -c UC
ib_send_lat --use-srq
ib_send_bw --use-srq -q 4
ib_send_lat -e
ib_send_bw -e
ib_read_lat -e
ib_atomic_bw -A CMP_AND_SWAP -q 2 -b
ib_send_bw -b
ib_write_bw -q 4 -b
ib_read_bw -q 2 -b
ib_write_bw -l 10 -Q 10 -s 64 -I 64
END

each check_both roce <<'END'
ib_send_bw --use-srq -q 2 -b -e
END

each check roce <<'END'
ib_send_lat -c UD -x 1
END

each check_both efa <<'END'
ib_send_bw -c SRD -x 0 -s 8192
ib_read_bw -c SRD -x 0
END

each check efa <<'END'
ib_send_lat -c UD -x 0
END
finish
