"""Plays both the clients and the server of the proxy example. Usage: proxy_test.py PROGRAM"""
import random
import socket
import subprocess
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

PROGRAM = sys.argv.pop(1)
PATIENCE = 30


def read_all(end: socket.socket) -> bytes:
    return b"".join(iter(lambda: end.recv(1 << 16), b""))


class ProxyTest(unittest.TestCase):
    def start(self, idle: float = 600, grace: float = 600) -> None:
        self.backend = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.backend.settimeout(PATIENCE)
        target = f"localhost:{self.backend.getsockname()[1]}"
        self.proxy = self.enterContext(subprocess.Popen(
            [PROGRAM, "127.0.0.1:0", target, str(idle), str(grace)],
            stdout=subprocess.PIPE, text=True))
        self.addCleanup(self.proxy.kill)
        self.port = int(self.output().split(":")[-1])

    def output(self) -> str:
        assert self.proxy.stdout
        return self.proxy.stdout.readline().strip()

    def dial(self) -> socket.socket:
        return self.enterContext(socket.create_connection(("127.0.0.1", self.port), PATIENCE))

    def connect(self) -> tuple[socket.socket, socket.socket]:
        client = self.dial()
        server = self.enterContext(self.backend.accept()[0])
        server.settimeout(PATIENCE)
        return client, server

    def expect_reset(self, *ends: socket.socket) -> None:
        for end in ends:
            self.assertRaises(ConnectionResetError, read_all, end)

    def test_carries_bulk_both_ways_at_once(self) -> None:
        self.start()
        ends = self.connect()
        data = [random.Random(seed).randbytes(8 << 20) for seed in (0, 1)]
        with ThreadPoolExecutor() as threads:
            received = [threads.submit(read_all, end) for end in reversed(ends)]
            list(threads.map(socket.socket.sendall, ends, data))
            for end in ends:
                end.shutdown(socket.SHUT_WR)
            self.assertTrue([each.result() for each in received] == data)

    def test_half_close_leaves_the_other_way_open(self) -> None:
        self.start()
        for first, second in (self.connect(), self.connect()[::-1]):
            first.sendall(b"question")
            first.shutdown(socket.SHUT_WR)
            self.assertEqual(read_all(second), b"question")
            second.sendall(b"answer")
            second.close()
            self.assertEqual(read_all(first), b"answer")

    def test_traffic_one_way_keeps_off_the_idle_timeout(self) -> None:
        self.start(idle=1)
        client, server = self.connect()
        for _ in range(30):
            time.sleep(0.05)
            last_traffic = time.monotonic()
            server.sendall(b".")
            self.assertEqual(client.recv(1), b".")
        self.expect_reset(client, server)
        self.assertGreaterEqual(time.monotonic() - last_traffic, 1)

    def test_outlives_an_unreachable_target(self) -> None:
        self.start()
        self.backend.shutdown(socket.SHUT_RD)
        for _ in range(2):
            self.assertRaises(ConnectionResetError, lambda: read_all(self.dial()))

    def test_sigterm_lets_connections_finish(self) -> None:
        self.start()
        client, server = self.connect()
        self.proxy.terminate()
        self.assertEqual(self.output(), "Draining")
        self.assertRaises(ConnectionRefusedError, self.dial)
        server.sendall(b"goodbye")
        server.close()
        self.assertEqual(read_all(client), b"goodbye")
        client.close()
        self.assertEqual(self.proxy.wait(PATIENCE), 0)

    def test_sigterm_cuts_off_what_outlasts_the_grace(self) -> None:
        self.start(grace=0.1)
        ends = self.connect()
        ends[0].sendall(b".")
        self.assertEqual(ends[1].recv(1), b".")
        self.proxy.terminate()
        self.assertEqual(self.proxy.wait(PATIENCE), 0)
        self.expect_reset(*ends)


if __name__ == "__main__":
    unittest.main()
