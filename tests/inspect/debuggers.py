"""Drives gdb, on a live process and on a core file, and perf."""
import os
import re
import resource
import shutil
import signal
import unittest

from driving import AWKWARD, OPTIMISED, UNOPTIMISED, SubjectTest

SMALL_CORE = {"COGO_SPARES": "0", "COGO_SHARED_STACK_SIZE": "64k", "MALLOC_ARENA_MAX": "1"}
# libc's makecontext does not mark the end of a stack for unwinders.
ENDS_CLEANLY = os.environ.get("CONTEXT") != "ucontext"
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
    def session(self, target: list[str], before: list[str], after: list[str]) -> None:
        questions = ["cogo tasks", *(f"cogo bt {name}" for name in BACKTRACES), "cogo tasks 2",
                     "cogo bt 1", "backtrace"]
        commands = [*before, *(line for each in questions for line in (r"echo ==\n", each)),
                    r"echo ==\n", *after]
        output, errors = self.finish(self.start(
            "gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
            "-x", os.environ["GDB_SCRIPT"], *(word for each in commands for word in ("-ex", each)),
            *target, **SMALL_CORE))
        self.assertNotIn("Python", errors)
        listing, *backtraces, cut, by_id, thread = output.split("==\n")[1:-1]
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

    def test_in_the_core_file_of_a_crash(self) -> None:
        with open("/proc/sys/kernel/core_pattern") as pattern:
            if pattern.read() != "core\n" or resource.getrlimit(resource.RLIMIT_CORE)[1] != -1:
                self.skipTest("core files do not go to the working directory")
        self.finish(self.start("sh", "-c", 'ulimit -c unlimited; exec "$0" debugged', OPTIMISED,
                               **SMALL_CORE), -signal.SIGTRAP)
        self.session([OPTIMISED, *os.listdir(self.folder)], [], [])


@unittest.skipUnless(shutil.which("perf"), "perf is not installed")
class Perf(SubjectTest):
    def test_call_graphs_end_at_the_entry_of_a_task(self) -> None:
        record = ["perf", "record", "-q", "-N", "-e", "cpu-clock:u", "-F", "500", "-o", "perf.data"]
        if self.start(*record, "true").wait():
            self.skipTest("perf is not permitted")
        self.finish(self.start(*record, "--call-graph", "dwarf", OPTIMISED, "profiled"))
        output, _ = self.finish(self.start("perf", "script", "-i", "perf.data", "--no-inline",
                                           "-F", "ip,sym"))
        samples = [[line.split()[1] for line in sample.strip().splitlines()]
                   for sample in output.split("\n\n") if "spin_here" in sample]
        self.assertTrue(samples)
        for calls in samples:
            self.assertEqual(calls[:2], ["spin_here", "spinner"])
            if ENDS_CLEANLY:
                self.assertEqual(calls[-1], "cogo_context_start", calls)
                self.assertNotIn("[unknown]", calls)


unittest.main()
