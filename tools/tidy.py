"""Runs clang-tidy on every core. Usage: tidy.py BUILD_DIRECTORY FILE...

A file that the build compiles several times is checked once. One that it does not compile gets the
flags of its nearest neighbour.
"""
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def check(database: str, source: str) -> bool:
    result = subprocess.run(["clang-tidy", "--quiet", "-p", database, source],
                            capture_output=True, text=True)
    if result.returncode:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main(build: Path, sources: list[str]) -> int:
    commands = json.loads((build / "compile_commands.json").read_text())
    first = {command["file"]: command for command in reversed(commands)}
    # C++ takes longest, so it starts first.
    sources.sort(key=lambda source: source.endswith(".c"))
    with tempfile.TemporaryDirectory() as database:
        Path(database, "compile_commands.json").write_text(json.dumps(list(first.values())))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            clean = list(pool.map(lambda source: check(database, source), sources))
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
