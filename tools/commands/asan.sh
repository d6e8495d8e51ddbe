#!/usr/bin/env bash
# [SECONDS] -- Run each stress test for that long (2) under AddressSanitizer and UBSan
source tools/common.sh
source tools/stress_runs.sh

(($# <= 1)) || die "asan takes at most a number of seconds"
stress_in asan "${1:-2}" "${ASAN_BUILD[@]}"
tally
