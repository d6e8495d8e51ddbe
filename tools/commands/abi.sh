#!/usr/bin/env bash
# [refresh] -- Check that the released binary interface still holds, or record the present one
source tools/common.sh

[[ $# == 0 || $* == refresh ]] || die "abi takes 'refresh' or nothing, not '$*'"
need "${BUILD_PACKAGES[@]}" abigail-tools
build abi --buildtype=debug
# cogo-core exports the same API as cogo, which the tests check.
mapfile -t libraries < <(find build/abi/lib -name 'lib*.so' ! -name libcogo-core.so)
((${#libraries[@]})) || die "found no library in build/abi"

status=0
for library in "${libraries[@]}"; do
    name=$(basename "$library" .so)
    present=build/abi/$name.abi
    released=packaging/abi/$name.abi
    abidw --exported-interfaces-only --suppressions packaging/abi/private.suppressions \
        --drop-undefined-syms --no-architecture \
        --no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed --short-locs \
        --no-parameter-names --type-id-style hash --out-file "$present" "$library"
    if (($#)); then
        cp "$present" "$released"
        say "Recorded $released"
    elif [[ ! -f $released ]]; then
        say "$name has no released interface yet"
    elif python3 tools/compare_abi.py "$released" "$present"; then
        say "$name keeps its released interface"
    else
        say "$name breaks programs built for its released interface: see docs/installing.md"
        status=1
    fi
done
if (($#)); then git rev-parse HEAD >packaging/abi/commit; fi
exit "$status"
