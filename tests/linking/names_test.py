"""names_test.py MANUAL LIBRARY CORE PROGRAM: holds the manual's tables to the exported hooks.

LIBRARY exports exactly the names in the tables under "Hooked calls", CORE none of them, and
PROGRAM, which links the static archive and calls few of them itself, all of them.
"""
import re
import subprocess
import sys
from pathlib import Path

# Hooked only where the system has them.
OPTIONAL = {"epoll_pwait2", "sync_file_range"} | {
    f"__isoc23_{v}{f}{w}scanf" for v in ("", "v") for f in ("", "f") for w in ("", "w")}
# A program exports these only if it links a C++ runtime. Without them that runtime's own guards
# wait on a futex, which parks too.
CXX_GUARDS = {"__cxa_guard_abort", "__cxa_guard_acquire", "__cxa_guard_release"}


def exported(path: str) -> set[str]:
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", path], text=True)
    symbols = (line.split() for line in listing.splitlines())
    names = {name.split("@")[0] for _, kind, name in symbols if kind in "TWi"}
    return {name for name in names if not name.startswith(("co_", "_Z9co_accept"))}


def documented(manual: str) -> set[str]:
    section = Path(manual).read_text().split("\n## Hooked calls\n")[1].split("\n## ")[0]
    cells = (line.split("|")[1] for line in section.splitlines() if line.startswith("|"))
    return {name for cell in cells for name in re.findall(r"`(\w+)`", cell)}


def main() -> None:
    manual, library, core, program = sys.argv[1:]
    listed = documented(manual)
    hooks = exported(library) - (exported(core) - listed)
    faults = {
        "hooked but not in the manual": hooks - listed,
        "in the manual but not hooked": listed - hooks - OPTIONAL,
        "hooked by cogo-core": exported(core) & listed,
        "missing from a static link (see forced_link.c)": hooks - exported(program) - CXX_GUARDS,
    }
    for fault, names in faults.items():
        if names:
            print(f"{fault}: {' '.join(sorted(names))}")
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
