"""Every row of ./dev scale, with its target."""
from collections.abc import Iterator
from dataclasses import replace
from math import log

from model import Figure, Line, Run, Section
from rows import run


def crowds() -> Iterator[Line]:
    for row, workload, tasks, most_bytes in (("private", "crowd", 10**6, 5000),
                                             ("shared", "crowd_shared", 10**7, 350)):
        def at_both_sizes(metric: str) -> dict[str, Figure]:
            return {name: Figure(replace(run("cogo", workload, 2, size), patience=900), metric)
                    for name, size in (("cogo", tasks), ("a tenth as many", tasks // 10))}

        label = f"{tasks:,} {row}"
        yield Line(row, f"{label}: each parked", 2, "B", at_both_sizes("parked"),
                   at_most=most_bytes)
        for metric in "spawn", "wake", "timer":
            yield Line(row, f"{label}: {metric}", 2, "CPU ns", at_both_sizes(metric),
                       ("a tenth as many",), round(log(tasks) / log(tasks // 10), 2),
                       headline=f"{label}: {metric}")
        # Caches do not affect a count. Valgrind has no address space for more private stacks.
        few = 50000
        yield Line(row, f"{few:,} {row}: instructions a task", 2, "",
                   {name: Figure(run("cogo", workload, 2, size, tasks=size, once=True),
                                 "instructions")
                    for name, size in (("cogo", few), ("a tenth as many", few // 10))},
                   ("a tenth as many",), round(log(few) / log(few // 10), 2))
    yield Line("burst", "100,000 in a burst: memory back in 10 s", 2, "%",
               {name: Figure(run("cogo", "burst", 2, tasks, once=True), "returned")
                for name, tasks in (("cogo", 100000), ("a tenth as many", 10000))}, at_least=90)


NATIVE_WAITS = ("co_mutex co_rdlock co_wrlock co_semaphore deadline co_cond co_waitgroup co_once "
                "co_join co_recv co_send co_select co_timer co_pool co_rate co_scope_go co_read "
                "co_write co_wait_ready co_accept co_signals_wait co_child_wait "
                "co_blocking_call").split()
HOOKED_WAITS = ("mutex shared_mutex rdlock wrlock spinlock cond shared_cond sem timed_sem "
                "shared_sem barrier shared_barrier once futex latch flockfile fgets read write "
                "recv poll select epoll_wait accept connect sigwait sigsuspend pause waitid "
                "pthread_join flock fcntl").split()
# The most waiters on one object and on one each, where that is not 100,000. Few systems allow a
# process so many descriptors, threads or children without a limit being raised. select takes no
# descriptor above 1,023, and a backlog holds 4,096. A shape with 0 is left out.
MOST_WAITERS = {
    **dict.fromkeys("co_read co_wait_ready co_accept read poll accept".split(), (100000, 15000)),
    **dict.fromkeys("co_write write recv epoll_wait fgets".split(), (100000, 9000)),
    **dict.fromkeys("select shared_sem flock fcntl".split(), (100000, 1000)),
    **dict.fromkeys("co_blocking_call co_signals_wait sigwait sigsuspend pause".split(),
                    (100000, 0)),
    **dict.fromkeys("shared_cond shared_barrier".split(), (1000, 1000)),
    **dict.fromkeys("co_child_wait pthread_join".split(), (0, 1000)),
    "connect": (4000, 0), "waitid": (15000, 1000),
}


def waits(kinds: list[str]) -> Iterator[Line]:
    for kind in kinds:
        for shape, objects, many in zip(("one", "each"), ("one object", "one each"),
                                        MOST_WAITERS.get(kind, (100000, 100000))):
            for metric in ("wait", "release") if many else ():
                yield Line(kind, f"{kind}, {many:,} on {objects}: {metric}", 1, "CPU ns",
                           {name: Figure(Run("bench-waits", (kind, shape, str(count))), metric)
                            for name, count in (("cogo", many), ("a tenth as many", many // 10))},
                           ("a tenth as many",), 2)


def soak() -> Iterator[Line]:
    for metric, label, unit, most in (("connections", "live connections", "", None),
                                      ("echoed", "echoed and checked", "MiB", None),
                                      ("replaced", "half-closed and replaced", "", None),
                                      ("resets", "reset and replaced", "", None),
                                      ("slow_reads", "slow reads", "", None),
                                      ("memory", "server's memory a connection", "B", None),
                                      ("growth", "growth of that memory", "%", 5)):
        yield Line("soak", label, None, unit,
                   {"cogo": Figure(Run("soak", ("0", "30"), once=True), metric)}, at_most=most)


SECTIONS = [
    Section("Many tasks", list(crowds())),
    Section("Native waits", list(waits(NATIVE_WAITS))),
    Section("Hooked waits", list(waits(HOOKED_WAITS))),
    Section("Soak", list(soak())),
]
