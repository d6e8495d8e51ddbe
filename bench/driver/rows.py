"""Every row of ./dev bench and ./dev scale, with its target."""
from collections.abc import Iterator
from dataclasses import replace
from math import log

from model import Figure, Line, Run, Section

PEERS = ("go", "tokio", "boost")

# The most that cogo may take, as a share of the best peer, with 1 and with 2 workers.
CORE = [
    ("yield2", "yield", "ns", 0.25, 0.25),
    ("yield1000", "yield", "ns", 0.45, 0.4),
    ("spawn", "spawn", "ns", 0.5, 0.3),
    ("skynet", "skynet", "ms", 0.3, 0.2),
    ("pingpong", "pingpong", "ns", 0.35, 0.4),
    ("mpmc", "mpmc", "ns", 0.8, 0.5),
    ("mutex", "mutex", "ns", 1.0, 0.6),
    ("timers", "timers", "CPU ns", 0.8, 0.8),
]


def run(runtime: str, workload: str, *numbers: int, load: tuple[str, ...] = (), tasks: int = 0,
        once: bool = False) -> Run:
    return Run(f"bench-{runtime}", (workload, *map(str, numbers)), load, tasks, once)


def beside(peers: tuple[str, ...], workload: str, workers: int, metric: str,
           once: bool = False) -> dict[str, Figure]:
    # With one worker Boost.Fiber starts skynet's tasks breadth first and runs out of stacks.
    return {runtime: Figure(run(runtime, workload, workers, once=once), metric)
            for runtime in ("cogo", *peers)
            if (runtime, workload, workers) != ("boost", "skynet", 1)}


def core() -> Iterator[Line]:
    for name, metric, unit, *targets in CORE:
        for workers, target in enumerate(targets, 1):
            cells = beside(PEERS, name, workers, metric)
            yield Line(name, name, workers, unit, cells, tuple(cells)[1:], target, headline=True)
    for workers in 1, 2:
        yield Line("timers", "timers, median lateness", workers, "us",
                   beside(PEERS, "timers", workers, "timers_p50"), ("go",), 0.5)


def memory() -> Iterator[Line]:
    yield Line("parked", "parked task, private stack", 2, "B",
               beside(PEERS, "parked", 2, "parked", once=True), at_most=5000)
    yield Line("parked", "parked task, shared stack", 2, "B",
               beside((), "parked_shared", 2, "parked", once=True), at_most=350)
    for workers in 1, 2:
        yield Line("skynet", "skynet, peak", workers, "MiB",
                   beside(PEERS, "skynet", workers, "skynet_peak"), at_most=16)


def operations() -> Iterator[Line]:
    for workers in 1, 2:
        yield Line("select", "select of 4 channels", workers, "ns",
                   beside(("go",), "select", workers, "select"), ("go",), 1)
    yield Line("generator", "generator switch; fcontext", 1, "ns",
               beside(("boost",), "generator", 1, "generator"), ("boost",), 1)
    for workers in 1, 2:
        yield Line("wake", "wake-up from a thread, median", workers, "us",
                   beside(("go",), "wake", workers, "wake_p50"), ("go",), 1)
    for workers in 1, 2:
        yield Line("forkjoin", "fork-join", workers, "ms",
                   beside(("go",), "forkjoin", workers, "forkjoin"), ("go",))
    yield Line("forkjoin", "fork-join speed-up", 2, "x",
               {name: Figure(run(name, "forkjoin", 1), "forkjoin", run(name, "forkjoin", 2))
                for name in ("cogo", "go")}, at_least=1.9)
    for depth in 64, 1024, 4096, 16384:
        yield Line("shared", f"shared-stack switch, {depth} B deep", 1, "ns",
                   {"cogo": Figure(run("cogo", "shared_switch", 1, depth), "shared_switch")})
    for call in "read", "write", "recv", "pthread_mutex_lock":
        yield Line("hooks", f"hook on a thread, {call}", None, "ns",
                   beside((), "hooks", 1, call), at_most=5)


def served(workload: str, metric: str, load: tuple[str, ...]) -> dict[str, Figure]:
    return {name: Figure(run(name, workload if name == "cogo" else "http", 1, load=load), metric)
            for name in ("cogo", "epoll", "go", "threads")}


def http() -> Iterator[Line]:
    apis = (("co_read", "http"), ("hooks", "http_hooks"))
    for row, connections in ("http", 256), ("http10k", 10000):
        steady, counted = ((mode, str(connections), "1000") for mode in ("steady", "counted"))
        for api, workload in apis:
            label = f"{connections:,} connections, {api}"
            yield Line(row, f"{label}: CPU", 1, "us", served(workload, "cpu", steady),
                       ("epoll",), 1.05)
            yield Line(row, f"{label}: system calls", 1, "", served(workload, "syscalls", counted),
                       ("epoll",), 1.05)
            yield Line(row, f"{label}: p99", 1, "us", served(workload, "latency_p99", steady),
                       ("go",), 1)
    for api, workload in apis:
        yield Line("churn", f"a connection each, {api}: CPU", 1, "us",
                   served(workload, "cpu", ("churn", "64", "500")), ("go",), 1)
    for label, workload in ("with", "http_busy"), ("without", "http_hogs"):
        for rank in "p50", "p99":
            yield Line("busy", f"4 busy tasks {label} checkpoints: {rank}", 1, "us",
                       {name: Figure(run(name, workload, 1, load=("paced", "256", "1000")),
                                     f"latency_{rank}") for name in ("cogo", "go")}, ("go",), 1)


def work_per_task() -> Iterator[Line]:
    def counted(workload: str, workers: int, size: int, tasks: int) -> Figure:
        return Figure(run("cogo", workload, workers, size, tasks=tasks, once=True), "instructions")

    def calls(workers: int) -> Figure:
        return Figure(run("cogo", "spawn_counted", workers), "syscalls")

    for workload, size, tasks in ("spawn", 200000, 200000), ("skynet", 100000, 111111):
        for workers in 8, 64:
            yield Line("workers", f"{workload}: instructions a task", workers, "",
                       {"cogo": counted(workload, workers, size, tasks),
                        "2 workers": counted(workload, 2, size, tasks)}, ("2 workers",), 1.1)
    for workers in 8, 64:
        yield Line("workers", "spawn: system calls for 1,000 tasks", workers, "",
                   {"cogo": calls(workers), "2 workers": calls(2)}, ("2 workers",))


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
                       ("a tenth as many",), round(log(tasks) / log(tasks // 10), 2), headline=True)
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


SUITES = {
    "bench": [
        Section("Core workloads", list(core())),
        Section("Memory", list(memory())),
        Section("Other operations", list(operations())),
        Section("HTTP, per request", list(http())),
        Section("Work per task as workers are added", list(work_per_task())),
    ],
    "scale": [
        Section("Many tasks", list(crowds())),
        Section("Soak, 30 s", list(soak())),
    ],
}
