"""The upstream's replicas, on loopback. Prints their ports, and serves until its input ends."""
import asyncio
import functools
import re
import socket
import struct
import sys

import catalogue

REQUEST = re.compile(
    rb"GET /price/(\d+) HTTP/1.1\r\nHost: .*\r\nX-Request-Id: (.*)\r\nX-Timeout-Ms: (\d+)$")
LONGEST_TIMEOUT_MS = 600_000


def answer(status: int, body: int) -> bytes:
    return b"HTTP/1.1 %d \r\nContent-Length: %d\r\n\r\n%d" % (status, len(str(body)), body)


class Replica(asyncio.Protocol):
    def __init__(self, index: int) -> None:
        self.index = index
        self.input = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        *heads, self.input = (self.input + data).split(b"\r\n\r\n")
        for head in heads:
            self.serve(head)

    def serve(self, head: bytes) -> None:
        request = REQUEST.match(head)
        assert request, head
        item = int(request[1])
        # A request that has lost its id or its deadline gets a wrong price, which its client sees.
        intact = (request[2].decode() == catalogue.request_id(item)
                  and int(request[3]) <= LONGEST_TIMEOUT_MS)
        reply = answer(200, catalogue.price(item) if intact else 0)
        match catalogue.fault(item, self.index):
            case None:
                self.transport.write(reply)
            case "late":
                asyncio.get_running_loop().call_later(0.04, self.transport.write, reply)
            case "half":
                self.transport.write(reply[:-1])
            case "error":
                self.transport.write(answer(500, 0))
            case "reset":
                self.transport.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.transport.abort()


async def main() -> None:
    loop = asyncio.get_running_loop()
    servers = [await loop.create_server(functools.partial(Replica, index), "127.0.0.1", 0)
               for index in range(catalogue.REPLICAS)]
    print(*(server.sockets[0].getsockname()[1] for server in servers), flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
