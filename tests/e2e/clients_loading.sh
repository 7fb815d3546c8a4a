#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Programs that look the verbs up at run time, and programs under debugging tools.
# shellcheck disable=SC2317 # check calls the cases.
# shellcheck source=tests/clients/lib.sh
. "$TEST_SOURCE/tests/clients/lib.sh"
needs ibv_rc_pingpong ss

read -ra cc <<<"${CC:-cc}"
plugin=$TEST_TMP/plugin.so
"${cc[@]}" -D_GNU_SOURCE -shared -fPIC -o "$plugin" "$TEST_SOURCE/tests/clients/plugin.c" -ldl || exit 99

# looks_up FUNCTION COMPILER...
looks_up() {
	"${@:2}" -D_GNU_SOURCE -O1 -g -o lookup "$TEST_SOURCE/tests/clients/lookup.c" -ldl
	exits 0 client ./lookup "$1" "$plugin"
	says '^looked up$'
}

with_ctypes() {
	exits 0 client python3 -c 'import ctypes
count = ctypes.c_int()
ctypes.CDLL("libibverbs.so.1").ibv_get_device_list(ctypes.byref(count))
print(count.value, "devices")'
	says '^3 devices$'
}

with_gcc_asan() {
	TEST_PRELOAD=$(gcc -print-file-name=libasan.so):$library looks_up dlvsym gcc -fsanitize=address
	ASAN_OPTIONS=verify_asan_link_order=0 looks_up dlsym gcc -fsanitize=address
}

# pingpong_under SIZE TOOL...
pingpong_under() {
	converse -p -p "${@:2}" ibv_rc_pingpong -c -e -n 20 -s "$1"
	says '^20 iters in' client
}

under_valgrind() {
	pingpong_under "$1" valgrind -q --error-exitcode=9 --leak-check=full --errors-for-leak-kinds=definite
	never_says 'WARNING|unhandled' client
}

# shellcheck disable=SC2016
under_gdb() {
	pingpong_under 65536 env -u LD_PRELOAD gdb -nx -batch -return-child-result \
		-ex "set exec-wrapper env LD_PRELOAD=$library" -ex 'set breakpoint pending on' \
		-ex 'tbreak ibv_get_cq_event' -ex run -ex 'info symbol $pc' -ex continue --args
	says 'ibv_get_cq_event.* of .*libibmock.so' client
	never_says 'received signal' client
}

can_build() {
	echo 'int main(void) { return 0; }' | "$@" -x c -o probe - && ./probe
}

# provided "COMMAND" NAME CASE...: runs the case if the command works here.
provided() {
	if [[ -n ${TEST_SANITIZERS:-} ]]; then
		skip "$2" "the library is itself built with a sanitizer"
	elif $1 >/dev/null 2>&1; then
		check "${@:2}"
	else
		skip "$2" "'$1' fails"
	fi
}

check "dlopen and dlsym" looks_up dlsym "${cc[@]}"
check "dlopen and dlvsym" looks_up dlvsym "${cc[@]}"
if [[ -e ${TEST_UCX_PREFIX:-/nonexistent}/lib/libibverbs.so.1 ]]; then
	check "dlvsym with a libibverbs of the program's own" looks_up dlvsym "${cc[@]}" \
		"-Wl,--disable-new-dtags,-rpath,$TEST_UCX_PREFIX/lib"
else
	skip "dlvsym with a libibverbs of the program's own" "TEST_UCX_PREFIX names none"
fi
provided "python3 -V" "Python's ctypes" on ib,ib,ib with_ctypes
provided "can_build gcc -fsanitize=address" "gcc's AddressSanitizer" with_gcc_asan
provided "can_build clang -fsanitize=address" "clang's AddressSanitizer" looks_up dlvsym clang -fsanitize=address
provided "can_build gcc -fsanitize=thread" "gcc's ThreadSanitizer" looks_up dlsym gcc -fsanitize=thread
provided "valgrind -q true" "valgrind, small messages" under_valgrind 64
provided "valgrind -q true" "valgrind, large messages" under_valgrind 65536
provided "gdb -nx -batch -return-child-result -ex run true" "gdb" under_gdb
finish
