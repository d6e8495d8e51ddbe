"""layouts.py PROGRAM LIBRARY: a libc with other layouts gives the right result, or a refusal."""
import os
import signal
import subprocess
import sys


def run(layout: str) -> "subprocess.CompletedProcess[str]":
    changes = {"LD_PRELOAD": os.path.abspath(sys.argv[2]), "OTHER_LAYOUT": layout}
    return subprocess.run([sys.argv[1]], env={**os.environ, **changes}, capture_output=True,
                          text=True, timeout=60)


adapted = run("conditions")
assert adapted.returncode == 0 and not adapted.stderr, adapted
refused = run("rwlocks")
assert refused.returncode == -signal.SIGABRT, refused
assert "does not lay out its read-write locks as the hooks expect" in refused.stderr, refused
