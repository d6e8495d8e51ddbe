"""Builds and runs the C++ tests with each compiler, standard library and sanitizer.

Usage: matrix.py OUTPUT_DIRECTORY [WORD...]. Words pick the checks by name. pkg-config finds cogo.
"""
import os
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Callable

HERE = Path(__file__).resolve().parent
PATIENCE = 600
WARNINGS = "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wcast-qual -Wundef -Werror"
COMPILERS = {"gcc": "g++", "clang": "clang++", "libc++": "clang++ -stdlib=libc++"}
ADDRESS = "-fsanitize=address,undefined"
NO_EXCEPTIONS = "-fno-exceptions -fno-rtti"
# The slowest come first. Two are optimised, as that changes what a coroutine keeps in its frame.
BUILDS = {
    "gcc address": f"-std=c++20 {ADDRESS}",
    "gcc optimised no-exceptions": f"-std=c++20 -O2 {NO_EXCEPTIONS}",
    "libc++ optimised": "-std=c++20 -O2",
    "gcc thread": "-std=c++20 -fsanitize=thread",
    "libc++ address": "-std=c++20 -fsanitize=address",
    "libc++ thread": "-std=c++20 -fsanitize=thread",
    "clang thread": "-std=c++20 -fsanitize=thread",
    "clang address C++17 no-exceptions": f"-std=c++17 -fsanitize=address {NO_EXCEPTIONS}",
}
LONGEST_ERROR = 12  # lines, on average


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          errors="replace", timeout=PATIENCE)


def require(*command: str | Path) -> str:
    result = run(*command)
    assert not result.returncode, f"status {result.returncode}\n{result.stdout[-12000:]}"
    return result.stdout


def package(option: str) -> list[str]:
    return shlex.split(require("pkg-config", option, "cogo"))


def suite(output: Path, name: str) -> None:
    program = output / name.replace(" ", "-")
    require(*f"{COMPILERS[name.split()[0]]} {BUILDS[name]} {WARNINGS}".split(), f"-I{HERE.parent}",
            *package("--cflags"), HERE / "suite.cpp", "-o", program, *package("--libs"))
    require(program)


def misuse(compiler: str) -> None:
    source = HERE / "misuse.txt"
    wanted = re.findall(r"; +// (.*)", source.read_text())
    flags = ["-std=c++20", "-fsyntax-only", *package("--cflags")]
    said = run(compiler, *flags, "-xc++", source).stdout
    errors = re.findall(r"error: (.*)", said)
    missing = [words for words in wanted if not any(words in error for error in errors)]
    assert wanted and not missing and len(errors) == len(wanted), f"{missing}\n{said}"
    assert len(said.splitlines()) <= LONGEST_ERROR * len(wanted), f"too long:\n{said}"


def manual(output: Path) -> None:
    require(sys.executable, "-B", HERE.parent / "manual/programs.py", output, "cc", "g++",
            "docs/cxx.md")


def passes(name: str, check: Callable[[], None]) -> bool:
    start = time.monotonic()
    try:
        check()
    except (AssertionError, subprocess.TimeoutExpired) as failure:
        print(f"FAILED  {name}: {failure}", flush=True)
        return False
    print(f"ok      {name} ({time.monotonic() - start:.0f} s)", flush=True)
    return True


def main(output: Path, *words: str) -> int:
    checks: dict[str, Callable[[], None]] = {"manual": partial(manual, output)}
    checks |= {name: partial(suite, output, name) for name in BUILDS}
    checks |= {f"{name} misuse": partial(misuse, COMPILERS[name]) for name in ("gcc", "clang")}
    chosen = {name: check for name, check in checks.items()
              if not words or any(word in name for word in words)}
    for word in words:
        if not any(word in name for name in checks):
            sys.exit(f"No check has '{word}' in its name. They are: {', '.join(checks)}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(passes, chosen, chosen.values()))
    print(f"{sum(results)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
