"""unhooked_test.py ANSWER WARNINGS COMMAND...: checks what a program is told about the hooks."""
import subprocess
import sys

answer, warnings, *command = sys.argv[1:]
run = subprocess.run(command, capture_output=True, text=True, timeout=60)
print(run.stderr, file=sys.stderr)
assert run.returncode == 0, run.returncode
assert run.stdout == answer + "\n", run.stdout
assert len(run.stderr.splitlines()) == int(warnings)
assert run.stderr.count("cogo: the hooks are not in effect") == int(warnings)
