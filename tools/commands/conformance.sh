#!/usr/bin/env bash
# [WAY...] -- Run the conformance suites under tsan, with chaos, and beside busy loops (all three)
source tools/common.sh

ways=("$@")
((${#ways[@]})) || ways=(tsan chaos busy)
for way in "${ways[@]}"; do
    [[ $way =~ ^(tsan|chaos|busy)$ ]] || die "a way is tsan, chaos or busy, not '$way'"
done
need "${TEST_PACKAGES[@]}"
export HUNG_AFTER_S=${HUNG_AFTER_S:-100}

# run_suites NAME [MESON_OPTION...]: builds the suites in build/NAME, and runs them with each kind
# of thread identity.
run_suites() {
    configure "$@"
    say "Building the conformance suites in build/$1"
    quietly ninja -C "build/$1" conformance_programs
    [[ $way != busy ]] || start_busy_loops
    local identity
    for identity in worker task; do
        say "$way, with COGO_THREAD_IDENTITY=$identity"
        COGO_THREAD_IDENTITY=$identity run_tests "$1" --suite conformance --no-suite identities \
            --timeout-multiplier 5
    done
    stop_busy_loops
}

busy_loops=()

start_busy_loops() {
    local core
    for core in $(python3 -c 'import os; print(*os.sched_getaffinity(0))'); do
        taskset -c "$core" bash -c 'while :; do :; done' &
        busy_loops+=("$!")
    done
}

stop_busy_loops() {
    ((${#busy_loops[@]} == 0)) || kill "${busy_loops[@]}"
    busy_loops=()
}
trap stop_busy_loops EXIT

for way in "${ways[@]}"; do
    case $way in
    tsan) run_suites "${TSAN_BUILD[@]}" ;;
    chaos) run_suites conformance-chaos --buildtype=debugoptimized -Dtests=true -Dchaos=true ;;
    busy) run_suites "${TEST_BUILD[@]}" ;;
    esac
done
tally
