"""The rows that compare <cogo.hpp> with the C API."""
from collections.abc import Iterator

from model import Figure, Line, Run

# The label, the C++ workload, the C one, and the most that the first may take beside the second.
PAIRS = [
    ("spawn", "spawn", "spawn", 1.15),
    ("spawn, with a closure of three words", "spawn_closure", "spawn", None),
    ("pingpong", "pingpong", "pingpong", 1.15),
    ("pingpong, with a coroutine", "pingpong_coroutine", "pingpong", None),
]


def cxx() -> Iterator[Line]:
    for label, workload, metric, target in PAIRS:
        for workers in 1, 2:
            cells = {"C++": Figure(Run("bench-cxx", (workload, str(workers))), metric),
                     "C": Figure(Run("bench-cogo", (metric, str(workers))), metric)}
            yield Line("cxx", label, workers, "ns", cells, ("C",), target)
    yield Line("cxx", "parked coroutine", 2, "B",
               {"C++": Figure(Run("bench-cxx", ("parked", "2"), once=True), "parked")}, at_most=400)
