# shellcheck shell=bash
# Builds the programs of bench/ into build/bench/bin and runs the driver on them.
source tools/common.sh

work=$PWD/build/bench
bin=$work/bin

# Installs cogo as a user would, and links the benchmarks with that copy through pkg-config.
build_cogo() {
    need "${BUILD_PACKAGES[@]}"
    build bench/library "--prefix=$work/prefix" --libdir=lib
    quietly meson install -C "$work/library" --no-rebuild --only-changed
    local flags
    read -ra flags < <(PKG_CONFIG_PATH=$work/prefix/lib/pkgconfig pkg-config --cflags --libs cogo)
    flags+=("-Wl,-rpath,$work/prefix/lib" -ldl)
    mkdir -p "$bin"
    compile -c bench/common/measure.c -o "$work/measure.o"
    link_c bench-cogo bench/cogo/*.c "${flags[@]}"
    link_c bench-waits bench/waits/*.c "${flags[@]}"
    link_c soak bench/soak.c "${flags[@]}"
    link_c load bench/load.c -lm
    link_c bench-epoll bench/peers/epoll.c
    link_c bench-threads bench/peers/threads.c
    compile -shared -fPIC -o "$bin/step_clock.so" bench/instruments/step_clock.c
}

build_cxx() {
    local flags
    read -ra flags < <(PKG_CONFIG_PATH=$work/prefix/lib/pkgconfig pkg-config --cflags --libs cogo)
    "${CXX:-c++}" -std=c++20 -O2 -g -o "$bin/bench-cxx" bench/cogo/cxx.cpp "$work/measure.o" \
        "${flags[@]}" "-Wl,-rpath,$work/prefix/lib"
}

compile() {
    "${CC:-cc}" -O2 -g -D_GNU_SOURCE -pthread "$@"
}

link_c() {
    compile -o "$bin/$1" "$work/measure.o" "${@:2}"
}

# The library with a call before each memory access, which instruments/cache_lines.c answers.
build_sharing() {
    local instrument='-fsanitize=thread -U__SANITIZE_THREAD__ -Wno-tsan'
    CC=gcc configure bench/sharing "-Dc_args=$instrument --param=tsan-instrument-func-entry-exit=0" \
        -Dc_link_args=-fsanitize=thread -Dbacktraces=disabled -Dcontext=ucontext
    quietly ninja -C "$work/sharing" lib/libcogo-core.a
    link_c bench-sharing -Iinclude bench/instruments/{sharing,cache_lines,imitated_time}.c \
        "$work/sharing/lib/libcogo-core.a" -lurcu-bp -lm -Wl,--wrap=syscall
}

recent_go() {
    [[ $("$1" version 2>/dev/null) =~ go1\.([0-9]+) ]] && ((BASH_REMATCH[1] >= 22))
}

build_go() {
    local go=go
    if ! recent_go "$go"; then
        go=$PWD/build/go/bin/go
        if ! recent_go "$go" && command -v micromamba >/dev/null; then
            quietly micromamba create -y -p "$PWD/build/go" -c conda-forge 'go-nocgo>=1.22'
        fi
    fi
    if ! recent_go "$go"; then
        say "Go needs a go of 1.22 or later on PATH, or micromamba to install one"
        return 1
    fi
    GOTOOLCHAIN=local CGO_ENABLED=0 "$go" build -o "$bin/bench-go" bench/peers/go/*.go &&
        "$go" env GOVERSION | sed 's/^go/Go /'
}

# Cargo takes the crates from Debian's packages, and works in a copy to keep the checkout clean.
build_tokio() {
    need librust-tokio-dev librust-libc-dev
    command -v cargo >/dev/null || need cargo
    mkdir -p "$work/tokio"
    cp bench/peers/tokio/* "$work/tokio"
    quietly cargo build --release --offline --manifest-path "$work/tokio/Cargo.toml" \
        --target-dir "$work/tokio/target" --config 'source.crates-io.replace-with="debian"' \
        --config 'source.debian.directory="/usr/share/cargo/registry"' &&
        cp "$work/tokio/target/release/bench-tokio" "$bin" &&
        sed -n '/^name = "tokio"$/{n;s/version = "\(.*\)"/tokio \1/p}' "$work/tokio/Cargo.lock"
}

build_boost() {
    need "${BOOST_PACKAGES[@]}"
    quietly "${CXX:-c++}" -std=c++17 -O2 -DNDEBUG -pthread -o "$bin/bench-boost" \
        bench/peers/boost/main.cpp "$work/measure.o" -l:libboost_fiber.a -l:libboost_context.a &&
        "${CXX:-c++}" -E -P -include boost/version.hpp -x c++ - <<<BOOST_LIB_VERSION |
        sed -n 's/^"\(.*\)_\(.*\)"$/Boost \1.\2/p'
}

build_floor() {
    need "${BOOST_PACKAGES[@]}"
    link_c bench-floor bench/peers/floor/*.c -l:libboost_context.a
}

# build_peer NAME: builds a peer unless it is up to date, and notes the version that it prints.
build_peer() {
    local program=$bin/bench-$1
    if [[ -x $program && -z $(find "bench/peers/$1" bench/common -newer "$program") ]]; then
        return
    fi
    say "Building the $1 peer"
    if ! "build_$1" >"$program.version"; then
        rm -f "$program" "$program.version"
        say "Skipping $1, which could not be built"
    fi
}

# run_suite SUITE [DRIVER_ARGUMENT...]. Bad arguments are reported before anything is built.
run_suite() {
    command -v python3 >/dev/null || need python3
    local programs peer
    programs=$(python3 -B bench/driver "$1" --list-programs "${@:2}")
    if [[ $programs != programs:* ]]; then
        printf '%s\n' "$programs" # the help text
        return
    fi
    build_cogo
    for peer in go tokio boost floor; do
        if [[ $programs == *"bench-$peer"* ]]; then build_peer "$peer"; fi
    done
    if [[ $programs == *bench-cxx* ]]; then build_cxx; fi
    if [[ $programs == *bench-sharing* ]]; then build_sharing; fi
    if [[ $programs == *valgrind* ]]; then need valgrind; fi
    python3 -B bench/driver "$@"
}

# build_commit COMMIT: builds that commit's library, and makes build/bench/other a link to it.
build_commit() {
    local commit
    commit=$(git rev-parse --quiet --verify "$1^{commit}") || die "there is no commit '$1'"
    local folder=$work/commits/$commit
    if [[ ! -f $folder/build/lib/libcogo.so ]]; then
        say "Building the library of $1"
        rm -rf "$folder"
        mkdir -p "$folder"
        git archive "$commit" | tar -x -C "$folder"
        quietly meson setup "$folder/build" "$folder"
        quietly ninja -C "$folder/build"
    fi
    ln -sfn "$folder/build" "$work/other"
}

# count_instructions [ARGUMENT...]
count_instructions() {
    need python3 valgrind
    local answer
    answer=$(python3 -B bench/driver/instructions.py --name-commit "$@")
    if [[ $answer != commit:* ]]; then
        printf '%s\n' "$answer" # the help text
        return
    fi
    if [[ $answer != commit: ]]; then build_commit "${answer#commit:}"; fi
    build_cogo
    python3 -B bench/driver/instructions.py "$@"
}
