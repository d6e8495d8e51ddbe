"""Puts tables into the manual's page, where a pair of comments marks the place of each."""
import re

import table
from model import Results, Section


def place(title: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=<!-- table: {re.escape(title)} -->\n).*?(?=<!-- end of table -->)",
                      re.DOTALL)


def with_tables(page: str, sections: list[Section], results: Results, caption: str) -> str:
    for section in sections:
        rounds = sorted({len(results.samples[run]) for line in section.lines for run in line.runs()
                         if run in results.samples and not run.once}) or [1]
        count = f"{rounds[0]}" + f" to {rounds[-1]}" * (len(rounds) > 1)
        text = f"\n{table.as_markdown(section, results)}\n{caption}; runs of each: {count}.\n\n"
        page = place(section.title).sub(text.replace("\\", "\\\\"), page, count=1)
    return page
