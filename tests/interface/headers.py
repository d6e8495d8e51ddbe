"""Compiles each header alone. Usage: headers.py INCLUDE_DIRECTORY CXX CC..."""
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
    libco = sorted(include.glob("cogo/libco/*.h"))
    routine = include / "cogo/libco/co_routine.h"
    jobs = [([*cc, "-xc", "-std=c11", "-Wstrict-prototypes"], [*headers, routine])]
    jobs += [([cxx, "-xc++", f"-std=c++{year}"], headers + libco) for year in (11, 14, 17, 20)]
    with tempfile.TemporaryDirectory() as directory:
        for header in headers + libco:
            # Twice, for the guard.
            text = f"#include <{header.relative_to(include)}>\n" * 2
            Path(directory, header.stem).write_text(text)

        def compiles(job: tuple[list[str], list[Path]]) -> bool:
            compiler, sources = job[0], [Path(directory, header.stem) for header in job[1]]
            command = [*compiler, *WARNINGS, f"-I{include}", "-fsyntax-only", *map(str, sources)]
            failed = subprocess.run(command).returncode
            print(*compiler, "fails" if failed else f"takes all {len(sources)}")
            return not failed

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            return 0 if all(list(pool.map(compiles, jobs))) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
