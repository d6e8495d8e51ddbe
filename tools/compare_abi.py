"""Fails if an interface breaks a released one. Usage: compare_abi.py RELEASED PRESENT

Both files are abidw's. A structure with a `reserved` field may gain fields, which abidiff would
report, so it sees neither those nor the reserve. It still sees the size and the other offsets.
"""
import subprocess
import sys
import tempfile
from xml.etree import ElementTree


def fields(structure: ElementTree.Element) -> dict[str, ElementTree.Element]:
    return {member[0].attrib["name"]: member for member in structure.findall("data-member")}


def main(paths: list[str]) -> int:
    trees = [ElementTree.parse(path) for path in paths]
    kept = {structure.attrib["name"]: fields(structure).keys() - {"reserved"}
            for structure in trees[0].iter("class-decl") if "reserved" in fields(structure)}
    with tempfile.TemporaryDirectory() as directory:
        copies = [f"{directory}/released", f"{directory}/present"]
        for tree, copy in zip(trees, copies):
            for structure in list(tree.iter("class-decl")):
                for name, member in fields(structure).items():
                    if name not in kept.get(structure.attrib["name"], {name}):
                        structure.remove(member)
            tree.write(copy)
        return subprocess.call(["abidiff", "--no-default-suppression", "--no-added-syms", *copies])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
