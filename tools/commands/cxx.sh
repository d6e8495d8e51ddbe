#!/usr/bin/env bash
# [WORD...] -- Test <cogo.hpp> with gcc and clang, libstdc++ and libc++, and the sanitizers
source tools/common.sh

need "${BUILD_PACKAGES[@]}" "${BOOST_PACKAGES[@]}" clang libclang-rt-dev llvm libc++-dev \
    libc++abi-dev

prefix=$PWD/build/installed/prefix
build installed --prefix="$prefix" --libdir=lib
quietly meson install -C build/installed --no-rebuild
mkdir -p build/installed/cxx
say "The C++ tests, in each build, and the programs of docs/cxx.md"
PKG_CONFIG_PATH=$prefix/lib/pkgconfig LD_LIBRARY_PATH=$prefix/lib \
    python3 tests/cxx/matrix.py build/installed/cxx "$@"
