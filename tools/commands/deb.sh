#!/usr/bin/env bash
# Build the Debian packages and the source tarball, into build/packages
source tools/packaging.sh

(($# == 0)) || die "deb takes no arguments"
need "${DEB_PACKAGES[@]}"
say "Building the packages"
make_tarball
make_debs
mkdir -p build/packages
cp "$tarball" "$work"/deb/*.deb build/packages
ls -1 build/packages/*
