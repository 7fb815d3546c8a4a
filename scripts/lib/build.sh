# shellcheck shell=bash
# Sourced by the scripts that start from a fresh checkout: installs packages and builds.

SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# ensure_packages GROUP...: installs what scripts/lib/packages lists for them and is missing.
ensure_packages() {
	local group names name missing=() sudo=()

	# Elsewhere configure names what is missing.
	command -v dpkg-query >/dev/null || return 0
	while read -r group names; do
		[[ " $* " == *" $group "* ]] || continue
		for name in $names; do
			[[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] ||
				missing+=("$name")
		done
	done <"$SOURCE/scripts/lib/packages"
	((${#missing[@]})) || return 0
	((EUID == 0)) || sudo=(sudo)
	echo "Installing ${missing[*]}" >&2
	"${sudo[@]}" apt-get update -qq
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# quietly LOG COMMAND...: shows the output only if the command fails.
quietly() {
	local log=$1
	shift
	"$@" >"$log" 2>&1 || {
		cat "$log" >&2
		return 1
	}
}

# ensure_configured [CONFIGURE-OPTION...]: makes the tree $BUILD, by default build/ in the checkout.
ensure_configured() {
	export BUILD=${BUILD:-$SOURCE/build}
	mkdir -p "$BUILD"
	if [[ ! -f $BUILD/Makefile ]]; then
		echo "Building in $BUILD" >&2
		[[ -x $SOURCE/configure ]] || quietly "$BUILD/autoreconf.out" autoreconf -i "$SOURCE"
		(cd "$BUILD" && quietly configure.out "$SOURCE/configure" "$@")
	fi
}

# ensure_built [CONFIGURE-OPTION...]: the same, and builds there.
ensure_built() {
	ensure_configured "$@"
	quietly "$BUILD/make.out" make -C "$BUILD" -j"$(nproc)"
}

# ensure_perftest: unless PERFTEST names the program already, builds it and sets PERFTEST.
ensure_perftest() {
	[[ -z ${PERFTEST:-} ]] || return 0
	ensure_packages build
	ensure_built --with-ucx
	PERFTEST=$BUILD/bin/perftest
}
