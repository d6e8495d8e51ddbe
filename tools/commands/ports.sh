#!/usr/bin/env bash
# [PORT...] -- Test on other kernels, glibcs, Debian releases, processors and compilers
#
# docs/testing.md lists the ports. TESTS='NAME...' runs those tests in place of each port's own.
source tools/common.sh
source tools/ports/debian.sh

usual=(kernels pages glibcs releases aarch64 ucontext)
known=("${usual[@]}" million compilers)
suites=(--suite unit --suite stress --suite conformance --no-suite slow)
read -ra named <<<"${TESTS:-}"
((${#named[@]} == 0)) || suites=("${named[@]}")
read -ra kernel_releases <<<"${KERNELS:-bullseye bookworm trixie}"
read -ra later_releases <<<"${RELEASES:-trixie sid}"

# choose NAME TEST...: sets $tests, and builds only what they need in build/NAME.
choose() {
    tests=("${@:2}")
    ((${#named[@]} == 0)) || tests=("${named[@]}")
    say "Building the tests in build/$1"
    quietly ninja -C "build/$1" build.ninja
    local targets
    mapfile -t targets < <(python3 -B tools/ports/script.py --targets "build/$1" "${tests[@]}")
    ((${#targets[@]})) || die "there is no test to run"
    quietly ninja -C "build/$1" "${targets[@]}"
}

# build_suites NAME: builds all of build/NAME, or what $TESTS need.
build_suites() {
    if ((${#named[@]})); then
        choose "$1"
    else
        say "Building build/$1"
        quietly ninja -C "build/$1"
    fi
}

# record NAME COMMAND...: for tally, keeps the results that a script from tools/ports prints.
record() {
    local log=build/ports/results/$port-$1/meson-logs/run.json
    mkdir -p "${log%/*}"
    test_logs+=("$log")
    "${@:2}" </dev/null | tee "$log.txt" || true
    tr -d '\r' <"$log.txt" | grep -a '^{"name"' >"$log" || true
    grep -qa '^All tests have run' "$log.txt" || echo '{"name": "the run", "result": "CUT SHORT"}' >>"$log"
}

# boot KERNEL ROOT NAME CONSOLE QEMU...: runs $tests of build/NAME in a guest that has no other
# device. Its clock counts instructions, so a busy host does not disturb the tests. Each takes 4 ns,
# or a task that spins for a second would take minutes. With such a clock qemu 7 cannot boot a second
# core.
boot() {
    # What is slow under emulation and means nothing to the tests. 112 is clearing pages with `rep`.
    local quicker='mitigations=off cryptomgr.notests init_on_alloc=0 cgroup_disable=memory clearcpuid=112'
    say "Booting ${1##*/}"
    python3 -B tools/ports/initramfs.py "$2" "build/$3" "${tests[@]}" >"$1.initramfs"
    record "${1##*/}" timeout --foreground 7200 "${@:5}" -nodefaults -display none -serial stdio \
        -no-reboot -accel tcg -icount shift=2,sleep=off -m 8G -kernel "$1" \
        -initrd "$1.initramfs" -append "console=$4 quiet panic=-1 $quicker"
    rm "$1.initramfs"
}

configure_tests() {
    [[ -f build/test/build.ninja ]] || configure "${TEST_BUILD[@]}"
}

boot_x86_64() {
    local kernel
    kernel=$(kernel_image "$1" amd64 cloud-amd64)
    boot "$kernel" / test ttyS0 qemu-system-x86_64 -cpu qemu64,+fsgsbase
}

port_kernels() {
    need qemu-system-x86 busybox-static cpio
    configure_tests
    choose test cogo-2-identities cogo-1-shared tasks identity hardship native_io guards
    local release
    for release in "${kernel_releases[@]}"; do
        boot_x86_64 "$release"
    done
}

port_million() {
    need qemu-system-x86 busybox-static cpio
    configure_tests
    choose test guards-million
    boot_x86_64 bookworm
}

# One build's library and programs, as after an upgrade of the system.
port_glibcs() {
    configure_tests
    choose test cogo-2-private cogo-2-identities tasks-2 cpp-cogo-2-private pthreads-2 identity
    local release
    for release in "${later_releases[@]}"; do
        make_tree "$release" "${TEST_PACKAGES[@]}"
        say "Running build/test on $release, with $(in_tree "$release" getconf GNU_LIBC_VERSION)"
        record "$release" in_tree "$release" sh -c \
            "$(python3 -B tools/ports/script.py build/test "${tests[@]}")"
    done
}

# test_in_tree SUITE NAME TARGET MESON_TEST_OPTION...: builds and tests build/NAME there.
test_in_tree() {
    say "Building and testing in build/$2"
    test_logs+=("build/$2/meson-logs/run.json")
    rm -f "${test_logs[-1]}"
    ((${#named[@]})) || quietly in_tree "$1" ninja -C "build/$2" -k 0 "$3" || return 0
    in_tree "$1" env STRESS_SECONDS=0.3 meson test -C "build/$2" --print-errorlogs --logbase run \
        --no-suite slow --timeout-multiplier 4 "${@:4}" || true
}

configure_in_tree() {
    in_tree "$1" bash -c 'source tools/common.sh && configure "$@"' - "${@:2}" -Dwerror=true
}

# What ./dev test does, in builds of their own.
port_releases() {
    local release
    for release in "${later_releases[@]}"; do
        make_tree "$release" "${TEST_PACKAGES[@]}"
        configure_in_tree "$release" "$release" "${TEST_BUILD[@]:1}"
        test_in_tree "$release" "$release" all "${named[@]}"
        ((${#named[@]} == 0)) || continue
        configure_in_tree "$release" "$release-tsan" "${TSAN_BUILD[@]:1}"
        test_in_tree "$release" "$release-tsan" stress_programs --no-rebuild --suite stress
    done
}

# Debian's arm64 libraries are unpacked, as installing them would remove the native Criterion.
prepare_aarch64() {
    need gcc-aarch64-linux-gnu g++-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
    local release
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    unpack_packages "$release" arm64 "$ports/arm64" liburcu-dev libcriterion-dev busybox-static libstdc++6
    local sysroot=$ports/arm64
    local libraries=$sysroot/usr/lib/aarch64-linux-gnu
    local search=$libraries:$sysroot/lib/aarch64-linux-gnu
    # The cross compiler has a C library of its own to link with.
    rm -f "$libraries"/lib[cm].so
    aarch64-linux-gnu-gcc -O2 -shared -fPIC tools/ports/emulated_execve.c -o "$sysroot/execve.so"
    # On one core: qemu 7 lets a load-acquire pass an earlier store-release, which AArch64 does not.
    # The architecture's own cipher for pointer authentication is slow to emulate, so qemu's is used.
    local core
    core=$(taskset -cp $$ | grep -o '[0-9]*$')
    cat >"$sysroot/cross.ini" <<END
[binaries]
c = 'aarch64-linux-gnu-gcc'
cpp = 'aarch64-linux-gnu-g++'
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
exe_wrapper = ['env', 'QEMU_LD_PREFIX=$sysroot', 'LD_LIBRARY_PATH=$search',
               'QEMU_SET_ENV=LD_PRELOAD=$sysroot/execve.so', 'QEMU_CPU=max,pauth-impdef=on',
               'taskset', '-c', '$core', 'qemu-aarch64']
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
}

# configure_aarch64 NAME BRANCH_PROTECTION [MESON_OPTION...]
configure_aarch64() {
    local flags="-mbranch-protection=$2 -isystem $ports/arm64/usr/include"
    configure "$1" --cross-file "$ports/arm64/cross.ini" -Dtests=true "${@:3}" \
        "-Dc_args=$flags" "-Dcpp_args=$flags"
}

# Debian packages no AArch64 kernel with pages of 64 KiB. This build has no branch protection, and
# the next port's has.
port_pages() {
    need qemu-system-arm cpio
    prepare_aarch64
    printf '[properties]\nhas_kernel = true\n' >"$ports/arm64/kernel.ini"
    configure_aarch64 pages none --cross-file "$ports/arm64/kernel.ini"
    choose pages cogo-2-identities cogo-1-shared tasks identity guards
    local kernel
    kernel=$(kernel_image trixie arm64 arm64-16k)
    boot "$kernel" "$ports/arm64" pages ttyAMA0 qemu-system-aarch64 -machine virt -cpu neoverse-n1
}

port_aarch64() {
    prepare_aarch64
    configure_aarch64 aarch64 standard
    build_suites aarch64
    run_tests aarch64 "${suites[@]}" --timeout-multiplier 4
}

port_ucontext() {
    configure ucontext -Dtests=true -Dcontext=ucontext
    build_suites ucontext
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

(($#)) || set -- "${usual[@]}"
for port in "$@"; do
    declare -F "port_$port" >/dev/null || die "ports: '$port' is not one of: ${known[*]}"
done
need "${TEST_PACKAGES[@]}"
for port in "$@"; do
    began=$SECONDS
    "port_$port"
    say "The port $port took $((SECONDS - began)) s"
done
tally
