"""Runs the tree walk, whose path is the argument, to the end and half-way."""
import subprocess
import sys

for words, status, lines in [
    ("m c x a / a c m x", 0, ["a", "c", "m", "x", "the trees agree"]),
    ("m c x a / x m d a", 1, ["a", "the trees differ"]),
    ("b a / a", 1, ["a", "the trees differ"]),
    ("", 0, ["the trees agree"]),
]:
    run = subprocess.run([sys.argv[1], *words.split()], capture_output=True, text=True)
    assert (run.returncode, run.stdout.splitlines(), run.stderr) == (status, lines, ""), run
