#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The manual's rules and commands, and the bash completion.
# shellcheck disable=SC2016,SC2317 # Backquotes are Markdown's, and check calls the cases.
# shellcheck source=tests/lib.sh
. "$TEST_SOURCE/tests/lib.sh"

docs=$TEST_SOURCE/docs

every_action_and_key_is_explained() {
	local word
	ibmock help rules | sed -En 's/^  ([a-z-]+=?).*/\1/p' >words
	(($(wc -l <words) > 40))
	while read -r word; do
		says "[\` ]$word" "$docs/faults.md"
		says "^\.B \"${word//-/\\\\-}" "$TEST_BUILD/docs/man/ibmock.7"
	done <words
}

every_rule_parses() {
	local actions
	actions=$(ibmock help rules | sed -En 's/^  ([a-z-]+)$/\1/p' | paste -sd'|')
	grep -Eho "[\`']($actions) [a-z]+=[^R][^\`']*" "$docs"/{faults,hunt,gallery}.md | cut -c2- >rules
	grep -Eh "^ *($actions) [a-z]+=" "$docs/hunt.md" >>rules
	(($(wc -l <rules) > 25))
	ibmock fault add @rules
}

examples_run() {
	sed -n '/^\.EX/,/^\.EE/{/^\.E/d; s/\\-/-/g; s/\\(aq/'\''/g; p}' "$TEST_BUILD"/docs/man/ibmock.[17] >examples
	(($(wc -l <examples) >= 6))
	bash -ex examples
}

# completes EXPECTED WORD...: the last word is the one being typed.
completes() {
	COMP_WORDS=(ibmock "${@:2}")
	COMP_CWORD=$(($# - 1))
	_ibmock
	[[ ${COMPREPLY[*]} == "$1" ]] || {
		echo "${COMP_WORDS[*]} gave '${COMPREPLY[*]}', not '$1'"
		return 1
	}
}

completion_knows_the_words() {
	# shellcheck source=/dev/null
	. "$TEST_BUILD/docs/ibmock"
	completes 'replay reset' re
	completes '--seed --seeds' hunt --see
	completes '--seed' run --see
	completes '' run --record ''
	completes 'mock0 mock1' port ''
	completes 'down up' port mock0 ''
	completes 'drop delay duplicate' run --fault d
	completes 'window=' fault add reorder wi
	completes 'ibv_reg_mr' fault add fail call = ibv_reg
}

check "every action and key is explained" every_action_and_key_is_explained
check "every rule in the manual parses" every_rule_parses
if command -v perftest | grep -q "^$TEST_BUILD"; then
	check "the manual pages' examples run" examples_run
else
	skip "the manual pages' examples run" "built without UCX"
fi
check "bash completion knows the words" completion_knows_the_words
finish
