"""The commonest write, in a straight line: one record, on a local disk, with nothing to mend or rotate.

It takes the steps of `SharedFile.acquire`, `append` and `release`, and leaves the same bytes. At anything
unusual it declines, with nothing written. To the `SharedFile` that made it, it is just another writer.
"""

import os
import time
from contextlib import suppress

from loghandlers.formats.base import Entry, Format
from loghandlers.store.flock import Flock
from loghandlers.store.open_file import OpenFile
from loghandlers.store.policies import Policy
from loghandlers.store.soft_lock import SoftLock
from loghandlers.store.state import EDGE, SIZE, pack_write, unpack_write
from loghandlers.store.watch import FolderWatch, NameWatch


class Shortcut:
    def __init__(
        self,
        file: OpenFile,
        lock: Flock | SoftLock,
        watch: FolderWatch | NameWatch,
        format: Format,
        policies: tuple[Policy, ...],
    ) -> None:
        self._file, self._lock, self._watch, self._policies = file, lock, watch, policies
        self._data, self._state = file.descriptors()
        self._layout = file.layout
        self._time_of = format.time_of if format.is_timed else None
        self._opened = file.state.opened
        self._last = unpack_write(file.state.pack())

    def append(self, entry: Entry) -> bool:
        """Return whether the entry was written. The general way meets any error again, and deals with it."""
        lock, written = self._lock, False
        try:
            data = self._layout.encode(entry)
            if data is not None and lock.try_acquire():
                written = self._watch.unchanged() and self._write(entry, data)
                lock.release()
        except BaseException as error:
            with suppress(OSError):
                lock.release()
            if not isinstance(error, Exception):
                raise
        return written

    def _write(self, entry: Entry, data: bytes) -> bool:
        fd, trailer = self._data.fd, self._layout.trailer
        identity, previous, start, size, latest, _, tail = self._last
        if os.pread(fd, EDGE + 1, size - len(tail)) != tail:  # another process has written
            theirs, previous, start, size, latest, _, tail = unpack_write(os.pread(self._state.fd, SIZE, 0))
            if theirs != identity or os.pread(fd, EDGE + 1, size - len(tail)) != tail:
                return False
        if trailer and previous ^ size >= 4096 and self._file.has_hole():
            return False
        end = start + len(data)
        data += trailer
        size = start + len(data)
        if self._policies:
            now, coming = time.time(), self._time_of(entry) if self._time_of else 0
            for policy in self._policies:
                if policy.due(size, self._opened, now, latest, coming):
                    return False
            if coming > latest:
                latest = coming
        write = identity, start, end, size, latest, data, data[-EDGE:]
        if os.pwrite(self._state.fd, pack_write(*write), 0) < SIZE:
            return False
        try:
            if os.pwrite(fd, data, start) == size - start:
                self._last = write
                return True
        except OSError:
            pass
        self._file.undo(start)
        return False
