#!/usr/bin/env bash
# [SECONDS] -- Soak all the stress tests at once in one process (1200), with 1, 2 and 8 workers in turn
source tools/common.sh

seconds=${1:-1200}
if (($# > 1)) || [[ ! $seconds =~ ^[1-9][0-9]{0,6}$ ]]; then
    die "mixed takes a whole number of seconds above 0, not '$*'"
fi
need "${TEST_PACKAGES[@]}"
configure mixed -Dtests=true
quietly ninja -C build/mixed stress/stress_mixed
for workers in 1 2 8; do
    say "COGO_WORKERS=$workers"
    COGO_WORKERS=$workers build/mixed/stress/stress_mixed $(((seconds + 2) / 3))
done
