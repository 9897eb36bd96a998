"""Entries that no disk takes: they wait in memory, and are saved to the temporary folder at exit."""

import os
import shutil
import tempfile
from collections import deque
from contextlib import closing

from loghandlers.formats.base import Entry, Format
from loghandlers.store.batch_files import dump_entry
from loghandlers.store.options import StoreOptions
from loghandlers.store.paths import LogPaths
from loghandlers.store.shared_file import SharedFile

MAX_BYTES = 64 << 20
_ENTRY_OVERHEAD = 400  # Python needs about this much more for an entry than its JSON takes.


class MemoryBuffer:
    """Holds entries, oldest first. Whoever stores some removes them from the front of `entries`.

    A signal handler may call `extend` in the middle of any other method.
    """

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._sizes: deque[int] = deque()  # Those of the newest entries. `trim` drops the others.
        self._total = 0

    def extend(self, entries: list[Entry]) -> None:
        for entry in entries:
            size = len(dump_entry(entry)) + _ENTRY_OVERHEAD
            self.entries.append(entry)
            self._total += size
            self._sizes.append(size)

    def prepend(self, entries: list[Entry]) -> None:
        self.entries[:0] = entries

    def trim(self) -> int:
        """Drop the newest entries that are past the limit, and return how many."""
        self._forget_stored()
        dropped = 0
        while self._total > MAX_BYTES:
            self._total -= self._sizes.pop()
            self.entries.pop()
            dropped += 1
        return dropped

    def drain_into(self, log: SharedFile, count: int) -> None:
        """Move so many entries to the log. The first goes alone, so that a failure costs little."""
        if count:
            self._move(log, 1)
            self._move(log, count - 1)
            self._forget_stored()

    def _move(self, log: SharedFile, count: int) -> None:
        unwritten = self.entries[:count]
        try:
            log.append_locked(unwritten)
            del self.entries[:count]
        except BaseException:
            del self.entries[: count - len(unwritten)]
            raise

    def _forget_stored(self) -> None:
        while len(self._sizes) > len(self.entries):
            self._total -= self._sizes.popleft()

    def rescue(self, paths: LogPaths, format: Format) -> None:
        """Save the entries, or as many as fit, as an ordinary log in the temporary folder, and say where."""
        count, folder, warn_once = len(self.entries), "", format.reporter.warn_once
        stem, extension = os.path.splitext(paths.name)
        extension = format.extension if extension == ".tmp" else extension or format.extension
        try:
            folder = tempfile.mkdtemp(prefix="loghandlers-")
            path = os.path.join(folder, f"{stem[:100]}-rescued{extension}")
            with closing(SharedFile(LogPaths(path), format, StoreOptions())) as log, log.locked():
                self.drain_into(log, count)
        except Exception as error:
            warn_once(f"{len(self.entries)} records are in memory, and end with this process ({error})")
        if saved := count - len(self.entries):
            warn_once(
                f"{saved} records that no disk took are saved in {path} . "
                f"`loghandlers merge` can combine that file with {paths.data}"
            )
        elif folder:
            shutil.rmtree(folder, ignore_errors=True)
