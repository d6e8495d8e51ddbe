#!/usr/bin/env bash
# [MODULE...] -- Run CPython's tests of threads, signals, sockets and children under cogo-run
source tools/common.sh

python=/usr/bin/python3
need "${BUILD_PACKAGES[@]}" iproute2 util-linux
need "libpython$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')-testsuite"
build_cogo_run
isolate=(unshare --net)
((EUID == 0)) || isolate+=(--map-root-user)
ulimit -c 0
"${isolate[@]}" sh -c 'ip link set lo up && exec "$@"' sh \
    "$python" tests/run/cpython.py build/run/lib/run/cogo-run "$@"
