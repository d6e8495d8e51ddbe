"""Builds and runs the checks, and then each planted bug. Usage: run.py BUILD_DIRECTORY [CHECK...]

All of the library is compiled against shims/ into one archive. A check comes before it on the
linker's command line, so its stand-ins replace the library's functions of the same name.
"""
import os
import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HOLDS, VIOLATED = 0, 1
# -fPIC keeps a function that has a stand-in from being inlined in its own file.
COMPILE = ["gcc", "-std=gnu11", "-D_GNU_SOURCE", "-O1", "-fPIC", "-fcf-protection=none",
           "-fno-stack-protector", "-ffunction-sections", "-fdata-sections", "-MMD", "-c"]
INCLUDES = ["-Imodels/shims", "-Iinclude", "-Ilib"]
LINK = ["gcc", "-Wl,--gc-sections,--allow-multiple-definition,-z,now"]


@dataclass
class Bug:
    scenario: str
    what: str
    file: str
    old: str
    new: str


def call(command: list[str | Path]) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    return result.stdout


def object_of(directory: Path, source: Path) -> Path:
    return directory / "_".join(source.with_suffix(".o").parts)


class Build:
    def __init__(self, directory: Path, pool: ThreadPoolExecutor, checks: list[str]) -> None:
        self.directory = directory
        self.archive = directory / "library.a"
        rooms = ("base", "identity", "stack", "sched", "signals", "offload", "sync", "io")
        self.library = [source for room in rooms
                        for source in sorted(Path("lib", room).glob("*.c"))]
        own = [Path("models", f"{name}.c") for name in ("explorer", "platform", *checks)]
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir(parents=True)
        list(pool.map(self.compile, own + self.library))
        call(["ar", "rcs", self.archive, *(object_of(directory, each) for each in self.library)])

    def compile(self, source: Path, overlay: Path | None = None) -> Path:
        """Files in `overlay` take the place of those in lib/."""
        output = object_of(overlay or self.directory, source)
        if overlay and (overlay.parent / source).exists():
            source = overlay.parent / source
        # A jump between stacks changes registers that the compiler takes to be left alone.
        optimise = ["-O2", "-fno-ipa-ra"] if source.stem == "explorer" else []
        call([*COMPILE, *optimise, *([f"-I{overlay}"] if overlay else []), *INCLUDES, source,
              "-o", output])
        return output

    def link(self, program: Path, objects: list[Path]) -> Path:
        frame = [object_of(self.directory, Path("models", name))
                 for name in ("explorer.c", "platform.c")]
        call([*LINK, *frame, *objects, self.archive, "-o", program])
        return program

    def check(self, name: str) -> Path:
        return self.link(self.directory / name,
                         [object_of(self.directory, Path("models", f"{name}.c"))])

    def planted(self, name: str, sources: list[str], bug: Bug, number: int) -> Path:
        """The check, with the bug in those of its sources that include the bug's file."""
        words = r"\s+".join(map(re.escape, bug.old.split()))
        text, places = re.subn(words, lambda _: bug.new, Path("lib", bug.file).read_text())
        if places != 1:
            raise LookupError(f"lib/{bug.file} has {places} places with: {bug.old}")
        overlay = self.directory / f"{name}-{number}" / "lib"
        (overlay / bug.file).parent.mkdir(parents=True)
        (overlay / bug.file).write_text(text)
        objects = []
        for source in [Path("models", f"{name}.c"), *(Path("lib", each) for each in sources)]:
            sound = object_of(self.directory, source)
            affected = f"lib/{bug.file}" in sound.with_suffix(".d").read_text().split()
            objects.append(self.compile(source, overlay) if affected else sound)
        return self.link(overlay.parent / name, objects)


def run_sound(build: Build, name: str) -> bool:
    result = subprocess.run([build.check(name)], capture_output=True, text=True)
    holds = result.returncode == HOLDS
    detail = "; ".join(result.stdout.splitlines()) if holds else "\n" + result.stdout
    if result.returncode < 0:
        detail = f"ended by signal {-result.returncode}"
    print(f"{'holds ' if holds else 'FAILS '} {name}: {detail}", flush=True)
    return holds


def run_planted(build: Build, name: str, sources: list[str], bug: Bug, number: int) -> bool:
    try:
        program = build.planted(name, sources, bug, number)
    except LookupError as error:
        print(f"STALE  {name}: {bug.what} ({error}); update models/checks.toml", flush=True)
        return False
    result = subprocess.run([program, bug.scenario], capture_output=True, text=True)
    caught = result.returncode == VIOLATED
    verdict = result.stdout.splitlines()[-1] if result.stdout else f"status {result.returncode}"
    print(f"{'caught' if caught else 'MISSED'} {name}: {bug.what} ({verdict})", flush=True)
    return caught


def main(directory: Path, wanted: list[str]) -> int:
    checks = tomllib.loads(Path("models/checks.toml").read_text())
    for name in wanted:
        if name not in checks:
            sys.exit(f"models: there is no check '{name}'; choose from {', '.join(checks)}")
    names = list(dict.fromkeys(wanted or checks))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        build = Build(directory, pool, names)
        runs = [pool.submit(run_sound, build, name) for name in names]
        runs += [pool.submit(run_planted, build, name, checks[name]["sources"], Bug(**bug), number)
                 for name in names for number, bug in enumerate(checks[name]["bugs"])]
        passed = sum(run.result() for run in runs)
    print(f"{passed} passed, {len(runs) - passed} failed")
    return 0 if passed == len(runs) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
