"""Prints a shell script that runs some of a build's tests where Meson cannot: in a guest, or on
another release. The script prints a line for each test, as in Meson's JSON logs.

Usage: script.py [--targets] BUILD TEST...
With --targets it prints what Ninja must build for them instead.
"""
import json
import shlex
import sys
from pathlib import Path
from typing import Any

TIMEOUT_MULTIPLIER = 4
PRELUDE = r"""
run() {
    name=$1
    shift
    "$@" 2>&1 </dev/null
    case $? in
    0) result=OK ;;
    77) result=SKIP ;;
    *) result=FAIL ;;
    esac
    printf '\n{"name": "%s", "result": "%s"}\n' "$name" "$result"
}
"""


def chosen_tests(build: Path, names: list[str]) -> list[Any]:
    tests = json.loads((build / "meson-info/intro-tests.json").read_text())
    if unknown := set(names) - {test["name"] for test in tests}:
        sys.exit(f"{build} has no test {', '.join(sorted(unknown))}")
    return [test for name in names for test in tests if test["name"] == name]


def files_of(build: Path, tests: list[Any]) -> list[Path]:
    """The programs of those tests, and the modules that they may load."""
    targets = json.loads((build / "meson-info/intro-targets.json").read_text())
    needed = {target for test in tests for target in test["depends"]}
    return [Path(name) for target in targets for name in target["filename"]
            if target["id"] in needed or target["type"] == "shared module"]


def script_for(build: Path, tests: list[Any]) -> str:
    lines = [PRELUDE, shlex.join(["cd", str(build)])]
    for test in tests:
        settings = [f"{name}={value}" for name, value in test["env"].items()]
        # A stress program has a watchdog instead, and BusyBox takes a limit of 0 literally.
        limit = ["timeout", str(test["timeout"] * TIMEOUT_MULTIPLIER)] if test["timeout"] else []
        lines.append(shlex.join(["run", test["name"], "env", *settings, *limit, *test["cmd"]]))
    return "\n".join([*lines, "echo All tests have run.\n"])


def main(arguments: list[str]) -> None:
    wants_targets = arguments[0] == "--targets"
    folder, *names = arguments[wants_targets:]
    build = Path(folder).resolve()
    tests = chosen_tests(build, names)
    if wants_targets:
        print(*(file.relative_to(build) for file in files_of(build, tests)), sep="\n")
    else:
        print(script_for(build, tests))


if __name__ == "__main__":
    main(sys.argv[1:])
