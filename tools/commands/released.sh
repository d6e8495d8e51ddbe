#!/usr/bin/env bash
# [TEST...] -- Build the last release's own tests against that release, and run them on today's libraries
source tools/common.sh

release=$(<packaging/abi/commit)
source=build/released-source
need "${TEST_PACKAGES[@]}" git
export STRESS_SECONDS=${STRESS_SECONDS:-0.3}

# The release is built only once, as it never changes.
if [[ ! -f $source/built || $(<"$source/built") != "$release" ]]; then
    git cat-file -e "$release^{commit}" ||
        die "the release, $release, is not in this clone; 'git fetch --unshallow' brings it"
    rm -rf "$source" build/released
    mkdir -p "$source"
    git archive "$release" | tar -x -C "$source"
    MESON_OPTIONS='' build released "$source" --buildtype=debugoptimized -Dtests=true -Dexamples=true
    echo "$release" >"$source/built"
fi

if [[ ! -f build/test/build.ninja ]]; then configure "${TEST_BUILD[@]}"; fi
say "Building today's libraries"
quietly meson compile -C build/test cogo:shared_library cogo-core:shared_library

# A program finds a library by its soname, so this is what an upgrade does. The script for gdb is
# installed with the library, and is upgraded with it.
for library in libcogo libcogo-core; do
    ln -sf "$(readlink -f "build/test/lib/$library.so.0")" "build/released/lib/$library.so.0"
done
cp tools/gdb/cogo.py "$source/tools/gdb"
ldd build/released/tests/test_tasks | awk '/libcogo/ { print $3 }' | xargs readlink -f |
    grep -qF "$(readlink -f build/test)/" || die "the release's tests do not load today's library"

if (($# == 0)); then
    # The others read the release's files, or have its code linked in.
    mapfile -t tests < <(python3 tools/tests_that_load.py build/released libcogo)
    set -- "${tests[@]}"
fi
run_tests released --no-suite slow "$@"
tally
