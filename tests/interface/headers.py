"""Compiles each native header alone. Usage: headers.py INCLUDE_DIRECTORY CXX CC..."""
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Wcast-qual", "-Wundef",
            "-Werror"]


def main(include: Path, cxx: str, cc: list[str]) -> int:
    headers = [include / "cogo.h", *sorted(include.glob("cogo/*.h"))]
    assert len(headers) > 1, f"no headers in {include}"
    compilers = [[*cc, "-xc", "-std=c11", "-Wstrict-prototypes"]]
    compilers += [[cxx, "-xc++", f"-std=c++{year}"] for year in (11, 14, 17, 20)]
    with tempfile.TemporaryDirectory() as directory:
        sources = [Path(directory, header.stem) for header in headers]
        for source, header in zip(sources, headers):
            # Twice, for the guard.
            source.write_text(f"#include <{header.relative_to(include)}>\n" * 2)

        def compiles(compiler: list[str]) -> bool:
            command = [*compiler, *WARNINGS, f"-I{include}", "-fsyntax-only", *map(str, sources)]
            failed = subprocess.run(command).returncode
            print(*compiler, "fails" if failed else f"takes all {len(sources)}")
            return not failed

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return 0 if all(list(pool.map(compiles, compilers))) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
