#!/usr/bin/env bash
# [OPTION...] -- Measure tinyproxy and MariaDB on kernel threads and under cogo-run
source tools/common.sh

need "${BUILD_PACKAGES[@]}" mariadb-client-core
need_servers mariadb-server-core tinyproxy-bin
build_cogo_run
quietly ninja -C build/run bench/load-servers
python3 bench/servers/compare.py build/run/lib/run/cogo-run build/run/bench/load-servers "$@"
