"""Cycles in dumps, and the check that ends a program in which nothing can wake."""
import re
import signal
import unittest

from driving import AWKWARD, OPTIMISED, SubjectTest


def cycles(dump: str) -> list[set[str]]:
    """The steps of each cycle, without ids and addresses."""
    plain = re.sub(r" \(id \d+\)| at 0x[0-9a-f]+", "", dump)
    return [{line.strip() for line in text.splitlines()[1:]}
            for text in plain.split("\n\n") if text.startswith("deadlock: a cycle")]


class Deadlocks(SubjectTest):
    def test_cycles_are_named(self) -> None:
        for workers in "1", "2", "8":
            _, dump = self.scenario("cycles", COGO_WORKERS=workers)
            self.assertCountEqual(cycles(dump), [
                {f'task "left" waits for a mutex, held by task {AWKWARD}',
                 f'task {AWKWARD} waits for a mutex, held by task "left"'},
                {'task "up" waits for a pthread mutex, held by task "down"',
                 'task "down" waits for a pthread mutex, held by task "up"'},
                {'task "writer" waits to join task "latecomer"',
                 'task "latecomer" waits for a one-time call, held by task "initialiser"',
                 'task "initialiser" waits for a read-write lock, held by task "writer"'},
            ], dump)
            self.assertIn('held by task "left"', self.group(dump, '"bystander"'))

    def test_a_chain_is_no_cycle(self) -> None:
        _, dump = self.scenario("chain")
        self.assertNotIn("deadlock:", dump)
        self.assertIn("held by a plain thread", dump)

    def test_a_standstill_ends_the_program(self) -> None:
        names = "through_main", "while_stopping", "behind_pthread_join", "after_main"
        runs = [self.start(OPTIMISED, name, COGO_ABORT_ON_DEADLOCK="1") for name in names]
        dumps = [self.finish(process, -signal.SIGABRT)[1] for process in runs]
        for dump in dumps:
            self.assertTrue(dump.startswith("cogo: deadlock: every task and thread waits"), dump)
            self.assertIn("waiting for a", self.group(dump, '"waiter"'))
        self.assertEqual(cycles(dumps[0]), [
            {'a plain thread waits to join task "waiter"',
             'task "waiter" waits for a mutex, held by a plain thread'}])

    def test_it_does_so_after_privileges_are_dropped(self) -> None:
        runs = [self.start(OPTIMISED, name, COGO_ABORT_ON_DEADLOCK="1", DROP_PRIVILEGES="1")
                for name in ("through_main", "while_stopping", "behind_pthread_join", "after_main")]
        for process in runs:
            self.assertIn("cogo: deadlock", self.finish(process, -signal.SIGABRT)[1])

    def test_a_lull_does_not(self) -> None:
        runs = [self.start(OPTIMISED, f"woken_by_{waker}", COGO_ABORT_ON_DEADLOCK="1",
                           DROP_PRIVILEGES=drops)
                for drops in ("0", "1")
                for waker in ("timer", "pool", "descriptor", "select", "handler", "thread",
                              "process")]
        for process in runs:
            self.assertEqual(self.finish(process), ("", ""))


unittest.main()
