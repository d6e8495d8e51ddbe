"""cogo keeps to the calls of sandbox_calls.txt. Usage: system_calls.py CONFORMANCE SUBJECT CC..."""
import ctypes
import os
import re
import struct
import subprocess
import sys
import unittest
from pathlib import Path

CONFORMANCE, SUBJECT, *COMPILER = sys.argv[1:]
HERE = Path(__file__).resolve().parent
ALLOWED = set((HERE / "sandbox_calls.txt").read_text().partition("\n")[2].split())
ONLY_OUTSIDE_SANDBOXES = {"io_uring_setup", "io_uring_enter", "mincore"}

LOAD_NUMBER, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, KILL_PROCESS = 0x7FFF0000, 0x80000000
SET_NO_NEW_PRIVS, SET_SECCOMP, MODE_FILTER = 38, 22, 2


def instruction(code: int, operand: int, skipped_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, 0, skipped_if_false, operand)


def filter_code() -> bytes:
    macros = subprocess.check_output([*COMPILER, "-E", "-P", "-"], text=True, input="\n".join(
        ["#include <sys/syscall.h>", *(f"SYS_{name}" for name in ALLOWED)]))
    tests = (instruction(JUMP_IF_EQUAL, int(number), 1) + instruction(RETURN, ALLOW)
             for number in macros.split() if number.isdecimal())
    return instruction(LOAD_NUMBER, 0) + b"".join(tests) + instruction(RETURN, KILL_PROCESS)


def run_sandboxed(*command: str, **settings: str) -> "subprocess.CompletedProcess[str]":
    code = ctypes.create_string_buffer(filter_code())
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(code))

    def enter() -> None:
        prctl = ctypes.CDLL(None).prctl
        assert prctl(SET_NO_NEW_PRIVS, *map(ctypes.c_long, (1, 0, 0, 0))) == 0
        assert prctl(SET_SECCOMP, ctypes.c_long(MODE_FILTER), program) == 0

    return subprocess.run(command, preexec_fn=enter, capture_output=True, errors="replace",
                          env={**os.environ, "COGO_WORKERS": "2", **settings})


class SystemCalls(unittest.TestCase):
    def test_the_source_names_no_other(self) -> None:
        named = {name for path in (HERE.parent.parent / "lib").glob("**/*.[chS]")
                 for name in re.findall(r"\bSYS_([a-z]\w*)", path.read_text())}
        self.assertEqual(named - ALLOWED - {"name"}, ONLY_OUTSIDE_SANDBOXES)

    def test_the_conformance_scenarios_make_no_other(self) -> None:
        result = run_sandboxed(CONFORMANCE)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_dumps_and_reports_make_no_other(self) -> None:
        for scenario in "assorted", "stack_use":
            result = run_sandboxed(SUBJECT, scenario, COGO_REPORT_STACKS="yes")
            self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stdout, r"\b10\d\.\d .* deep", "the deepest task has used 100 KiB")


unittest.main(argv=sys.argv[:1])
