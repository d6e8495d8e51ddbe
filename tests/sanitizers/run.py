"""Builds programs against an installed cogo, as a user would, and checks what each tool says.

Usage: run.py SCRATCH_DIRECTORY [WORD]. pkg-config must find cogo. WORD picks the checks by name.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
PLACES = ["private", "shared", "shared+generator", "thread+generator"]
VALGRIND = ["valgrind", "-q", "--error-exitcode=9", "--leak-check=full",
            "--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"]
# Every report has to be counted, and none of them read.
COUNTING = "symbolize=0 suppress_equal_stacks=0 suppress_equal_addresses=0 exitcode=0"
FAKE_STACKS = {"ASAN_OPTIONS": "detect_stack_use_after_return=1"}
SLOW_UNWINDING = {"LSAN_OPTIONS": "fast_unwind_on_malloc=0"}
OVERFLOW = "heap-buffer-overflow"


@dataclass(frozen=True)
class Program:
    """One build of one set of sources."""

    name: str
    compiler: str
    sanitizer: str = ""
    static: bool = False

    def __str__(self) -> str:
        parts = [self.name, self.compiler, self.sanitizer, "static" if self.static else ""]
        return "-".join(part for part in parts if part)


@dataclass
class Check:
    """A run that must fail and print every pattern or, given none, succeed in silence."""

    program: Program
    arguments: list[str]
    patterns: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    noisy: bool = False

    def __str__(self) -> str:
        return " ".join([str(self.program), *self.arguments, *self.environment.values()])


def pkg_config(*options: str) -> list[str]:
    """Asks about the installed library."""
    return subprocess.check_output(["pkg-config", *options, "cogo"], text=True).split()


def build(program: Program, scratch: Path) -> None:
    """Compiles and links with nothing but the sanitizer's flag and what pkg-config gives."""
    libraries = pkg_config("--libs", *(["--static"] if program.static else []))
    if program.static:
        libraries = ["-l:libcogo.a" if each == "-lcogo" else each for each in libraries]
    flags = [f"-fsanitize={program.sanitizer}"] if program.sanitizer else []
    subprocess.run([program.compiler, "-gdwarf-4", "-O1", "-D_GNU_SOURCE", f"-I{HERE.parent}",
                    *flags, *pkg_config("--cflags"), *sorted(HERE.glob(f"*{program.name}.c")),
                    *libraries, "-o", scratch / str(program)], check=True)


def thread_checks(compiler: str, static: bool) -> list[Check]:
    """ThreadSanitizer: both stacks and both names in a report, and silence for correct code."""
    bugs = Program("bugs", compiler, "thread", static)
    checks = [Check(Program("orderings", compiler, "thread", static), [], noisy=True,
                    environment={"TSAN_OPTIONS": COUNTING}),
              Check(bugs, ["outlive_pool", "private"], environment={"COGO_SPARES": "0"})]
    for place in PLACES[:1 if static else None]:
        name = "generator" if "+" in place else 'task "subject"'
        checks += [Check(bugs, ["race", place],
                         ["data race", "#0 race ", "#0 count_too ", 'task "rival"', name]),
                   Check(bugs, ["behave", place]),
                   Check(bugs, ["behave", place], environment={"COGO_WORKERS": "8"})]
    return checks


def leak_checks(bugs: Program, place: str, environment: dict[str, str]) -> list[Check]:
    """A task that has ended holds nothing, and one that is parked holds all that it points to."""
    return [Check(bugs, ["leak", place], ["leak of|definitely lost", r" leak\b"], environment),
            Check(bugs, ["hold", place], [], environment),
            Check(bugs, ["behave", place], [], {**environment, "COGO_WORKERS": "2"})]


def address_checks(compiler: str, static: bool) -> list[Check]:
    """AddressSanitizer, with the LeakSanitizer that it includes."""
    bugs = Program("bugs", compiler, "address", static)
    checks = []
    for place in PLACES[:1 if static else None]:
        for case, finding in [("overrun_local", "stack-buffer-overflow"),
                              ("use_after_free", "heap-use-after-free")]:
            checks.append(Check(bugs, [case, place], [finding, f"in {case} "]))
        checks.append(Check(bugs, ["use_after_return", place], ["use-after-return"], FAKE_STACKS))
        checks += leak_checks(bugs, place, {}) + leak_checks(bugs, place, FAKE_STACKS)
    return checks + [Check(bugs, [case, "private"], [OVERFLOW, f"in {case} "])
                     for case in ["read_too_much", "receive_too_much"]]


def all_checks() -> list[Check]:
    """The longest come first."""
    # Only clang links its sanitizers statically, where their names collide with the hooks'.
    builds = [("gcc", False), ("clang", False), ("clang", True)]
    checks = [check for each in builds for check in thread_checks(*each) + address_checks(*each)]
    checks += [Check(Program("bugs", compiler, sanitizer), ["overflow", place],
                     ['cogo: task "subject".*stack overflow'])
               for compiler in ["gcc", "clang"] for sanitizer in ["thread", "address"]
               for place in PLACES[:2]]
    plain = Program("bugs", "gcc")
    for place in PLACES:
        checks += leak_checks(Program("bugs", "gcc", "leak"), place, SLOW_UNWINDING)
        checks += leak_checks(plain, place, {})
        checks += [Check(plain, ["use_after_free", place], ["Invalid write", "use_after_free"]),
                   Check(plain, ["use_uninitialised", place],
                         ["uninitialised value", "use_uninitialised"])]
    return sorted(checks, key=lambda check: not check.noisy)


def passes(check: Check, scratch: Path) -> bool:
    """Runs the check, and prints what went wrong."""
    environment = {**os.environ, "COGO_WORKERS": "1", "ASAN_OPTIONS": "", "TSAN_OPTIONS": "",
                   **check.environment}
    environment["TSAN_OPTIONS"] += " atexit_sleep_ms=0"
    command = [str(scratch / str(check.program)), *check.arguments]
    done = subprocess.run(command if check.program.sanitizer else VALGRIND + command, timeout=600,
                          env=environment, capture_output=True, errors="replace", check=False)
    missing = [pattern for pattern in check.patterns if not re.search(pattern, done.stderr)]
    if check.patterns:
        passed = done.returncode != 0 and not missing
    else:
        passed = done.returncode == 0 and (check.noisy or not done.stderr)
    if not passed:
        errors = done.stderr[-2000:] if check.noisy else done.stderr[:4000]
        print(f"FAILED: {check}: status {done.returncode}, missing {missing}\n"
              f"{done.stdout}{errors}", flush=True)
    return passed


def main() -> int:
    """Prints "N passed, N failed"."""
    scratch = Path(sys.argv[1])
    checks = [check for check in all_checks() if "".join(sys.argv[2:]) in str(check)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda each: build(each, scratch), {check.program for check in checks}))
        results = list(pool.map(lambda check: passes(check, scratch), checks))
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
