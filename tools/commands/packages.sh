#!/usr/bin/env bash
# Build and run a server outside the checkout by every means that docs/installing.md gives
source tools/packaging.sh

(($# == 0)) || die "packages takes no arguments"
need "${DEB_PACKAGES[@]}" cmake
consumer=$work/cogo/packaging/consumer
probes=-fstack-clash-protection

# serves PROGRAM LIBRARY: runs it, and checks which library of ours it loads ("none" if static).
serves() {
    local loaded
    loaded=$(readelf --dynamic "$1" | sed -n 's/.*NEEDED.*\[\(libcogo[^.]*\)\.so\.[0-9]*\]/\1/p')
    [[ ${loaded:-none} == "$2" ]] || die "$1 loads ${loaded:-none}, not $2"
    [[ $(timeout 60 "$1") == served ]] || die "$1 did not serve"
}

# compile NAME FLAGS [COMPILER [SOURCE]]: builds $work/NAME, splitting the flags as a command line would.
compile() {
    local flags
    read -ra flags <<<"$2"
    quietly "${3:-gcc}" -Wall -Wextra -Werror -o "$work/$1" "$consumer/${4:-server.c}" "${flags[@]}"
}

# probes_stacks BUILD_DIRECTORY: checks the flags with which the consumer's sources were compiled.
probes_stacks() {
    local commands
    commands=$(ninja -C "$1" -t commands | grep -E -- ' -c .*(server|libco)\.c')
    ! grep -v -- "$probes" <<<"$commands" || die "$1 compiles without $probes"
}

# by_pkg_config PREFIX
by_pkg_config() (
    PKG_CONFIG_PATH=$(dirname "$(find "$1" -name cogo.pc)")
    export PKG_CONFIG_PATH LD_LIBRARY_PATH=${PKG_CONFIG_PATH%/*}
    flags() { pkg-config --define-variable=prefix="$prefix" "$@"; }
    prefix=$1
    for name in cogo cogo-core cogo-libco; do
        [[ $(flags --cflags "$name") == *$probes* ]] || die "pkg-config's $name lacks $probes"
    done
    compile shared "-DUSE_HOOKS $(flags --cflags --libs cogo)"
    serves "$work/shared" libcogo
    compile plus "-DUSE_HOOKS $(flags --cflags --libs cogo)" g++
    serves "$work/plus" libcogo
    compile core "$(flags --cflags --libs cogo-core)"
    serves "$work/core" libcogo-core
    compile archive "-DUSE_HOOKS $(flags --cflags --libs-only-L cogo) -l:libcogo.a -lurcu-bp -pthread"
    serves "$work/archive" none
    compile static "-DUSE_HOOKS -Wl,-Bstatic $(flags --static --cflags --libs cogo) -Wl,-Bdynamic"
    serves "$work/static" none
    compile alone "-static $(flags --static --cflags --libs cogo-core)"
    serves "$work/alone" none
    compile libco "$(flags --cflags --libs cogo-libco)" g++ libco.c
    serves "$work/libco" libcogo
    compile linked "$(flags --cflags --libs cogo-run)" gcc threads.c
    serves "$work/linked" libcogo-run
    compile unchanged -pthread gcc threads.c
    [[ $(timeout 60 "$prefix/bin/cogo-run" "$work/unchanged") == served ]] ||
        die "cogo-run did not make the program's threads tasks"
    [[ $(find "$prefix/share/man" -name 'cogo-run.1*') ]] || die "cogo-run has no manual page"
)

say "meson dist: build and install from the tarball"
make_tarball
unpack "$work/source"
quietly meson setup "$work/source/build" "$work/source" --prefix="$work/prefix"
quietly meson install -C "$work/source/build"
rm -rf "$work/source"

say "pkg-config: shared and static"
by_pkg_config "$work/prefix"

say "CMake: find_package, with the installed tree moved"
mv "$work/prefix" "$work/moved prefix"
libdir=$(dirname "$(find "$work/moved prefix" -name libcogo.a)")
quietly cmake -G Ninja -S "$consumer" -B "$work/cmake" -DCMAKE_PREFIX_PATH="$work/moved prefix"
quietly cmake --build "$work/cmake"
grep -qF "cogo_DIR:PATH=$libdir/" "$work/cmake/CMakeCache.txt" || die "CMake found another cogo"
probes_stacks "$work/cmake"
serves "$work/cmake/cogo" libcogo
serves "$work/cmake/core" libcogo-core
serves "$work/cmake/cogo_static" none
serves "$work/cmake/core_static" none
serves "$work/cmake/libco" libcogo
serves "$work/cmake/run" libcogo-run

say "Meson: a subproject from a git URL"
cp -r "$consumer" "$work/parent"
mkdir "$work/parent/subprojects"
cat >"$work/parent/subprojects/cogo.wrap" <<WRAP
[wrap-git]
url = file://$work/cogo
revision = HEAD

[provide]
dependency_names = cogo, cogo-core, cogo-libco
WRAP
quietly meson setup "$work/meson" "$work/parent" --force-fallback-for=cogo
quietly ninja -C "$work/meson"
probes_stacks "$work/meson"
serves "$work/meson/shared" libcogo
serves "$work/meson/core" libcogo-core
serves "$work/meson/static" none
serves "$work/meson/libco" libcogo

say "Debian: build the packages, and use what they hold"
make_debs
dpkg-deb --extract "$work"/deb/libcogo0_*.deb "$work/root"
dpkg-deb --extract "$work"/deb/cogo-run_*.deb "$work/root"
dpkg-deb --extract "$work"/deb/libcogo-dev_*.deb "$work/root"
[[ $(dpkg-deb --field "$work"/deb/libcogo0_*.deb Depends) == *liburcu* ]] ||
    die "libcogo0 does not depend on liburcu"
by_pkg_config "$work/root/usr"

say "Every package serves"
