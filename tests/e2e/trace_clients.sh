#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# --check and the default log level make no false report on other people's programs.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/clients/lib.sh
. "$TEST_SOURCE/tests/clients/lib.sh"
needs ibmock ss ibv_rc_pingpong ib_send_bw ucx_perftest fi_pingpong mpicc mpirun

export -f converse client await free_port is_up_or_gone listens
export patience UCX_WARN_UNUSED_ENV_VARS=n
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 TMPDIR=$TEST_TMP

# clean COMMAND...: it may be one of those functions.
clean() {
	export IBMOCK_LOG_FILE=$PWD/log
	exits 0 ibmock run --check -- env -u LD_PRELOAD bash -c '"$@"' - "$@"
	says 'check: no misuse found'
	never_says ' sent 0 packets'
	never_says . log
}

# ucp TRANSPORTS
ucp() {
	printf '%s\n' 'a -t tag_lat' 'b -t tag_bw -s 65536' 'c -t ucp_am_bw -s 4096' 'd -t ucp_get -s 16384' >tests
	UCX_TLS=$1 clean converse -p -p ucx_perftest -b tests -n 100 -w 10 -f
}

mpi() {
	mpicc -O2 -o collectives "$TEST_SOURCE/tests/clients/collectives.c"
	clean timeout "$patience" mpirun -n 2 --oversubscribe --mca oob_tcp_if_include lo --mca pml ucx --mca btl self \
		--mca pml_ucx_tls any --mca pml_ucx_devices any -x "LD_PRELOAD=$TEST_PRELOAD" -x UCX_TLS=rc_v,self \
		./collectives
}

for transport in rc ud srq; do
	check "ibv_${transport}_pingpong" clean converse -p -p "ibv_${transport}_pingpong" -c -n 100
done
for tool in ib_send_lat ib_write_lat ib_read_bw "ib_send_bw -b -q 2"; do
	# shellcheck disable=SC2086
	check "$tool" clean converse -p -p $tool -F -n 50
done
check "UCP over rc_verbs" ucp rc_v
check "UCP over ud_verbs" ucp ud_v
check "libfabric" clean converse -B -P fi_pingpong -p verbs -e dgram -S 1024 -I 50 -c
check "Open MPI" mpi
finish
