"""Counts what one operation of each row costs its worker, under Callgrind, and compares that with
the recorded counts or with another commit's library.

A row runs at two sizes, and the difference leaves out the start and the warm-up. There is one
worker, and instruments/step_clock.c stands in for the clock, so a count does not depend on how
busy the machine is. Only the worker's thread is counted, as the monitor wakes in real time."""
import argparse
import os
import platform
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from runner import Failed, Process, Skipped

CONNECTIONS = 128
Counts = dict[str, float]


@dataclass(frozen=True)
class Row:
    """A workload of bench-cogo. A server's size is the number of rounds of the load."""
    small: int
    large: int
    operations: float  # for each unit of size
    server: bool = False
    upstream: bool = False
    noise: float = 0  # percent, since an upstream's replies arrive when the machine gets to them


ROWS = {
    "yield2": Row(1000, 51000, 2),
    "yield1000": Row(10, 110, 1000),
    "spawn": Row(2000, 32000, 1),
    "skynet": Row(1000, 10000, 10 / 9),
    "pingpong": Row(1000, 21000, 1),
    "mpmc": Row(1000, 11000, 4),
    "mutex": Row(100, 2100, 64),
    "sleeps": Row(5000, 25000, 1),
    "select": Row(100, 4100, 4),
    "generator": Row(1000, 51000, 2),
    "http": Row(2, 18, CONNECTIONS, server=True),
    "http_deadlines": Row(2, 18, CONNECTIONS, server=True),
    "http_hooks": Row(2, 18, CONNECTIONS, server=True),
    "proxy": Row(2, 18, CONNECTIONS, server=True, upstream=True, noise=3),
    "fanout": Row(3, 9, CONNECTIONS, server=True, upstream=True, noise=20),
}

# The sizes of the caches are fixed, so that the misses do not depend on the machine.
SIMULATION = ["--cache-sim=yes", "--I1=32768,8,64", "--D1=32768,8,64", "--LL=1048576,16,64"]
COLUMNS = {"System calls": ["sysCount"], "Locked": ["Ge"],
           "L1 misses": ["I1mr", "D1mr", "D1mw"], "L2 misses": ["ILmr", "DLmr", "DLmw"]}


def totals(profile: Path) -> Counts:
    found = re.search(r"^events: ([^\n]*).*^totals: ([^\n]*)", profile.read_text(),
                      re.MULTILINE | re.DOTALL)
    return dict(zip(found[1].split(), map(float, found[2].split()))) if found else {}


def profile_threads(name: str, size: int, library: Path, stem: Path,
                    options: argparse.Namespace) -> dict[str, Counts]:
    """Leaves a profile for each thread in STEM-01, STEM-02 and so on, and returns their totals."""
    row, programs = ROWS[name], options.programs.resolve()
    load = [str(programs / "load"), *["-u", str(programs / "bench-epoll")] * row.upstream,
            "-n", str(size), "lockstep", str(CONNECTIONS), "1"] * row.server
    for stale in stem.parent.glob(f"{stem.name}-*"):
        stale.unlink()
    Process([*load, "valgrind", "-q", "--tool=callgrind", "--trace-children=yes", "--vgdb=no",
             "--separate-threads=yes", "--collect-systime=yes", "--collect-bus=yes",
             *SIMULATION * options.caches, f"--callgrind-out-file={stem}",
             "env", f"LD_PRELOAD={library.resolve()}:{programs / 'step_clock.so'}",
             str(programs / "bench-cogo"), name, "1", *[str(size)] * (not row.server)],
            300).finish()
    return {file.name.rpartition("-")[2]: totals(file)
            for file in stem.parent.glob(f"{stem.name}-*")}


def count(name: str, library: Path, folder: Path, options: argparse.Namespace) -> Counts:
    row = ROWS[name]
    folder.mkdir(parents=True, exist_ok=True)
    small, large = (profile_threads(name, size, library, folder / f"{name}.{label}", options)
                    for size, label in ((row.small, "small"), (row.large, "large")))
    operations = (row.large - row.small) * row.operations
    threads = {thread: {event: (total - small[thread].get(event, 0)) / operations
                        for event, total in large[thread].items()}
               for thread in large if large[thread] and thread in small}
    if not threads:
        raise Failed("valgrind wrote no counts")
    worker = max(threads, key=lambda thread: threads[thread]["Ir"])
    (folder / f"{name}.large-{worker}").replace(folder / name)
    for other in folder.glob(f"{name}.*"):
        other.unlink()
    return threads[worker]


def count_all(library: Path, folder: Path, options: argparse.Namespace) -> dict[str, Counts]:
    def count_or_exit(name: str) -> Counts:
        try:
            return count(name, library, folder, options)
        except (Failed, Skipped) as reason:
            sys.exit(f"FAILED: {name}: {reason}")

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return dict(zip(options.rows, pool.map(count_or_exit, options.rows)))


def toolchain() -> str:
    """What a count depends on, besides the source."""
    compiler = subprocess.run([*os.environ.get("CC", "cc").split(), "-dumpfullversion",
                               "-dumpversion"], capture_output=True, text=True).stdout.strip()
    return f"{platform.machine()}, compiler {compiler}, {' '.join(platform.libc_ver())}"


def read_record(record: Path) -> dict[str, float]:
    """The counts, if they were recorded with this toolchain."""
    heading, *lines = record.read_text().splitlines() if record.exists() else [""]
    if not heading.endswith(toolchain()):
        return {}
    return {name: float(value) for name, value in map(str.split, lines)}


def write_record(record: Path, counts: dict[str, float]) -> None:
    record.write_text(f"# Written by ./dev instructions --record on {toolchain()}\n" + "".join(
        f"{name} {counts[name]:.1f}\n" for name in ROWS if name in counts))


def compare(counts: dict[str, Counts], before: dict[str, float], percent: float) -> list[str]:
    """Prints the table, and returns the rows that have risen by more than that."""
    columns = {title: events for title, events in COLUMNS.items()
               if any(events[0] in row for row in counts.values())}
    print(f"{'Row':16}{'Instructions':>13}{'Before':>10}{'Change':>9}",
          *(f"{title:>13}" for title in columns))
    risen = []
    for name, row in counts.items():
        change = f"{'-':>10}{'-':>9}"
        if name in before:
            change = f"{before[name]:10.1f}{row['Ir'] / before[name] - 1:+9.1%}"
        allowed = 1 + (percent + ROWS[name].noise) / 100
        if name not in before or row["Ir"] > before[name] * allowed:
            risen.append(name)
        print(f"{name:16}{row['Ir']:13.1f}{change}",
              *(f"{sum(row.get(event, 0) for event in events):13.2f}"
                for events in columns.values()))
    return risen


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev instructions",
        epilog="To see where a row's instructions go, run callgrind_annotate on "
               "build/bench/profiles/ROW.")
    parser.add_argument("rows", nargs="*", metavar="ROW", type=str.lower,
                        help=f"by default all of: {', '.join(ROWS)}")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--record", action="store_true",
                        help="write the counts to bench/instructions.txt")
    choice.add_argument("--against", metavar="COMMIT", default="",
                        help="compare with that commit's library, and not with the record")
    parser.add_argument("--percent", type=float, default=3, metavar="N",
                        help="the rise that is allowed (3)")
    parser.add_argument("--caches", action="store_true", help="also simulate the caches")
    for name, default in (("--programs", "build/bench/bin"), ("--work", "build/bench"),
                          ("--file", "bench/instructions.txt")):
        parser.add_argument(name, type=Path, default=Path(default), help=argparse.SUPPRESS)
    parser.add_argument("--name-commit", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args(words)
    options.rows = list(dict.fromkeys(options.rows or ROWS))
    for row in options.rows:
        if row not in ROWS:
            parser.error(f"there is no row '{row}'; the rows are {', '.join(ROWS)}")
    if not options.percent >= 0:
        parser.error("--percent must not be negative")
    if not (options.record or options.against or read_record(options.file)):
        parser.error(f"{options.file} has no counts for {toolchain()}; use --against or --record")
    return options


def main(words: list[str]) -> int:
    options = parse(words)
    if options.name_commit:
        print(f"commit:{options.against}")
        return 0
    counts = count_all(options.work / "prefix/lib/libcogo.so", options.work / "profiles", options)
    before = read_record(options.file)
    if options.against:
        theirs = count_all(options.work / "other/lib/libcogo.so", options.work / "profiles/other",
                           options)
        before = {name: row["Ir"] for name, row in theirs.items()}
    risen = compare(counts, before, options.percent)
    if options.record:
        write_record(options.file, before | {name: row["Ir"] for name, row in counts.items()})
        print(f"Wrote {options.file}")
    elif risen:
        print(f"More than {options.percent:g}% above {options.against or 'the record'}, or not "
              f"in it: {', '.join(risen)}")
    return bool(risen) and not options.record


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
