"""Gives a file more columns, by rewriting it under a hidden name and putting that in its place."""

import errno
import time

from loghandlers.errors import LogFileError, RecordRefused
from loghandlers.formats.base import Entry, Format
from loghandlers.formats.jsontext import dumps
from loghandlers.fs.openers import other_writer
from loghandlers.store.device import Device
from loghandlers.store.locking.lockset import Locks
from loghandlers.store.open_file import OpenFile
from loghandlers.store.options import Rotation, StoreOptions
from loghandlers.store.paths import LogPaths, temporary_file

MOUNT_REMEDY = "A file that is mounted alone cannot be replaced. Remedy: mount its folder"
NO_ROW = "_loghandlers_no_row"  # This key marks a saved row of which the file has no part.
_COSTLY_BYTES = 4 << 20


class WriteDeferred(Exception):
    """Delays a costly write. The caller spills the entries, and tries again after `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class Widener:
    """Makes the open file fit an entry that has a new key. Needs the log's lock."""

    def __init__(
        self, paths: LogPaths, format: Format, options: StoreOptions, file: OpenFile, locks: Locks
    ) -> None:
        self._paths = paths
        self._reporter = format.reporter
        self._file = file
        self._locks = locks
        self._is_operation = options.is_operation
        self._mounted_inode: int | None = None  # It is set once the data file proves to be a mount point.
        self._cheap_at = 0.0

    def widen(self, entries: list[Entry], rotation: Rotation, may_rotate: bool, may_defer: bool) -> bool:
        """Give the file the columns of the first entry, and of as many others as it can.

        Return False if it should be rotated instead: because it would then be full, or because another
        program has it open, whose later rows would go to the replaced file.
        """
        file, began = self._file, time.monotonic()
        if isinstance(file, Device):
            file.start_over()
            return True
        if file.inode == self._mounted_inode:
            self._narrow(entries)
            return True
        if may_defer and began < self._cheap_at:
            raise WriteDeferred(self._cheap_at - began)
        may_rotate = may_rotate and not file.is_empty
        if (pid := other_writer(self._paths.data)) is not None:
            if may_rotate and not self._is_operation:
                return False
            raise LogFileError(f"it needs a new column, but process {pid} has it open for writing")
        rewrite = file.layout.rewrite(entries, file.content())
        if rewrite is None:
            raise LogFileError("it cannot take this record")
        adding = len(rewrite.layout.encode(entries[0]) or b"")
        with temporary_file(self._paths) as wider:
            # Without the sync, a power loss could cost the whole file, and not just its last records.
            chunks = self._locks.renewing(rewrite.chunks)
            size = self._paths.folder.write_new(wider, chunks, file.permissions, sync=True)
            if may_rotate and rotation.is_due(size, adding, file.state.opened, latest=0, coming=0):
                return False
            if self._put_in_place(wider):
                file.adopt_rewrite(rewrite.layout)
        if size > _COSTLY_BYTES:  # A run of new columns then costs a few rewrites, and not one each.
            self._cheap_at = began + 5 * (time.monotonic() - began)
        return True

    def _put_in_place(self, wider: str) -> bool:
        """Replace the data file. Return False if it is a mount point, which cannot be replaced."""
        file, path = self._file, self._paths.data
        self._locks.ensure_held()
        if not file.is_untouched():
            raise OSError(errno.EBUSY, "another program changed it during a rewrite", path)
        try:
            file.put_in_place(wider, path)
        except OSError as error:
            if error.errno != errno.EBUSY or self._is_operation or self._paths.folder.open_files_are_pinned:
                raise
            file.reopen()
            self._mounted_inode = file.inode
            return False
        return True

    def _narrow(self, entries: list[Entry]) -> None:
        """Cut the first entry down to the file's columns, after saving all of it in a file beside the log."""
        path, folder = self._paths.wide_rows, self._paths.folder
        if not folder.exists(path):
            folder.write_new(path, [], self._file.permissions)
        has_no_row = (narrowed := self._file.layout.narrow(entries[0])) in (None, entries[0])
        with open(path, "ab") as saved:
            saved.write(f"{dumps(entries[0] | {NO_ROW: True} if has_no_row else entries[0])}\n".encode())
        self._reporter.warn_once(
            f"it cannot gain columns. Rows go on without their new keys, and {path} has those rows whole. "
            f"{MOUNT_REMEDY}, or list every key in `columns` for a new file"
        )
        if has_no_row:
            raise RecordRefused(f"it does not fit the file's columns, and is only in {path}")
        entries[0] = narrowed
