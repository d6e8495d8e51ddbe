"""What the driver runs and what it shows."""
from __future__ import annotations

from dataclasses import dataclass, field
from math import inf
from statistics import median

import intervals
from intervals import Interval


@dataclass(frozen=True)
class Run:
    """One process to start. Lines that name the same run share its results."""
    program: str
    arguments: tuple[str, ...] = ()
    load: tuple[str, ...] = ()  # arguments for the load program, if this is a server
    tasks: int = 0  # if set, count the instructions for each of this many tasks
    once: bool = False  # a count or a size, which repeats would not change
    patience: int = 120  # seconds until it counts as hung
    turns: int = 0  # if set, the load runs this many times, in turn with the others of its group
    at_half_of: tuple[Run, ...] = ()  # the load's rate is half of the lowest that these reach

    def __str__(self) -> str:
        load = ("load", *self.load) if self.load else ()
        return " ".join((*load, self.program, *self.arguments))


@dataclass(frozen=True)
class Figure:
    """A metric that a run prints; with `over`, divided by the same metric of another."""
    run: Run
    metric: str
    over: Run | None = None


@dataclass(frozen=True)
class Line:
    """A line of a table. The first cell is the one being judged: by its ratio to the lowest of the
    cells named in `against`, or, where there are none, by its own value."""
    row: str  # the name that selects it
    label: str
    workers: int | None
    unit: str
    cells: dict[str, Figure]
    against: tuple[str, ...] = ()
    at_most: float | None = None
    at_least: float | None = None
    headline: str = ""  # its title in the chart, if it is drawn there
    by_difference: bool = False  # judged by its distance from those cells, and not by a ratio
    weight: int = 1  # its share of a limited time: more for a narrow margin or a slow run

    def runs(self) -> list[Run]:
        """In an order in which each comes after those that it depends on."""
        runs = [run for cell in self.cells.values() for run in (cell.run, cell.over) if run]
        return [*(first for run in runs for first in run.at_half_of), *runs]


@dataclass(frozen=True)
class Section:
    title: str
    lines: list[Line]


@dataclass
class Results:
    samples: dict[Run, list[dict[str, float]]] = field(default_factory=dict)
    skipped: dict[Run, str] = field(default_factory=dict)
    failed: dict[Run, str] = field(default_factory=dict)

    def values(self, figure: Figure) -> list[float]:
        if figure.run in self.failed:
            return []
        values = [sample[figure.metric] for sample in self.samples.get(figure.run, [])
                  if figure.metric in sample]
        if figure.over is None:
            return values
        divisors = self.values(Figure(figure.over, figure.metric))
        return [value / divisor for value, divisor in zip(values, divisors)]

    def medians(self, line: Line) -> dict[str, float]:
        """The cells that were measured."""
        cells = {name: self.values(figure) for name, figure in line.cells.items()}
        return {name: median(values) for name, values in cells.items() if values}

    def score(self, line: Line) -> Interval | None:
        """What the line's target applies to, if that was measured. Runs are paired by round."""
        own = self.values(next(iter(line.cells.values())))
        others = [self.values(line.cells[name]) for name in line.against if name in line.cells]
        pairings = [list(zip(own, other)) for other in others if own and other]
        if not line.against:
            found = [intervals.of_mean(own)] if own else []
        elif line.by_difference:
            found = [intervals.of_difference(pairs) for pairs in pairings]
        else:
            found = [intervals.of_ratio(pairs) for pairs in pairings
                     if all(min(pair) > 0 for pair in pairs)]
        if not found:
            return None
        score = intervals.worst(found)
        if all(run.once for run in line.runs()):
            return Interval(score.middle, score.middle, score.middle)
        return score

    def verdict(self, line: Line) -> str:
        score = self.score(line)
        if score is None or (line.at_most is None and line.at_least is None):
            return ""
        least = -inf if line.at_least is None else line.at_least
        most = inf if line.at_most is None else line.at_most
        if score.low > most or score.high < least:
            return "MISSED"
        # A peer that is absent might have been the best one.
        complete = set(line.against) <= set(self.medians(line))
        return "met" if complete and least <= score.low and score.high <= most else "unsure"
