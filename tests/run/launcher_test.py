"""launcher_test.py COGO_RUN THREADED CC: what a user of the command sees."""
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

COGO_RUN, THREADED, CC = os.path.abspath(sys.argv[1]), os.path.abspath(sys.argv[2]), sys.argv[3]

NAMED_THREAD = """
import ctypes, os, sys, threading
def wait():
    ctypes.CDLL(None).prctl(15, b"my listener", 0, 0, 0)
    print(flush=True)
    os.read(0, 1)
thread = threading.Thread(target=wait)
thread.start()
thread.join()
if not os.fork():
    sys.exit()
os.wait()
"""

BUSY_THREAD = """
import ctypes, signal, threading, time
libc = ctypes.CDLL(None)
def work():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    libc.prctl(15, b"my worker", 0, 0, 0)
    while time.thread_time() < 0.1:
        pass
    libc.co_stats_print(ctypes.c_void_p.in_dll(libc, "stdout"))
thread = threading.Thread(target=work)
thread.start()
thread.join()
"""


def run(*arguments: str, **settings: str) -> tuple[int, str]:
    done = subprocess.run([COGO_RUN, *arguments], env=os.environ | settings, text=True, timeout=60,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.returncode, done.stdout


class LauncherTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def refuses(self, status: int, words: str, *arguments: str, **settings: str) -> None:
        outcome = run(*arguments, **settings)
        self.assertEqual(outcome[0], status, outcome[1])
        self.assertIn(words, outcome[1])

    def write(self, name: str, text: str, mode: int = 0o755) -> str:
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(mode)
        return str(self.folder / name)

    def test_help_and_mistakes(self) -> None:
        self.refuses(0, "Usage: cogo-run", "--help")
        self.refuses(125, "name a program")
        self.refuses(125, "no option '--fast'", "--fast", "true")
        self.refuses(125, "COGO_WORKERS", "true", COGO_WORKERS="many")
        self.refuses(127, "no-such-program: command not found", "no-such-program")
        self.refuses(127, "/no/such/interpreter", self.write("lost", "#!/no/such/interpreter\n"))
        self.refuses(126, "Is a directory", str(self.folder))
        self.refuses(126, "Permission denied", self.write("text", "true\n", 0o644))

    def test_programs_that_take_no_preloaded_library(self) -> None:
        source = self.write("main.c", "int main(void) { return 0; }\n")
        static = str(self.folder / "static")
        subprocess.run([CC, "-static", source, "-o", static], check=True)
        self.refuses(126, "is statically linked", static)
        self.refuses(126, "is statically linked", self.write("script", f"#! {static} -x\n"))
        privileged = shutil.copy(THREADED, self.folder)
        os.chmod(privileged, 0o4755)
        self.refuses(126, "is set-user-ID", privileged)

    def test_arguments_and_statuses_are_the_programs(self) -> None:
        self.assertEqual(run("--", "sh", "-c", 'echo "$0|$1"; exit 7', "a b", "--help"),
                         (7, "a b|--help\n"))
        self.assertEqual(run("sh", "-c", "kill -HUP $$"), (-signal.SIGHUP, ""))
        self.assertEqual(run(self.write("bare", "exit 9\n")), (9, ""))

    def test_what_a_program_executes_runs_as_tasks_too(self) -> None:
        self.assertEqual(run(COGO_RUN, "sh", "-c", f"'{THREADED}' tasks life_of"),
                         (0, "2 passed, 0 failed\n"))

    def test_dumps_and_traces_name_the_threads(self) -> None:
        trace = self.folder / "trace.json"
        settings = os.environ | {"COGO_DUMP_SIGNAL": "USR2", "COGO_TRACE": str(trace)}
        with subprocess.Popen([COGO_RUN, sys.executable, "-c", NAMED_THREAD], env=settings,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                              text=True) as program:
            assert program.stdout and program.stderr
            program.stdout.readline()
            program.send_signal(signal.SIGUSR2)
            self.assertTrue(any("my listener" in line for line in program.stderr))
            program.communicate("x", timeout=60)
        self.assertEqual(program.returncode, 0)
        self.assertIn("my listener", str(json.loads(trace.read_text())))

    def test_profiles_and_metrics_see_a_thread_that_blocks_signals(self) -> None:
        profile = self.folder / "profile"
        status, output = run(sys.executable, "-c", BUSY_THREAD, COGO_PROFILE=str(profile),
                             COGO_PROFILE_RATE="1000")
        self.assertEqual(status, 0, output)
        self.assertRegex(output, r"(?m)^cogo_tasks\b")
        self.assertIn("my worker", profile.read_text())


if __name__ == "__main__":
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # nohup would leave it ignored
    unittest.main(argv=sys.argv[:1])
