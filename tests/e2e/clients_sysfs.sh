#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The tree that stands in for /sys and /dev, read directly and through the kernel's paths.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/clients/lib.sh
. "$TEST_SOURCE/tests/clients/lib.sh"
needs ibv_devinfo ibmock

class=/sys/class/infiniband

# shellcheck disable=SC2031
tree() {
	echo "$IBMOCK_DIR/$UID/$IBMOCK_FABRIC"
}

# holds FILE TEXT
holds() {
	exits 0 client cat "$class/$1"
	[[ $(<output) == "$2" ]]
}

# reported NAME: what ibv_devinfo says of mock1.
reported() {
	client ibv_devinfo -v -d mock1 | sed -En "s/^\s*$1:\s+//p"
}

agrees_with_verbs() {
	holds mock1/node_guid "$(reported node_guid)"
	holds mock1/sys_image_guid "$(reported sys_image_guid)"
	holds mock1/fw_ver "$(reported fw_ver)"
	holds mock1/ports/1/lid "$(printf '0x%x' "$(reported port_lid)")"
	holds mock1/ports/1/gids/0 "$(reported 'GID\[  0\]')"
	holds mock1/ports/1/cap_mask "$(reported port_cap_flags)"
	holds mock1/ports/1/link_layer InfiniBand
	holds mock1/ports/1/rate "100 Gb/sec (4X EDR)"
	holds mock1/node_type "1: CA"
}

shows_roce() {
	holds mock0/ports/1/link_layer Ethernet
	holds mock0/ports/1/gid_attrs/types/1 "RoCE v2"
	holds mock0/ports/1/gid_attrs/ndevs/1 lo
	exits 0 client ls "$class/mock0/device/net/"
	says '^lo$'
}

follows_the_port() {
	holds mock0/ports/1/state "4: ACTIVE"
	ibmock port mock0 down
	[[ $(<"$(tree)$class/mock0/ports/1/state") == "1: DOWN" ]]
	holds mock0/ports/1/state "1: DOWN"
	holds mock1/ports/1/state "4: ACTIVE"
	ibmock port mock0 up
	holds mock0/ports/1/state "4: ACTIVE"
}

follows_the_devices() {
	IBMOCK_DEVICES=roce,roce,roce exits 0 client ls "$class"
	[[ $(xargs <output) == "mock0 mock1 mock2" ]]
	IBMOCK_DEVICES=efa exits 0 client ls "$class" /dev/infiniband
	[[ $(xargs <output) == "/dev/infiniband: rdma_cm uverbs0 $class: mock0" ]]
	[[ ! -e $(tree)$class/mock0/ports/1/gid_attrs ]]
}

is_mended_and_not_rebuilt() {
	client ibv_devices
	find "$(tree)/sys" -type f -exec touch -d 2001-01-01 {} +
	rm "$(tree)$class/mock0/fw_ver"
	client ibv_devices
	[[ $(find "$(tree)/sys" -type f -newermt 2002-01-01) == "$(tree)$class/mock0/fw_ver" ]]
}

ordinary_tools_see_it() {
	exits 0 client ls -lR "$class/"
	never_says '^ls:'
	exits 0 client find "$class" -name state
	says "^$class/mock1/ports/1/state$"
	exits 0 client bash -c "echo $class/*/ports/1 && cd $class/mock0 && cat board_id && test -c /dev/infiniband/uverbs0"
	says "^$class/mock0/ports/1 $class/mock1/ports/1$"
	exits 0 client readlink -e /sys//class/infiniband/mock0/device/driver
	says '/ibmock$'
	exits 0 client sed -n p "${class}_verbs/uverbs1/ibdev"
	says '^mock1$'
	exits 1 client cat "$class/mock2/fw_ver"
	says 'No such file'
}

is_read_only() {
	exits 1 client tee "$class/mock0/ports/1/state" <<<"1: DOWN"
	says 'Permission denied'
	holds mock0/ports/1/state "4: ACTIVE"
}

# The fabric's paths no longer fit in struct ibv_device.
has_a_long_path() {
	IBMOCK_DIR=$(printf '%s/%0170d' "$PWD" 0 | head -c 170)
	IBMOCK_FABRIC=$(printf '%063d' 0)
	[[ $(reported board_id) == ibmock-ib ]]
}

# hwloc reads the tree in every MPI launcher, whether or not the job goes on to use RDMA.
reading_is_not_using() {
	exits 0 ibmock run -- cat "$class/mock0/ports/1/state"
	says '^4: ACTIVE$'
	exits 0 ibmock run --drop 1% -- ibv_devices
	if ibmock run --drop 1% -- cat "$class/mock0/ports/1/state" >output 2>&1; then return 1; fi
	says 'never used'
}

leaves_other_programs_alone() {
	export IBMOCK_DIR=$PWD/fabrics IBMOCK_DROP_RATE=nonsense
	exits 0 client bash -c 'umask 027; echo text >made; ls /sys/class /dev >/dev/null; ! test -e /dev/infinibands'
	[[ ! -s output && ! -e fabrics && $(stat -c %a made) == 640 ]]
}

check "agrees with the verbs" agrees_with_verbs
check "shows RoCE's GID attributes" on roce shows_roce
check "follows the port's state" follows_the_port
check "follows the list of devices" follows_the_devices
check "is mended, and not rebuilt" is_mended_and_not_rebuilt
check "ordinary tools see it" ordinary_tools_see_it
check "is read-only" is_read_only
check "works under a long path" has_a_long_path
check "reading it does not count as using the mock" reading_is_not_using
check "leaves other programs alone" leaves_other_programs_alone
finish
