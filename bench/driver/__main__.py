"""Runs the rows that were asked for, and prints and saves the results."""
import argparse
import os
import platform
import re
import sys
from dataclasses import replace
from math import inf
from pathlib import Path

import chart
import manual
import rows
import scale_rows
import table
from model import Line, Results, Section
from runner import Group, measure_all

SUITES = {"bench": rows.SECTIONS, "scale": scale_rows.SECTIONS}
PEER_PROGRAMS = [f"bench-{peer}" for peer in (*rows.PEERS, "epoll", "threads", "floor")]
MOST_ROUNDS = 40


def parse(suite: str, words: list[str]) -> argparse.Namespace:
    names = list(dict.fromkeys(line.row for section in SUITES[suite] for line in section.lines))
    core = [name for name, *_ in rows.CORE]
    groups = {"core": core} if suite == "bench" else {}
    known = ", ".join([*names, *(f"{name} ({core[0]} to {core[-1]})" for name in groups)])
    parser = argparse.ArgumentParser(prog=f"./dev {suite}")
    parser.add_argument("rows", nargs="*", metavar="ROW", type=str.lower,
                        help=f"by default all of: {known}")
    parser.add_argument("-r", "--repeats", type=int, metavar="N",
                        help=f"runs of each program (3, or with --minutes up to {MOST_ROUNDS})")
    parser.add_argument("-m", "--minutes", type=float, default=inf, metavar="N",
                        help="repeat the runs for this long; each is done at least once")
    parser.add_argument("-w", "--workers", type=int, metavar="N",
                        help="only the lines with this many workers")
    parser.add_argument("-c", "--cogo-only", action="store_true", help="leave out the peers")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/bench"), metavar="DIR",
                        help=f"where {suite}.md and {suite}.svg go (%(default)s)")
    parser.add_argument("--publish", action="store_true",
                        help="also put the tables and the chart into the manual")
    parser.add_argument("--page", type=Path, default=Path("docs/performance.md"),
                        help=argparse.SUPPRESS)
    parser.add_argument("--programs", type=Path, default=Path("build/bench/bin"),
                        help=argparse.SUPPRESS)
    parser.add_argument("--list-programs", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args(words)
    options.rows = [row for word in options.rows for row in groups.get(word, [word])] or names
    for row in options.rows:
        if row not in names:
            parser.error(f"there is no row '{row}'; the rows are {known}")
    if options.repeats is None:
        options.repeats = 3 if options.minutes == inf else MOST_ROUNDS
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    if not options.minutes > 0:
        parser.error("--minutes must be above 0")
    if not select(suite, options):
        parser.error(f"none of those rows has a line with {options.workers} workers")
    if options.publish:
        whole = [section for section in select(suite, options) if section in SUITES[suite]]
        if not whole:
            parser.error("--publish needs every line of at least one table, with its peers")
        for section in whole:
            if not manual.place(section.title).search(options.page.read_text(encoding="utf-8")):
                parser.error(f"{options.page} has no place for the table '{section.title}'")
    return options


def without_peers(line: Line) -> Line:
    return replace(line, cells={name: figure for name, figure in line.cells.items()
                                if figure.run.program not in PEER_PROGRAMS})


def select(suite: str, options: argparse.Namespace) -> list[Section]:
    sections = [Section(section.title,
                        [without_peers(line) if options.cogo_only else line
                         for line in section.lines
                         if line.row in options.rows and options.workers in (None, line.workers)])
                for section in SUITES[suite]]
    return [section for section in sections if section.lines]


def group_runs(lines: list[Line]) -> list[Group]:
    """Each run once, in one group with all that any line compares it with."""
    groups: list[Group] = []
    for line in lines:
        joined = [group for group in groups if set(group.runs) & set(line.runs())]
        runs = [*(run for group in joined for run in group.runs), *line.runs()]
        groups = [group for group in groups if group not in joined]
        weight = max([line.weight, *(group.weight for group in joined)])
        groups.append(Group(list(dict.fromkeys(runs)), weight))
    return groups


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return (f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
            f"Linux {platform.release().partition('-')[0]}, {' '.join(platform.libc_ver())}")


def notes(lines: list[Line], results: Results) -> list[str]:
    count = [results.verdict(line) for line in lines].count
    return [*(f"Skipped: {reason}" for reason in dict.fromkeys(results.skipped.values())),
            *(f"FAILED: {run}: {reason}" for run, reason in results.failed.items()),
            f"{count('met')} targets met, {count('MISSED')} missed, {count('unsure')} unsure."]


def publish(suite: str, sections: list[Section], results: Results, caption: str,
            page: Path) -> None:
    """Only a whole table goes into the manual, and none in which a run failed or was skipped."""
    whole = [section for section in sections if section in SUITES[suite]
             and all(results.values(figure) for line in section.lines
                     for figure in line.cells.values())]
    page.write_text(manual.with_tables(page.read_text(encoding="utf-8"), whole, results, caption),
                    encoding="utf-8")
    print(f"Put into {page}:", "; ".join(section.title for section in whole) or "nothing")
    charted = [line for section in SUITES["bench"] for line in section.lines if line.headline]
    if all(any(line in section.lines for section in whole) for line in charted):
        page.with_name("bench.svg").write_text(chart.draw(charted, results, caption),
                                               encoding="utf-8")
        print(f"Wrote {page.with_name('bench.svg')}")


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
        measure_all(group_runs(lines), options.repeats, options.minutes * 60, options.programs,
                    results)
    except KeyboardInterrupt:
        print("Interrupted; these are the results so far.", file=sys.stderr)
        status = 130

    versions = [version.read_text().strip()
                for version in sorted(options.programs.glob("*.version"))
                if any(run.program == version.stem for run in results.samples)]
    caption = "; ".join([describe_machine(), *filter(None, versions)])
    ending = notes(lines, results)
    print(f"\n{caption}\n", *(table.as_text(section, results) for section in sections),
          table.LEGEND, *ending, sep="\n")
    markdown, picture = (options.output / f"{suite}.{kind}" for kind in ("md", "svg"))
    markdown.write_text("\n".join([f"{caption}. {table.LEGEND}\n",
                                   *(f"### {section.title}\n\n{table.as_markdown(section, results)}"
                                     for section in sections),
                                   "\n\n".join(ending), ""]), encoding="utf-8")
    picture.write_text(chart.draw(lines, results, caption), encoding="utf-8")
    print(f"Wrote {markdown} and {picture}")
    if options.publish:
        publish(suite, sections, results, caption, options.page)
    return status or bool(results.failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
