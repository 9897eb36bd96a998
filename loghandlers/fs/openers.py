"""Finds the other programs on this host that have a file open for writing."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from os import listdir, readlink

from loghandlers.fs.kept import FIRST_MARK

_INFO = re.compile(rb"pos:\s*(\d+)\s+flags:\s*([0-7]+)")


def other_writer(path: str, lock_file: str | None = None) -> int | None:
    """Return the id of a process that has `path` open for writing, other than through a handler of ours.

    Only Linux shows this, and only for this user's processes unless we are root. A process that has
    `lock_file` open does not count: concurrent-log-handler notices a rotation before its next write.
    """
    writers = set(_writers_of(path))
    if writers and lock_file:
        writers -= set(_writers_of(lock_file))
    return min(writers, default=None)


def _writers_of(path: str) -> Iterator[int]:
    path = os.path.realpath(path)
    for pid, fd in _descriptors_of(path):
        with suppress(OSError), FileIO(f"/proc/{pid}/fdinfo/{fd}") as info:
            if match := _INFO.match(info.readall()):
                position, flags = int(match[1]), int(match[2], 8)
                is_ours = position >= FIRST_MARK and position != os.stat(path).st_size
                if flags & (os.O_WRONLY | os.O_RDWR) and not is_ours:
                    yield int(pid)


def _descriptors_of(path: str) -> Iterator[tuple[str, str]]:
    for pid in filter(str.isdigit, _names_in("/proc")):
        for fd in _names_in(f"/proc/{pid}/fd"):
            try:
                if readlink(f"/proc/{pid}/fd/{fd}") == path:  # A `stat` could hang on another mount.
                    yield pid, fd
            except OSError:
                continue


def _names_in(folder: str) -> list[str]:
    try:
        return listdir(folder)
    except OSError:
        return []
