"""Runs the pipeline, whose path is the argument, on good files and on one that is missing."""
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def run(paths: list[str], workers: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run([sys.argv[1], *paths], capture_output=True, text=True, timeout=60,
                          env={**os.environ, "COGO_WORKERS": workers})


with tempfile.TemporaryDirectory() as folder:
    counts = {f"{folder}/{number}": number * 300 for number in range(20)}
    for path, lines in counts.items():
        Path(path).write_text("line\n" * lines)
    # A FIFO that is held open and never written to: only cancellation ends a read from it.
    endless = f"{folder}/endless"
    os.mkfifo(endless)
    holder = os.open(endless, os.O_RDWR)
    for count in "1", "2", "8":
        good = run(list(counts), count)
        assert good.returncode == 0 and not good.stderr, good
        assert sorted(good.stdout.splitlines()) == sorted(f"{n} {p}" for p, n in counts.items())
        bad = run([endless, *counts, f"{folder}/missing", *counts], count)
        assert (bad.returncode, bad.stderr) == (1, "pipeline: No such file or directory\n"), bad
    os.close(holder)
