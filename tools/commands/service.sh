#!/usr/bin/env bash
# [TEST...] -- Test the example service with PostgreSQL, and check 100,000 of its answers
source tools/common.sh

need "${TEST_PACKAGES[@]}" libpq-dev libssl-dev postgresql openssl
configure "${TEST_BUILD[@]}"
say "Building the service in build/test"
# Meson leaves the service out if its libraries were missing when it last looked.
quietly meson setup --reconfigure build/test
quietly ninja -C build/test examples/service/service
python3 -B examples/service/service_test.py build/test/examples/service/service "${@/#/-k}"
