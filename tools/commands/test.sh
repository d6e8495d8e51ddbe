#!/usr/bin/env bash
# Run the quick tests, then the stress tests briefly under ThreadSanitizer
source tools/common.sh

(($# == 0)) || die "test takes no arguments; to pick tests, use: meson test -C build/test NAME"
need "${TEST_PACKAGES[@]}"
export STRESS_SECONDS=${STRESS_SECONDS:-1}

build_tests
build_tsan
run_tests test --no-suite slow
say "Stress tests under ThreadSanitizer"
run_tests tsan --suite stress --no-suite slow
tally
