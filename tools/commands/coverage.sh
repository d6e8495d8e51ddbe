#!/usr/bin/env bash
# Measure the quick tests' line coverage of lib/, and fail below 90%
source tools/common.sh

(($# == 0)) || die "coverage takes no arguments"
need "${TEST_PACKAGES[@]}" gcovr
build coverage -Dtests=true -Dexamples=true -Db_coverage=true -Doptimization=1 \
    -Dc_args=-fprofile-update=atomic
find build/coverage -name '*.gcda' -delete
run_tests coverage --no-suite slow --timeout-multiplier 3
gcovr --root . --filter lib/ --object-directory build/coverage build/coverage/lib \
    --gcov-ignore-parse-errors --txt build/coverage/lines.txt --print-summary --fail-under-line 90
say "The lines that did not run are in build/coverage/lines.txt"
tally
