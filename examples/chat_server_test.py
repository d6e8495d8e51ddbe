"""Talks to the chat example as clients do. Usage: chat_server_test.py PROGRAM"""
import io
import socket
import subprocess
import sys
import unittest

PROGRAM = sys.argv.pop(1)
PATIENCE = 30


def say(client: io.BufferedRWPair, line: bytes) -> None:
    client.write(line + b"\n")
    client.flush()


class ChatTest(unittest.TestCase):
    def setUp(self) -> None:
        self.server = self.enterContext(subprocess.Popen(
            [PROGRAM, "127.0.0.1:0"], stdout=subprocess.PIPE, text=True))
        self.addCleanup(self.server.kill)
        assert self.server.stdout
        self.port = int(self.server.stdout.readline().split(":")[-1])

    def dial(self, name: bytes) -> io.BufferedRWPair:
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE) as end:
            client = self.enterContext(end.makefile("rwb"))
        say(client, name)
        return client

    def join(self, name: bytes, *others: io.BufferedRWPair) -> io.BufferedRWPair:
        client = self.dial(name)
        for each in client, *others:
            self.assertEqual(each.readline(), b"* %s has joined\n" % name)
        return client

    def test_everyone_hears_each_line(self) -> None:
        first = self.join(b"first")
        second = self.join(b"second", first)
        say(second, b"hello")
        for each in first, second:
            self.assertEqual(each.readline(), b"second: hello\n")

    def test_a_name_is_taken_until_its_client_leaves(self) -> None:
        first = self.join(b"first")
        second = self.join(b"second", first)
        self.assertEqual(self.dial(b"second").read(), b"* that name is taken\n")
        second.close()
        self.assertEqual(first.readline(), b"* second has left\n")
        self.join(b"second", first)

    def test_an_overlong_line_drops_only_its_client(self) -> None:
        first = self.join(b"first")
        say(self.join(b"second", first), b"x" * 5000)
        self.assertEqual(first.readline(), b"* second has left\n")

    def test_a_signal_stops_it_with_a_farewell(self) -> None:
        client = self.join(b"first")
        self.server.terminate()
        self.assertEqual(client.read(), b"* the server is stopping\n")
        self.assertEqual(self.server.wait(PATIENCE), 0)

    def test_a_bad_address_is_reported(self) -> None:
        result = subprocess.run([PROGRAM, "127.0.0.1"], capture_output=True, text=True)
        self.assertEqual((result.returncode, result.stderr), (1, "chat_server: Invalid argument\n"))


if __name__ == "__main__":
    unittest.main()
