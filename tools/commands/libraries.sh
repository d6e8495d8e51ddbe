#!/usr/bin/env bash
# Run hiredis, libpq, libcurl and OpenSSL in tasks, against servers started on loopback
source tools/common.sh

(($# == 0)) || die "libraries takes no arguments"
need "${TEST_PACKAGES[@]}" "${CLIENT_PACKAGES[@]}" redis-server postgresql openssl

configure libraries --buildtype=debugoptimized -Dtests=true -Dexamples=true
say "Building build/libraries"
clients=build/libraries/tests/libraries
quietly ninja -C build/libraries tests/libraries/{hiredis,libpq,libcurl,openssl} examples/redis_queue

work=$(mktemp -d)
servers=()
stop_servers() {
    if ((${#servers[@]})); then kill "${servers[@]}" || true; fi
    wait
    rm -rf "${work:?}"
}
trap stop_servers EXIT

# serve NAME COMMAND...: starts a server, whose arguments may hold PORT, on a free port. Returns
# once it listens, with the number in $port.
serve() {
    port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    local command=("${@:2}") tries
    "${command[@]/#PORT/$port}" >"$work/$1.log" 2>&1 &
    servers+=($!)
    for ((tries = 0; tries < 300; tries++)); do
        if (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then return; fi
        sleep 0.1
    done
    cat "$work/$1.log" >&2
    die "$1 did not start"
}

# check NAME COMMAND...: runs a client on one worker and on two, with no spare threads.
passed=0 failed=0
check() {
    local workers
    for workers in 1 2; do
        printf '%-12s' "$1"
        if COGO_WORKERS=$workers COGO_SPARES=0 timeout 120 "${@:2}"; then
            passed=$((passed + 1))
        else
            failed=$((failed + 1))
        fi
    done
}

certificate=$work/certificate.pem key=$work/key.pem
quietly openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 \
    -subj /CN=localhost -addext subjectAltName=DNS:localhost -keyout "$key" -out "$certificate"

serve redis redis-server --bind 127.0.0.1 --port PORT --save '' --dir "$work"
check hiredis "$clients/hiredis" "$port" "$certificate"
check example build/libraries/examples/redis_queue "$port"

serve tls python3 tests/libraries/tls_server.py PORT "$certificate" "$key"
check libcurl "$clients/libcurl" "$port" "$certificate"
check OpenSSL "$clients/openssl" "$port" "$certificate"

# PostgreSQL refuses to run as root.
owner=(env --chdir="$work")
if ((EUID == 0)); then
    chown -R postgres: "$work"
    owner+=(setpriv --reuid=postgres --regid=postgres --clear-groups)
fi
programs=$(pg_config --bindir)
quietly "${owner[@]}" "$programs/initdb" --no-sync --auth=trust --username=postgres "$work/data"
serve postgres "${owner[@]}" "$programs/postgres" -D "$work/data" -h 127.0.0.1 -p PORT -k "$work" \
    -F -l -c "ssl_cert_file=$certificate" -c "ssl_key_file=$key"
for _ in {1..300}; do
    if "$programs/pg_isready" -q -h 127.0.0.1 -p "$port"; then break; fi
    sleep 0.1
done
check libpq "$clients/libpq" "$port" "$certificate"

printf '%d passed, %d failed\n' "$passed" "$failed"
((failed == 0))
