"""The results as an SVG: a small bar chart for each line, on its own scale from zero."""
from html import escape
from itertools import accumulate

from model import Line, Results
from table import number

COLUMNS, WIDTH, BAR, MARGIN = 4, 236, 17, 16
NAMES = {"go": "Go", "boost": "Boost", "a tenth as many": "a tenth"}
STYLE = ("text{font:12px sans-serif;fill:#24292f} .title{font-weight:bold} "
         ".own{fill:#0969da} .peer{fill:#afb8c1} line{stroke:#24292f}")


def text(x: float, y: float, words: str, kind: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{kind}">{escape(words)}</text>'


def panel(line: Line, results: Results) -> list[str]:
    left, room = 54, WIDTH - 112
    workers = f", {line.workers} worker{'s' * (line.workers != 1)}" if line.workers else ""
    title = line.headline or f"{line.label}{workers}"
    title += f" ({line.unit})" if line.unit else ""
    squeeze = f' textLength="{WIDTH - 12}" lengthAdjust="spacingAndGlyphs"' * (len(title) > 31)
    parts = [f'<text y="12" class="title"{squeeze}>{escape(title)}</text>']
    medians = results.medians(line)
    top = max(max(results.values(line.cells[name])) for name in medians)
    scale = room / top if top > 0 else 0
    for index, (name, value) in enumerate(medians.items()):
        y = 20 + index * BAR
        values = results.values(line.cells[name])
        low, high = (left + max(end * scale, 1) for end in (min(values), max(values)))
        parts += [text(0, y + 11, NAMES.get(name, name)),
                  f'<rect x="{left}" y="{y}" width="{max(value * scale, 1):.1f}" '
                  f'height="{BAR - 3}" class="{"own" if name == "cogo" else "peer"}"/>',
                  f'<line x1="{low:.1f}" x2="{high:.1f}" y1="{y + 7}" y2="{y + 7}"/>',
                  text(high + 4, y + 11, number(value))]
    return parts


def draw(lines: list[Line], results: Results, caption: str) -> str:
    measured = [line for line in lines if results.medians(line)]
    shown = [line for line in measured if line.headline] or measured
    shelves = [shown[first:first + COLUMNS] for first in range(0, len(shown), COLUMNS)]
    tops = list(accumulate((34 + BAR * max(len(line.cells) for line in shelf) for shelf in shelves),
                           initial=MARGIN + 46))
    width = 2 * MARGIN + COLUMNS * WIDTH
    height = tops[-1] + MARGIN
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
             f'viewBox="0 0 {width} {height}" role="img">',
             "<title>cogo's benchmark results</title>", f"<style>{STYLE}</style>",
             '<rect width="100%" height="100%" fill="#fff"/>',
             text(MARGIN, MARGIN + 12, "Bars are medians and lines are ranges."
                  + " Shorter is better." * all(line.at_least is None for line in shown), "title"),
             text(MARGIN, MARGIN + 29, caption)]
    for index, line in enumerate(shown):
        x, y = MARGIN + index % COLUMNS * WIDTH, tops[index // COLUMNS]
        parts += [f'<g transform="translate({x} {y})">', *panel(line, results), "</g>"]
    return "\n".join([*parts, "</svg>", ""])
