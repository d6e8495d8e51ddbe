#!/usr/bin/env bash
# [ROW...] [--help] -- Measure millions of tasks, crowds of waiters and a connection soak (6 GiB of memory)
source tools/benchmarks.sh

run_suite scale "$@"
