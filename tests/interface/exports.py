"""Checks what the libraries show to a linker.

Usage: exports.py INCLUDE_DIRECTORY CXX LIBRARY CORE_LIBRARY ARCHIVE CORE_ARCHIVE
"""
import re
import subprocess
import sys
import unittest
from pathlib import Path

INCLUDE, CXX, LIBRARY, CORE_LIBRARY, ARCHIVE, CORE_ARCHIVE = sys.argv[1:]


def output(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def symbols(path: str, table: str = "--dynamic") -> dict[str, str]:
    """The version of each symbol that the file defines, or "" for none."""
    rows = [line.split() for line in output("nm", table, "--defined-only", path).splitlines()]
    names = [row[2].partition("@") for row in rows if len(row) == 3 and row[1] != "A"]
    return {name: version.lstrip("@") for name, _, version in names}


def declared(pattern: str) -> set[str]:
    text = "".join(header.read_text() for header in Path(INCLUDE).glob(pattern))
    return set(re.findall(r"^CO_API\b[^;(]*?(\w+)\(", text, re.MULTILINE))


NATIVE = declared("cogo/*.h")
LIBCO = {"_Z9co_acceptiP8sockaddrPj"} | {
    f"co_libco_{name}" for name in re.findall(
        r"COGO_LIBCO_NAME\((\w+)\);", Path(INCLUDE, "cogo/libco/co_routine.h").read_text())}
PUBLIC = declared("**/*.h")
HOOKABLE = {name for library in ("libc.so.6", "libstdc++.so.6")
            for name in symbols(output(CXX, f"-print-file-name={library}").strip())}


class ExportsTest(unittest.TestCase):
    def test_every_declared_function_is_exported_with_a_version(self) -> None:
        self.assertIn("co_go", NATIVE)
        for library in (LIBRARY, CORE_LIBRARY):
            exported = symbols(library)
            self.assertEqual({name for name in NATIVE
                              if not exported.get(name, "").startswith("COGO_")}, set(), library)

    def test_only_the_api_and_the_hooks_are_exported(self) -> None:
        self.assertEqual({name for name in PUBLIC if not name.startswith("co_")}, set())
        self.assertEqual(symbols(CORE_LIBRARY).keys() - PUBLIC, set())
        self.assertEqual(symbols(LIBRARY).keys() - PUBLIC - HOOKABLE, LIBCO)

    def test_hooks_have_no_version_so_that_they_match_any_of_libc(self) -> None:
        hooks = {name: version for name, version in symbols(LIBRARY).items() if name in HOOKABLE}
        self.assertIn("read", hooks)
        # Those that a sanitizer looks up by glibc's own version carry that one.
        self.assertEqual({name for name, version in hooks.items() if version
                          and not (name.startswith("pthread_cond_")
                                   and version.startswith("GLIBC_"))}, set())

    def test_archives_keep_to_their_prefix(self) -> None:
        for archive, allowed in ((ARCHIVE, PUBLIC | LIBCO | HOOKABLE), (CORE_ARCHIVE, PUBLIC)):
            names = symbols(archive, "--extern-only").keys() - allowed
            self.assertEqual({name for name in names
                              if name.isidentifier() and not name.startswith("cogo_")}, set())

    def test_sonames_carry_the_major_version(self) -> None:
        for library in (LIBRARY, CORE_LIBRARY):
            soname = Path(library).name.rsplit(".", 2)[0]
            self.assertIn(f"soname: [{soname}]", output("readelf", "--dynamic", library))

    def test_the_stack_is_not_executable(self) -> None:
        for library in (LIBRARY, CORE_LIBRARY):
            self.assertRegex(output("readelf", "--wide", "--segments", library),
                             r"GNU_STACK( +0x\w+)+ RW  ")
        # One object without the note would make a user's whole program's stack executable.
        for archive in (ARCHIVE, CORE_ARCHIVE):
            members = output("readelf", "--wide", "--sections", archive).split("\nFile: ")[1:]
            self.assertTrue(members)
            self.assertEqual([member.splitlines()[0] for member in members
                              if not re.search(r"\.note\.GNU-stack [^X\n]*\n", member)], [])


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
