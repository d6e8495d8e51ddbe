"""Checks that includes in lib/ point one way, and that the scheduler stays closed.

Usage: includes.py FILE...   Paths are relative to the top of the repository."""
import re
import sys
from functools import cache
from pathlib import Path

# A folder may include its own headers and those of the earlier lines. The files at the top of lib/
# wire the folders together, and may include anything.
LAYERS = [
    ["arch"],
    ["base"],
    ["stack", "identity"],
    ["sched"],
    ["signals", "values", "sync"],
    ["offload"],
    ["io"],
    ["select", "service", "inspect"],
    ["hooks"],
    ["libco", "run"],
]
# A generator lives with the stacks, but runs in a task and so stands above the scheduler.
PLACED_APART = {"stack/generator.c": "sync"}
LAYER_OF = {folder: number for number, folders in enumerate(LAYERS) for folder in folders}

PRIVATE = "sched/worker.h"
COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
WRITE = (r"(?:store_relaxed|count_up|budget_tick|atomic_store\w*)\(&[\w>.()-]*?{0}"
         r"|{0}\s*(?:[-+|&]?=[^=]|\+\+|--)")
WRITES = [
    (re.compile(WRITE.format(r"executor(?:\(\))?->[\w.]+")), "writes to an executor"),
    (re.compile(WRITE.format(r"\b(?:task|self)->(?:state|pins|rank|priority|executor)\b")),
     "writes to a task's scheduling state"),
]


@cache
def includes_of(name: str) -> list[str]:
    path = Path("lib", name)
    return re.findall(r'^#include "(.+)"', path.read_text(), re.M) if path.exists() else []


@cache
def leads_to_private(name: str) -> bool:
    return name == PRIVATE or any(map(leads_to_private, includes_of(name)))


def faults_of(name: str) -> list[str]:
    folder, _, rest = name.partition("/")
    if not rest:
        return []
    if folder not in LAYER_OF:
        return [f"its folder has no place in {Path(__file__).name}"]
    layer = LAYER_OF[PLACED_APART.get(name, folder)]
    faults = []
    for header in includes_of(name):
        other = header.partition("/")[0]
        if other != folder and LAYER_OF.get(other, len(LAYERS)) >= layer:
            faults.append(f"{header} is not in a lower layer")
        elif folder != "sched" and other == "sched" and leads_to_private(header):
            faults.append(f"{header} is private to lib/sched; see sched/operations.h")
    if folder != "sched":
        code = COMMENT_OR_STRING.sub("", Path("lib", name).read_text())
        faults += [f"it {what}; name an operation in lib/sched: {found[0].strip()}"
                   for pattern, what in WRITES for found in pattern.finditer(code)]
    return faults


def main(paths: list[str]) -> int:
    faults = [f"{path}: {fault}" for path in paths
              for fault in faults_of(str(Path(path).relative_to("lib")))]
    print(*faults, sep="\n", end="\n" if faults else "")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
