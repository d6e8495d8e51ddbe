"""The results as tables, for a terminal and in Markdown."""
from math import isinf
from statistics import median

from model import Line, Results, Section

LEGEND = ("A cell is the median of its runs, ± half their range. The score sets cogo against the "
          "best of the columns that it names, and has its 95% confidence interval in brackets. A "
          "target is `met` or `MISSED` only if the whole interval is, and is `unsure` otherwise.")


def number(value: float) -> str:
    size = abs(value)
    return f"{value:,.{0 if size >= 100 else 1 if size >= 10 else 2}f}"


def cell(values: list[float]) -> str:
    if not values:
        return "-"
    middle, spread = median(values), (max(values) - min(values)) / 2
    if len(values) == 1:
        return number(middle)
    if spread >= abs(middle):
        return f"{number(middle)} ±{number(spread)}"
    return f"{number(middle)} ±{spread / abs(middle):.0%}"


def score_text(line: Line, results: Results) -> str:
    score = results.score(line)
    if score is None:
        return ""

    def show(value: float) -> str:
        return f"{value:.2f}" if line.against and not line.by_difference else number(value)

    ends = f" [{show(score.low)}, {show(score.high)}]"
    if score.low == score.high or isinf(score.high):
        ends = ""
    if not line.against:
        judged = line.at_most is not None or line.at_least is not None
        return show(score.middle) + ends if judged and ends else ""
    other = line.against[0] if len(line.against) == 1 else "best"
    return f"{show(score.middle)}{ends} {'over' if line.by_difference else 'of'} {other}"


def judgement(line: Line, results: Results) -> list[str]:
    target = ""
    if line.at_most is not None:
        target = f"≤ {line.at_most:,g}"
    if line.at_least is not None:
        target = f"≥ {line.at_least:,g}"
    return [score_text(line, results), target, results.verdict(line)]


def grid(section: Section, results: Results) -> list[list[str]]:
    """The heading and the lines, without the columns that would be empty."""
    names = list(dict.fromkeys(name for line in section.lines for name in line.cells))
    rows = [["Workload", "Workers", "Unit", *names, "Score", "Target", "Result"]]
    for above, line in zip([None, *section.lines], section.lines):
        figures = [line.label, str(line.workers or ""), line.unit,
                   *(cell(results.values(line.cells[name])) if name in line.cells else ""
                     for name in names)]
        if above and (above.label, above.cells) == (line.label, line.cells):
            figures = [""] * len(figures)  # a second target for the same figures
        rows.append([*figures, *judgement(line, results)])
    columns = [column for column in zip(*rows) if any(column[1:])]
    return [list(row) for row in zip(*columns)]


def as_text(section: Section, results: Results) -> str:
    rows = grid(section, results)
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
             for row in rows]
    return "\n".join([section.title, "-" * len(lines[0]), *lines, ""])


def as_markdown(section: Section, results: Results) -> str:
    heading, *rows = grid(section, results)
    rule = ["---", *["---:"] * (len(heading) - 1)]
    lines = ["| " + " | ".join(row) + " |" for row in (heading, rule, *rows)]
    return "\n".join([*lines, ""])
