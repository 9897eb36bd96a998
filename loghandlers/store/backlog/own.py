"""This process's batch for one log. It stays open, so that storing a record takes one write.

The writer replays its batch from a copy in memory. The file serves readers, and others after a kill.
"""

import errno
import math
import os
import sys
import threading
import time
import weakref
from bisect import bisect_right
from contextlib import AbstractContextManager, nullcontext, suppress
from operator import itemgetter
from typing import NamedTuple

from loghandlers.formats.base import Entry, Format
from loghandlers.fs import files, processes
from loghandlers.fs.folders import Folder, folder_at
from loghandlers.fs.kept import KeptDescriptor
from loghandlers.fs.permissions import Permissions
from loghandlers.store.batch_files import BatchName, dump_entry
from loghandlers.store.locking.lockset import introduce_writer
from loghandlers.store.options import StoreOptions
from loghandlers.store.paths import LogPaths, batches_beside
from loghandlers.store.progress import Progress, identify, read_progress

MOST_SECONDS = 60.0  # The longest `flush_interval`.
MOST_BYTES = 4 << 20
ENDED = ".ended"  # The suffix of a request for a replay, if the batch takes no more records.
_DUE_RECORDS, _DUE_BYTES = 4096, 1 << 20
_IN_PLACE_SECONDS = 0.001
_IDLE_SECONDS = 120.0  # A batch ends after so long without a record, well before others call it stale.
_IMPORTED_AT = time.time_ns()


class BatchSettings(NamedTuple):
    """How one handler's batches are made."""

    format: Format
    options: StoreOptions

    def suit(self, other: Format) -> bool:
        """Whether a batch with these settings may take the records of a handler with that format too."""
        return self.format.for_records_of(other.settings) is self.format


class Batch:
    """One batch file, and a copy of its newest records with the offset at which each ends."""

    def __init__(
        self,
        name: BatchName,
        log_id: str,
        file: KeptDescriptor,
        size: int,
        disk: Folder,
        permissions: Permissions,
        settings: BatchSettings,
    ) -> None:
        self.name = name
        self.settings = settings
        self.log_id = log_id
        self.file = file
        self.disk = disk
        self.began = os.fstat(file.fd).st_mtime
        self.mutex = threading.Lock()
        self.is_open = True  # It takes more records.
        self.is_followed = False  # A later one may exist.
        self.permissions = permissions
        self.size = self.header_size = size
        self.records: list[tuple[Entry, int]] = []
        self.spilled_until = 0  # The records before this offset are only in the file.
        self._due_size, self._due_count = size + _DUE_BYTES, _DUE_RECORDS
        self._ends_at, self._check_at = time.monotonic() + _IDLE_SECONDS, 0.0
        disk.move_high(file)
        if disk.flock_holds and os.name == "posix":  # On Windows the lock would keep readers out.
            with suppress(OSError):
                disk.lock(file.fd)  # Every host can now see that its writer lives, whatever the clocks say.

    def append(self, line: bytes, entry: Entry) -> bool | None:
        """Store one record, or return None if the batch has ended. Return whether a replay is now due."""
        with self.mutex:
            was_open, self.is_open = self.is_open, False  # So an exception ends the batch.
            file, now = self.file, time.monotonic()
            if not (was_open and (now < self._check_at or self._lasts())):
                return None
            if not (now < file.ours_until or file.is_ours()):
                return None
            end = self.size + len(line)
            try:
                file.write(line, self.size)
                self.records.append((entry, end))
                self.size, self.is_open = end, True
            except BaseException:
                self.size = end if self.records and self.records[-1][1] == end else self.size
                self.cut_at(self.size)
                raise
            if end < self._due_size and len(self.records) < self._due_count:
                return False
            self._due_size, self._due_count = end + _DUE_BYTES, len(self.records) + _DUE_RECORDS
            return True

    def end(self) -> None:
        """Take no more records."""
        with self._between_appends():
            self.is_open = False

    def has_ended(self) -> bool:
        with self._between_appends():
            return not self.is_open

    def waiting(self) -> tuple[int, list[tuple[Entry, int]]]:
        """Return `spilled_until` and a copy of `records`, which agree with each other."""
        with self._between_appends():
            return self.spilled_until, self.records[:]

    def forget(self, until: int) -> None:
        """Drop the records up to this offset from memory, since the log has them."""
        with self._between_appends():
            del self.records[: bisect_right(self.records, until, key=itemgetter(1))]
            self._due_size, self._due_count = self.size + _DUE_BYTES, _DUE_RECORDS

    def spill(self, *, sync: bool) -> int:
        """Send the records to the server, drop them from memory, and return their count."""
        with self._between_appends():
            if not self.records:
                return 0
            was_open, self.is_open = self.is_open, False  # A network mount reports a full disk only now.
            if not self.file.is_same_as(self.disk.cached_stat(self.name.path)):
                raise FileNotFoundError(errno.ENOENT, "it has been deleted or closed", self.name.path)
            self.file.sync() if sync else self.file.flush()
            count = len(self.records)
            self.spilled_until, self.records, self.is_open = self.size, [], was_open
            self._check_at = 0.0
            return count

    def cut_at(self, end: int) -> None:
        with suppress(OSError):
            if self.file.is_ours():
                self.file.truncate(end)

    def has_moved(self) -> bool:
        """Whether the file has gone elsewhere with its folder, rather than been deleted."""
        is_in_place = self.file.is_same_as(self.disk.look_up(self.name.path))
        return not is_in_place and self.file.is_ours() and not self.disk.is_deleted(self.file)

    def _between_appends(self) -> AbstractContextManager[object]:
        # At exit, a daemon thread that will never run again may have the mutex.
        return nullcontext() if self.mutex.locked() and sys.is_finalizing() else self.mutex

    def _lasts(self) -> bool:
        """Whether the batch may take another record. A check of its path would make a network mount wait."""
        now = time.monotonic()
        if now > self._ends_at:
            return False
        self._ends_at, self._check_at = now + _IDLE_SECONDS, now + _IN_PLACE_SECONDS
        return self.disk.is_shared or self.file.is_same_as(self.disk.cached_stat(self.name.path))


class OwnBatches:
    """The batches of this process for one log, of which only the newest takes records.

    All handlers for that log share them, which keeps a thread's records in order. Any thread may `append`.
    """

    def __init__(self, paths: LogPaths) -> None:
        self.left: set[str] = set()  # The names of our batches that have ended, and wait for any writer.
        self.is_waiting = False  # Whether they may have records that the log lacks.
        self._paths = paths.for_another_thread()
        self._pid = os.getpid()
        self._writer = f"{time.time_ns()}-{processes.tag()}"
        self._count = 0
        self._beginning = threading.RLock()
        self._newest: Batch | None = None
        self._batches: list[Batch] = []

    @property
    def batches(self) -> list[Batch]:
        """The batches that are not finished, oldest first. A forked child has none of its parent's."""
        return sorted(self._batches[:], key=lambda batch: batch.name) if os.getpid() == self._pid else []

    def append(
        self, entry: Entry, settings: BatchSettings, is_forced: bool, is_reentrant: bool
    ) -> bool | None:
        """Store the entry, or raise OSError. Return whether a replay is now due.

        Unless `is_forced`, return None while records wait in a batch that does not suit it. Handlers that
        take turns would else open a file for each record.
        """
        line, batch = dump_entry(entry), self._newest
        while True:
            if batch and not (batch.settings is settings or batch.settings.suit(settings.format)):
                if self.is_waiting and not is_forced:
                    return None
                if not is_reentrant:
                    batch.end()
            # The call that a signal handler has interrupted may hold the mutex.
            elif batch and not (is_reentrant and batch.mutex.locked()):
                self.is_waiting = True  # An exception may come just after the record is stored.
                if (is_due := batch.append(line, entry)) is not None:
                    self.is_waiting = True  # Another thread may have replayed meanwhile.
                    if batch.is_followed:
                        # A signal handler began a batch before this record was in. Another process may be
                        # replaying that one already, so our next record needs a later one.
                        self._follow(None, settings).end()
                    return is_due
            batch = self._follow(batch, settings)

    def wrote(self, batch: BatchName) -> bool:
        return batch.writer == self._writer

    def answers_for(self, batch: BatchName) -> bool:
        """Whether the batch is ours, perhaps begun just now, and has not been left to the next writer."""
        return self.wrote(batch) and batch.name not in self.left

    def is_newest(self, batch: Batch) -> bool:
        return batch is self._newest

    def holds(self, entry: Entry) -> bool:
        return any(held is entry for batch in self._batches[:] for held, _ in batch.records[:])

    def request_replay(self, batch: Batch, *, has_ended: bool) -> None:
        """Ask the next writer, on any host, to replay the batch."""
        paths, (format, options) = self._paths, batch.settings
        path = os.path.join(
            paths.spills(options.spill_folder), batch.name.name + (ENDED if has_ended else "")
        )
        if options.spill_folder:  # A writer that joined meanwhile may have replaced the note.
            introduce_writer(paths, format, options)
        with suppress(OSError):  # Without the request, others replay it once it is overdue.
            if not batch.disk.exists(path):
                self._create(batch.disk, path, paths.permissions(options.permissions)).close()

    def release(self, batch: Batch) -> None:
        """Close a batch that has ended."""
        with suppress(ValueError):  # Another handler was quicker.
            self._batches.remove(batch)
        files.close_quietly(batch.file)

    def leave(self, batch: Batch) -> None:
        """Release a batch that has ended, and ask the next writer to replay and delete it."""
        self.left.add(batch.name.name)
        self.release(batch)
        self.request_replay(batch, has_ended=True)

    def _follow(self, ended: Batch | None, settings: BatchSettings) -> Batch:
        """Begin a new batch, unless another thread has just done that."""
        if ended:
            ended.is_followed = True
        with nullcontext() if sys.is_finalizing() else self._beginning:  # No other thread runs at exit.
            while self._newest is None or self._newest is ended:
                self._count += 1
                number = self._count
                if batch := self._begin(number, settings):
                    self._batches.append(batch)
                    if number == self._count:  # Otherwise a signal handler has begun a later one.
                        self._newest = batch
            return self._newest

    def _begin(self, number: int, settings: BatchSettings) -> Batch | None:
        """Create a batch. Return None if a new generation began meanwhile, which may not know of it."""
        paths, (format, options) = self._paths, settings
        permissions, spill_folder = paths.permissions(options.permissions), paths.spills(options.spill_folder)
        folder = batches_beside(spill_folder)
        is_beside_log = folder == paths.batches
        introduce_writer(paths, format, options)
        try:
            progress = identify(paths, permissions)
        except OSError as error:
            if is_beside_log or not error.errno:
                raise
            progress = Progress()  # This is what `spill_directory` is for.
        interval = math.ceil(min(options.flush_interval, MOST_SECONDS))
        file_name = f"{self._writer}-{number:09}-g{progress.generation}-{interval}s.batch"
        name = BatchName.parse(folder, file_name)
        assert name is not None
        disk = paths.folder if is_beside_log else folder_at(folder, writing=True)
        header = files.dump_document(
            files.NEWEST_VERSION,
            format=format.name,
            settings=format.settings,
            log=progress.log_id,
            path=paths.data,
        )
        file, batch = self._create(disk, name.path, permissions), None
        try:
            file.write(header, 0)
            if options.fsync:
                files.sync_folder(folder)
                files.sync_folder(os.path.dirname(folder))
            if not is_beside_log or read_progress(paths).generation == progress.generation:
                with suppress(OSError):  # This folder makes other writers look at the batches.
                    permissions.make_folder(spill_folder)
                batch = Batch(name, progress.log_id, file, len(header), disk, permissions, settings)
        finally:
            if batch is None:
                files.close_quietly(file)
                files.discard(name.path)
        return batch

    def _create(self, disk: Folder, path: str, permissions: Permissions) -> KeptDescriptor:
        attempts_left = 10  # Writers remove the folder whenever they find it empty.
        while True:
            try:
                disk.make_subfolder(os.path.dirname(path), permissions)
                return disk.create(path, permissions)
            except OSError as error:
                if error.errno not in files.GONE or not (attempts_left := attempts_left - 1):
                    raise
                disk.exists(os.path.dirname(path))  # The client may still show the old folder.


_by_log: "weakref.WeakValueDictionary[tuple[object, ...], OwnBatches]" = weakref.WeakValueDictionary()


def batches_for(paths: LogPaths, format: Format) -> OwnBatches:
    """Return this process's batches for a log, which another handler may have begun."""
    return _by_log.setdefault((os.getpid(), paths.data, format.name), OwnBatches(paths))


def is_from_a_predecessor(batch: BatchName) -> bool:
    """Whether an earlier program with our process id wrote the batch, as before an `exec`."""
    return batch.owner == processes.tag() and int(batch.writer.partition("-")[0]) < _IMPORTED_AT


def close_inherited() -> None:
    """Close the parent's batches in a forked child, whose descriptors would keep their locks alive."""
    for batches in list(_by_log.values()):
        for batch in batches._batches:
            batch.is_open = False
            files.close_quietly(batch.file)
    _by_log.clear()
