"""One `stat` of a folder in place of one for each file in it."""

import os
import time
from collections.abc import Iterable


class FolderWatch:
    """Creating, deleting or renaming a file changes its folder's time. This holds on local POSIX disks."""

    def __init__(self) -> None:
        self._stamps: list[tuple[bytes, int]] = []

    def unchanged(self) -> bool:
        """True if no name in the folders can have changed since `start`."""
        try:
            for folder, stamp in self._stamps:
                if os.stat(folder).st_ctime_ns != stamp:
                    return False
        except OSError:
            return False
        return bool(self._stamps)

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
