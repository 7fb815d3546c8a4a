# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Sourced by the tests of what ibmock shows. tests/trace/scenes.c has the programs that they run.

# shellcheck source=tests/lib.sh
. "$TEST_SOURCE/tests/lib.sh"

PATH=$TEST_BUILD/tests/trace:$PATH
export HOME=$TEST_TMP XDG_CONFIG_HOME=$TEST_TMP XDG_CACHE_HOME=$TEST_TMP

# Names that are markup, quoting or a format somewhere.
# shellcheck disable=SC2034
markup_name='<script>alert(1)</script><img src=x>&amp;' quoted_name='"a,b\%s]]>-->é'

# The command adds the library after what is preloaded, which has to be a sanitizer's runtime if there is one.
ibmock() {
	local runtime=${TEST_PRELOAD%"$TEST_BUILD/lib/libibmock.so"}
	LD_PRELOAD=${runtime%:} command ibmock "$@"
}

# with PROGRAM NAME COMMAND...: a case that is skipped if the program is missing.
with() {
	if command -v "$1" >/dev/null; then check "${@:2}"; else skip "$2" "$1 is not installed"; fi
}

# same FILE: expects the file to hold the input.
same() {
	diff -u - "$1"
}

# stage SCENE...: starts a scene that reads its input, which is descriptor 3 here. The case's end closes it.
stage() {
	mkfifo input
	mocked scenes "$@" <input >scene.log 2>&1 &
	exec 3>input
	# shellcheck disable=SC2064
	trap "exec 3>&-; wait $!; cat scene.log" EXIT
}
