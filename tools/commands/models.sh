#!/usr/bin/env bash
# [CHECK...] -- Check the lock-free protocols in every interleaving, and that planted bugs fail
source tools/common.sh

need "${BUILD_PACKAGES[@]}"
python3 models/run.py build/models "$@"
