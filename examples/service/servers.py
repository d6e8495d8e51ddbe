"""Starts the service and the servers that it needs, all on loopback, and talks to it."""
import os
import shutil
import signal
import socket
import ssl
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Callable
from urllib.parse import urlsplit

import catalogue

PATIENCE = 120


def await_truth(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)


class Backends:
    """A certificate, PostgreSQL and the price servers. They last until `stack` is closed."""

    def __init__(self, stack: ExitStack) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.certificate, self.key = self.folder / "certificate.pem", self.folder / "key.pem"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:prime256v1", "-nodes", "-days", "1", "-subj",
                        "/CN=localhost", "-addext", "subjectAltName=DNS:localhost", "-keyout",
                        self.key, "-out", self.certificate], check=True, capture_output=True)
        self.tls = ssl.create_default_context(cafile=self.certificate)
        self.programs = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
        self.start_database(stack)
        prices = stack.enter_context(subprocess.Popen(
            [sys.executable, "-B", Path(__file__).with_name("price_server.py")],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        assert prices.stdout
        self.upstreams = [f"127.0.0.1:{port}" for port in prices.stdout.readline().split()]

    def start_database(self, stack: ExitStack) -> None:
        owner = []
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self.folder, "postgres")
            owner = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"]
        subprocess.run([*owner, self.programs / "initdb", "--no-sync", "--auth=trust",
                        "--username=postgres", "data"], cwd=self.folder, check=True,
                       stdout=subprocess.DEVNULL)
        # Bound but not listening, this keeps the port from everyone but the server.
        holder = stack.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        server = stack.enter_context(subprocess.Popen(
            [*owner, self.programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port),
             "-k", "", "-F", "-N", "300", "-c", "log_min_messages=panic"], cwd=self.folder))
        stack.callback(server.send_signal, signal.SIGINT)
        self.database = f"host=127.0.0.1 port={port} user=postgres sslmode=disable " \
                        "gssencmode=disable"
        await_truth(lambda: server.poll() is not None or not subprocess.call(
            [self.programs / "pg_isready", "-q", "-d", self.database]))
        self.sql(catalogue.SCHEMA)

    def psql(self) -> list[str]:
        return [str(self.programs / "psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", self.database]

    def sql(self, text: str) -> str:
        return subprocess.check_output(self.psql(), input=text, text=True).strip()


@dataclass
class Answer:
    status: int
    headers: dict[bytes, bytes]
    body: bytes


def get(item: int, count: int = 1, timeout_ms: int | None = None) -> bytes:
    timeout = "" if timeout_ms is None else f"X-Timeout-Ms: {timeout_ms}\r\n"
    return (f"GET /quote/{item}/{count} HTTP/1.1\r\nHost: localhost\r\n"
            f"X-Request-Id: {catalogue.request_id(item)}\r\n{timeout}\r\n").encode()


class Client:
    def __init__(self, service: "Service") -> None:
        plain = socket.create_connection(("127.0.0.1", service.port), PATIENCE)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = service.backends.tls.wrap_socket(plain, server_hostname="localhost")
        self.send = self.socket.sendall
        self.input = b""

    def read_more(self) -> None:
        more = self.socket.recv(65536)
        if not more:
            raise ConnectionError("the service has closed the connection")
        self.input += more

    def answer(self) -> Answer:
        while b"\r\n\r\n" not in self.input:
            self.read_more()
        head, _, self.input = self.input.partition(b"\r\n\r\n")
        first, *lines = head.split(b"\r\n")
        headers = dict(line.partition(b": ")[::2] for line in lines)
        size = int(headers[b"Content-Length"])
        while len(self.input) < size:
            self.read_more()
        body, self.input = self.input[:size], self.input[size:]
        return Answer(int(first.split()[1]), headers, body)

    def is_dropped(self) -> bool:
        """Waits for the connection's end, and is false if an answer comes in its place."""
        try:
            self.read_more()
        except (ConnectionError, ssl.SSLError):
            return not self.input
        return False

    def reset(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()

    def close(self) -> None:
        self.socket.close()


class Service:
    """By default its timeouts are so long that no load on the machine makes one pass."""

    def __init__(self, program: str, backends: Backends, environment: dict[str, str],
                 options: dict[str, int]) -> None:
        self.backends = backends
        self.log = backends.folder / "service.log"
        chosen = {"certificate": backends.certificate, "key": backends.key,
                  "database": backends.database + " application_name=service",
                  "listen": "127.0.0.1:0", "metrics": "127.0.0.1:0", "rate": 1_000_000,
                  "request_ms": 600_000, "client_ms": 600_000, "grace_ms": 600_000, **options}
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [program, *(f"--{key.replace('_', '-')}={value}" for key, value in chosen.items()),
                 *(f"--upstream={address}" for address in backends.upstreams)],
                stdout=subprocess.PIPE, stderr=log, text=True, env={**os.environ, **environment})
        assert self.process.stdout
        with self.process.stdout as output:
            lines = [output.readline() for _ in range(2)]
        assert all(lines), self.log.read_text()
        self.port, self.metrics_port = (urlsplit(line.split()[-1]).port or 0 for line in lines)

    def metrics(self) -> dict[str, float]:
        with socket.create_connection(("127.0.0.1", self.metrics_port), PATIENCE) as connection:
            connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            with connection.makefile() as page:
                lines = page.read().partition("\n\n")[2].splitlines()
        return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2])
                for line in lines if not line.startswith("#")}

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
