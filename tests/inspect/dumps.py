"""Dumps, by a call and on a signal."""
import os
import re
import signal
import unittest

from driving import AWKWARD, HAS_BACKTRACES, OPTIMISED, UNOPTIMISED, SubjectTest

WAIT = ("inlined_wait", "inner_call")


class Dumps(SubjectTest):
    def test_each_task_is_described(self) -> None:
        for program, workers in (OPTIMISED, "1"), (OPTIMISED, "8"), (UNOPTIMISED, "2"):
            _, dump = self.finish(self.start(program, "assorted", COGO_WORKERS=workers))
            self.assertIn("cogo: 7 tasks: 0 running, 0 runnable, 7 waiting\n", dump)
            for name, calls in {
                '"private"': (*WAIT, "outer_call", "parked_task"),
                '"elsewhere"': (*WAIT, "other_call", "parked_task"),
                '"copied"': (*WAIT, "outer_call", "parked_task"),
                '"occupant"': (*WAIT, "other_call", "parked_task"),
                '"generating"': (*WAIT, "generator_body", "generator_user"),
                AWKWARD: (*WAIT, "generator_body", "generator_user"),
            }.items():
                group = self.group(dump, name)
                self.assert_calls(group, *calls)
                self.assertIn("waiting to receive from a channel", group)
                age = re.findall(r", for (\d+\.\d) s, on 0x", group)
                self.assertTrue(0.3 <= float(age[0]) < 60, group)
                if HAS_BACKTRACES:
                    self.assertRegex(group, f"spawned to run {calls[-1]} by spawn_parked .*c:\\d")
            self.assertIn("on descriptor 77", self.group(dump, '"reader"'))
            self.assertIn("ended but not joined", self.group(dump, '"forgotten"'))
            self.assertNotIn("deadlock:", dump)

    def test_a_crowd_takes_a_few_lines(self) -> None:
        _, dump = self.scenario("crowd", "60000")
        self.assertLess(dump.count("\n"), 50, dump)
        if HAS_BACKTRACES:
            self.assertEqual(dump.count("\n30000 shared-stack tasks waiting to receive"), 2, dump)
            self.assertIn("and 29997 more of that name", dump)
            self.assertIn("and 29988 more with other names", dump)

    def test_every_task_can_be_listed(self) -> None:
        dump, _ = self.scenario("crowd", "200")
        self.assertEqual(len(set(re.findall(r"^  task .* \(id (\d+)\)", dump, re.M))), 200)

    def test_from_small_shared_and_cancelled_tasks(self) -> None:
        dumps, _ = self.scenario("from_tasks")
        # A task's record outlasts its join for a moment, so the first may be in both dumps.
        _, first, second = dumps.split("cogo: ")
        for dump, name in (first, '"small"'), (second, '"shared"'):
            self.assert_calls(self.group(dump, name), "dump_to_text")

    def test_while_tasks_come_and_go(self) -> None:
        dumps, _ = self.scenario("under_churn", "10", COGO_WORKERS="8")
        self.assertEqual(len(re.findall(r"^cogo: \d+ task", dumps, re.M)), 10)
        self.assertNotIn("deadlock:", dumps)
        strays = set(re.findall(r"^    at (\w+) \(\S*tests/", dumps, re.M))
        self.assertLessEqual(strays, {"churner", "churn_until_released"})

    def test_on_a_signal_while_all_workers_are_stuck(self) -> None:
        process = self.start(OPTIMISED, "stuck", COGO_DUMP_SIGNAL="QUIT", COGO_SPARES="0")
        self.await_ready(process)
        assert process.stderr
        for _ in range(2):
            process.send_signal(signal.SIGQUIT)
            dump = os.read(process.stderr.fileno(), 1 << 16).decode()  # it is written in one piece
            self.assertIn("holding up worker", self.group(dump, '"spinner"'))
            self.assert_calls(self.group(dump, '"spinner"'), "spin_here", "spinner")
            self.assert_calls(self.group(dump, '"blocker"'), "blocker")
        self.assertEqual(self.finish(process)[0], "went on\n")

    def test_signals_as_people_write_them(self) -> None:
        for text, number in {" sigusr1 ": signal.SIGUSR1, "Usr2": signal.SIGUSR2, "3": 3,
                             "SIGRTMIN + 2": signal.SIGRTMIN + 2}.items():
            process = self.start(OPTIMISED, "lingering", COGO_DUMP_SIGNAL=text)
            self.await_ready(process)
            process.send_signal(number)
            assert process.stderr
            self.assertRegex(process.stderr.readline(), r"^cogo: \d tasks?: ")
            self.finish(process)

    def test_no_signal_is_taken_unasked(self) -> None:
        for text in "", "off", "0":
            process = self.start(OPTIMISED, "lingering", COGO_DUMP_SIGNAL=text)
            self.await_ready(process)
            process.send_signal(signal.SIGUSR1)
            self.finish(process, -signal.SIGUSR1)

    def test_bad_settings_are_named(self) -> None:
        for variable, text in [
            *(("COGO_DUMP_SIGNAL", text) for text in ("QUITE", "KILL", "segv", "SIG", "-3", "999")),
            ("COGO_ABORT_ON_DEADLOCK", "maybe"), ("COGO_REPORT_STACKS", "2"),
            ("COGO_TRACE", "no/such/folder"), ("COGO_TRACE_LIMIT", "1k"),
        ]:
            output, errors = self.scenario("start", **{"COGO_TRACE": "unused", variable: text})
            self.assertEqual(output, "-22\n")
            self.assertIn(f'cogo: {variable}="{text}" ', errors)

    def test_libdw_is_not_loaded_at_start(self) -> None:
        process = self.start(OPTIMISED, "lingering", COGO_DUMP_SIGNAL="QUIT")
        self.await_ready(process)
        with open(f"/proc/{process.pid}/maps") as maps:
            self.assertNotIn("libdw", maps.read())
        self.finish(process)


unittest.main()
