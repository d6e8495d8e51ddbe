"""The results as tables, for a terminal and in Markdown."""
from statistics import median

from model import Line, Results, Section

LEGEND = ("A cell is the median of its runs, ± half their range. The ratio is cogo's figure over "
          "the lowest of the columns named beside it. `met?` means that one of those is missing.")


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


def judgement(line: Line, results: Results) -> list[str]:
    score = results.score(line)
    ratio = ""
    if line.against and score is not None:
        ratio = f"{score:.2f} of {line.against[0] if len(line.against) == 1 else 'best'}"
    target = ""
    if line.at_most is not None:
        target = f"≤ {line.at_most:,g}"
    if line.at_least is not None:
        target = f"≥ {line.at_least:,g}"
    return [ratio, target, results.verdict(line)]


def grid(section: Section, results: Results) -> list[list[str]]:
    """The heading and the lines, without the columns that would be empty."""
    names = list(dict.fromkeys(name for line in section.lines for name in line.cells))
    rows = [["Workload", "Workers", "Unit", *names, "Ratio", "Target", "Result"]]
    for line in section.lines:
        cells = [cell(results.values(line.cells[name])) if name in line.cells else ""
                 for name in names]
        rows.append([line.label, str(line.workers or ""), line.unit, *cells,
                     *judgement(line, results)])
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
    return "\n".join([f"### {section.title}", "", *lines, ""])
