#!/usr/bin/env bash
# [SECONDS] -- Run each stress test for that long (5), plain and under ThreadSanitizer
source tools/common.sh

seconds=${1:-5}
if (($# > 1)) || [[ ! $seconds =~ ^[1-9][0-9]{0,6}$ ]]; then
    die "stress takes a whole number of seconds above 0, not '$*'"
fi
need "${TEST_PACKAGES[@]}"
export STRESS_SECONDS=$seconds

build_tests
build_tsan
for name in test tsan; do
    say "Stress tests in build/$name, $seconds s each"
    run_tests "$name" --suite stress --timeout-multiplier $((1 + seconds / 10))
done
tally
