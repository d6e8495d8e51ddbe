"""Runs the benchmark programs, one at a time."""
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from model import Figure, Results, Run

SKIP_STATUS = 77
EVEN_ROUNDS = 3


class Skipped(Exception):
    """This machine cannot do the run."""


class Failed(Exception):
    """The run crashed, hung or computed a wrong result."""


class Process:
    """A benchmark program that is running."""

    def __init__(self, command: list[str], patience: int) -> None:
        # The figures are those of each runtime's default configuration.
        environment = {name: value for name, value in os.environ.items()
                       if not name.startswith("COGO_") and name not in ("GOGC", "GODEBUG")}
        self.patience = patience
        self.child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                      stderr=subprocess.PIPE, text=True, env=environment)

    def await_ready(self) -> None:
        """For a load that takes turns. If it has died or hung instead, `finish` tells."""
        assert self.child.stdout
        if select.select([self.child.stdout], [], [], self.patience)[0]:
            os.read(self.child.stdout.fileno(), 1)
        else:
            self.child.kill()

    def take_turn(self) -> None:
        assert self.child.stdin
        with suppress(BrokenPipeError):
            os.write(self.child.stdin.fileno(), b".")
            self.await_ready()

    def finish(self) -> tuple[str, str]:
        """Returns its output and its errors."""
        try:
            output, errors = self.child.communicate(timeout=self.patience)
        except subprocess.TimeoutExpired:
            raise Failed(f"no end after {self.patience} s") from None
        finally:
            self.child.kill()
            self.child.wait()
        status, message = self.child.returncode, errors.strip().rpartition("\n")[2]
        if status == SKIP_STATUS:
            raise Skipped(message)
        if status < 0:
            raise Failed(f"{signal.strsignal(-status)}. {message}")
        if status:
            raise Failed(message or f"exit status {status}")
        return output, errors

    def figures(self) -> dict[str, float]:
        return {words[0]: float(words[1])
                for words in map(str.split, self.finish()[0].splitlines()) if words}


def instructions(command: list[str], patience: int) -> int:
    if not shutil.which("valgrind"):
        raise Skipped("counting instructions needs valgrind")
    _, errors = Process(["valgrind", "--tool=cachegrind", "--cache-sim=no", "--fair-sched=yes",
                         "--cachegrind-out-file=/dev/null", *command], patience).finish()
    count = re.search(r"I\s+refs:\s+([\d,]+)", errors)
    if not count:
        raise Failed("valgrind printed no count")
    return int(count[1].replace(",", ""))


def half_of_capacity(runs: tuple[Run, ...], results: Results) -> list[str]:
    rates = [median(values) for run in runs if (values := results.values(Figure(run, "rate")))]
    if not rates:
        raise Skipped("no server's capacity was measured")
    return ["-n", f"{min(rates) / 2:.0f}"]


def command_for(run: Run, programs: Path, results: Results) -> list[str]:
    if not (programs / run.program).exists():
        raise Skipped(f"{run.program} was not built")
    command = [str(programs / run.program), *run.arguments]
    if not run.load:
        return command
    rate = half_of_capacity(run.at_half_of, results) if run.at_half_of else []
    load = [str(programs / word) if word.startswith("bench-") else word for word in run.load]
    return [str(programs / "load"), *["-t"] * bool(run.turns), *rate, *load, *command]


def measure(run: Run, programs: Path, results: Results) -> dict[str, float]:
    command = command_for(run, programs, results)
    if run.tasks:
        # The same run with a size of 1 gives the cost of starting the workers.
        idle = instructions([*command[:-1], "1"], run.patience)
        return {"instructions": (instructions(command, run.patience) - idle) / run.tasks}
    return Process(command, run.patience).figures()


@contextmanager
def noting_trouble(run: Run, results: Results) -> Iterator[None]:
    try:
        yield
    except Skipped as reason:
        results.skipped[run] = str(reason)
    except Failed as reason:
        results.failed[run] = str(reason)


def measure_in_turns(runs: list[Run], programs: Path, results: Results) -> None:
    """All the servers are up at once, and one at a time is loaded. Each waits equally long for its
    next turn: one that had two turns in a row would measure 3 to 4% dearer than its own copy."""
    loads: dict[Run, Process] = {}
    for run in runs:
        with noting_trouble(run, results):
            loads[run] = Process(command_for(run, programs, results), run.patience)
            loads[run].await_ready()
    for _ in range(max((run.turns for run in loads), default=0)):
        for load in loads.values():
            load.take_turn()
    for run, load in loads.items():
        with noting_trouble(run, results):
            sample = load.figures()
            results.samples.setdefault(run, []).append(sample)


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
    weight: int
    rounds: int = 0
    seconds: float = 0

    def served(self) -> tuple[int, float]:
        return min(self.rounds, EVEN_ROUNDS), self.seconds / self.weight

    def next_round(self) -> list[Run]:
        """Every other round goes backwards, so that a drift of the machine favours nobody."""
        runs = [run for run in self.runs if not (run.once and self.rounds)]
        return runs[::-1] if self.rounds % 2 else runs


def run_round(group: Group, programs: Path, results: Results, started: float) -> None:
    before = time.monotonic()
    runs = [run for run in group.next_round()
            if run not in results.skipped and run not in results.failed]

    def announce(run: Run, more: str = "") -> None:
        show_progress(f"[{time.monotonic() - started:.0f} s, round {group.rounds + 1}] {run}{more}")

    if together := [run for run in runs if run.turns]:
        announce(together[0], f", in turn with {len(together) - 1} more")
        measure_in_turns(together, programs, results)
    for run in runs:
        if not run.turns:
            announce(run)
            with noting_trouble(run, results):
                sample = measure(run, programs, results)
                results.samples.setdefault(run, []).append(sample)
    group.rounds += 1
    group.seconds += time.monotonic() - before


def measure_all(groups: list[Group], rounds: int, seconds: float, programs: Path,
                results: Results) -> None:
    """Gives each group its rounds, unless the time runs out. After the first few, the next round
    goes to the group that has had the least time for its weight. No figure has a say in that, as
    stopping at a pleasing one would spoil the intervals."""
    started = time.monotonic()
    try:
        while True:
            left = seconds - (time.monotonic() - started)
            waiting = [group for group in groups if not group.rounds
                       or (group.rounds < rounds and group.seconds / group.rounds < left)]
            if not waiting:
                return
            run_round(min(waiting, key=Group.served), programs, results, started)
    finally:
        show_progress("")
