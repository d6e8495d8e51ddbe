# shellcheck shell=bash
# What the scripts in tools/commands share. They run at the top of the checkout.
# MESON_OPTIONS adds options to every build, as in MESON_OPTIONS=-Dwerror=true.
set -euo pipefail

# shellcheck disable=SC2034 # read by the commands
{
    BUILD_PACKAGES=(gcc g++ libc6-dev meson ninja-build pkgconf python3 liburcu-dev libdw-dev)
    TEST_PACKAGES=("${BUILD_PACKAGES[@]}" libcriterion-dev gdb)
    BOOST_PACKAGES=(libboost-fiber-dev libboost-context-dev)
    CLIENT_PACKAGES=(libhiredis-dev libpq-dev libcurl4-openssl-dev libssl-dev)
    LIBRARY_PACKAGES=(libboost-dev libevent-dev libgrpc++-dev libmariadb-dev libprotobuf-dev
        libpython3-dev librocksdb-dev libspdlog-dev libsqlite3-dev libuv1-dev libgc-dev
        default-jdk-headless)
    LINT_PACKAGES=("${TEST_PACKAGES[@]}" "${BOOST_PACKAGES[@]}" "${CLIENT_PACKAGES[@]}"
        "${LIBRARY_PACKAGES[@]}" libomp-dev git clang clang-format clang-tidy flake8 mypy shellcheck)
}

# Without these a sanitizer's finding would leave the exit status at 0.
export TSAN_OPTIONS="halt_on_error=1 second_deadlock_stack=1 ${TSAN_OPTIONS:-}"
export ASAN_OPTIONS="abort_on_error=1 ${ASAN_OPTIONS:-}"
export UBSAN_OPTIONS="halt_on_error=1 print_stacktrace=1 ${UBSAN_OPTIONS:-}"

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'dev: %s\n' "$*" >&2
    exit 2
}

# need PACKAGE...: installs the Debian packages that are missing. Where it cannot, it names them
# and goes on, since the programs may be there under other names.
need() {
    if ! command -v apt-get >/dev/null; then
        say "This needs your system's equivalents of the Debian packages: $*"
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) != installed* ]]; then
            missing+=("$package")
        fi
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    say "Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq || true # one stale source need not stop the install
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null ||
        say "Could not install them. As root, run: apt-get install ${missing[*]}"
}

# need_servers PACKAGE...: as need, but keeps Debian from starting them as services.
need_servers() (
    policy=/usr/sbin/policy-rc.d as_root=()
    ((EUID == 0)) || as_root=(sudo)
    if [[ ! -e $policy ]] && command -v dpkg >/dev/null && ! dpkg -s "$@" &>/dev/null; then
        trap '"${as_root[@]}" rm -f "$policy"' EXIT
        "${as_root[@]}" install -m 755 /dev/stdin "$policy" <<<$'#!/bin/sh\nexit 101'
    fi
    need "$@"
)

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output status=0
    output=$("$@" 2>&1) || status=$?
    ((status == 0)) || printf '%s\n' "$output" >&2
    return "$status"
}

# configure NAME [MESON_OPTION...]: sets up build/NAME, afresh if the options or compilers differ
# from the last time.
configure() {
    local directory=build/$1 extra
    read -ra extra <<<"${MESON_OPTIONS:-}"
    local options=("${@:2}" "${extra[@]}")
    local stamp="$PWD ${CC:-} ${CXX:-} ${options[*]}"
    if [[ -f $directory/dev-options && $(<"$directory/dev-options") == "$stamp" ]]; then
        return
    fi
    say "Configuring $directory"
    rm -rf "${directory:?}"
    quietly meson setup "$directory" "${options[@]}" || return
    printf '%s\n' "$stamp" >"$directory/dev-options"
}

# build NAME [MESON_OPTION...]: configures build/NAME and builds everything in it.
build() {
    configure "$@" || return
    say "Building build/$1"
    if [[ -t 1 ]]; then ninja -C "build/$1"; else quietly ninja -C "build/$1"; fi
}

# Everything that has tests, optimised, since some faults show only then.
TEST_BUILD=(test --buildtype=debugoptimized -Dtests=true -Dexamples=true -Dbench=true)

build_tests() {
    build "${TEST_BUILD[@]}"
}

TSAN_BUILD=(tsan --buildtype=debugoptimized -Dtests=true -Db_sanitize=thread -Db_lundef=false)

# Only the stress programs, since the rest takes long to build.
build_tsan() {
    configure "${TSAN_BUILD[@]}"
    say "Building the stress tests in build/tsan"
    quietly ninja -C build/tsan stress_programs
}

# The command, and the library that it preloads.
build_cogo_run() {
    configure run --buildtype=debugoptimized -Dbench=true
    say "Building cogo-run in build/run"
    quietly ninja -C build/run lib/run/cogo-run
}

test_logs=()

# run_tests NAME [MESON_TEST_OPTION...]: runs tests of build/NAME. Their outcome is left to tally,
# so that one failure does not hide the later ones.
run_tests() {
    local log=run${#test_logs[@]}
    test_logs+=("build/$1/meson-logs/$log.json")
    rm -f "${test_logs[-1]}"
    meson test -C "build/$1" --no-rebuild --print-errorlogs --logbase "$log" "${@:2}" || true
}

# Prints "N passed, N failed" for the run_tests so far, and fails unless all passed.
tally() {
    python3 tools/tally.py "${test_logs[@]}"
}
