"""The manual agrees with the code."""
import re
import subprocess
import sys
import unittest

from pages import ROOT, native_headers, without_comments

PUBLIC_NAME = re.compile(r"\b(?:co|CO)_\w+")


class Reference(unittest.TestCase):
    page = (ROOT / "docs/api.md").read_text()

    def test_it_is_up_to_date(self) -> None:
        fresh = subprocess.check_output(
            [sys.executable, ROOT / "tools/api_reference.py", ROOT / "include"], text=True)
        self.assertTrue(fresh == self.page, "docs/api.md is out of date: run ./dev api")

    def test_it_declares_every_public_name(self) -> None:
        entries = re.findall(r"^### (\w+)", self.page, re.M)
        enumerators = re.findall(r"^    (CO_\w+)", self.page, re.M)
        self.assertEqual(set(PUBLIC_NAME.findall(native_headers())) - {"CO_API"},
                         {*entries, *enumerators}, "each needs a /** comment")


class Settings(unittest.TestCase):
    rows = "\n".join(re.findall(r"^\|.*?\|.*?\|", (ROOT / "docs/settings.md").read_text(), re.M))

    def test_the_variables_are_those_that_the_library_reads(self) -> None:
        read = {name for path in ROOT.glob("lib/**/*") if path.suffix in (".c", ".cpp", ".h")
                for name in re.findall(r'"(COGO_[A-Z0-9_]+)"', without_comments(path.read_text()))}
        self.assertEqual(set(re.findall(r"^\| `(COGO_\w+)`", self.rows, re.M)), read)

    def test_the_fields_are_those_of_the_headers(self) -> None:
        for struct in "co_config", "co_attr", "co_simulation":
            body = native_headers().partition(f"typedef struct {struct} {{")[2].partition("}")[0]
            self.assertEqual(set(re.findall(rf"`{struct}\.(\w+)`", self.rows)),
                             set(re.findall(r"(\w+);", body)), struct)


if __name__ == "__main__":
    unittest.main()
