#!/usr/bin/env bash
# [COUNT [SECONDS]] -- Hold that many connections under churn, resets and slow readers
source tools/benchmarks.sh

build_cogo
say "Soaking for ${2:-30} s"
"$bin/soak" "${1:-0}" "${@:2}"
