"""Starting Debian's servers on loopback, natively or under cogo-run."""
import getpass
import os
import signal
import socket
import socketserver
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"
PATIENCE = 120


def check(condition: object, what: object) -> None:
    if not condition:
        raise AssertionError(what)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


def connect(port: int) -> socket.socket:
    return socket.create_connection((HOST, port), PATIENCE)


def receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        part = connection.recv(size - len(data))
        check(part, f"the connection ended after {data[:200]!r}")
        data += part
    return data


def receive_until(connection: socket.socket, end: bytes) -> bytes:
    data = b""
    while not data.endswith(end):
        data += receive(connection, 1)
    return data


class Echo(socketserver.BaseRequestHandler):
    def handle(self) -> None:
        while data := self.request.recv(65536):
            self.request.sendall(data)


class EchoServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024


@contextmanager
def echo_server() -> Iterator[int]:
    with EchoServer((HOST, 0), Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int

    def threads(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/task"))

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(PATIENCE)


@dataclass
class Site:
    """A scratch folder, and the words that go before each program that is being tried."""
    folder: Path
    prefix: Sequence[str]

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def run(self, *command: str, given: bytes = b"", tried: bool = True) -> bytes:
        with open(self.folder / "log", "ab") as log:
            return subprocess.run([*(self.prefix if tried else []), *command], input=given,
                                  stdout=subprocess.PIPE, stderr=log, cwd=self.folder, check=True,
                                  timeout=4 * PATIENCE).stdout

    @contextmanager
    def start(self, *command: str) -> Iterator[subprocess.Popen[bytes]]:
        """The process has a group of its own, which is killed in the end."""
        with open(self.folder / "log", "ab") as log, subprocess.Popen(
                [*self.prefix, *command], stdin=subprocess.PIPE, stdout=log, stderr=log,
                cwd=self.folder, start_new_session=True) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    @contextmanager
    def serve(self, port: int, *command: str) -> Iterator[Server]:
        with self.start(*command) as process:
            deadline = time.monotonic() + PATIENCE
            while True:
                check(process.poll() is None and time.monotonic() < deadline, "it did not start")
                try:
                    connect(port).close()
                    break
                except ConnectionRefusedError:
                    time.sleep(0.02)
            maps = Path(f"/proc/{process.pid}/maps").read_text()
            check(("libcogo-run" in maps) == bool(self.prefix), "the wrong libraries are loaded")
            yield Server(process, port)


def tinyproxy(site: Site, port: int, target: int) -> list[str]:
    return ["tinyproxy", "-d", "-c", site.write("tinyproxy.conf", f"""
Port {port}
Listen {HOST}
Allow {HOST}
ConnectPort {target}
MaxClients 20000
Timeout 600
LogLevel Critical
""")]


def mariadb(site: Site, port: int) -> list[str]:
    (site.folder / "data").mkdir()
    return ["mariadbd", "--no-defaults", f"--user={getpass.getuser()}",
            f"--datadir={site.folder}/data", f"--socket={site.folder}/socket",
            f"--bind-address={HOST}", f"--port={port}", "--skip-grant-tables",
            "--skip-name-resolve", "--max-connections=10000", "--log-warnings=0",
            "--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=2"]
