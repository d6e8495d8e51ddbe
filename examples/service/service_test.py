"""Drives the service as clients do, against real servers. Usage: service_test.py PROGRAM"""
import json
import random
import socket
import ssl
import subprocess
import sys
import threading
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Callable

import catalogue
from servers import PATIENCE, Answer, Backends, Client, Service, await_truth, get

PROGRAM = sys.argv.pop(1)
ANSWERS, CLIENTS = 100_000, 20


class ServiceTest(unittest.TestCase):
    backends: Backends

    @classmethod
    def setUpClass(cls) -> None:
        stack = ExitStack()
        cls.addClassCleanup(stack.close)
        cls.backends = Backends(stack)

    def start(self, environment: dict[str, str] | None = None, /, **options: int) -> Service:
        self.service = Service(PROGRAM, self.backends, environment or {}, options)
        self.addCleanup(self.service.kill)
        return self.service

    def stop(self) -> None:
        self.service.process.terminate()
        self.expect_clean_exit()

    def expect_clean_exit(self) -> None:
        self.assertEqual(self.service.process.wait(PATIENCE), 0, self.service.log.read_text())

    def send(self, data: bytes) -> Client:
        client = Client(self.service)
        self.addCleanup(client.close)
        client.send(data)
        return client

    def connect(self, port: int) -> socket.socket:
        return self.enterContext(socket.create_connection(("127.0.0.1", port), PATIENCE))

    def check(self, answer: Answer, item: int, *statuses: int, boxes: int = 1) -> int:
        self.assertEqual(answer.headers[b"X-Request-Id"].decode(), catalogue.request_id(item))
        self.assertIn(answer.status, statuses or [200], f"item {item}")
        if answer.status == 200:
            self.assertEqual(json.loads(answer.body), {"item": item, "name": catalogue.name(item),
                                                       "price": catalogue.price(item),
                                                       "boxes": boxes})
        return answer.status

    def await_metric(self, name: str, value: int) -> None:
        await_truth(lambda: self.service.metrics().get(name) == value)

    def lock_row(self) -> Callable[[], object]:
        """Holds queries for LOCKED_ROW up, and returns the function that lets them go."""
        holder = self.enterContext(subprocess.Popen(
            self.backends.psql(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        assert holder.stdin and holder.stdout
        print("SELECT pg_advisory_lock(1);", file=holder.stdin, flush=True)
        holder.stdout.readline()
        return holder.stdin.close

    def send_held_request(self) -> Client:
        client = self.send(get(catalogue.LOCKED_ROW))
        self.await_metric('service_pool_in_use{pool="database"}', 1)
        return client

    def ask_for(self, items: range) -> Counter[int]:
        """Gets a full answer for each item. One request in 200 first has a deadline that ends
        it anywhere along its way, and as many follow one that gives up on a late row."""
        chance = random.Random(items.start)
        statuses: Counter[int] = Counter()
        with closing(Client(self.service)) as client:
            for item in items:
                if (draw := chance.randrange(200)) < 2:
                    hurried = item + draw * catalogue.SLOW_ROW
                    client.send(get(hurried, timeout_ms=chance.randrange(20 if draw else 5)))
                    statuses[self.check(client.answer(), hurried, 200, 504)] += 1
                client.send(get(item))
                statuses[self.check(client.answer(), item)] += 1
        return statuses

    def misbehave(self, done: threading.Event) -> int:
        """Stalls and resets at every stage of a connection. Returns how many it made."""
        chance, stalled, made = random.Random(1), list[Client | socket.socket](), 0
        while made < 12 or (made < 3000 and not done.wait(0.01)):
            request = get(chance.choice([made, catalogue.SLOW_ROW + made]))
            stage, made = made % 6, made + 1
            if stage == 0:
                plain = socket.create_connection(("127.0.0.1", self.service.port), PATIENCE)
                plain.sendall(b"\x16\x03\x01\x02"[:chance.randrange(5)])
                stalled.append(plain)
                continue
            client = Client(self.service)
            part = request[:chance.randrange(1, len(request))]
            client.send([part, part, request, get(made) * 10, get(made) * 10][stage - 1])
            if stage in (1, 5):
                stalled.append(client)
            else:
                client.reset()
            while len(stalled) > 100:
                stalled.pop(0).close()
        for connection in stalled:
            connection.close()
        return made

    def test_every_answer_belongs_to_its_request(self) -> None:
        shares = {1: range(0, 30_000), 2: range(30_000, 70_000), 8: range(70_000, ANSWERS)}
        for workers, items in shares.items():
            service = self.start({"COGO_WORKERS": str(workers)})
            descriptors, done = service.descriptors(), threading.Event()
            with ThreadPoolExecutor(CLIENTS + 1) as threads:
                nuisance = threads.submit(self.misbehave, done)
                try:
                    statuses = sum(threads.map(
                        self.ask_for, (items[i::CLIENTS] for i in range(CLIENTS))), Counter[int]())
                finally:
                    done.set()
            self.assertGreaterEqual(statuses[200], len(items))
            self.assertGreater(statuses[504], 50)
            await_truth(lambda: self.holds_only_idle_connections(descriptors))
            metrics = service.metrics()
            self.assertGreaterEqual(metrics['service_answers_total{status="200"}'], len(items))
            self.assertGreater(metrics["service_hedges_total"], len(items) / 400)
            self.assertGreater(metrics['service_pool_created_total{pool="database"}'], 8)
            self.stop()
            print(f"\n{workers} workers: {statuses[200]} right answers, {statuses[504]} timeouts, "
                  f"{metrics['service_hedges_total']:.0f} hedges, "
                  f"{nuisance.result()} clients that stalled or reset", end=" ", file=sys.stderr)

    def holds_only_idle_connections(self, descriptors_at_start: int) -> bool:
        metrics = self.service.metrics()
        idle, in_use = (sum(value for name, value in metrics.items() if name.startswith(prefix))
                        for prefix in ("service_pool_idle", "service_pool_in_use"))
        # The runtime opens a few of its own as it goes, for spare threads and for accepting.
        return not in_use and self.service.descriptors() <= descriptors_at_start + idle + 40

    def test_each_failure_has_its_status_and_the_connection_goes_on(self) -> None:
        self.start()
        self.lock_row()
        client = self.send(b"")
        for item, count, timeout, status in ((catalogue.UNKNOWN, 1, None, 404),
                                             (catalogue.NO_PRICE, 1, None, 502),
                                             (catalogue.SILENCE, 1, 50, 504),
                                             (catalogue.LOCKED_ROW, 1, 50, 504),
                                             (7, 10**17, 100, 504)):
            client.send(get(item, count, timeout) + get(9, 44))
            self.check(client.answer(), item, status)
            self.check(client.answer(), 9, boxes=3)
        self.stop()
        self.assertIn(f"[r{catalogue.SILENCE}] item", self.service.log.read_text())

    def test_bad_requests_are_refused(self) -> None:
        self.start()
        for request, status in ((b"nonsense\r\n\r\n", 400), (b"\r\n\r\n", 400),
                                (b"GET /quote/1 HTTP/1.1\r\nA\0: b\r\n\r\n", 400),
                                (b"GET /quote/1 HTTP/1.1\r\nContent-Length: 5\r\n\r\n", 400),
                                (b"GET /quote/1 HTTP/1.1\r\nX-Request-Id: a\"b\r\n\r\n", 400),
                                (b"GET /quote/1 HTTP/1.1\r\nX-Timeout-Ms: -1\r\n\r\n", 400),
                                (b"GET /quote/x HTTP/1.1\r\n\r\n", 404),
                                (b"PUT /quote/1 HTTP/1.1\r\n\r\n", 501),
                                (b"GET /" + b"x" * 20000, 431)):
            with self.subTest(request=request[:60]):
                client = self.send(request + get(1))
                self.assertEqual(client.answer().status, status)
                self.assertTrue(client.is_dropped())

    def test_a_failed_replica_is_replaced_without_waiting(self) -> None:
        self.start(hedge_ms=600_000)
        client = self.send(b"")
        for item in 3, 3, 4, 4, 203, 203:
            client.send(get(item))
            self.check(client.answer(), item)
        self.assertEqual(self.service.metrics()["service_hedges_total"], 3)

    def test_connections_that_the_database_has_closed_are_replaced(self) -> None:
        self.start()
        client = self.send(get(7))
        self.check(client.answer(), 7)
        self.backends.sql("SELECT pg_terminate_backend(pid, 100000) FROM pg_stat_activity "
                          "WHERE application_name = 'service'")
        client.send(get(8))
        self.check(client.answer(), 8)
        self.assertEqual(self.service.metrics()['service_pool_created_total{pool="database"}'], 2)

    def test_stalled_clients_are_dropped(self) -> None:
        service = self.start(client_ms=2000)
        silent = [self.connect(service.port), self.connect(service.metrics_port)]
        for client in self.send(b""), self.send(get(1)[:-3]):
            self.assertTrue(client.is_dropped())
        self.assertEqual([connection.recv(1) for connection in silent], [b"", b""])

    def test_requests_beyond_the_rate_are_shed(self) -> None:
        self.start(rate=1)
        client = self.send(get(7) * 300)
        self.check(client.answer(), 7)
        self.assertIn(429, [self.check(client.answer(), 7, 200, 429) for _ in range(299)])

    def test_requests_beyond_the_pools_queue_are_shed(self) -> None:
        self.start(pool=1, queue=1)
        unlock = self.lock_row()
        held, queued = self.send_held_request(), self.send(get(7))
        self.await_metric('service_pool_waiters{pool="database"}', 1)
        self.check(self.send(get(8)).answer(), 8, 503)
        unlock()
        self.check(held.answer(), catalogue.LOCKED_ROW)
        self.check(queued.answer(), 7)

    def test_connections_beyond_the_cap_are_shed(self) -> None:
        self.start(connections=1)
        client = self.send(get(7))
        self.assertRaises((ConnectionError, ssl.SSLError), Client, self.service)
        self.check(client.answer(), 7)
        self.assertEqual(self.service.metrics()["service_refused_connections_total"], 1)

    def test_sigterm_drops_idle_connections_and_lets_requests_finish(self) -> None:
        service = self.start()
        unlock = self.lock_row()
        idle, held = self.send(b""), self.send_held_request()
        service.process.terminate()
        self.assertTrue(idle.is_dropped())
        self.assertEqual(service.metrics()['service_pool_in_use{pool="database"}'], 1)
        unlock()
        answer = held.answer()
        self.check(answer, catalogue.LOCKED_ROW)
        self.assertEqual(answer.headers[b"Connection"], b"close")
        held.close()
        self.expect_clean_exit()

    def test_requests_that_outlast_the_grace_are_forced_to_end(self) -> None:
        self.start(grace_ms=100)
        self.lock_row()
        others = [self.send(request) for request in (get(1)[:-3], get(catalogue.SILENCE))]
        self.await_metric("service_hedges_total", 1)
        self.await_metric('service_pool_idle{pool="database"}', 1)
        held = self.send_held_request()
        self.stop()
        self.assertTrue(all(client.is_dropped() for client in (held, *others)))
        self.assertIn("by force", self.service.log.read_text())

    def test_a_second_signal_ends_the_grace(self) -> None:
        service = self.start()
        self.lock_row()
        idle, held = self.send(b""), self.send_held_request()
        service.process.terminate()
        self.assertTrue(idle.is_dropped())
        self.stop()
        self.assertTrue(held.is_dropped())

    def test_the_metrics_and_a_profile_show_who_uses_the_processor(self) -> None:
        profile = self.backends.folder / "service.folded"
        service = self.start({"COGO_PROFILE": str(profile), "COGO_PROFILE_RATE": "1000"})
        client = self.send(get(7, 120_000_000) + get(8))
        self.check(client.answer(), 7, boxes=4_000_000)
        self.check(client.answer(), 8)
        metrics = service.metrics()
        seconds = [metrics[f'service_cpu_seconds_total{{task="{kind}"}}']
                   for kind in ("connection", "database", "upstream")]
        self.assertTrue(seconds[0] > seconds[1] > 0 and seconds[2] > 0, seconds)
        self.assertTrue(any(name.startswith("cogo_") for name in metrics))
        self.stop()
        heaviest = max(profile.read_text().splitlines(), key=lambda line: int(line.split()[-1]))
        self.assertRegex(heaviest, r"^connection;.*count_boxes")


if __name__ == "__main__":
    unittest.main(verbosity=2)
