#!/usr/bin/env bash
# [aarch64|ucontext|compilers...] -- Test on AArch64 under qemu, on ucontext, and from -O0 to LTO
source tools/common.sh

suites=(--suite unit --suite stress --suite conformance --no-suite slow)

# Unpacks Debian's arm64 libraries under build/, with apt's state there too: installing them would
# remove the native Criterion.
make_sysroot() {
    [[ -f $sysroot/complete ]] && return
    say "Fetching the arm64 libraries"
    local state=$sysroot/apt package
    mkdir -p "$state"/{lists,archives}/partial
    : >"$state/status"
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status"
        -o "Dir::Cache=$state" -o Debug::NoLocking=true)
    quietly "${apt[@]}" update
    quietly "${apt[@]}" install -y -d --no-install-recommends liburcu-dev libcriterion-dev
    for package in "$state"/archives/*.deb; do
        # The cross compiler has a C library of its own.
        [[ ${package##*/} == libc6* ]] || dpkg -x "$package" "$sysroot"
    done
    touch "$sysroot/complete"
}

port_aarch64() {
    need gcc-aarch64-linux-gnu g++-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
    local sysroot=$PWD/build/sysroot-arm64 protection
    make_sysroot
    local libraries=$sysroot/usr/lib/aarch64-linux-gnu
    local search=$libraries:$sysroot/lib/aarch64-linux-gnu
    aarch64-linux-gnu-gcc -O2 -shared -fPIC tools/emulated_execve.c -o "$sysroot/execve.so"
    # On one core: qemu 7 lets a load-acquire pass an earlier store-release, which AArch64 does not.
    local core
    core=$(taskset -cp $$ | grep -o '[0-9]*$')
    cat >"$sysroot/cross.ini" <<END
[binaries]
c = 'aarch64-linux-gnu-gcc'
cpp = 'aarch64-linux-gnu-g++'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
exe_wrapper = ['env', 'QEMU_LD_PREFIX=/usr/aarch64-linux-gnu', 'LD_LIBRARY_PATH=$search',
               'QEMU_SET_ENV=LD_PRELOAD=$sysroot/execve.so', 'taskset', '-c', '$core', 'qemu-aarch64']
[properties]
sys_root = '$sysroot'
pkg_config_libdir = '$libraries/pkgconfig'
[built-in options]
c_link_args = ['-Wl,-rpath-link,$search']
cpp_link_args = ['-Wl,-rpath-link,$search']
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
    for protection in none standard; do
        build "aarch64-$protection" --cross-file "$sysroot/cross.ini" -Dtests=true \
            "-Dc_args=-mbranch-protection=$protection" "-Dcpp_args=-mbranch-protection=$protection"
        run_tests "aarch64-$protection" "${suites[@]}" --timeout-multiplier 4
    done
}

port_ucontext() {
    build ucontext -Dtests=true -Dcontext=ucontext
    run_tests ucontext "${suites[@]}"
}

port_compilers() {
    need clang llvm lld
    local compiler level
    for compiler in gcc:g++ clang:clang++; do
        for level in 0 1 2 3 lto; do
            local name=${compiler%:*}-$level options=("-Doptimization=$level")
            [[ $level != lto ]] || options=(-Doptimization=2 -Db_lto=true)
            CC=${compiler%:*} CXX=${compiler#*:} build "$name" -Dtests=true "${options[@]}"
            run_tests "$name" "${suites[@]}"
        done
    done
}

(($#)) || set -- aarch64 ucontext compilers
for port in "$@"; do
    declare -F "port_$port" >/dev/null || die "ports: '$port' is not aarch64, ucontext or compilers"
done
need "${TEST_PACKAGES[@]}"
for port in "$@"; do
    "port_$port"
done
tally
