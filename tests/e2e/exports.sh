#!/usr/bin/env bash
# The library's exports: it answers for every libibverbs call that could meet one of its objects, and
# puts nothing else into a program's name space.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/lib.sh
. "$TEST_SOURCE/tests/lib.sh"

library=$TEST_BUILD/lib/libibmock.so

# Calls that take no device, context or object, and those that only a provider makes.
harmless='^(ibv_[a-z_]+_str|ibv_rate_to_[a-z]+|[a-z]+_to_ibv_rate|ibv_copy_[a-z_]+_kern|ibv_(do|dont)fork_range'
harmless+='|ibv_get_sysfs_path|ibv_read_(ibdev_)?sysfs_file|ibv_cmd_.*|ibv_dmabuf_heap_.*|_*verbs_.*'
harmless+='|execute_ioctl|__ioctl_final_num_attrs|ibv_register_driver)$'

exports() {
	nm -D --defined-only "$1" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort -u
}

interposes() {
	exports "$1" | grep -Ev "$harmless" >wanted
	says '^ibv_create_qp$' wanted
	exports "$library" | comm -13 - wanted >missed
	never_says . missed
}

exports_nothing_else() {
	local libc
	libc=$(ldd "$library" | awk '$1 ~ /^libc\.so/ { print $3 }')
	{
		exports "$libc"
		grep -Eo '\bibmock_[a-z_]+\(' "$TEST_SOURCE/ibmock/ibmock.h" | tr -d '('
	} | sort -u >allowed
	exports "$library" | comm -23 - allowed | { grep -Ev '^(_?ibv|efadv)_' || true; } >extra
	never_says . extra
}

defines_its_header() {
	grep -Eo '\bibmock_[a-z_]+\(' "$TEST_SOURCE/ibmock/ibmock.h" | tr -d '(' | sort -u >declared
	exports "$library" | comm -13 - declared >missed
	never_says . missed
}

# A definition with the wrong version would be passed over in silence.
is_unversioned() {
	nm -D --defined-only "$library" >output
	never_says @
}

brings_only_libc() {
	objdump -p "$library" | awk '$1 == "NEEDED" { print $2 }' >needed
	says '^libc\.so' needed
	grep -Ev '^(lib(c|m|dl|pthread|asan|ubsan|tsan)\.so|ld-linux)' needed >extra || true
	never_says . extra
}

check "interposes the system's libibverbs" interposes "$(pkg-config --variable=libdir libibverbs)/libibverbs.so.1"
if [[ -e ${TEST_UCX_PREFIX:-/nonexistent}/lib/libibverbs.so.1 ]]; then
	check "interposes the newer libibverbs" interposes "$TEST_UCX_PREFIX/lib/libibverbs.so.1"
else
	skip "interposes the newer libibverbs" "TEST_UCX_PREFIX names none"
fi
check "exports nothing else" exports_nothing_else
check "defines all of ibmock.h" defines_its_header
check "its symbols have no version" is_unversioned
check "brings only libc" brings_only_libc
finish
