"""Checks that includes in lib/ point one way, and that the scheduler stays closed.

Usage: includes.py FILE...   Paths are relative to the top of the repository."""
import re
import sys
from functools import cache
from pathlib import Path

# A folder may include its own headers and those of the earlier lines. The files at the top of lib/
# wire the folders together, and may include anything that is not private.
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
# A wait lends these parts of a task to its object, and the lock is for anyone.
LENT = {"waiter", "value", "lock"}
# Members of these names point to other types too.
LINKS = {"first", "last", "next", "waiter"}
LOAD = re.compile(r"(?:load_relaxed|atomic_load\w*)\($")
CHANGE = re.compile(r"(?:\.\w+|\[[^]]*\])*\s*(?:(?:[-+*/%|&^]|<<|>>)?=(?!=)|\+\+|--)")


@cache
def code_of(path: Path) -> str:
    return COMMENT_OR_STRING.sub("", path.read_text())


@cache
def declared_as(kind: str, ending: str) -> str:
    """A pattern for the names that lib/ declares as pointers to that type, before `ending`."""
    declaration = re.compile(rf"\b{kind} \*\)? ?(\w+){re.escape(ending)}")
    names = {name for path in Path("lib").rglob("*.[ch]")
             for name in declaration.findall(code_of(path))}
    return "|".join(sorted(names - LINKS))


def accesses(code: str, kind: str) -> list[re.Match[str]]:
    """Each `x->field` in which x is a variable, a member or a call that gives that type."""
    variables = "|".join(re.findall(rf"\b{kind} \*(\w+)", code)) or "(?!)"
    member = rf"(?:\w+(?:->|\.))+(?:{declared_as(kind, ';')})"
    call = rf"(?:{declared_as(kind, '(')})\([^()]*\)"
    access = rf"(?<![\w>.])(?:{variables}|{member}|{call}|load_relaxed\(&{member}\))->(\w+)"
    return [found for found in re.finditer(access, code) if found[1] in fields_of(kind)]


@cache
def fields_of(kind: str) -> frozenset[str]:
    tag = kind.removeprefix("struct ")
    text = code_of(Path("lib/sched", f"{tag.removeprefix('co_')}.h"))
    body = text.partition(f"struct {tag} {{")[2].partition("\n};")[0]
    return frozenset(re.findall(r"(\w+)(?: : \d+)?[,;]", body))


def is_write(code: str, access: re.Match[str]) -> bool:
    """Taking a field's address counts, unless it is for a load."""
    before = code[max(access.start() - 40, 0):access.start()]
    if code.startswith("->", access.end()):
        return False
    if before.endswith("&"):
        return not LOAD.search(before[:-1])
    return before.endswith(("++", "--")) or bool(CHANGE.match(code, access.end()))


def trespasses(code: str) -> list[str]:
    faults = [f"it touches an executor: {found[0]}"
              for found in accesses(code, "struct executor")]
    faults += [f"it touches an executor: {found}"
               for found in re.findall(r"\w+(?:->|\.)executor\.\w+", code)]
    faults += [f"it writes to a task: {found[0]}" for found in accesses(code, "co_task")
               if found[1] not in LENT and is_write(code, found)]
    return [f"{fault}; use or add an operation in sched/operations.h" for fault in faults]


@cache
def includes_of(name: str) -> list[str]:
    path = Path("lib", name)
    return re.findall(r'^#include "(.+)"', path.read_text(), re.M) if path.exists() else []


@cache
def leads_to_private(name: str) -> bool:
    return name == PRIVATE or any(map(leads_to_private, includes_of(name)))


def faults_of(name: str) -> list[str]:
    folder = name.partition("/")[0] if "/" in name else ""
    if folder and folder not in LAYER_OF:
        return [f"its folder has no place in {Path(__file__).name}"]
    faults = []
    for header in includes_of(name):
        other = header.partition("/")[0]
        if (folder and other != folder
                and LAYER_OF.get(other, len(LAYERS)) >= LAYER_OF[PLACED_APART.get(name, folder)]):
            faults.append(f"{header} is not in a lower layer")
        elif folder != "sched" and other == "sched" and leads_to_private(header):
            faults.append(f"{header} is private to lib/sched; see sched/operations.h")
    return faults if folder == "sched" else faults + trespasses(code_of(Path("lib", name)))


def main(paths: list[str]) -> int:
    faults = [f"{path}: {fault}" for path in paths
              for fault in faults_of(str(Path(path).relative_to("lib")))]
    print(*faults, sep="\n", end="\n" if faults else "")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
