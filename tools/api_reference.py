"""Prints the API reference. Usage: api_reference.py INCLUDE_DIRECTORY

A header's opening comment introduces its section. Each /** comment at the start of a line makes an
entry, with the declaration that follows it.
"""
import re
import sys
import textwrap
from pathlib import Path

COMMENT = r"((?:(?!\*/).)*)\*/"
DECLARATION = r"""
    \#define\ \w+(?:\([^)]*\))?(?:[^\n\\]*$)?   # a macro, with its body if that is one line
  | typedef[^;{]*\{.*?^\}\ \w+;                 # a struct or an enum
  | static\ inline[^{]*?(?=\n\{)
  | [^;{]*;
"""
ENTRY = re.compile(rf"^/\*\*{COMMENT}\n({DECLARATION})", re.S | re.M | re.X)
# Names and literals that are set as code in running text.
CODE = re.compile(r"""
    `[^`]*` | "[^"\s]*" | <[\w/.]+> | \bfn\(arg\) | (?<!\S)\*\w+
  | \bco_\* | (?<![\w/])-?\w*_\w+(?:\.\w+)?(?:\(\w*\)|\*)? | -E[A-Z0-9]+\b
""", re.X)


def as_code(match: re.Match[str]) -> str:
    return match[0] if match[0].startswith("`") else f"`{match[0]}`"


def prose(comment: str) -> str:
    """A comment as Markdown. An indented paragraph is an example."""
    text = re.sub(r"^ \*( |$)", "", comment.removeprefix(" ").rstrip(), flags=re.M)
    parts = re.split(r"((?:^    .*\n*)+)", text, flags=re.M)
    blocks = []
    for index, part in enumerate(parts):
        if index % 2:
            blocks.append(f"```c\n{textwrap.dedent(part).strip()}\n```")
        elif part.strip():
            blocks.append(re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)",
                                 CODE.sub(as_code, part.strip())))
    return "\n\n".join(blocks)


def name_of(declaration: str) -> str:
    if declaration.startswith("typedef"):
        found = re.search(r"\(\*(\w+)\)\(.*\);$|(\w+);$", declaration.splitlines()[-1])
    else:
        found = re.search(r"^#define (\w+)|\b(co_\w+)\(", declaration)
    if not found:
        sys.exit(f"api_reference: cannot tell what this declares: {declaration}")
    return found[1] or found[2]


def shown(declaration: str) -> str:
    """A declaration without what only the compiler needs."""
    text = re.sub(r"\s*__attribute__\(\(.*\)\)", "", declaration)
    if text.startswith("CO_API "):
        text = text.removeprefix("CO_API ").replace("\n" + " " * len("CO_API "), "\n")
    if text.startswith("static inline "):
        text = text.removeprefix("static inline ") + ";"
    return re.sub(r"/\*\*<?", "/*", text)


def main() -> None:
    include = Path(sys.argv[1])
    umbrella = (include / "cogo.h").read_text()
    index = ["| Header | Names |", "|---|---|"]
    sections = []
    for header in re.findall(r"^#include <(cogo/\w+\.h)>", umbrella, re.M):
        text = (include / header).read_text()
        entries = [(name_of(code), shown(code), prose(comment))
                   for comment, code in ENTRY.findall(text)]
        if not entries:
            continue
        links = " ".join(f"[`{name}`](#{name.lower()})" for name, _, _ in entries)
        index.append(f"| [{header}](#{re.sub(r'[/.]', '', header)}) | {links} |")
        sections += [f"## {header}", introduction(text)]
        for name, code, description in entries:
            sections += [f"### {name}", f"```c\n{code}\n```", description]
    print("# API reference", "<!-- Written by ./dev api. Edit the headers, not this file. -->",
          introduction(umbrella).replace("This header", "`<cogo.h>`"),
          "libco's API has [a page of its own](libco.md).", "\n".join(index),
          *sections, sep="\n\n")


def introduction(header: str) -> str:
    return prose(header.removeprefix("/*").partition("*/")[0])


if __name__ == "__main__":
    main()
