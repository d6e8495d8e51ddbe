#!/usr/bin/env bash
# [NAME...] -- Run real libraries in tasks, in a crowd and under seeded limits and cancellations
# TRIALS is the number of interruptions for each library, and SEED repeats those of an earlier run.
source tools/common.sh

with_trials=(asio grpc hiredis libcurl libevent libpq libuv mariadb openssl sqlite)
crowd_only=(cpython openmp protobuf rocksdb spdlog)
# Examples of libraries that need a task with a thread of its own.
on_own_threads=(boehm_collector java_calls)
# These also work with a worker's thread identity, and so on shared stacks.
without_identity=(hiredis libcurl libpq mariadb openssl)

# is_among NAME NAME...
is_among() {
    [[ " ${*:2} " == *" $1 "* ]]
}

names=("$@")
(($#)) || names=("${with_trials[@]}" "${crowd_only[@]}" "${on_own_threads[@]}")
targets=()
for name in "${names[@]}"; do
    if is_among "$name" "${on_own_threads[@]}"; then
        targets+=("examples/$name")
        continue
    fi
    is_among "$name" "${with_trials[@]}" "${crowd_only[@]}" ||
        die "libraries: '$name' is not one of ${with_trials[*]} ${crowd_only[*]} ${on_own_threads[*]}"
    targets+=("tests/libraries/${name}_crowd")
    if is_among "$name" "${with_trials[@]}"; then targets+=("tests/libraries/${name}_trials"); fi
done
trials=${TRIALS:-10000} seed=${SEED:-$RANDOM}
[[ $trials$seed =~ ^[0-9]+$ ]] || die "libraries: TRIALS and SEED must be whole numbers"

need "${TEST_PACKAGES[@]}" "${CLIENT_PACKAGES[@]}" "${LIBRARY_PACKAGES[@]}" \
    redis-server postgresql mariadb-server-core openssl
configure libraries --buildtype=debugoptimized -Dtests=true -Dlibrary_tests=true -Dexamples=true
say "Building build/libraries"
quietly ninja -C build/libraries "${targets[@]}" examples/redis_queue
build=$PWD/build/libraries

work=$(mktemp -d)
server=
stop_server() {
    if [[ $server ]]; then
        kill -"$stop_signal" "$server" || true
        wait "$server" || true
    fi
    server=
}
trap 'stop_server; rm -rf "${work:?}"' EXIT
cd "$work" || exit
quietly openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 \
    -subj /CN=localhost -addext subjectAltName=DNS:localhost -keyout key.pem -out certificate.pem

# eventually COMMAND...: waits until the command succeeds, which shows that the server is ready.
eventually() {
    for _ in {1..600}; do
        if ("$@") &>/dev/null; then return; fi
        sleep 0.1
    done
    cat server.log >&2
    die "the server did not start"
}

listens() {
    : <>"/dev/tcp/127.0.0.1/$SERVER_PORT"
}

# serve SIGNAL COMMAND...: starts a server on a free port, which is put in place of the word PORT in
# its arguments. The signal is the one that stops it without waiting for its clients.
serve() {
    SERVER_PORT=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    export SERVER_PORT
    local command=("${@:2}")
    "${command[@]/#PORT/$SERVER_PORT}" >server.log 2>&1 &
    server=$! stop_signal=$1
    eventually listens
}

start_postgres() {
    local programs owner=()
    programs=$(pg_config --bindir)
    # PostgreSQL refuses to run as root.
    if ((EUID == 0)); then
        chown postgres: . key.pem
        owner=(setpriv --reuid=postgres --regid=postgres --clear-groups)
    fi
    quietly "${owner[@]}" "$programs/initdb" --no-sync --auth=trust --username=postgres postgres
    serve INT "${owner[@]}" "$programs/postgres" -D postgres -h 127.0.0.1 -p PORT -k "$work" -F -l \
        -N 300 -c client_connection_check_interval=20 \
        -c "ssl_cert_file=$work/certificate.pem" -c "ssl_key_file=$work/key.pem"
    eventually "$programs/pg_isready" -h 127.0.0.1 -p "$SERVER_PORT"
}

start_mariadb() {
    mkdir mariadb
    serve TERM /usr/sbin/mariadbd --no-defaults --user="$(id -un)" --datadir="$work/mariadb" \
        --socket="$work/mariadb.socket" --bind-address=127.0.0.1 --port PORT --skip-grant-tables \
        --skip-name-resolve --skip-innodb --default-storage-engine=memory --max-connections=2000 \
        --log-warnings=0
}

# check TITLE [SETTING...] COMMAND...
passed=0 failed=0
check() {
    local status=0
    env "${@:2}" >output 2>&1 || status=$?
    if ((status == 0)); then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        printf '%-10s FAILED with status %d: %s\n' "$name" "$status" "$1"
    fi
    sed "1s/^/$(printf '%-10s ' "$name")/" output
}

say "SEED=$seed"
for name in "${names[@]}"; do
    if is_among "$name" "${on_own_threads[@]}"; then
        for workers in 1 2 8; do
            check "$workers workers" COGO_WORKERS=$workers timeout 120 "$build/examples/$name"
        done
        continue
    fi
    began=$SECONDS
    case $name in
    hiredis)
        serve TERM redis-server --bind 127.0.0.1 --port PORT --save ''
        check "the example" timeout 120 "$build/examples/redis_queue" "$SERVER_PORT"
        ;;
    libpq) start_postgres ;;
    mariadb) start_mariadb ;;
    esac
    crowd=(timeout 120 "$build/tests/libraries/${name}_crowd")
    # A spare thread would hide a wait that blocks its worker.
    check "a crowd on 1 worker" COGO_WORKERS=1 COGO_SPARES=0 COGO_THREAD_IDENTITY=task "${crowd[@]}"
    check "a crowd on 2 workers" COGO_WORKERS=2 "${crowd[@]}"
    check "a crowd on 8 workers" COGO_WORKERS=8 "${crowd[@]}"
    if is_among "$name" "${without_identity[@]}"; then
        check "a crowd with workers' identities" COGO_WORKERS=1 COGO_SPARES=0 "${crowd[@]}"
        check "a crowd on shared stacks" COGO_WORKERS=2 COGO_SPARES=0 "${crowd[@]}" shared
    fi
    if is_among "$name" "${with_trials[@]}"; then
        check "the trials" COGO_WORKERS=2 timeout 900 "$build/tests/libraries/${name}_trials" \
            "$trials" "$seed"
    fi
    stop_server
    printf '%-10s took %d s\n' "$name" $((SECONDS - began))
done

printf '%d passed, %d failed\n' "$passed" "$failed"
((failed == 0))
