#!/usr/bin/env bash
# [ROW...] [--help] -- Count each benchmark's instructions, and fail if one has risen by over 3%
source tools/benchmarks.sh

count_instructions "$@"
