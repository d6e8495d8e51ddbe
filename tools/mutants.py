"""Plants each bug of tests/mutants.toml in a copy of the tree, and runs the test that must fail."""

import os
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

COPY = Path("build/mutants").resolve()
STRESS_SECONDS = 8


def copy_tree() -> None:
    shutil.rmtree(COPY, ignore_errors=True)
    for name in subprocess.check_output(["git", "ls-files"], text=True).splitlines():
        (COPY / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(name, COPY / name)
    subprocess.run(["meson", "setup", "out", "-Dtests=true", "-Ddebug=false"], cwd=COPY,
                   check=True, stdout=subprocess.DEVNULL)


def run(test: str, limit: float) -> tuple[str, float]:
    """Builds and runs `PROGRAM [FILTER]`. Gives "passed", "failed" or "hung", and the time."""
    program, *pattern = test.split()
    subprocess.run(["ninja", "-C", "out", program], cwd=COPY, check=True,
                   stdout=subprocess.DEVNULL)
    arguments = ["-j1", "--filter", *pattern] if pattern else [str(STRESS_SECONDS)]
    if program.startswith("tests/conformance/"):
        arguments = pattern
    began = time.monotonic()
    with subprocess.Popen([str(COPY / "out" / program), *arguments], start_new_session=True,
                          env=os.environ | {"COGO_WORKERS": "2"}, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        try:
            outcome = "failed" if process.wait(limit) else "passed"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            outcome = "hung"
    return outcome, time.monotonic() - began


def plant(mutant: dict[str, str], usual: float) -> str:
    path = COPY / mutant["file"]
    source = path.read_text()
    if source.count(mutant["old"]) != 1:
        return "stale"
    path.write_text(source.replace(mutant["old"], mutant["new"]))
    outcome, _ = run(mutant["test"], 2 * usual + 3)
    path.write_text(source)
    return outcome


def main(names: list[str]) -> int:
    mutants = tomllib.loads(Path("tests/mutants.toml").read_text())
    for name in names:
        if name not in mutants:
            sys.exit(f"mutants: '{name}' is none of: {', '.join(mutants)}")
    chosen = {name: mutants[name] for name in names or mutants}
    copy_tree()
    usual = {}
    for test in sorted({mutant["test"] for mutant in chosen.values()}):
        outcome, usual[test] = run(test, 300)
        if outcome != "passed":
            sys.exit(f"mutants: {test} has {outcome} with no bug planted")
    missed = 0
    for name, mutant in chosen.items():
        outcome = plant(mutant, usual[mutant["test"]])
        verdict = {"passed": "SURVIVED", "stale": "STALE"}.get(outcome, f"caught ({outcome})")
        missed += verdict.isupper()
        print(f"{name:32} {verdict:16} {mutant['test']}", flush=True)
    print(f"{len(chosen) - missed} passed, {missed} failed")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
