"""gdb commands for cogo's tasks, in a live process or a core file. See `help cogo`.

Nothing is written to the process. To show a parked task, an unwinder tells gdb that the selected
thread's innermost frame was called by that task, and a frame filter hides the thread's part.
"""
import bisect
import importlib
import itertools
import os
import re
import struct
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Iterator, Optional

# Untyped, so that mypy says the same whether or not it has stubs for gdb.
gdb: Any = importlib.import_module("gdb")
importlib.import_module("gdb.unwinder")

WORD = 8
LISTED_BY_DEFAULT = 100
STATES = {"TASK_NEW": "yet to start", "TASK_READY": "runnable", "TASK_RUNNING": "running",
          "TASK_DONE": "ended"}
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


def read(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


def number_at(address: int, size: int = WORD) -> int:
    return int.from_bytes(read(address, size), "little")


def text_at(address: int) -> bytes:
    pointer = gdb.Value(address).cast(gdb.lookup_type("char").pointer())
    return bytes(pointer.string("latin-1"), "latin-1") if address else b""


# The library's own account of its layouts, as in lib/base/debugger.h.
FACTS: dict[str, int] = {}
SIZES: dict[str, int] = {}


def load_facts() -> None:
    section = re.search(r"(0x\w+) - (0x\w+) is cogo_facts\b",
                        gdb.execute("info files", to_string=True))
    if not section or not gdb.selected_inferior().pid:
        raise gdb.GdbError("cogo: there is no process or core file that has the library loaded")
    start, end = (int(bound, 16) for bound in section.groups())
    for address, value, size in struct.iter_unpack("<3Q", read(start, end - start)):
        name = text_at(address).decode()
        FACTS[name], SIZES[name] = value, size


@dataclass
class Record:
    """A structure of the library's."""

    tag: str
    address: int

    def __bool__(self) -> bool:
        return self.address != 0

    def __getitem__(self, name: str) -> int:
        fact = f"{self.tag}.{name}"
        return number_at(self.address + FACTS[fact], SIZES[fact])

    def follow(self, name: str, tag: str) -> "Record":
        return Record(tag, self[name])


def layout() -> Layout:
    key = architecture(), "ucontext" if FACTS["SWITCHES_BY_LIBC"] else "assembly"
    if key not in LAYOUTS:
        raise gdb.GdbError(f"cogo: the saved registers of {key[0]} are not known")
    return LAYOUTS[key]


def architecture() -> str:
    return str(gdb.selected_inferior().architecture().name())


def tasks() -> Iterator[Record]:
    """The records in use. Their states are read in bulk, as there may be millions."""
    load_facts()
    chunk, size = Record("chunk", number_at(FACTS["chunks"])), FACTS["co_task"]
    while chunk:
        first = chunk.address + FACTS["chunk.records"]
        states = read(first, SIZES["chunk.records"])[FACTS["co_task.state"]::size]
        for index, state in enumerate(states):
            if state:
                yield Record("co_task", first + index * size)
        chunk = chunk.follow("next", "chunk")


def find_task(wanted: str) -> Record:
    for task in tasks():
        if task["id"] == int(wanted) if wanted.isdecimal() else name_of(task) == wanted.encode():
            return task
    raise gdb.GdbError(f"cogo: there is no task {wanted}")


def executor_of(task: Record) -> Record:
    return task.follow("executor", "executor")


def selected_task() -> Record:
    for task in tasks():
        if task["on_stack"] and executor_of(task)["thread_id"] == gdb.selected_thread().ptid[1]:
            return task
    raise gdb.GdbError("cogo: the selected thread runs no task")


def has_kind(task: Record, kind: str) -> bool:
    return task["kind"] == FACTS[f"TASK_{kind}"]


def state_of(task: Record) -> str:
    for state, text in STATES.items():
        if task["state"] == FACTS[state]:
            return text
    reason = Record("reason", FACTS["reasons"] + task["reason"] * FACTS["reason"])
    return "waiting: " + (text_at(reason["label"]).decode() or "other")


def name_of(task: Record) -> bytes:
    return text_at(task["name"])


def quoted(name: bytes) -> str:
    """In ASCII, since gdb may have no way to print anything else."""
    return '"' + "".join("\\" + chr(byte) if byte in b'"\\' else
                         chr(byte) if 32 <= byte < 127 else f"\\x{byte:02x}"
                         for byte in name) + '"'


def function_at(address: int) -> str:
    return str(gdb.Value(address).format_string(format="a")).partition("<")[2][:-1] or hex(address)


def describe(task: Record) -> str:
    name = name_of(task)
    text = f"{task['id']:>8}  {state_of(task):<20}  {function_at(task['fn'])}"
    if name:
        text += " " + quoted(name)
    if state_of(task).startswith("waiting") and task["awaited"]:
        text += f", on {task['awaited']:#x}"
    site = gdb.find_pc_line(task["spawn_site"] - 1) if task["spawn_site"] else None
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


def is_copied_out(task: Record) -> bool:
    if executor_of(task)["index"] >> 31:  # negative, for a local executor
        return bool(task["saved"] and task.follow("saved", "saved_stack")["size"])
    return executor_of(task)["shared_occupant"] != task.address


def copy_of(task: Record) -> tuple[int, int]:
    """The address and the size of what was copied off the shared stack."""
    if task["packed_units"]:
        return task["saved"], task["packed_units"] * FACTS["PACKED_UNIT"]
    return task["saved"] + FACTS["saved_stack.bytes"], task.follow("saved", "saved_stack")["size"]


def stacks_of(task: Record) -> Iterator[Splice]:
    """From the innermost generator's out to the task's own."""
    saved = layout()
    copied_out = has_kind(task, "SHARED") and is_copied_out(task)
    context, nested, skew = task["context"], task.follow("nested", "nested_stack"), 0
    while True:
        moved, shift = range(0), 0
        if copied_out and not nested:
            copy, size = copy_of(task)
            moved, shift = range(context, context + size), copy - context
        start = context + shift - skew * WORD
        registers = {name: number_at(start + place * WORD) for name, place in saved.words.items()}
        registers["sp"] = start + saved.size * WORD if saved.size else registers["sp"] + shift
        registers["pc"] %= 2**48  # above that it may be signed
        yield Splice(registers, saved.frame_pointer, moved, shift)
        if not nested:
            return
        context, skew = nested["resumer"], saved.jump_skew
        nested = nested.follow("outer", "nested_stack")


def print_parked(task: Record, options: str) -> None:
    try:
        FILTER.enabled = True
        for UNWINDER.splice in stacks_of(task):
            gdb.invalidate_cached_frames()
            gdb.execute(f"backtrace {options}")
    finally:
        FILTER.enabled = False
        UNWINDER.splice = None
        gdb.invalidate_cached_frames()


def print_running(task: Record, options: str) -> None:
    for thread in gdb.selected_inferior().threads():
        if thread.ptid[1] == executor_of(task)["thread_id"]:
            gdb.execute(f"thread apply {thread.num} backtrace {options}")


def private_stacks(task: Record) -> Iterator[range]:
    """The addresses that are in use on each of a started task's stacks, but for a shared one."""
    lowest = 0 if task["on_stack"] else task["context"]
    nested = task.follow("nested", "nested_stack")
    while nested or has_kind(task, "PRIVATE"):
        stack = (nested or task)["stack"]
        index = stack % FACTS["SLAB_STACKS"]
        slab = Record("slab", stack - index)
        start = slab["base"] + index * slab["stride"]
        yield range(max(lowest, start + slab["guard_size"]), start + slab["stride"])
        if not nested:
            return
        lowest, nested = nested["resumer"], nested.follow("outer", "nested_stack")


def link_map_of(path: str) -> int:
    """The loader's record of the object that has this file, or this file of debug information."""
    objfile = next(each for each in gdb.objfiles() if path in (each.filename, each.username))
    objfile = objfile.owner or objfile
    is_program = objfile.filename == gdb.current_progspace().filename
    wanted = "" if is_program else os.path.basename(objfile.username)
    link_map = number_at(address_of("_r_debug") + WORD)
    while os.path.basename(os.fsdecode(text_at(number_at(link_map + WORD)))) != wanted:
        link_map = number_at(link_map + 3 * WORD)
    return link_map


def address_of(symbol: str) -> int:
    return int(gdb.parse_and_eval(f"(unsigned long)&{symbol}"))


def thread_local_block(thread_pointer: int, link_map: int) -> int:
    """Where an identity has an object's thread-local data, by what glibc tells debuggers."""
    offset, module = (
        number_at(link_map + number_at(address_of(f"_thread_db_link_map_l_tls_{name}") + 8, 4))
        for name in ("offset", "modid"))
    lies_above = architecture() == "aarch64"
    if 0 < offset < 2**63:
        return thread_pointer + offset if lies_above else thread_pointer - offset
    vector = number_at(thread_pointer if lies_above else thread_pointer + WORD)
    block = number_at(vector + 2 * WORD * module) if module <= number_at(vector - 2 * WORD) else 0
    if not 0 < block < 2**63:
        raise gdb.GdbError("cogo: the task has not used that library's thread-local data yet")
    return block


def thread_local(task: Record, name: str) -> Any:
    running = task["on_stack"]
    identity = Record("identity",
                      executor_of(task)["identities.in_use"] if running else task["identity"])
    if name == "errno" and state_of(task) not in STACKLESS:
        error = number_at(identity["errno_location"], 4) if running else task["error"]
        return gdb.Value(error).cast(gdb.lookup_type("int"))
    if not identity or not identity["thread_pointer"]:
        raise gdb.GdbError("cogo: the task holds no thread identity now")
    place = re.search(r"at offset (0x\w+) in the thread-local storage for `(.*)'",
                      gdb.execute(f"info address {name}", to_string=True))
    if not place:
        raise gdb.GdbError(f"cogo: {name} is not a thread-local variable with debug information")
    block = thread_local_block(identity["thread_pointer"], link_map_of(place[2]))
    kind = gdb.lookup_symbol(name)[0].type
    return gdb.Value(block + int(place[1], 16)).cast(kind.pointer()).dereference()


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
        listed = sorted(itertools.islice(every, count), key=lambda task: task["id"])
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
        task = find_task(wanted)
        print(describe(task).lstrip())
        if state_of(task) in STACKLESS or has_kind(task, "STACKLESS"):
            print("It has no stack.")
        elif task["on_stack"]:
            print_running(task, options)
        else:
            print_parked(task, options)


class Local(gdb.Command):  # type: ignore
    """Print a thread-local variable as a task sees it, by default the selected thread's task.
Usage: cogo local VARIABLE [ID|NAME]"""

    def __init__(self) -> None:
        super().__init__("cogo local", gdb.COMMAND_DATA, gdb.COMPLETE_SYMBOL)

    def invoke(self, argument: str, from_tty: bool) -> None:
        words = gdb.string_to_argv(argument)
        if len(words) not in (1, 2):
            raise gdb.GdbError("usage: cogo local VARIABLE [ID|NAME]")
        task = find_task(words[1]) if words[1:] else selected_task()
        gdb.set_convenience_variable("cogo_local", thread_local(task, words[0]))
        gdb.execute("print $cogo_local")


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
Local()
Core()
