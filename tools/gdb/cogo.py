"""gdb commands for cogo's tasks, in a live process or a core file. See `help cogo`.

Nothing is written to the process. To show a parked task, an unwinder tells gdb that the selected
thread's innermost frame was called by that task, and a frame filter hides the thread's part.
"""
import bisect
import itertools
import os
import struct
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Iterator, Optional

import gdb  # type: ignore
import gdb.unwinder  # type: ignore

WORD = 8
LISTED_BY_DEFAULT = 100
SLAB_STACKS, STACK_GUARD = 64, 64 << 10  # as in lib/stack/stack.h
STACKLESS = "yet to start", "ended"


@dataclass
class Layout:
    """What lies at a context, as in lib/arch/registers.h."""

    words: dict[str, int]  # each register's place
    size: int  # in words, which gives the stack pointer; 0 if that is among the registers
    frame_pointer: str
    jump_skew: int = 0  # a generator's resumer lacks this many words at the start


def places(first: int, names: str) -> dict[str, int]:
    return {name: first + index for index, name in enumerate(names.split()) if name != "-"}


X19_TO_X28 = " ".join(f"x{number}" for number in range(19, 29))
LAYOUTS = {
    ("i386:x86-64", "assembly"): Layout(places(1, "r15 r14 r13 r12 rbx rbp pc"), 8, "rbp", 1),
    ("i386:x86-64", "ucontext"): Layout(
        places(41, "r12 r13 r14 r15 - - rbp rbx - - - sp pc"), 0, "rbp"),
    ("aarch64", "assembly"): Layout(places(0, f"x29 pc {X19_TO_X28}"), 22, "x29"),
    ("aarch64", "ucontext"): Layout(places(74, f"{X19_TO_X28} x29 - sp pc"), 0, "x29"),
}


def runtime_variable(name: str, file: str) -> Any:
    for symbol in [gdb.lookup_global_symbol(name), *gdb.lookup_static_symbols(name)]:
        if symbol and symbol.symtab and symbol.symtab.filename.endswith(file):
            return symbol.value()
    return None


def layout() -> Layout:
    by_libc = runtime_variable("cogo_context_switch", "context_ucontext.c") is not None
    key = gdb.selected_inferior().architecture().name(), "ucontext" if by_libc else "assembly"
    if key not in LAYOUTS:
        raise gdb.GdbError(f"cogo: the saved registers of {key[0]} are not known")
    return LAYOUTS[key]


def read(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


def tasks() -> Iterator[Any]:
    """The records in use. Their states are read in bulk, as there may be millions."""
    records = runtime_variable("records", "sched/records.c")
    if records is None:
        raise gdb.GdbError("cogo: the library is not loaded, or has no debug information")
    chunk = records["chunks"]
    while int(chunk):
        array = chunk["records"]
        record = array[0].type.strip_typedefs()
        states = read(int(array.address), array.type.sizeof)[record["state"].bitpos // 8:]
        for index, state in enumerate(states[::record.sizeof]):
            if state:
                yield array[index]
        chunk = chunk["next"]


def enumerator(value: Any, enum: str) -> str:
    return str(gdb.Value(int(value)).cast(gdb.lookup_type(f"enum {enum}")))


def state_of(task: Any) -> str:
    state = enumerator(task["state"], "task_state")
    if "WAITING" in state:
        return "waiting: " + enumerator(task["reason"], "wait_reason")[len("WAIT_"):].lower()
    return {"TASK_NEW": "yet to start", "TASK_READY": "runnable", "TASK_RUNNING": "running",
            "TASK_DONE": "ended"}[state]


def name_of(task: Any) -> bytes:
    return bytes(task["name"].string("latin-1"), "latin-1") if int(task["name"]) else b""


def quoted(name: bytes) -> str:
    """In ASCII, since gdb may have no way to print anything else."""
    return '"' + "".join("\\" + chr(byte) if byte in b'"\\' else
                         chr(byte) if 32 <= byte < 127 else f"\\x{byte:02x}"
                         for byte in name) + '"'


def function_at(address: int) -> str:
    return str(gdb.Value(address).format_string(format="a")).partition("<")[2][:-1] or hex(address)


def describe(task: Any) -> str:
    name = name_of(task)
    text = f"{int(task['id']):>8}  {state_of(task):<20}  {function_at(int(task['fn']))}"
    if name:
        text += " " + quoted(name)
    if state_of(task).startswith("waiting") and int(task["awaited"]):
        text += f", on {int(task['awaited']):#x}"
    site = gdb.find_pc_line(int(task["spawn_site"]) - 1) if int(task["spawn_site"]) else None
    if site and site.symtab:
        text += f", spawned at {site.symtab.filename}:{site.line}"
    return text


@dataclass
class Splice:
    """One stack of a task, on its way through gdb's unwinder."""

    registers: dict[str, int]
    frame_pointer: str
    moved: range  # the addresses that a copied-out shared stack had
    shift: int
    level: Optional[int] = None  # of the thread's frame
    shims: set[int] = field(default_factory=set)


@dataclass
class FrameId:
    sp: Any
    pc: Any


class TaskUnwinder(gdb.unwinder.Unwinder):  # type: ignore
    """Also mends frame pointers that still point into the shared stack, by way of a shim frame."""

    def __init__(self) -> None:
        super().__init__("cogo")
        self.splice: Optional[Splice] = None

    def __call__(self, frame: Any) -> Any:
        splice = self.splice
        if splice is None:
            return None
        if splice.level in (None, frame.level()):
            splice.level = frame.level()
            registers = dict(splice.registers)
        elif int(frame.read_register(splice.frame_pointer)) in splice.moved:
            splice.shims.add(frame.level())
            registers = {name: int(frame.read_register(name)) for name in splice.registers}
        else:
            return None
        if registers[splice.frame_pointer] in splice.moved:
            registers[splice.frame_pointer] += splice.shift
        pointer = gdb.lookup_type("void").pointer()
        info = frame.create_unwind_info(FrameId(gdb.Value(registers["sp"]).cast(pointer),
                                                gdb.Value(frame.level() + 1).cast(pointer)))
        for name, value in registers.items():
            kind = frame.read_register(name).type
            info.add_saved_register(name, gdb.Value(value % 2**64).cast(kind))
        return info


class TaskFilter:
    name = "cogo"
    priority = 100
    enabled = False

    def filter(self, frames: Iterator[Any]) -> Iterator[Any]:
        """Drops the thread's frame and the shims, with whatever is inlined into them."""
        splice = UNWINDER.splice
        pending = []
        for decorated in frames:
            frame = decorated.inferior_frame()
            pending.append(decorated)
            if frame.type() != gdb.INLINE_FRAME:
                if splice and frame.level() not in (splice.level, *splice.shims):
                    yield from pending
                pending = []


UNWINDER = TaskUnwinder()
FILTER = TaskFilter()


def is_copied_out(task: Any) -> bool:
    if task["worker"]["guest"]:
        return bool(int(task["saved"]) and int(task["saved"]["size"]))
    return int(task["worker"]["shared_occupant"]) != int(task.address)


def stacks_of(task: Any) -> Iterator[Splice]:
    """From the innermost generator's out to the task's own."""
    saved = layout()
    copied_out = enumerator(task["kind"], "task_kind") == "TASK_SHARED" and is_copied_out(task)
    context, nested, skew = int(task["context"]), task["nested"], 0
    while True:
        moved, shift = range(0), 0
        if copied_out and not int(nested):
            moved = range(context, context + int(task["saved"]["size"]))
            shift = int(task["saved"]["bytes"].address) - context
        start = context + shift - skew * WORD
        registers = {name: int.from_bytes(read(start + place * WORD, WORD), "little")
                     for name, place in saved.words.items()}
        registers["sp"] = start + saved.size * WORD if saved.size else registers["sp"] + shift
        registers["pc"] %= 2**48  # above that it may be signed
        yield Splice(registers, saved.frame_pointer, moved, shift)
        if not int(nested):
            return
        context, nested, skew = int(nested["resumer"]), nested["outer"], saved.jump_skew


def print_parked(task: Any, options: str) -> None:
    try:
        FILTER.enabled = True
        for UNWINDER.splice in stacks_of(task):
            gdb.invalidate_cached_frames()
            gdb.execute(f"backtrace {options}")
    finally:
        FILTER.enabled = False
        UNWINDER.splice = None
        gdb.invalidate_cached_frames()


def print_running(task: Any, options: str) -> None:
    for thread in gdb.selected_inferior().threads():
        if thread.ptid[1] == int(task["worker"]["thread_id"]):
            gdb.execute(f"thread apply {thread.num} backtrace {options}")


def private_stacks(task: Any) -> Iterator[range]:
    """The addresses that are in use on each of a started task's stacks, but for a shared one."""
    lowest = 0 if int(task["on_stack"]) else int(task["context"])
    nested = task["nested"]
    while int(nested) or enumerator(task["kind"], "task_kind") == "TASK_PRIVATE":
        slab_address, index = divmod(int((nested if int(nested) else task)["stack"]), SLAB_STACKS)
        slab = gdb.Value(slab_address * SLAB_STACKS).cast(gdb.lookup_type("struct slab").pointer())
        start = int(slab["base"]) + index * int(slab["stride"])
        yield range(max(lowest, start + STACK_GUARD), start + int(slab["stride"]))
        if not int(nested):
            return
        lowest, nested = int(nested["resumer"]), nested["outer"]


def segments_of(core: BinaryIO) -> list[tuple[int, int, int]]:
    """The address, the size and the offset of each part of memory in a 64-bit core file."""
    table, entry_size, count = struct.unpack("<32xQ14xHH", core.read(58))
    core.seek(table)
    headers = [struct.unpack_from("<I4xQQ8xQ", core.read(entry_size)) for _ in range(count)]
    return sorted((address, size, offset) for kind, offset, address, size in headers if kind == 1)


def add_stacks(core: BinaryIO) -> None:
    segments = segments_of(core)
    for task in tasks():
        for stack in () if state_of(task) in STACKLESS else private_stacks(task):
            address, size, offset = segments[bisect.bisect(segments, (stack.start + 1,)) - 1]
            if address <= stack.start and stack.stop <= address + size:
                core.seek(offset + stack.start - address)
                core.write(read(stack.start, len(stack)))


class Prefix(gdb.Command):  # type: ignore
    """Look at cogo's tasks."""

    def __init__(self) -> None:
        super().__init__("cogo", gdb.COMMAND_STACK, prefix=True)


class ListTasks(gdb.Command):  # type: ignore
    """List the tasks: the first 100, or as many as asked.
Usage: cogo tasks [COUNT | all]"""

    def __init__(self) -> None:
        super().__init__("cogo tasks", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        if argument not in ("", "all") and not argument.isdecimal():
            raise gdb.GdbError("usage: cogo tasks [COUNT | all]")
        every = tasks()
        count = None if argument == "all" else int(argument or LISTED_BY_DEFAULT)
        listed = sorted(itertools.islice(every, count), key=lambda task: int(task["id"]))
        print(f"{'id':>8}  {'state':<20}  function and name")
        for task in listed:
            print(describe(task))
        if rest := sum(1 for _ in every):
            print(f"and {rest} more; `cogo tasks all` lists them")


class Backtrace(gdb.Command):  # type: ignore
    """Print the backtrace of the task with this id, or of the first with this name.
Usage: cogo bt ID|NAME [full]"""

    def __init__(self) -> None:
        super().__init__("cogo bt", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        words = gdb.string_to_argv(argument)
        if not words:
            raise gdb.GdbError("usage: cogo bt ID|NAME [full]")
        wanted, options = words[0], " ".join(words[1:])
        task = next((each for each in tasks() if (
            int(each["id"]) == int(wanted) if wanted.isdecimal()
            else name_of(each) == wanted.encode())), None)
        if task is None:
            raise gdb.GdbError(f"cogo: there is no task {wanted}")
        print(describe(task).lstrip())
        if state_of(task) in STACKLESS or enumerator(task["kind"], "task_kind") == "TASK_STACKLESS":
            print("It has no stack.")
        elif int(task["on_stack"]):
            print_running(task, options)
        else:
            print_parked(task, options)


class Core(gdb.Command):  # type: ignore
    """Write a core file with the stacks of the tasks, which gcore drops at the first guard page.
Usage: cogo gcore FILE"""

    def __init__(self) -> None:
        super().__init__("cogo gcore", gdb.COMMAND_FILES, gdb.COMPLETE_FILENAME)

    def invoke(self, argument: str, from_tty: bool) -> None:
        if not argument:
            raise gdb.GdbError("usage: cogo gcore FILE")
        path = os.path.expanduser(argument)
        gdb.execute(f"generate-core-file {path}")
        with open(path, "r+b") as core:
            add_stacks(core)


gdb.unwinder.register_unwinder(None, UNWINDER, replace=True)
gdb.frame_filters[FILTER.name] = FILTER
Prefix()
ListTasks()
Backtrace()
Core()
