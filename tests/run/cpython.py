"""cpython.py COGO_RUN [MODULE...]: runs CPython's own tests natively and under cogo-run.

It must run in a network namespace that has only loopback, as some of those tests name other hosts.
It fails unless 99.5% of the tests that pass natively also pass under cogo-run.
"""
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

MODULES = """
    test_socket test_subprocess test_signal test_threading test_thread test_threading_local
    test_threadsignals test_threadedtempfile test_queue test_socketserver test_select test_selectors
    test_poll test_epoll test_fork1 test_wait3 test_wait4 test_popen test_pty _test_eintr
""".split()
LONGEST_MODULE = 900
REQUIRED = 0.995

# Each outcome is written as it happens, so a crash or a hang costs only the tests that follow it.
# The tests of socket families that a network namespace does not confine are left out.
RUNNER = """
import importlib, os, sys, unittest
module, path = sys.argv[1:]
first = os.getpid()
class Result(unittest.TextTestResult):
    def addSuccess(self, test):
        if os.getpid() == first:
            with open(path, "a") as passed:
                print(test.id(), file=passed)
source = importlib.import_module("test." + module)
for name in list(vars(source)):
    if any(family in name for family in ("VSOCK", "QIPCRTR", "Bluetooth")):
        if isinstance(getattr(source, name), type):
            delattr(source, name)
tests = unittest.defaultTestLoader.loadTestsFromModule(source)
unittest.TextTestRunner(resultclass=Result, verbosity=2).run(tests)
"""


def passing(prefix: list[str], module: str) -> tuple[set[str], str]:
    with tempfile.TemporaryDirectory() as folder:
        passed, log, work = (Path(folder, name) for name in ("passed", "log", "work"))
        passed.touch()
        work.mkdir()
        with open(log, "w") as output, subprocess.Popen(
                [*prefix, sys.executable, "-c", RUNNER, module, passed], cwd=work,
                stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                start_new_session=True) as process:
            try:
                process.wait(LONGEST_MODULE)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
        return set(passed.read_text().splitlines()), log.read_text(errors="replace")


def main() -> None:
    if [name for _, name in socket.if_nameindex() if name != "lo" and
            Path("/proc/net/route").read_text().count(name)]:
        sys.exit("this must run in a network namespace that has only loopback")
    modules = sys.argv[2:] or MODULES
    native = passed = 0
    with ThreadPoolExecutor(6) as pool:
        runs = [(module, pool.submit(passing, [], module),
                 pool.submit(passing, [os.path.abspath(sys.argv[1])], module))
                for module in modules]
        for module, on_threads, on_tasks in runs:
            expected, (found, log) = on_threads.result()[0], on_tasks.result()
            native += len(expected)
            passed += len(expected & found)
            print(f"{module:22} {len(expected & found):4} of {len(expected):4}", flush=True)
            if expected - found:
                print("    " + "\n    ".join(sorted(expected - found)[:20]))
                reports = re.findall(r"^={70}\n(.*?)(?=^={70}|^Ran )", log, re.M | re.S)
                print("".join(report for report in reports
                              if any(name in report for name in expected - found)) or log[-1000:])
    print(f"{passed} passed, {native - passed} failed, of the {native} that pass natively")
    sys.exit(not native or passed < REQUIRED * native)


if __name__ == "__main__":
    main()
