"""Builds and runs every whole program in the manual, with 1, 2 and 8 workers.

Usage: programs.py BUILD_DIRECTORY C_COMPILER CXX_COMPILER [PAGE]

The C++ page is slow to compile, so it is left out unless it is named, as ./dev cxx does.

A whole program is a c or cpp block that defines main. It must build without warnings and exit with
0. If a line that ends in "prints:" and a text block come next, that is its output.

After "<!-- test: echo server -->" it is given an address to listen on, must echo lines to several
clients, and is then sent SIGTERM. It may die of that, unless the page says what it prints.
"""
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from pages import FENCED, ROOT, all_pages

PATIENCE = 60
OUTPUT = re.compile(r"\n\n[^\n]*prints:\n\n```(?:text)?\n(.*?)^```$", re.S | re.M)


@dataclass
class Program:
    place: str
    is_c: bool
    code: str
    is_server: bool
    output: str | None


def programs() -> Iterator[Program]:
    for page in all_pages():
        text = page.read_text()
        for block in FENCED.finditer(text):
            if not re.search(r"^int main\(", block["code"], re.M):
                continue
            before = text[:block.start()]
            place = f"{page.relative_to(ROOT)}:{len(before.splitlines()) + 1}"
            assert block["language"] in ("c", "cpp", "c++"), f"{place}: mark it as c or cpp"
            output = OUTPUT.match(text, block.end())
            yield Program(place, block["language"] == "c", block["code"],
                          before.endswith("<!-- test: echo server -->\n"),
                          output[1] if output else None)


def build(program: Program, binary: Path) -> None:
    """Links it as a user would, by pkg-config, though with the libraries of the build tree."""
    directory, c_compiler, cxx_compiler = sys.argv[1:4]
    package = "cogo-libco" if "co_routine.h" in program.code else "cogo"
    flags = shlex.split(subprocess.check_output(
        ["pkg-config", "--cflags", "--libs", package], text=True,
        env={**os.environ, "PKG_CONFIG_PATH": f"{directory}/meson-uninstalled:"
             + os.environ.get("PKG_CONFIG_PATH", "")}))
    if "co_await" in program.code:
        flags += ["-std=c++20"]
    if "<boost/fiber/" in program.code:
        flags = ["-pthread", "-lboost_fiber", "-lboost_context"]
    source = binary.with_suffix(".c" if program.is_c else ".cpp")
    source.write_text(program.code)
    subprocess.run([*shlex.split(c_compiler if program.is_c else cxx_compiler), "-O2", "-Wall",
                    "-Wextra", "-Werror", source, "-o", binary, *flags,
                    *(f"-Wl,-rpath,{flag[2:]}" for flag in flags if flag.startswith("-L"))],
                   check=True)


def connect(server: subprocess.Popen[str], address: tuple[str, int]) -> socket.socket:
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return socket.create_connection(address, PATIENCE)
        except ConnectionRefusedError:
            assert server.poll() is None and time.monotonic() < deadline, "it does not listen"
            time.sleep(0.01)


def run(program: Program, binary: Path, workers: int) -> None:
    with ExitStack() as stack:
        # Bound but not listening, this keeps the port from everyone but the server.
        holder = stack.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        host, port = holder.getsockname()
        arguments = [f"{host}:{port}"] if program.is_server else []
        process = stack.enter_context(subprocess.Popen(
            [str(binary), *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True,
            cwd=binary.parent, env={**os.environ, "COGO_WORKERS": str(workers)}))
        stack.callback(process.kill)
        if program.is_server:
            clients = [stack.enter_context(connect(process, (host, port))) for _ in range(10)]
            for number, client in enumerate(reversed(clients)):
                line = b"line %d\n" % number
                client.sendall(line)
                with client.makefile("rb") as replies:
                    assert replies.readline() == line, "it does not echo"
            process.terminate()
        output = process.communicate(timeout=PATIENCE)[0]
    status = -signal.SIGTERM if program.is_server and program.output is None else 0
    assert process.returncode == status, f"its status is {process.returncode}"
    assert program.output in (None, output), f"it prints {output!r}"


def main() -> None:
    if len(sys.argv) > 4:
        found = [each for each in programs() if each.place.startswith(sys.argv[4])]
        assert found
    else:
        found = [each for each in programs() if not each.place.startswith("docs/cxx.md")]
        assert any(program.place.startswith("README.md") for program in found)
    with tempfile.TemporaryDirectory() as scratch:
        binary = Path(scratch, "program")
        for program in found:
            print(program.place, flush=True)
            build(program, binary)
            for workers in 1, 2, 8:
                run(program, binary, workers)


if __name__ == "__main__":
    main()
