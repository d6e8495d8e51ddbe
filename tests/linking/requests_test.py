"""requests_test.py STRACE PROGRAM: each end of a request makes one receive and one send."""
import re
import subprocess
import sys

REQUESTS = 300
SET_UP = 60
CALLS = "%network,fcntl,ioctl,epoll_ctl,statx,preadv2,pwritev2"

strace, program = sys.argv[1:]
command = [strace, "-f", "-qq", "-e", f"trace={CALLS}", program, str(REQUESTS)]
run = subprocess.run(command, capture_output=True, text=True)
if "PTRACE_" in run.stderr:
    sys.exit(77)
assert run.returncode == 0, run.stderr
calls = re.findall(r"^(?:\[pid +\d+\] )?\w+\(", run.stderr, re.MULTILINE)
assert 4 * REQUESTS <= len(calls) <= 4 * REQUESTS + SET_UP, len(calls)
