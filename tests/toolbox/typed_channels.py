"""Usage: INCLUDE_FOLDER COMPILER... Checks that misuse of a typed channel does not compile."""
import subprocess
import sys

PRELUDE = """
#include <cogo.h>
struct point { int x, y; };
CO_CHAN_TYPE(points, struct point);
CO_CHAN_TYPE(numbers, long);
void use(points *chan, struct point point, long number) { (void)chan, (void)point, (void)number;
"""


def compiles(statement: str) -> bool:
    command = [*sys.argv[2:], "-I", sys.argv[1], "-std=c11", "-Wall", "-Wextra", "-Wpedantic",
               "-Werror", "-fsyntax-only", "-xc", "-"]
    source = f"{PRELUDE}{statement}; }}\n"
    return subprocess.run(command, input=source, text=True, capture_output=True).returncode == 0


assert compiles("points_send(chan, point, CO_FOREVER); points_recv(chan, &point, CO_FOREVER)")
for misuse in ["points_send(chan, number, CO_FOREVER)", "points_recv(chan, &number, CO_FOREVER)",
               "numbers_send(chan, number, CO_FOREVER)", "points_case_send(chan, &number)"]:
    assert not compiles(misuse), misuse
