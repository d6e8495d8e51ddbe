"""Lists the tests of a Meson build whose command has a program that loads a shared library.

Usage: tests_that_load.py BUILD_DIRECTORY LIBRARY
"""
import functools
import json
import os
import subprocess
import sys
from pathlib import Path


@functools.cache
def loads(path: str, library: str) -> bool:
    return os.path.isfile(path) and library in subprocess.run(
        ["ldd", path], capture_output=True, text=True).stdout.replace(path, "")


def main(build: Path, library: str) -> None:
    for test in json.loads((build / "meson-info/intro-tests.json").read_text()):
        if any(loads(str(build / word), library) for word in test["cmd"]):
            print(test["name"])


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
