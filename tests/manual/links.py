"""The links between the manual's pages lead somewhere."""
import re
import unittest
from pathlib import Path

from pages import FENCED, ROOT, all_pages


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> list[str]:
    text = re.sub(r"`[^`]*`", "", FENCED.sub("", page.read_text()))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text) if "://" not in link]


class Links(unittest.TestCase):
    def test_each_leads_to_a_file_and_a_heading(self) -> None:
        broken = []
        for page in all_pages():
            for link in links(page):
                path, _, anchor = link.partition("#")
                target = page.parent / path if path else page
                if not target.exists() or (anchor and anchor not in anchors(target)):
                    broken.append(f"{page.relative_to(ROOT)}: {link}")
        self.assertEqual(broken, [])

    def test_the_readme_lists_every_page(self) -> None:
        listed = re.findall(r"^\| \[.*?\]\((.*?)\)", (ROOT / "README.md").read_text(), re.M)
        self.assertEqual({f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} - set(listed),
                         set())


if __name__ == "__main__":
    unittest.main()
