"""Drives gdb, on a live process and on a core file, and perf and Valgrind."""
import os
import re
import resource
import shutil
import signal
import subprocess
import unittest

from driving import AWKWARD, OPTIMISED, UNOPTIMISED, SubjectTest

SMALL_CORE = {"COGO_SPARES": "0", "COGO_SHARED_STACK_SIZE": "64k", "MALLOC_ARENA_MAX": "1"}
# libc's makecontext does not mark the end of a stack for unwinders.
ENDS_CLEANLY = os.environ.get("CONTEXT") != "ucontext"
WITH_IDENTITIES = {"COGO_THREAD_IDENTITY": "task"}
needs_identities = unittest.skipUnless(ENDS_CLEANLY, "there are no identities on ucontext")
WAIT = ["inlined_wait", "inner_call"]
BACKTRACES = {
    "private": [*WAIT, "outer_call", "parked_task"],
    "copied": [*WAIT, "outer_call", "parked_task"],
    "occupant": [*WAIT, "other_call", "parked_task"],
    "generating": [*WAIT, "generator_body", "generator_user"],
    "spinner": ["spin_here", "spinner"],
}


def own_frames(backtrace: str) -> list[str]:
    return re.findall(r"^#\d+ +(?:0x\w+ in )?(\w+) \(.*tests/inspect/", backtrace, re.M)


@unittest.skipUnless(shutil.which("gdb"), "gdb is not installed")
class Gdb(SubjectTest):
    def ask(self, target: list[str], before: list[str], questions: list[str], after: list[str],
            **settings: str) -> list[str]:
        commands = [*before, *(line for each in questions for line in (r"echo ==\n", each)),
                    r"echo ==\n", *after]
        output, errors = self.finish(self.start(
            "gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
            "-x", os.environ["GDB_SCRIPT"], *(word for each in commands for word in ("-ex", each)),
            *target, **SMALL_CORE, **settings))
        self.assertNotRegex(errors, "Python|cogo:|thread_db|Cannot find")
        return output.split("==\n")[1:-1]

    def session(self, target: list[str], before: list[str], after: list[str]) -> None:
        questions = ["cogo tasks", *(f"cogo bt {name}" for name in BACKTRACES), "cogo tasks 2",
                     "cogo bt 1", "backtrace"]
        listing, *backtraces, cut, by_id, thread = self.ask(target, before, questions, after)
        self.assertEqual(len(listing.splitlines()), 8, listing)
        self.assertRegex(listing, r'1  waiting: receive +parked_task "private", on 0x.*subject.c:')
        self.assertRegex(listing, r'running +spinner "spinner"')
        self.assertIn(AWKWARD.replace("é", r"\xc3\xa9"), listing)
        for backtrace, calls in zip(backtraces, BACKTRACES.values()):
            self.assertEqual(own_frames(backtrace), calls, backtrace)
            if ENDS_CLEANLY:
                self.assertNotRegex(backtrace, r"\?\?|Backtrace stopped")
        self.assertIn("and 5 more", cut)
        self.assertEqual(by_id, backtraces[0])
        self.assertEqual(own_frames(thread)[-1], "main")

    def test_live_and_in_a_core_file(self) -> None:
        for program in OPTIMISED, UNOPTIMISED:
            self.session([program], ["run debugged"], ["cogo gcore saved"])
            self.session([program, "saved"], [], [])

    def crash(self, scenario: str, *signals: int, **settings: str) -> str:
        with open("/proc/sys/kernel/core_pattern") as pattern:
            if pattern.read() != "core\n" or resource.getrlimit(resource.RLIMIT_CORE)[1] != -1:
                self.skipTest("core files do not go to the working directory")
        process = self.start("sh", "-c", 'ulimit -c unlimited; exec "$0" "$1"', OPTIMISED, scenario,
                             **SMALL_CORE, **settings)
        self.assertIn(-process.wait(timeout=100), signals)
        return os.listdir(self.folder)[0]

    def test_in_the_core_file_of_a_crash(self) -> None:
        self.session([OPTIMISED, self.crash("debugged", signal.SIGTRAP)], [], [])

    def test_with_a_library_that_has_neither_debug_information_nor_symbols(self) -> None:
        subprocess.run(["strip", "-o", f"{self.folder}/libcogo.so.0", os.environ["LIBRARY"]],
                       check=True)
        loaded, listing, *backtraces = self.ask(
            [OPTIMISED], [f"set environment LD_LIBRARY_PATH {self.folder}", "run debugged"],
            ["info sharedlibrary cogo", "cogo tasks", *(f"cogo bt {name}" for name in BACKTRACES)],
            [])
        self.assertRegex(loaded, rf"\(\*\) +{self.folder}")
        self.assertRegex(listing, r'1  waiting: receive +parked_task "private"')
        self.assertEqual([own_frames(each) for each in backtraces], list(BACKTRACES.values()))

    def session_among_hooks(self, target: list[str], before: list[str], after: list[str]) -> None:
        values = {"request first": 1, "request second": 2, "request trapping": 3, "request": 3,
                  "module_local first": 100, "module_local second": 200, "errno second": 20}
        threads, own, parked, *printed = self.ask(
            target, before,
            ["info threads", "backtrace", "cogo bt second",
             *(f"cogo local {question}" for question in values)], after, **WITH_IDENTITIES)
        # An identity would show as a thread whose id is above any real one.
        ids = [int(number) for number in re.findall(r"LWP (\d+)", threads)]
        self.assertTrue(len(ids) >= 4 and max(ids) < 2**22, threads)
        self.assertEqual(own_frames(own), ["trap", "trapping_task"], own)
        self.assertEqual(own_frames(parked), ["read_request", "reading_task"], parked)
        self.assertEqual([int(text.split("= ")[1]) for text in printed], list(values.values()))

    @needs_identities
    def test_tasks_in_hooks_live_and_in_a_core_file(self) -> None:
        self.session_among_hooks([OPTIMISED], ["run trap_among_hooks"], ["cogo gcore saved"])
        self.session_among_hooks([OPTIMISED, "saved"], [], [])

    @needs_identities
    def test_tasks_in_hooks_in_the_core_file_of_a_crash(self) -> None:
        core = self.crash("trap_among_hooks", signal.SIGILL, signal.SIGTRAP, **WITH_IDENTITIES)
        self.session_among_hooks([OPTIMISED, core], [], [])

    @needs_identities
    def test_a_program_whose_identities_come_and_go_runs_to_its_end(self) -> None:
        stopped, ended = self.ask(
            [OPTIMISED], ["tbreak compute", "run work_between_hooks"], ["backtrace", "continue"],
            [], **WITH_IDENTITIES)
        self.assertEqual(own_frames(stopped), ["compute", "working_task"])
        self.assertRegex(ended, r"(?s)kept apart.*exited normally")


@unittest.skipUnless(shutil.which("perf"), "perf is not installed")
class Perf(SubjectTest):
    def check_call_graphs(self, scenario: str, *innermost: str) -> None:
        record = ["perf", "record", "-q", "-N", "-e", "cpu-clock:u", "-F", "500", "-o", "perf.data"]
        if self.start(*record, "true").wait():
            self.skipTest("perf is not permitted")
        self.finish(self.start(*record, "--call-graph", "dwarf", OPTIMISED, scenario))
        output, _ = self.finish(self.start("perf", "script", "-i", "perf.data", "--no-inline",
                                           "-F", "ip,sym"))
        samples = [[line.split()[1] for line in sample.strip().splitlines()]
                   for sample in output.split("\n\n") if innermost[0] in sample]
        self.assertTrue(samples)
        for calls in samples:
            self.assertEqual(calls[:2], list(innermost))
            if ENDS_CLEANLY:
                self.assertEqual(calls[-1], "cogo_context_start", calls)
                self.assertNotIn("[unknown]", calls)

    def test_call_graphs_end_at_the_entry_of_a_task(self) -> None:
        self.check_call_graphs("profiled", "spin_here", "spinner")

    def test_so_do_those_of_tasks_that_wait_in_hooks(self) -> None:
        self.check_call_graphs("work_between_hooks", "compute", "working_task")


@unittest.skipUnless(shutil.which("valgrind"), "Valgrind is not installed")
class Valgrind(SubjectTest):
    def work(self, *options: str) -> tuple[str, str]:
        return self.finish(self.start("valgrind", "-q", "--error-exitcode=9", *options, OPTIMISED,
                                      "work_between_hooks"))

    def test_memcheck_finds_nothing_in_tasks_that_wait_in_hooks(self) -> None:
        self.assertEqual(self.work("--leak-check=full"), ("no identities\n", ""))

    @needs_identities
    def test_the_other_tools_run_with_identities(self) -> None:
        self.assertEqual(self.work("--tool=callgrind"), ("kept apart\n", ""))


unittest.main()
