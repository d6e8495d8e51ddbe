#!/usr/bin/env bash
# Run an HTTP server and thousands of clients as tasks, for a few seconds
source tools/common.sh

need "${BUILD_PACKAGES[@]}"
build demo --buildtype=release -Dtests=false -Dexamples=true
build/demo/examples/demo "$@"
