"""Measures tinyproxy and MariaDB on kernel threads and under cogo-run, and prints a table.

The load has the last core, and the server the others. A cell is the median of the rounds.
"""
import argparse
import importlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests/run"))
servers = importlib.import_module("servers")

RATE = 5000
COLUMNS = {"busy_cpu": "Busy: CPU, µs", "busy_p99": "Busy: p99, ms", "paced_cpu": "Paced: CPU, µs",
           "paced_p99": "Paced: p99, ms", "memory": "Memory, MiB", "threads": "Threads"}
TABLE = b"""create database test; use test; create table answers (id int primary key, answer text);
            insert into answers values (7, 'forty-two');"""
CORES = sorted(os.sched_getaffinity(0))


def measure(options: argparse.Namespace, name: str, connections: int,
            prefix: list[str]) -> dict[str, float]:
    port, upstream = servers.free_port(), servers.free_port()
    with tempfile.TemporaryDirectory() as folder:
        site = servers.Site(Path(folder), prefix)
        is_proxy = name == "tinyproxy"
        command = (servers.tinyproxy(site, port, upstream) if is_proxy
                   else servers.mariadb(site, port))
        os.sched_setaffinity(0, CORES[:-1] or CORES)
        with site.serve(port, *command) as server:
            os.sched_setaffinity(0, CORES[-1:])
            if not is_proxy:
                site.run("mariadb", "--no-defaults", "-h", servers.HOST, "-P", str(port),
                         given=TABLE, tried=False)
            output = subprocess.check_output(
                [options.load, "proxy" if is_proxy else "sql",
                 *map(str, (server.process.pid, port, upstream, connections, options.milliseconds,
                            RATE))], text=True)
    return {line.split()[0]: float(line.split()[1]) for line in output.splitlines()}


def cell(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cogo_run")
    parser.add_argument("load")
    parser.add_argument("-r", "--rounds", type=int, default=3)
    parser.add_argument("-m", "--milliseconds", type=int, default=1500, help="of each load")
    parser.add_argument("-c", "--connections", type=int, nargs="+", default=[1000, 8000])
    parser.add_argument("-s", "--servers", nargs="+", choices=["tinyproxy", "MariaDB"],
                        default=["tinyproxy", "MariaDB"])
    options = parser.parse_args()
    os.environ["PATH"] += ":/usr/sbin"
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    prefixes = {"native": [], "cogo-run": [os.path.abspath(options.cogo_run)]}
    print("| Server | Connections | Run | " + " | ".join(COLUMNS.values()) + " |")
    print("|---|---:|---|" + "---:|" * len(COLUMNS))
    for name in options.servers:
        for connections in options.connections:
            rounds = defaultdict(list)
            for _ in range(options.rounds):
                for way, prefix in prefixes.items():
                    rounds[way].append(measure(options, name, connections, prefix))
            for way, found in rounds.items():
                cells = (cell(statistics.median(each[key] for each in found)) for key in COLUMNS)
                print(f"| {name} | {connections:,} | {way} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
