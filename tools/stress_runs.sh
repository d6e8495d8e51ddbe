# shellcheck shell=bash
# Running the stress tests in a build that has nothing else. Needs tools/common.sh.

# shellcheck disable=SC2034 # read by the commands
ASAN_BUILD=('-Db_sanitize=address,undefined' -Db_lundef=false)

# stress_in NAME SECONDS [MESON_OPTION...]
stress_in() {
    [[ $2 =~ ^[0-9]{1,7}(\.[0-9]+)?$ ]] || die "'$2' is not a number of seconds"
    need "${TEST_PACKAGES[@]}"
    configure "$1" --buildtype=debugoptimized -Dtests=true "${@:3}"
    say "Building the stress tests in build/$1"
    quietly ninja -C "build/$1" stress_programs
    STRESS_SECONDS=$2 run_tests "$1" --suite stress
}
