"""Running the subject program. The tests that import this take: OPTIMISED UNOPTIMISED"""
import os
import re
import resource
import subprocess
import sys
import tempfile
import unittest

OPTIMISED, UNOPTIMISED = (os.path.abspath(sys.argv.pop(1)) for _ in range(2))
HAS_BACKTRACES = os.environ.get("BACKTRACES", "true") == "true"
# AWKWARD_NAME of subject.h, as messages show it.
AWKWARD = r'"a\"b\\c\x0ad%s%n\x1b[0m é \xff\xc0\xaf"'

resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


class SubjectTest(unittest.TestCase):
    """Output is decoded strictly, so whatever is not UTF-8 fails the test."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = folder.name

    def start(self, *command: str, **settings: str) -> "subprocess.Popen[str]":
        process = subprocess.Popen(
            command, env={**os.environ, "COGO_WORKERS": "2", **settings}, cwd=self.folder,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8")
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def finish(self, process: "subprocess.Popen[str]", status: int = 0) -> tuple[str, str]:
        output, errors = process.communicate(timeout=100)
        self.assertEqual(process.returncode, status, errors)
        return output, errors

    def scenario(self, *arguments: str, **settings: str) -> tuple[str, str]:
        return self.finish(self.start(OPTIMISED, *arguments, **settings))

    def await_ready(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout
        self.assertEqual(process.stdout.readline(), "ready\n")

    def group(self, dump: str, name: str) -> str:
        groups = [text for text in dump.split("\n\n") if f"\n  task {name} (id" in text
                  and not text.startswith("deadlock")]
        self.assertEqual(len(groups), 1, dump)
        return groups[0]

    def assert_calls(self, group: str, *functions: str) -> None:
        """The program's own frames are exactly these."""
        if HAS_BACKTRACES:
            found = re.findall(r"^    at (\w+) \(\S*tests/inspect/\w+\.c:\d+\)$", group, re.M)
            self.assertEqual(found, list(functions), group)
