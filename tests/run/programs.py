"""programs.py COGO_RUN|native [NAME...]: has Debian's programs do a job and stop on SIGTERM.

With `native` the same jobs run on kernel threads, which shows that the checks are fair.
"""
import base64
import gzip
import http.client
import lzma
import os
import random
import shutil
import signal
import socket
import ssl
import struct
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import servers
from servers import HOST, PATIENCE, Server, Site, check, connect, free_port, receive, receive_until

CLIENTS = 100
JOBS: dict[str, Callable[[Site], None]] = {}


def job(function: Callable[[Site], None]) -> Callable[[Site], None]:
    JOBS[function.__name__] = function
    return function


def text(lines: int) -> bytes:
    numbers = random.Random(lines)
    return b"".join(b"%d\n" % numbers.getrandbits(30) for _ in range(lines))


def each_client(client: Callable[[int], None], count: int = 16) -> None:
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(client, range(count)))


def check_threads(site: Site, server: Server) -> None:
    """The server has CLIENTS connections open, and a thread for each."""
    threads = server.threads()
    check((threads < CLIENTS // 2) == bool(site.prefix), f"it has {threads} kernel threads")


def stops(server: Server, status: int = 0) -> None:
    found = server.stop()
    check(found == status, f"SIGTERM ended it with status {found}")


def stops_waiting(site: Site, *command: str, status: int = -signal.SIGTERM) -> None:
    """The command has read more than a pipe holds, so it is at work, and waits for more."""
    with site.start(*command) as process:
        assert process.stdin
        process.stdin.write(text(30000))
        process.stdin.flush()
        stops(Server(process, 0), status)


def relays(site: Site, server: Server, dial: Callable[[], socket.socket], status: int = 0) -> None:
    with ExitStack() as stack:
        connections = [stack.enter_context(dial()) for _ in range(CLIENTS)]

        def echo(number: int) -> None:
            for size in 1, 1000, 50000:
                data = os.urandom(size)
                connections[number].sendall(data)
                check(receive(connections[number], size) == data, "the echo differs")
        each_client(echo, CLIENTS)
        check_threads(site, server)
    stops(server, status)


@job
def tinyproxy(site: Site) -> None:
    port = free_port()
    with servers.echo_server() as target, \
            site.serve(port, *servers.tinyproxy(site, port, target)) as server:
        def dial() -> socket.socket:
            connection = connect(port)
            connection.sendall(f"CONNECT {HOST}:{target} HTTP/1.0\r\n\r\n".encode())
            check(b" 200 " in receive_until(connection, b"\r\n\r\n"), "no tunnel")
            return connection
        relays(site, server, dial)


@job
def microsocks(site: Site) -> None:
    port = free_port()
    with servers.echo_server() as target, \
            site.serve(port, "microsocks", "-i", HOST, "-p", str(port)) as server:
        def dial() -> socket.socket:
            connection = connect(port)
            connection.sendall(b"\5\1\0")
            check(receive(connection, 2) == b"\5\0", "no greeting")
            connection.sendall(b"\5\1\0\1" + socket.inet_aton(HOST) + struct.pack(">H", target))
            check(receive(connection, 10)[:2] == b"\5\0", "no tunnel")
            return connection
        relays(site, server, dial, -signal.SIGTERM)


@job
def stunnel(site: Site) -> None:
    port = free_port()
    site.run(*"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 "
             "-subj /CN=localhost -keyout key.pem -out certificate.pem".split(), tried=False)
    context = ssl.create_default_context(cafile=site.folder / "certificate.pem")
    with servers.echo_server() as target, site.serve(port, "stunnel4", site.write("conf", f"""
foreground = yes
syslog = no
debug = 3
pid =
[echo]
accept = {HOST}:{port}
connect = {HOST}:{target}
cert = certificate.pem
key = key.pem
""")) as server:
        relays(site, server,
               lambda: context.wrap_socket(connect(port), server_hostname="localhost"))


@job
def mariadb(site: Site) -> None:
    port = free_port()
    with site.serve(port, *servers.mariadb(site, port)) as server, ExitStack() as stack:
        def query(statements: str) -> bytes:
            return site.run("mariadb", "--no-defaults", "-N", "-h", HOST, "-P", str(port),
                            given=statements.encode(), tried=False)
        query("create database bank; use bank; create table accounts (id int primary key, balance "
              "int) engine=innodb; insert into accounts select seq, 0 from seq_0_to_16;")
        each_client(lambda number: check(not query("use bank;" + 40 * f"""
            begin; update accounts set balance = balance - {number} where id = 16;
            update accounts set balance = balance + {number} where id = {number}; commit;"""), ""))
        balances = query("select balance from bank.accounts order by id").split()
        check([int(each) for each in balances] == [*range(0, 640, 40), -4800], balances)
        for _ in range(CLIENTS):
            receive(stack.enter_context(connect(port)), 4)
        check(site.prefix or server.threads() > CLIENTS, "it has no thread for each connection")
        check(not site.prefix or server.threads() < CLIENTS, "it has a thread for each connection")
        stops(server)
    check("Shutdown complete" in site.log(), "it did not shut down in order")


@job
def redis(site: Site) -> None:
    port = free_port()
    command = ["redis-server", "--bind", HOST, "--port", str(port), "--save", "", "--io-threads",
               "2", "--appendonly", "no"]

    def ask(connection: socket.socket, request: bytes) -> bytes:
        connection.sendall(request + b"\r\n")
        return receive_until(connection, b"\r\n").strip()

    def count(_: int) -> None:
        with connect(port) as connection:
            for _ in range(100):
                ask(connection, b"INCR count")
    with site.serve(port, *command) as server, connect(port) as connection:
        each_client(count)
        check(ask(connection, b"BGSAVE").startswith(b"+"), "it does not save")
        deadline = time.monotonic() + PATIENCE
        while not (site.folder / "dump.rdb").exists():
            check(time.monotonic() < deadline, "its child saved nothing")
            time.sleep(0.02)
        stops(server)
    with site.serve(port, *command) as server, connect(port) as connection:
        while (answer := ask(connection, b"INCR count")).startswith(b"-LOADING"):
            time.sleep(0.02)
        check(answer == b":1601", answer)
        stops(server)


@job
def memcached(site: Site) -> None:
    port = free_port()

    def store_and_fetch(number: int) -> None:
        with connect(port) as connection:
            for size in range(1, 20000, 500):
                value = os.urandom(size)
                connection.sendall(b"set k%d 0 0 %d\r\n%b\r\nget k%d\r\n"
                                   % (number, size, value, number))
                wanted = b"STORED\r\nVALUE k%d 0 %d\r\n%b\r\nEND\r\n" % (number, size, value)
                check(receive(connection, len(wanted)) == wanted, "a value differs")
    with site.serve(port, "memcached", "-u", "nobody", "-l", HOST, "-p", str(port), "-U", "0",
                    "-t", "8") as server:
        each_client(store_and_fetch)
        stops(server)


@job
def nginx(site: Site) -> None:
    port = free_port()
    page = text(50000)
    (site.folder / "page").write_bytes(page)
    paths = "".join(f"{kind}_temp_path temporary;"
                    for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    configuration = site.write("nginx.conf", f"""
daemon off; worker_processes 2; pid pid; error_log stderr;
thread_pool default threads=8;
events {{}}
http {{ access_log off; {paths} aio threads;
        server {{ listen {HOST}:{port}; root {site.folder}; }} }}
""")

    def fetch(_: int) -> None:
        for _ in range(5):
            client = http.client.HTTPConnection(HOST, port, timeout=PATIENCE)
            client.request("GET", "/page")
            check(client.getresponse().read() == page, "the page differs")
            client.close()
    with site.serve(port, "nginx", "-p", str(site.folder), "-e", "stderr", "-c",
                    configuration) as server:
        each_client(fetch)
        stops(server)
    check("exited on signal" not in site.log(), "a worker process had to be killed")


@job
def icecast(site: Site) -> None:
    port = free_port()
    site.folder.chmod(0o777)
    owner = "" if os.geteuid() else \
        "<changeowner><user>nobody</user><group>nogroup</group></changeowner>"
    configuration = site.write("icecast.xml", f"""<icecast>
<hostname>localhost</hostname>
<limits><sources>2</sources><burst-size>65536</burst-size></limits>
<authentication><source-password>test</source-password></authentication>
<listen-socket><port>{port}</port><bind-address>{HOST}</bind-address></listen-socket>
<paths><logdir>{site.folder}</logdir><webroot>{site.folder}</webroot></paths>
<logging><accesslog>-</accesslog><errorlog>-</errorlog></logging>
<security><chroot>0</chroot>{owner}</security>
</icecast>""")
    sound = os.urandom(40000)

    def listen(_: int) -> None:
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            with connect(port) as listener:
                listener.sendall(b"GET /radio HTTP/1.0\r\n\r\n")
                if b" 200 " in receive_until(listener, b"\r\n\r\n"):
                    check(receive(listener, 20000) in sound, "the stream differs")
                    return
        check(False, "there is no stream")
    with site.serve(port, "icecast2", "-c", configuration) as server, connect(port) as source:
        source.sendall(b"PUT /radio HTTP/1.0\r\nAuthorization: Basic %b\r\n"
                       b"Content-Type: audio/mpeg\r\n\r\n" % base64.b64encode(b"source:test"))
        check(b" 200 " in receive_until(source, b"\r\n\r\n"), "the source was refused")
        source.sendall(sound)
        each_client(listen)
        stops(server)


@job
def git(site: Site) -> None:
    def run(*arguments: str) -> bytes:
        return site.run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c",
                        "pack.threads=4", *arguments)
    run("init", "-q", "first")
    for version in range(3):
        for number in range(30):
            (site.folder / f"first/{number}").write_bytes(text(1000 + number) + text(version))
        run("-C", "first", "add", ".")
        run("-C", "first", "commit", "-qm", str(version))
    run("-C", "first", "gc", "-q")
    run("clone", "-q", "--no-local", "first", "second")
    run("-C", "second", "fsck", "--strict")
    check((site.folder / "second/7").read_bytes() == text(1007) + text(2), "the clone differs")
    found = run("-C", "second", "grep", "--threads=4", "-l", text(2).split()[0].decode())
    check(len(found.split()) == 30, found)
    stops_waiting(site, "git", "hash-object", "--stdin")


@job
def xz(site: Site) -> None:
    data = text(300000)
    packed = site.run("xz", "-0", "-T4", "--block-size=200KiB", given=data)
    check(lzma.decompress(packed) == data == site.run("xz", "-d", "-T4", given=packed), "differs")
    stops_waiting(site, "xz", "-0", "-T4", "-c")


@job
def pigz(site: Site) -> None:
    data = text(300000)
    packed = site.run("pigz", "-p", "8", given=data)
    check(gzip.decompress(packed) == data == site.run("pigz", "-d", given=packed), "differs")
    stops_waiting(site, "pigz", "-p", "8", "-c")


@job
def sort(site: Site) -> None:
    data = text(400000)
    (site.folder / "numbers").write_bytes(data)
    found = site.run("sort", "-n", "--parallel=4", "numbers")
    check(found.split() == sorted(data.split(), key=int), "the order is wrong")
    stops_waiting(site, "sort", "--parallel=4")


def stops_with_child(site: Site, *command: str, status: int) -> None:
    """The command's child opens the FIFO, and lives for as long as we keep it open."""
    os.mkfifo(site.folder / "fifo")
    with site.start(*command) as process, open(site.folder / "fifo", "w"):
        stops(Server(process, 0), status)


@job
def make(site: Site) -> None:
    site.write("Makefile", """
parts := $(addsuffix .part,$(shell seq 24))
total: $(parts)
\tcat $^ > $@
%.part:
\t+$(MAKE) -s $*.square && cp $*.square $@
%.square:
\techo $$(($* * $*)) > $@
waiting:
\texec cat fifo
""")
    site.run("make", "-j8")
    squares = (site.folder / "total").read_text().split()
    check(squares == [str(n * n) for n in range(1, 25)], squares)
    stops_with_child(site, "make", "waiting", status=-signal.SIGTERM)


@job
def bash(site: Site) -> None:
    found = site.run("bash", "-c", r"""
        for fd in 3 4 5 6 7 8 9; do eval "exec $fd>file$fd; echo $fd >&$fd"; done; cat file?
        seq 1000 | while read -r n; do ((n % 500)) || echo "$n"; done
        for n in 1 2 3; do (sleep 0.05; exit "$n") & jobs+=($!); done
        for job in "${jobs[@]}"; do wait "$job"; echo "$?"; done
        coproc cat; read -rt 0.05 -u "${COPROC[0]}"; echo "$?"
        echo back >&"${COPROC[1]}"; read -r -u "${COPROC[0]}"; echo "$REPLY"
        trap 'echo caught' USR1; kill -USR1 $$
        diff <(echo same) <(echo "$(echo same)") && echo equal
        sleep 100 & kill -KILL $!; wait $!; echo "$?"
    """)
    check(found.split() == b"3 4 5 6 7 8 9 500 1000 1 2 3 142 back caught equal 137".split(), found)
    stops_with_child(site, "bash", "-c", "trap 'exit 9' TERM; cat fifo & wait", status=9)


def main() -> None:
    prefix = [] if sys.argv[1] == "native" else [os.path.abspath(sys.argv[1])]
    names = sys.argv[2:] or list(JOBS)
    if unknown := set(names) - JOBS.keys():
        sys.exit(f"{' '.join(unknown)}: not one of {' '.join(JOBS)}")
    os.environ["PATH"] += ":/usr/sbin"
    failed = 0
    for name in names:
        site = Site(Path(tempfile.mkdtemp()), prefix)
        site.folder.chmod(0o755)
        began = time.monotonic()
        try:
            JOBS[name](site)
            check("cogo:" not in site.log(), "cogo has complained")
            print(f"{name:11} passed in {time.monotonic() - began:.1f} s", flush=True)
        except Exception:
            failed += 1
            print(f"{name:11} FAILED\n{traceback.format_exc(-3)}{site.log()[-2000:]}", flush=True)
        shutil.rmtree(site.folder)
    print(f"{len(names) - failed} passed, {failed} failed")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
