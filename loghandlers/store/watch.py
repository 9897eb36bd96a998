"""Cheap ways to see that nobody has made, deleted or replaced any of a log's files. For local POSIX disks."""

import os
import time
from collections.abc import Callable, Iterable


class FolderWatch:
    """One `stat` of a folder in place of one for each file: a change of names changes the folder's time."""

    def __init__(self) -> None:
        self._stamps: list[tuple[bytes, int]] = []

    @property
    def is_running(self) -> bool:
        return bool(self._stamps)

    def unchanged(self) -> bool:
        """True if no name in the folders can have changed since `start`."""
        unchanged = False
        try:
            for folder, stamp in self._stamps:
                unchanged = os.stat(folder).st_ctime_ns == stamp
                if not unchanged:
                    break
        except OSError:
            return False
        return unchanged

    def start(self, folders: Iterable[str]) -> None:
        """Call this first, and look at the files afterwards."""
        self._stamps = []
        now = time.time_ns()
        try:
            stamps = [(os.fsencode(folder), os.stat(folder).st_ctime_ns) for folder in folders]
        except OSError:
            return
        # A change within the same tick of the file system's clock would leave the time as it is.
        if all(now - stamp > (20_000_000 if stamp % 10**9 else 2 * 10**9) for _, stamp in stamps):
            self._stamps = stamps

    def stop(self) -> None:
        self._stamps = []


class NameWatch:
    """For a soft lock, whose marker changes the folder at each write: a look at each name that matters."""

    def __init__(self, inodes: dict[str, int], absent: list[str], locks_hold: Callable[[], bool]) -> None:
        self._inodes = inodes  # of files that we have open, so they are not reused
        self._absent = absent
        self._locks_hold = locks_hold

    def unchanged(self) -> bool:
        """This may raise OSError, which also means no."""
        for path in self._absent:
            if os.access(path, os.F_OK):
                return False
        for path, inode in self._inodes.items():
            if os.stat(path).st_ino != inode:
                return False
        return self._locks_hold()
