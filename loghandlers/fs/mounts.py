"""Finds the mount that holds a folder."""

import ntpath
import os
import re
import sys
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

SYSTEM_DISK = "system disk"  # The kind of a local disk on a system with no mount table.


class Mount(NamedTuple):
    kind: str = ""  # The type in the mount table, such as "nfs4" or "fuse.glusterfs".
    options: frozenset[str] = frozenset()
    may_be_exported: bool = False
    point: str = "/"


def mount_of(folder: str) -> Mount:
    folder = os.path.realpath(folder)
    while not os.path.exists(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    with suppress(OSError):
        if sys.platform == "linux":
            return _look_up(folder, os.stat(folder).st_dev, int(time.monotonic()))
    return Mount(SYSTEM_DISK if _seems_local(folder) else "")


def find_mount(folder: str, table: dict[str, Mount]) -> Mount:
    while folder not in table and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    return table.get(folder, Mount())


@lru_cache(maxsize=1)
def parse_table(mountinfo: str, serves_nfs: bool = False) -> dict[str, Mount]:
    """Return the mount at each mount point, from the text of /proc/self/mountinfo."""
    table = {}
    for line in mountinfo.split("\n"):  # A later mount hides an earlier one.
        front, _, back = (half.split(" ") for half in line.partition(" - "))
        if len(front) >= 6 and len(back) >= 3:
            point = re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), front[4])
            kind = f"fuse.{back[1]}" if back[0] == "fuse" else back[0]
            table[point] = Mount(kind, frozenset(back[2].split(",")), serves_nfs, point)
    return table


@lru_cache(maxsize=8)
def _look_up(folder: str, device: int, second: int) -> Mount:
    """Find the folder in the mount table. `device` and `second` only say when to read that again."""
    # The builtin `open` is gone when a `__del__` logs at exit.
    mountinfo = os.fsdecode(Path("/proc/self/mountinfo").read_bytes())
    # A container cannot see what its host exports, but it can see that the kernel's server is loaded.
    serves_nfs = os.path.isdir("/sys/module/nfsd") or os.path.exists("/proc/fs/nfs/exports")
    return find_mount(folder, parse_table(mountinfo, serves_nfs))


def _seems_local(folder: str) -> bool:
    """With no mount table, trust a Windows drive letter, or the system's own disk."""
    if os.name == "nt":
        return ntpath.splitdrive(folder)[0].endswith(":")  # `realpath` can give a drive as \\?\C:
    return os.stat(folder).st_dev in {os.stat(root).st_dev for root in ("/", "/var") if os.path.exists(root)}
