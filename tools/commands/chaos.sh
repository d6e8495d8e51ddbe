#!/usr/bin/env bash
# [SECONDS [SEED]] -- Run each stress test for that long (2) with injected delays and faults
source tools/common.sh
source tools/stress_runs.sh

(($# <= 2)) || die "chaos takes at most a number of seconds and a seed"
seconds=${1:-2}
seed=${2:-$((RANDOM * 32768 + RANDOM))}
[[ $seed =~ ^[0-9]{1,15}$ ]] || die "the seed must be a whole number of up to 15 digits, not '$seed'"
export STRESS_SEED=$seed COGO_CHAOS_SEED=$seed

# With the sanitizers, since a path that handles a fault is where a leak or a stale pointer hides.
stress_in chaos "$seconds" -Dchaos=true "${ASAN_BUILD[@]}"
tally || {
    say "Failed with seed $seed. To try it again: ./dev chaos $seconds $seed"
    exit 1
}
