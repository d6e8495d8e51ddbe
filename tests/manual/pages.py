"""The pages of the manual, and their parts."""
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FENCED = re.compile(r"^```(?P<language>\S*)\n(?P<code>.*?)^```$", re.S | re.M)


def all_pages() -> list[Path]:
    return sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("*/README.md")])


def without_comments(source: str) -> str:
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", source, flags=re.S)


def native_headers() -> str:
    """The code of the native API's headers."""
    return "".join(without_comments(path.read_text()) for path in ROOT.glob("include/cogo/*.h"))
