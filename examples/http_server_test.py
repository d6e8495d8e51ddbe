"""Talks to the HTTP example as clients do. Usage: http_server_test.py PROGRAM"""
import socket
import subprocess
import sys
import threading
import time
import unittest
from urllib.parse import urlsplit

PROGRAM = sys.argv.pop(1)


def get(target: str, headers: str = "") -> bytes:
    return f"GET {target} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode()


class Client:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")

    def reply(self, has_body: bool = True) -> tuple[int, str]:
        status, size = int(self.input.readline().split()[1]), 0
        while line := self.input.readline().strip():
            if line.startswith(b"Content-Length:"):
                size = int(line.split()[1])
        return status, self.input.read(size * has_body).decode()

    def close(self) -> None:
        self.input.close()
        self.socket.close()


class ServerTest(unittest.TestCase):
    def setUp(self) -> None:
        server = subprocess.Popen([PROGRAM, "0"], stdout=subprocess.PIPE, text=True)
        self.addCleanup(server.communicate)
        self.addCleanup(server.kill)
        self.addCleanup(lambda: self.assertIsNone(server.poll(), "the server died"))
        assert server.stdout
        self.port = urlsplit(server.stdout.readline().split()[-1]).port or 0

    def send(self, data: bytes) -> Client:
        client = Client(self.port)
        self.addCleanup(client.close)
        client.socket.sendall(data)
        return client

    def expect(self, client: Client, *targets: str) -> None:
        for target in targets:
            self.assertEqual(client.reply(), (200, f"Hello, {target}\n"))

    def test_split_at_every_byte(self) -> None:
        client = self.send(b"")
        stream = get("/a") + get("/b", "Content-Length: 4\r\n") + b"\r\n\r\n" + get("/c")
        for cut in range(1, len(stream)):
            client.socket.sendall(stream[:cut])
            time.sleep(0.002)  # lets the server read the first part alone
            client.socket.sendall(stream[cut:])
            self.expect(client, "/a", "/b", "/c")

    def test_replies_do_not_wait_for_a_partial_request(self) -> None:
        self.expect(self.send(get("/whole") + b"GET /par"), "/whole")

    def test_pipeline_longer_than_every_buffer(self) -> None:
        targets = [f"/{n}" + "x" * (8000 if n % 50 == 0 else 0) for n in range(20000)]
        client = self.send(b"")
        sender = threading.Thread(target=client.socket.sendall, args=[b"".join(map(get, targets))])
        sender.start()
        self.expect(client, *targets)
        sender.join()

    def test_body_is_not_taken_for_requests(self) -> None:
        body = get("/inside") * 1000
        head = get("/post", f"content-length: {len(body)}\r\n")
        self.expect(self.send(head + body + get("/next")), "/post", "/next")

    def test_head_has_no_body(self) -> None:
        client = self.send(b"HEAD /x HTTP/1.1\r\n\r\n" + get("/y"))
        self.assertEqual(client.reply(has_body=False), (200, ""))
        self.expect(client, "/y")

    def test_stalled_clients_hold_up_nobody(self) -> None:
        clients = [self.send(b"GET /%d HT" % n) for n in range(300)]
        for n, client in reversed(list(enumerate(clients))):
            client.socket.sendall(b"TP/1.1\r\n\r\n")
            self.expect(client, f"/{n}")

    def test_half_close_and_early_exit(self) -> None:
        self.send(get("/gone") * 500).close()
        client = self.send(get("/a") + get("/b"))
        client.socket.shutdown(socket.SHUT_WR)
        self.expect(client, "/a", "/b")
        self.assertEqual(client.input.read(), b"")

    def test_last_requests_and_refusals_close(self) -> None:
        for request, status in ((get("/", "Connection: Close\r\n"), 200),
                                (b"GET / HTTP/1.0\r\n\r\n", 200),
                                (b"nonsense\r\n\r\n", 400),
                                (b"\r\n\r\n", 400),
                                (get("/", "Content-Length: -1\r\n"), 400),
                                (get("/", "Content-Length: 1\r\n" * 2), 400),
                                (get("/", "Transfer-Encoding: chunked\r\n"), 501),
                                (get("/" + "x" * 20000), 431)):
            with self.subTest(request=request[:60]):
                client = self.send(request + get("/ignored"))
                self.assertEqual(client.reply()[0], status)
                self.assertEqual(client.input.read(), b"")


if __name__ == "__main__":
    unittest.main()
