#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# libfabric's verbs and efa providers.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/clients/lib.sh
. "$TEST_SOURCE/tests/clients/lib.sh"
needs fi_info fi_pingpong ibmock jq ss ip

# The efa provider would otherwise reach a process on the same host through shared memory.
export FI_EFA_ENABLE_SHM_TRANSFER=0
COMPLETE='\s100\s+=100\s'

lists() {
	exits 0 client fi_info -p "$1"
	says "domain: mock0"
	never_says '^ibmock'
}

# Both sides have finished, and rxm has lost a side's last completion as the other side left.
rxm_raced() {
	(($1 == 124))
	says "$COMPLETE" server
	says "$COMPLETE" client
}

# pingpong PROVIDER ENDPOINT SIZE [FLAG...]; -c checks each byte.
pingpong() {
	local run=(converse -B -P stdbuf -oL fi_pingpong -p "$1" -e "$2" -S "$3" -I 100 -c "${@:4}")
	[[ $1 != *rxm ]] || run=(despite rxm_raced "${run[@]}")
	"${run[@]}"
	says "$COMPLETE" client
	at_least $((2 * 100 * $3)) rx_bytes
}

check "fi_info lists verbs" on ib lists verbs
# The provider takes its addresses from interfaces other than loopback. No packet goes through them.
if [[ -n $(ip -o address show up scope global) ]]; then
	check_both "verbs msg on ib" on ib pingpong verbs msg 65536
	check_both "verbs msg on roce" on roce pingpong verbs msg 4096
	check_both "verbs rdm through rxm, eager" on ib pingpong 'verbs;ofi_rxm' rdm 1024
	check_both "verbs rdm through rxm, rendezvous" on roce pingpong 'verbs;ofi_rxm' rdm 524288 -m tagged
else
	skip "verbs msg and rdm" "no interface but loopback has an address"
fi
check "verbs dgram" on ib pingpong verbs dgram 1024

if [[ $(IBMOCK_DEVICES=efa client fi_info -l) == *efa:* ]]; then
	check "fi_info lists efa" on efa lists efa
	check_both "efa rdm, eager" on efa pingpong efa rdm 1024
	check_both "efa rdm, in segments" on efa pingpong efa rdm 262144 -m tagged
	FI_EFA_USE_DEVICE_RDMA=1 check_both "efa rdm, by RDMA read" on efa pingpong efa rdm 1048576
	check "efa dgram" on efa pingpong efa dgram 1024
else
	skip "libfabric's efa provider" "this libfabric was built without it"
fi
finish
