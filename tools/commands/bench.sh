#!/usr/bin/env bash
# [ROW...] [--help] -- Measure cogo beside Go, tokio, Boost.Fiber and epoll (4 minutes)
source tools/benchmarks.sh

run_suite bench "$@"
