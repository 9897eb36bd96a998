"""Cheap checks that nobody has created, deleted or replaced any of a log's files."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress

from loghandlers.fs import files
from loghandlers.fs.folders import Folder
from loghandlers.fs.kept import KeptDescriptor
from loghandlers.store.locking.lockset import Locks
from loghandlers.store.open_file import OpenFile
from loghandlers.store.paths import LogPaths

_DELAY_SECONDS = 0.001  # A change that can cost no record may go unseen for this long.


class Watch:
    def unchanged(self, now: float) -> bool:
        """Return True only if no name can have changed since the watch was made."""
        return False


NO_WATCH = Watch()


class FolderWatch(Watch):
    """Checks each folder's time, which changes with any name in it.

    A second change within one tick of the file system's clock leaves that time as it is. So it is trusted
    only once it is older than a tick. A server has its own clock, so there the age counts from first sight.
    """

    def __init__(self, folder: Folder, file: OpenFile) -> None:
        self._folder = folder
        self._file = file
        self._stamps: list[tuple[str, int]] = []
        self._opened: list[tuple[KeptDescriptor, int]] = []  # A descriptor saves resolving a local path.
        self._first_seen = 0
        self._by_path_at = 0.0

    def restart(self, folders: Iterable[str]) -> Watch:
        """Note the folders' times, and return the watch to use. Call this first, then look at the files."""
        self.close()
        is_shared = self._folder.is_shared
        now = time.monotonic_ns() if is_shared else time.time_ns()
        try:
            stamps = [(folder, self._folder.changed_at(folder)) for folder in sorted(folders)]
        except OSError:
            return NO_WATCH
        if stamps != self._stamps:
            self._stamps, self._first_seen = stamps, time.monotonic_ns()
        for _, stamp in stamps:
            tick = 20_000_000 if stamp % 10**9 else 2 * 10**9
            if now - (self._first_seen if is_shared else stamp) <= tick:
                return NO_WATCH
        if not is_shared:
            with suppress(OSError):  # This user may be allowed to enter a folder, but not to list it.
                self._opened = [(self._folder.keep(folder, os.O_RDONLY), stamp) for folder, stamp in stamps]
        return self

    def unchanged(self, now: float) -> bool:
        try:
            if now >= self._by_path_at:
                return self._paths_unchanged(now)
            for folder, stamp in self._opened:  # This fails too if the program has closed all descriptors.
                if os.fstat(folder.fd).st_ctime_ns != stamp:
                    return False
        except OSError:
            return False
        return True

    def close(self) -> None:
        opened, self._opened, self._by_path_at = self._opened, [], 0.0
        for folder, _ in opened:
            files.close_quietly(folder)

    def _paths_unchanged(self, now: float) -> bool:
        """Also notice the renaming of a folder further up, which takes the log along and costs no record."""
        self._by_path_at = now + _DELAY_SECONDS if self._opened else 0.0
        is_same = all(self._folder.changed_at(folder) == stamp for folder, stamp in self._stamps)
        return is_same and self._file.owns_descriptors()


class NameWatch(Watch):
    """Checks each name that matters. For a soft lock on a local disk: its marker changes the folder."""

    def __init__(self, paths: LogPaths, file: OpenFile, locks: Locks) -> None:
        self._data, self._state = os.fsencode(paths.data), paths.state
        absent = paths.journal, paths.default_spills, *locks.note.spill_folders
        self._absent = [os.fsencode(path) for path in absent]
        self._file = file
        self._locks = locks
        self._bookkeeping_at = 0.0

    def unchanged(self, now: float) -> bool:
        for path in self._absent:
            if os.access(path, os.F_OK):
                return False
        try:
            if os.stat(self._data).st_ino != self._file.inode:  # An open file's inode is not reused.
                return False
        except OSError:
            return False
        if not self._file.owns_descriptors():
            return False
        if now < self._bookkeeping_at:
            return True
        self._bookkeeping_at = now + _DELAY_SECONDS
        return os.access(self._state, os.F_OK) and self._locks.are_current()
