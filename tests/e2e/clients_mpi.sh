#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Open MPI over UCX.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/clients/lib.sh
. "$TEST_SOURCE/tests/clients/lib.sh"
needs mpicc mpirun ibmock jq

mpicc -O2 -Wall -Wextra -o collectives "$TEST_SOURCE/tests/clients/collectives.c" || exit 99
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 TMPDIR=$TEST_TMP
export UCX_UD_TIMER_TICK=1ms UCX_RNDV_THRESH=32768 UCX_WARN_UNUSED_ENV_VARS=n

# launch TRANSPORTS: the command that docs/compatibility.md gives.
launch() {
	timeout --foreground --kill-after=5 "$patience" mpirun -n 8 --oversubscribe --mca oob_tcp_if_include lo \
		--mca pml ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any \
		-x "LD_PRELOAD=$TEST_PRELOAD" -x "UCX_TLS=$1,self" "$TEST_TMP/collectives"
}

agrees() {
	exits 0 launch "$1"
	says '^8 ranks agree'
	never_says 'UCX +ERROR'
	at_least "$(awk '/ranks agree/ { print $6 }' output)" rx_bytes
}

# The check can fail: flipped bits in the large messages reach the program.
notices_corruption() {
	IBMOCK_FAULTS='corrupt rate=5% op=read' exits 1 launch rc_v
	says 'word [0-9]+ of all(reduce|toall) is'
}

check_both "8 ranks over rc_verbs" on ib agrees rc_v
check_both "8 ranks over ud_verbs on roce" on roce agrees ud_v
check "corrupt data fails the check" on ib notices_corruption
finish
