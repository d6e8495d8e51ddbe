#!/usr/bin/env bash
# [SECONDS [SEED]] -- Compare random sequences of hooked calls on threads and on tasks (60)
source tools/common.sh

(($# <= 2)) || die "differential takes at most a number of seconds and a seed"
seconds=${1:-60}
seed=${2:-$((RANDOM * 32768 + RANDOM))}
[[ $seconds =~ ^[1-9][0-9]{0,6}$ ]] || die "'$seconds' is not a whole number of seconds"
[[ $seed =~ ^[0-9]{1,15}$ ]] || die "the seed must be a whole number of up to 15 digits, not '$seed'"
need "${TEST_PACKAGES[@]}"

configure "${TEST_BUILD[@]}"
program=tests/differential/differential
quietly ninja -C build/test "$program"
say "Comparing for $seconds s, from seed $seed"
COGO_SPARES=0 COGO_THREAD_IDENTITY=${COGO_THREAD_IDENTITY:-task} \
    "build/test/$program" "$seed" 1000000000000 "$seconds"
