"""Cheap checks that nobody has created, deleted or replaced any of a log's files."""

import os
import time
from collections.abc import Iterable

from loghandlers.fs.folders import Folder
from loghandlers.store.locking.lockset import Locks
from loghandlers.store.open_file import OpenFile
from loghandlers.store.paths import LogPaths

_DELAY_SECONDS = 0.001  # A change that can cost no record may go unseen for this long.


class Watch:
    def unchanged(self) -> bool:
        """Return True only if no name can have changed since the watch was made."""
        return False


NO_WATCH = Watch()


class FolderWatch(Watch):
    """Checks each folder's time, which changes with any name in it.

    A second change within one tick of the file system's clock leaves that time as it is. So it is trusted
    only once it is older than a tick. A server has its own clock, so there the age counts from first sight.
    """

    def __init__(self, folder: Folder) -> None:
        self._is_shared = folder.is_shared
        self._changed_at = folder.changed_at
        self._stamps: list[tuple[str, int]] = []
        self._first_seen = 0

    def restart(self, folders: Iterable[str]) -> Watch:
        """Note the folders' times, and return the watch to use. Call this first, then look at the files."""
        now = time.monotonic_ns() if self._is_shared else time.time_ns()
        try:
            stamps = [(folder, self._changed_at(folder)) for folder in sorted(folders)]
        except OSError:
            return NO_WATCH
        if stamps != self._stamps:
            self._stamps, self._first_seen = stamps, time.monotonic_ns()
        for _, stamp in stamps:
            tick = 20_000_000 if stamp % 10**9 else 2 * 10**9
            if now - (self._first_seen if self._is_shared else stamp) <= tick:
                return NO_WATCH
        return self

    def unchanged(self) -> bool:
        try:
            for folder, stamp in self._stamps:
                if self._changed_at(folder) != stamp:
                    return False
        except OSError:
            return False
        return True


class NameWatch(Watch):
    """Checks each name that matters. For a soft lock on a local disk: its marker changes the folder."""

    def __init__(self, paths: LogPaths, file: OpenFile, locks: Locks) -> None:
        self._data, self._state = os.fsencode(paths.data), paths.state
        absent = paths.journal, paths.default_spills, *locks.note.spill_folders
        self._absent = [os.fsencode(path) for path in absent]
        self._file = file
        self._locks = locks
        self._bookkeeping_at = 0.0

    def unchanged(self) -> bool:
        for path in self._absent:
            if os.access(path, os.F_OK):
                return False
        try:
            if os.stat(self._data).st_ino != self._file.inode:  # An open file's inode is not reused.
                return False
        except OSError:
            return False
        now = time.monotonic()
        if now < self._bookkeeping_at:
            return True
        self._bookkeeping_at = now + _DELAY_SECONDS
        return os.access(self._state, os.F_OK) and self._locks.are_current()
