"""Writes an initramfs that runs some of a build's tests and then turns its machine off.

Usage: initramfs.py ROOT BUILD TEST... > FILE
ROOT is a tree for the guest's processor that has BusyBox and the libraries which the tests need.
"""
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from script import chosen_tests, files_of, script_for

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /proc /sys /dev /tmp /etc /var/tmp /usr
ln -s /bin /usr/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
ln -s /proc/self/fd /dev/fd
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
ip link set lo up
printf '127.0.0.1 localhost\\n::1 localhost\\n' >/etc/hosts
echo 'hosts: files' >/etc/nsswitch.conf
echo 'root:x:0:0::/:/bin/sh' >/etc/passwd
echo "Linux $(uname -rm), $(grep -m1 KernelPageSize /proc/self/smaps | tr -s ' ')," \\
    "vm.max_map_count: $(cat /proc/sys/vm/max_map_count)"
sh /tests
poweroff -f
"""
LOADED_LATER = ["libgcc_s.so.1"]


def copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def add_with_libraries(file: Path, target: Path, image: Path, folders: list[Path]) -> None:
    if target.exists():
        return
    copy(file, target)
    headers = subprocess.run(["readelf", "-ldW", file], text=True, capture_output=True).stdout
    libraries = [f"lib/{name}" for name in re.findall(r"\(NEEDED\).*\[(.*)\]", headers)]
    for library in libraries + re.findall(r"interpreter: /(.*)\]", headers):
        add_library(Path(library), image, folders)


def add_library(library: Path, image: Path, folders: list[Path]) -> None:
    found = next(folder / library.name for folder in folders if (folder / library.name).exists())
    add_with_libraries(found, image / library, image, folders)


def main(root: Path, build: Path, names: list[str]) -> None:
    tests = chosen_tests(build, names)
    folders = [build / "lib", *root.glob("lib/*-linux-gnu"), *root.glob("usr/lib/*-linux-gnu")]
    with tempfile.TemporaryDirectory() as temporary:
        image = Path(temporary)
        add_with_libraries(root / "bin/busybox", image / "bin/busybox", image, folders)
        for name in LOADED_LATER:
            add_library(Path("lib", name), image, folders)
        for file in files_of(build, tests):
            add_with_libraries(file, image / file.relative_to("/"), image, folders)
        (image / "tests").write_text(script_for(build, tests))
        (image / "init").write_text(INIT)
        (image / "init").chmod(0o755)
        image.chmod(0o755)
        listing = "\n".join(str(path.relative_to(image)) for path in [image, *image.rglob("*")])
        subprocess.run(["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0"], input=listing.encode(),
                       cwd=image, check=True)


main(Path(sys.argv[1]), Path(sys.argv[2]).resolve(), sys.argv[3:])
