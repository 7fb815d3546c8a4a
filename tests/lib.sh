# shellcheck shell=bash
# Sourced by the tests in tests/e2e, which scripts/run-test starts.
# A test calls `check` or `skip` once for each case, and ends with `finish`.

set -uo pipefail
cd "$TEST_TMP" || exit 99
passed=0 failed=0

# check NAME COMMAND...: one case, in a subshell that stops at the first failing command, in a
# directory and a fabric of its own. Its output is shown only if it fails.
check() {
	local name=$1 id=case$((passed + failed)) status
	shift
	mkdir "$id"
	(
		set -e
		cd "$id"
		export IBMOCK_FABRIC=$id
		"$@"
	) >"$id.log" 2>&1
	status=$?
	if ((status == 0)); then
		passed=$((passed + 1))
		echo "PASS: $name"
	else
		failed=$((failed + 1))
		echo "FAIL: $name"
		sed 's/^/    /' "$id.log"
	fi
}

# skip NAME REASON
skip() {
	echo "SKIP: $1: $2"
}

finish() {
	((failed == 0)) || exit 1
	((passed > 0)) || exit 77
	exit 0
}

# mocked COMMAND...: runs it under the bare preload.
mocked() {
	LD_PRELOAD=$TEST_PRELOAD "$@"
}

# exits STATUS COMMAND...: expects that status, and keeps both streams in ./output.
exits() {
	local want=$1 got=0
	shift
	"$@" >output 2>&1 || got=$?
	cat output
	((got == want)) || {
		echo "expected status $want, got $got: $*"
		return 1
	}
}

# says REGEX [FILE]: expects a matching line in FILE, by default ./output.
says() {
	grep -Eq -- "$1" "${2:-output}" || {
		echo "no line of ${2:-output} matches: $1"
		return 1
	}
}

# never_says REGEX [FILE]
never_says() {
	if grep -E -- "$1" "${2:-output}"; then
		echo "${2:-output} should have no line that matches: $1"
		return 1
	fi
}

# await COMMAND...: retries until it succeeds, for at most 30 seconds.
await() {
	local deadline=$((SECONDS + 30))
	until "$@" >/dev/null 2>&1; do
		((SECONDS < deadline)) || {
			echo "gave up waiting for: $*"
			return 1
		}
		sleep 0.01
	done
}
