"""Runs the rows that were asked for, and prints and saves the results."""
import argparse
import os
import platform
import re
import sys
from dataclasses import replace
from pathlib import Path

import chart
import table
from model import Line, Results, Run, Section
from rows import CORE, SUITES
from runner import measure_all


def parse(suite: str, words: list[str]) -> argparse.Namespace:
    lines = [line for section in SUITES[suite] for line in section.lines]
    rows = list(dict.fromkeys(line.row for line in lines))
    groups = {"core": [name for name, *_ in CORE]} if suite == "bench" else {}
    known = ", ".join([*rows, *(f"{name} (the first {len(groups[name])})" for name in groups)])
    parser = argparse.ArgumentParser(prog=f"./dev {suite}")
    parser.add_argument("rows", nargs="*", metavar="ROW", type=str.lower,
                        help=f"by default all of: {known}")
    parser.add_argument("-r", "--repeats", type=int, default=3, metavar="N",
                        help="runs behind each median (3)")
    parser.add_argument("-w", "--workers", type=int, metavar="N",
                        help="only the lines with this many workers")
    parser.add_argument("-c", "--cogo-only", action="store_true", help="leave out the peers")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/bench"), metavar="DIR",
                        help=f"where {suite}.md and {suite}.svg go (%(default)s)")
    parser.add_argument("--programs", type=Path, default=Path("build/bench/bin"),
                        help=argparse.SUPPRESS)
    parser.add_argument("--list-programs", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args(words)
    options.rows = [row for word in options.rows for row in groups.get(word, [word])] or rows
    for row in options.rows:
        if row not in rows:
            parser.error(f"there is no row '{row}'; the rows are {known}")
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    if not select(suite, options):
        parser.error(f"none of those rows has a line with {options.workers} workers")
    return options


def without_peers(line: Line) -> Line:
    return replace(line, cells={name: figure for name, figure in line.cells.items()
                                if figure.run.program in ("bench-cogo", "soak")})


def select(suite: str, options: argparse.Namespace) -> list[Section]:
    sections = [Section(section.title,
                        [without_peers(line) if options.cogo_only else line
                         for line in section.lines
                         if line.row in options.rows and options.workers in (None, line.workers)])
                for section in SUITES[suite]]
    return [section for section in sections if section.lines]


def group_runs(lines: list[Line]) -> list[list[Run]]:
    """Each run once, grouped with the others of its row."""
    rows: dict[Run, str] = {}
    for line in lines:
        for run in line.runs():
            rows.setdefault(run, line.row)
    return [[run for run in rows if rows[run] == row] for row in dict.fromkeys(rows.values())]


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
            f"Linux {platform.release().partition('-')[0]}, {' '.join(platform.libc_ver())}")


def notes(lines: list[Line], results: Results) -> list[str]:
    verdicts = [results.verdict(line) for line in lines if results.verdict(line)]
    missed = verdicts.count("MISSED")
    return [*(f"Skipped: {reason}" for reason in dict.fromkeys(results.skipped.values())),
            *(f"FAILED: {run}: {reason}" for run, reason in results.failed.items()),
            f"{len(verdicts) - missed} targets met, {missed} missed."]


def main(suite: str, words: list[str]) -> int:
    options = parse(suite, words)
    sections = select(suite, options)
    lines = [line for section in sections for line in section.lines]
    if options.list_programs:
        print("programs:", *{"valgrind" if run.tasks else run.program
                             for line in lines for run in line.runs()})
        return 0
    try:
        options.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        sys.exit(f"cannot write to {options.output}: {error.strerror}")

    results = Results()
    status = 0
    try:
        measure_all(group_runs(lines), options.repeats, options.programs, results)
    except KeyboardInterrupt:
        print("Interrupted; these are the results so far.", file=sys.stderr)
        status = 130

    versions = [version.read_text().strip()
                for version in sorted(options.programs.glob("*.version"))
                if any(run.program == version.stem for run in results.samples)]
    caption = "; ".join([describe_machine(), *versions, f"runs of each: {options.repeats}"])
    ending = notes(lines, results)
    print(f"\n{caption}\n", *(table.as_text(section, results) for section in sections),
          table.LEGEND, *ending, sep="\n")
    markdown, picture = (options.output / f"{suite}.{kind}" for kind in ("md", "svg"))
    markdown.write_text("\n".join([f"{caption}. {table.LEGEND}\n",
                                   *(table.as_markdown(section, results) for section in sections),
                                   "\n\n".join(ending), ""]), encoding="utf-8")
    picture.write_text(chart.draw(lines, results, caption), encoding="utf-8")
    print(f"Wrote {markdown} and {picture}")
    return status or bool(results.failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
