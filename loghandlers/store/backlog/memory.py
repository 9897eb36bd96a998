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
from loghandlers.store.shared_file import Refuse, SharedFile

MAX_BYTES = 64 << 20
_ENTRY_OVERHEAD = 400  # Python needs about this much more for an entry than its JSON takes.


class MemoryBuffer:
    """Holds entries, oldest first. Whoever stores some removes them from the front of `entries`."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._sizes: deque[int] = deque()  # Those of the newest entries. `trim` drops the others.
        self._total = 0

    def extend(self, entries: list[Entry], refuse: Refuse) -> None:
        """Take the entries, and empty the list."""
        self._forget_stored()
        taken = []
        for entry in entries:
            try:
                self._sizes.append(size := len(dump_entry(entry)) + _ENTRY_OVERHEAD)
            except (TypeError, ValueError) as reason:  # It must not hold up the records behind it.
                refuse(reason)
            else:
                self._total += size
                taken.append(entry)
        entries.clear()
        self.entries += taken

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

    def drain_into(self, log: SharedFile) -> None:
        """Append the entries to the log. The first goes alone, so that a failure costs little."""
        first, count = self.entries[:1], len(self.entries)
        try:
            log.append_locked(first)
            del self.entries[:1]
        except BaseException:
            if not first and len(self.entries) == count:
                del self.entries[:1]
            raise
        log.append_locked(self.entries)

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
                self.drain_into(log)
        except Exception as error:
            warn_once(f"{len(self.entries)} records are in memory, and end with this process ({error})")
        if saved := count - len(self.entries):
            warn_once(
                f"{saved} records that no disk took are saved in {path} . "
                f"`loghandlers merge` can combine that file with {paths.data}"
            )
        elif folder:
            shutil.rmtree(folder, ignore_errors=True)
