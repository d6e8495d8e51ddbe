#!/usr/bin/env bash
# [NAME...] -- Run Debian's servers and tools under cogo-run, each with a checked job
source tools/common.sh

need "${BUILD_PACKAGES[@]}" mariadb-client-core git xz-utils pigz make openssl
need_servers mariadb-server-core redis-server memcached nginx stunnel4 tinyproxy-bin microsocks \
    icecast2
build_cogo_run
python3 tests/run/programs.py build/run/lib/run/cogo-run "$@"
