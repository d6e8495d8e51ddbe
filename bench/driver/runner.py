"""Starts the benchmark programs, one at a time."""
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from model import Results, Run

SKIP_STATUS = 77


class Skipped(Exception):
    """This machine cannot do the run."""


class Failed(Exception):
    """The run crashed, hung or computed a wrong result."""


def execute(command: list[str], patience: int) -> subprocess.CompletedProcess[str]:
    # The figures are those of each runtime's default configuration.
    environment = {name: value for name, value in os.environ.items()
                   if not name.startswith("COGO_") and name not in ("GOGC", "GODEBUG")}
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                              env=environment, timeout=patience)
    except subprocess.TimeoutExpired:
        raise Failed(f"no end after {patience} s") from None
    message = done.stderr.strip().rpartition("\n")[2]
    if done.returncode == SKIP_STATUS:
        raise Skipped(message)
    if done.returncode < 0:
        raise Failed(f"{signal.strsignal(-done.returncode)}. {message}")
    if done.returncode:
        raise Failed(message or f"exit status {done.returncode}")
    return done


def instructions(command: list[str], patience: int) -> int:
    if not shutil.which("valgrind"):
        raise Skipped("counting instructions needs valgrind")
    done = execute(["valgrind", "--tool=cachegrind", "--cache-sim=no", "--fair-sched=yes",
                    "--cachegrind-out-file=/dev/null", *command], patience)
    count = re.search(r"I\s+refs:\s+([\d,]+)", done.stderr)
    if not count:
        raise Failed("valgrind printed no count")
    return int(count[1].replace(",", ""))


def measure(run: Run, programs: Path) -> dict[str, float]:
    if not (programs / run.program).exists():
        raise Skipped(f"{run.program} was not built")
    command = [str(programs / run.program), *run.arguments]
    if run.tasks:
        # The same run with a size of 1 gives the cost of starting the workers.
        idle = instructions([*command[:-1], "1"], run.patience)
        return {"instructions": (instructions(command, run.patience) - idle) / run.tasks}
    if run.load:
        command = [str(programs / "load"), *run.load, *command]
    lines = (line.split() for line in execute(command, run.patience).stdout.splitlines())
    return {words[0]: float(words[1]) for words in lines}


def show_progress(done: int, total: int, started: float, run: Run) -> None:
    text = f"[{done + 1}/{total}, {time.monotonic() - started:.0f} s] {run}"
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns - 1
        print(f"\r\033[K{text[:width]}", end="", file=sys.stderr, flush=True)
    else:
        print(text, file=sys.stderr, flush=True)


def measure_all(groups: list[list[Run]], repeats: int, programs: Path, results: Results) -> None:
    """The runs of a group take turns, so that a slow spell of the machine falls on all alike."""
    plan = [run for group in groups for repeat in range(repeats) for run in group
            if repeat == 0 or not run.once]
    started = time.monotonic()
    try:
        for done, run in enumerate(plan):
            if run in results.skipped or run in results.failed:
                continue
            show_progress(done, len(plan), started, run)
            try:
                sample = measure(run, programs)
                results.samples.setdefault(run, []).append(sample)
            except Skipped as reason:
                results.skipped[run] = str(reason)
            except Failed as reason:
                results.failed[run] = str(reason)
    finally:
        if sys.stderr.isatty():
            print("\r\033[K", end="", file=sys.stderr, flush=True)
