#!/usr/bin/env bash
# [NAME...] -- Plant the bugs of tests/mutants.toml one at a time, and see the tests catch each
source tools/common.sh

need "${TEST_PACKAGES[@]}" git
python3 tools/mutants.py "$@"
