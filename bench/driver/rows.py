"""Every row of ./dev bench, with its target."""
from collections.abc import Iterator
from dataclasses import replace

from cxx_rows import cxx
from model import Figure, Line, Run, Section

PEERS = ("go", "tokio", "boost")

# The most that cogo may take, as a share of the best peer, with 1 and with 2 workers.
CORE = [
    ("yield2", "yield", "ns", 0.2, 0.1),
    ("yield1000", "yield", "ns", 0.4, 0.35),
    ("spawn", "spawn", "ns", 0.25, 0.15),
    ("skynet", "skynet", "ms", 0.25, 0.1),
    ("pingpong", "pingpong", "ns", 0.3, 0.2),
    ("mpmc", "mpmc", "ns", 0.45, 0.25),
    ("mutex", "mutex", "ns", 0.9, 0.15),
    ("timers", "timers", "CPU ns", 0.7, 0.7),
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
            # The chart leaves out yield2, which with two workers never switches.
            title = "" if name == "yield2" else f"{name}, {workers} worker{'s' * (workers > 1)}"
            yield Line(name, name, workers, unit, cells, tuple(cells)[1:], target, headline=title)
    for workers in 1, 2:
        yield Line("timers", "timers, median lateness", workers, "us",
                   beside(PEERS, "timers", workers, "timers_p50"), ("go",), 0.5)


def memory() -> Iterator[Line]:
    yield Line("parked", "parked task, private stack", 2, "B",
               beside(PEERS, "parked", 2, "parked", once=True), at_most=5000)
    for workers in 1, 2:
        yield Line("parked", "parked task, shared stack", workers, "B",
                   beside((), "parked_shared", workers, "parked", once=True), at_most=350)
    for workers in 1, 2:
        yield Line("skynet", "skynet, peak", workers, "MiB",
                   beside(PEERS, "skynet", workers, "skynet_peak"), at_most=16)


def operations() -> Iterator[Line]:
    for workers in 1, 2:
        yield Line("select", "select of 4 channels", workers, "ns",
                   beside(("go",), "select", workers, "select"), ("go",), 1)
    yield Line("generator", "generator switch; fcontext", 1, "ns",
               beside(("boost",), "generator", 1, "generator"), ("boost",), 1.2)
    for workers in 1, 2:
        yield Line("wake", "wake-up from a thread, median", workers, "us",
                   beside(("go",), "wake", workers, "wake_p50"), ("go",), 1)
    for depth in 64, 1024, 4096, 16384:
        yield Line("shared", f"shared-stack switch, {depth} B deep", 1, "ns",
                   {"cogo": Figure(run("cogo", "shared_switch", 1, depth), "shared_switch")})
    for call in "read", "write", "recv", "pthread_mutex_lock":
        yield Line("hooks", f"hook on a thread, {call}", None, "ns",
                   beside((), "hooks", 1, call), at_most=5)


def worst_cases() -> Iterator[Line]:
    for name, label in ("mutex", "a mutex"), ("chan", "a channel"):
        for uses in 1, 30, 1000, 30000:
            yield Line("handover", f"{label} that moves after {uses:,} use{'s' * (uses > 1)}", 2,
                       "ns", {runtime: Figure(run(runtime, f"handover_{name}", 2, uses), "handover")
                              for runtime in ("cogo", "go")}, ("go",), 1)
    yield Line("cancel", "cancelling a task on another worker", 2, "ns",
               beside(("go",), "cancel", 2, "cancel"), ("go",), 1)
    yield Line("timeouts", "a timeout that expires", 2, "CPU ns",
               beside(("go",), "timeouts", 2, "timeouts"), ("go",), 1)


def identities() -> Iterator[Line]:
    yield Line("identities", "task that has used malloc, parked in a hook", 2, "B",
               beside((), "parked_hooked", 2, "parked", once=True), at_most=11000)
    yield Line("identities", "starting a task with a new identity", 2, "CPU ns",
               {"cogo": Figure(run("cogo", "identities", 2), "start"),
                "threads": Figure(run("cogo", "threads", 2), "start")}, ("threads",), 1)
    yield Line("identities", "a burst's identities, given back in 10 s", 2, "%",
               beside((), "identity_burst", 2, "returned", once=True), at_least=90)


def real_work() -> Iterator[Line]:
    rivals = ("go", "tokio")
    for microseconds in 1, 10, 100:
        yield Line("pipeline", f"pipeline, {microseconds} us a stage", 2, "us",
                   {name: Figure(run(name, "pipeline", 2, microseconds), "pipeline")
                    for name in ("cogo", *rivals)}, rivals, 1,
                   headline="pipeline of 1 us, 2 workers" * (microseconds == 1))
    yield Line("sort", "parallel sort", 2, "ms", beside(rivals, "sort", 2, "sort"), rivals, 1,
               headline="parallel sort, 2 workers")
    for workers in 1, 2:
        yield Line("forkjoin", "fork-join", workers, "ms",
                   beside(("go",), "forkjoin", workers, "forkjoin"), ("go",))
    yield Line("forkjoin", "fork-join speed-up", 2, "x",
               {name: Figure(run(name, "forkjoin", 1), "forkjoin", run(name, "forkjoin", 2))
                for name in ("cogo", "go")}, at_least=1.9)


def served(peers: tuple[str, ...], workload: str, workers: int, metric: str,
           load: str, turns: int = 0) -> dict[str, Figure]:
    """A peer has one server for both of cogo's interfaces, and those in C have no other."""
    def theirs(peer: str) -> str:
        return "http" if workload == "http_hooks" or peer in ("epoll", "threads") else workload

    return {name: Figure(Run(f"bench-{name}",
                             (workload if name == "cogo" else theirs(name), str(workers)),
                             tuple(load.split()), turns=turns), metric)
            for name in ("cogo", *peers)}


def steady(connections: int) -> tuple[str, int]:
    """The load's arguments, and its turns. They are short, but hold a few requests a connection."""
    milliseconds, turns = (15, 16) if connections < 1000 else (100, 3)
    return f"steady {connections} {milliseconds}", turns


INTERFACES = (("co_read", "http"), ("hooks", "http_hooks"))


def http(row: str, connections: int) -> Iterator[Line]:
    peers, load = ("epoll", "tokio", "go", "threads"), steady(connections)
    label = f"HTTP, {connections:,} connections"
    line = Line(row, f"{label}, co_read", 1, "CPU us", served(peers, "http", 1, "cpu", *load))
    yield replace(line, against=("epoll",), at_most=1.05, headline=label,
                  weight=6 if connections < 1000 else 12)
    yield replace(line, against=("tokio",), at_most=1)
    yield Line(row, f"{label}, deadlines", 1, "CPU us",
               served(peers[:3], "http_deadlines", 1, "cpu", *load), ("epoll",), 1.08)
    yield Line(row, f"{label}, hooks", 1, "CPU us", served(peers, "http_hooks", 1, "cpu", *load),
               ("epoll",), 1.15, headline=f"HTTP by read, {connections:,} conn.")
    for api, workload in INTERFACES:
        yield Line(row, f"{label}, {api}: p99", 1, "us",
                   served(peers, workload, 1, "latency_p99", *load), ("go",), 1)


def with_upstreams(peers: tuple[str, ...]) -> Iterator[tuple[Line, int]]:
    """A proxy has two descriptors a connection, and a limit of 20,000 a process is common."""
    for row, name in ("proxy", "proxy"), ("fanout", "fan-out"):
        for connections in 256, 9900:
            load, turns = steady(connections)
            yield Line(row, f"{name}, {connections:,} connections", 1, "CPU us",
                       served(peers, row, 1, "cpu", f"-u bench-epoll {load}",
                              1 if (row, connections) == ("fanout", 9900) else turns)), connections


def servers() -> Iterator[Line]:
    yield from http("http", 256)
    yield from http("http10k", 10000)
    load, turns = steady(256)
    for api, workload in INTERFACES:
        yield Line("sleeping", f"HTTP, 256 connections, a load that sleeps, {api}", 1, "CPU us",
                   served(("epoll", "tokio", "go"), workload, 1, "cpu",
                          load.replace("steady", "sleeping"), turns), ("epoll",), weight=3)
    for line, connections in with_upstreams(("tokio", "go")):
        yield replace(line, against=("tokio",), at_most=1,
                      headline=line.label * (connections == 256))
        yield replace(line, against=("go",), at_most=0.7, weight=3 if connections < 1000 else 5)
    for api, workload in INTERFACES:
        yield Line("churn", f"a connection a request, {api}", 1, "CPU us",
                   served(("epoll", "tokio", "go", "threads"), workload, 1, "cpu", "churn 64 20",
                          turns=6), ("go",), 1)
    for rate in 1000, 10000:
        for api, workload in INTERFACES:
            yield Line("light", f"{rate:,} requests a second, {api}", 2, "CPU us",
                       served(("tokio", "go"), workload, 2, "cpu", f"-n {rate} light 64 400"),
                       ("go",), 1)


def system_calls() -> Iterator[Line]:
    for connections in 256, 10000:
        for api, workload in INTERFACES:
            yield Line("syscalls", f"HTTP, {connections:,} connections, {api}", 1, "",
                       served(("epoll", "tokio", "go"), workload, 1, "syscalls",
                              f"counted {connections} 300"), ("epoll",), 1.05)


def stall() -> Iterator[Line]:
    peers = ("threads", "tokio", "go")
    for cost, duration in (1, 300), (10, 500), (50, 1000):
        load = f"-n {cost * 1000} stall 32 {duration}"
        for api, workload in INTERFACES:
            label = f"beside a request of {cost} ms, {api}"
            yield Line("stall", f"{label}: median", 2, "us",
                       served(peers, workload, 2, "latency_p50", load), ("threads",), 3,
                       headline="wait beside a 1 ms request" * ((cost, api) == (1, "co_read")))
            yield Line("stall", f"{label}: held up", 2, "%",
                       served(peers, workload, 2, "held_up", load), ("threads",), 10,
                       by_difference=True)


def open_loop() -> Iterator[Line]:
    rivals = ("tokio", "go")
    capacity = {name: replace(figure, run=replace(figure.run, once=True)) for name, figure
                in served(rivals, "http", 2, "rate", "capacity 256 1000").items()}
    yield Line("open", "mixed requests: capacity", 2, "a second", capacity)
    limits = tuple(figure.run for figure in capacity.values())
    for api, workload in INTERFACES:
        for rank, target in ("p50", None), ("p99", 1):
            cells = served(rivals, workload, 2, f"latency_{rank}", "open 1000 1000")
            yield Line("open", f"mixed requests at half of that, {api}: {rank}", 2, "us",
                       {name: replace(figure, run=replace(figure.run, at_half_of=limits))
                        for name, figure in cells.items()}, rivals, target, weight=5,
                       headline="mixed requests, p99" * ((api, rank) == ("co_read", "p99")))


def waits() -> Iterator[Line]:
    yield from stall()
    yield from open_loop()
    for label, workload in ("with", "http_busy"), ("without", "http_hogs"):
        for rank in "p50", "p99":
            yield Line("busy", f"beside 4 busy tasks {label} checkpoints: {rank}", 1, "us",
                       served(("go",), workload, 1, f"latency_{rank}", "paced 256 400"), ("go",), 1)
    for workers in 1, 2:
        yield Line("priority", "a sleep of 1 ms beside 200 background tasks: p99", workers, "us",
                   beside((), "priority", workers, "sleep_p99"), at_most=3000)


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


def floor_and_cogo(line: Line, rival: str) -> Iterator[Line]:
    """The floor beside the peer that the row's target names, and cogo beside the floor."""
    for subject, other in ("floor", rival), ("cogo", "floor"):
        yield replace(line, label=f"{line.label}: {subject}", against=(other,),
                      cells={name: line.cells[name] for name in (subject, other)})


def floors() -> Iterator[Line]:
    for row, connections in ("http", 256), ("http10k", 10000):
        cells = served(("floor", "epoll"), "http", 1, "cpu", *steady(connections))
        yield from floor_and_cogo(
            Line(row, f"HTTP, {connections:,} connections", 1, "CPU us", cells), "epoll")
    for line, _ in with_upstreams(("floor", "tokio")):
        yield from floor_and_cogo(line, "tokio")
    for microseconds in 1, 10, 100:
        yield Line("pipeline", f"pipeline, {microseconds} us a stage", 2, "us",
                   {name: Figure(run(name, "pipeline", 2, microseconds), "pipeline")
                    for name in ("cogo", "floor")}, ("floor",))


def cache_lines() -> Iterator[Line]:
    for name in "spawn", "wake", "timer", "request":
        yield Line("sharing", name, None, "writes",
                   {f"{workers} workers": Figure(run("sharing", name, workers, once=True),
                                                 "contended") for workers in (64, 16, 4, 2)},
                   ("2 workers",), 0.1, by_difference=True)


SECTIONS = [
    Section("Servers", list(servers())),
    Section("System calls", list(system_calls())),
    Section("Waiting behind other requests", list(waits())),
    Section("The scheduler", list(core())),
    Section("Real work", list(real_work())),
    Section("Floors", list(floors())),
    Section("Worst cases", list(worst_cases())),
    Section("Thread identities", list(identities())),
    Section("C++", list(cxx())),
    Section("Other operations", list(operations())),
    Section("Memory", list(memory())),
    Section("Work per task as workers are added", list(work_per_task())),
    Section("Contended cache lines", list(cache_lines())),
]
