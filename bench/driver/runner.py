"""Starts the benchmark programs, one at a time."""
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from model import Figure, Results, Run

SKIP_STATUS = 77
EVEN_ROUNDS = 4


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


def count_events(command: list[str], patience: int, load: list[str], profile: Path,
                 caches: bool = False) -> dict[str, int]:
    """Runs a command under Cachegrind, and returns its totals, of which Ir is the instructions."""
    if not shutil.which("valgrind"):
        raise Skipped("counting instructions needs valgrind")
    # The sizes are fixed so that the counts do not depend on the machine.
    simulation = (["--cache-sim=yes", "--I1=32768,8,64", "--D1=32768,8,64", "--LL=1048576,16,64"]
                  if caches else ["--cache-sim=no"])
    profile.unlink(missing_ok=True)
    execute([*load, "valgrind", "-q", "--tool=cachegrind", *simulation, "--fair-sched=yes",
             "--vgdb=no", f"--cachegrind-out-file={profile}", *command], patience)
    text = profile.read_text() if profile.exists() else ""
    found = re.search(r"^events: ([^\n]*).*^summary: ([^\n]*)", text, re.MULTILINE | re.DOTALL)
    if not found:
        raise Failed("valgrind wrote no counts")
    return dict(zip(found[1].split(), map(int, found[2].split())))


def instructions(command: list[str], patience: int) -> int:
    with TemporaryDirectory() as folder:
        return count_events(command, patience, [], Path(folder) / "profile")["Ir"]


def half_of_capacity(runs: tuple[Run, ...], results: Results) -> list[str]:
    rates = [median(values) for run in runs if (values := results.values(Figure(run, "rate")))]
    if not rates:
        raise Skipped("no server's capacity was measured")
    return ["-n", f"{min(rates) / 2:.0f}"]


def measure(run: Run, programs: Path, results: Results) -> dict[str, float]:
    if not (programs / run.program).exists():
        raise Skipped(f"{run.program} was not built")
    command = [str(programs / run.program), *run.arguments]
    if run.tasks:
        # The same run with a size of 1 gives the cost of starting the workers.
        idle = instructions([*command[:-1], "1"], run.patience)
        return {"instructions": (instructions(command, run.patience) - idle) / run.tasks}
    if run.load:
        rate = half_of_capacity(run.at_half_of, results) if run.at_half_of else []
        load = [str(programs / word) if word.startswith("bench-") else word for word in run.load]
        command = [str(programs / "load"), *rate, *load, *command]
    lines = (line.split() for line in execute(command, run.patience).stdout.splitlines())
    return {words[0]: float(words[1]) for words in lines}


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns - 1
        print(f"\r\033[K{text[:width]}", end="", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr, flush=True)


@dataclass
class Group:
    """Runs that are compared with each other. A round does each of them once, back to back."""
    runs: list[Run]
    rounds: int = 0
    seconds: float = 0

    def next_round(self) -> list[Run]:
        """Every other round goes backwards, so that a drift of the machine favours nobody."""
        runs = [run for run in self.runs if not (run.once and self.rounds)]
        return runs[::-1] if self.rounds % 2 else runs


def run_round(group: Group, programs: Path, results: Results, started: float) -> None:
    before = time.monotonic()
    for run in group.next_round():
        if run in results.skipped or run in results.failed:
            continue
        show_progress(f"[{time.monotonic() - started:.0f} s, round {group.rounds + 1}] {run}")
        try:
            sample = measure(run, programs, results)
            results.samples.setdefault(run, []).append(sample)
        except Skipped as reason:
            results.skipped[run] = str(reason)
        except Failed as reason:
            results.failed[run] = str(reason)
    group.rounds += 1
    group.seconds += time.monotonic() - before


def measure_all(groups: list[Group], rounds: int, seconds: float, programs: Path,
                results: Results) -> None:
    """Gives each group its rounds, unless the time runs out. After the first few, the next round
    goes to the group that has had the least time. No figure has a say in that, as stopping at a
    pleasing one would spoil the intervals."""
    started = time.monotonic()
    try:
        while True:
            left = seconds - (time.monotonic() - started)
            waiting = [group for group in groups if not group.rounds
                       or (group.rounds < rounds and group.seconds / group.rounds < left)]
            if not waiting:
                return
            run_round(min(waiting, key=lambda group: (min(group.rounds, EVEN_ROUNDS),
                                                      group.seconds)), programs, results, started)
    finally:
        show_progress("")
