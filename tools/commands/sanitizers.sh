#!/usr/bin/env bash
# [WORD] -- Check what sanitizers and Valgrind tell a user of the installed library
source tools/common.sh

(($# <= 1)) || die "sanitizers takes at most one word, which picks the checks by name"
need "${BUILD_PACKAGES[@]}" clang libclang-rt-dev llvm valgrind

prefix=$PWD/build/installed/prefix
build installed --prefix="$prefix" --libdir=lib
quietly meson install -C build/installed --no-rebuild
mkdir -p build/installed/programs
say "Programs under ThreadSanitizer, AddressSanitizer, LeakSanitizer and Valgrind"
PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib \
    python3 tests/sanitizers/run.py build/installed/programs "$@"
