"""Step 2 of a write: lock the log, catch up with other writers, append, and unlock.

These invariants hold for all writers of a log:

1. Only the holder of the log's lock changes its data files, its state or its checkpoints.
2. The state describes a write before any byte of it is in the data file, so a write that stopped short can
   always be told from a whole one.
3. Whoever takes the lock finishes or undoes what the last holder left, before it changes anything else.
4. An entry leaves its list exactly when it is in the file. After an exception the caller has all the others.
5. A source's checkpoint moves only with the bytes that it stands for: see checkpoints.py.
6. A writer's waiting entries go in before its new ones.
7. A data file is only appended to, cut back to a whole record, renamed, or replaced by a complete file.

To save calls, a writer trusts what it last saw within these windows, and within no others:

Window  The writer trusts that                    If that is false                           Set in
20 ms   a folder's clock has not yet ticked       It only looks at the files too often.      watch.py
1 ms    no folder further up has been renamed     Records go along with the moved folder.    watch.py
1 ms    no high descriptor is closed and reused   It uses the program's descriptor.          kept.py
1 ms    the note is unchanged (local soft lock)   It takes a newly noted lock late.          watch.py
20 ms   its marker is still in place              Its write may overlap another.             soft.py
10 s    its marker's time is recent enough        The marker goes stale 10 s early.          soft.py
2 s     another's marker on SMB is not stale      It takes the lock over late.               shared.py
300 s   a process that it cannot see is alive     It waits, and spills meanwhile.            processes.py
50 ms   a deleted lock file's holder is done      Its write may overlap that holder's.       flock.py
0.5 s   it holds its lock on a network mount      Nothing: a newcomer waits for 1 s.         lockset.py
5 s     no NFS lease has ended since its write    Nothing: a lease lasts 10 s or more.       open_file.py
1 ms    its batch is at its path (local disk)     Records go along with the moved folder.    own.py
120 s   its idle batch has not been deleted       Nothing: others wait for 300 s.            own.py
5 s     other hosts flush their own batches       Their records arrive late.                 replay.py
5 s     whoever keeps a mount's gate is stopped   Two lock calls overlap on GlusterFS.       gluster.py
1 s     a device is still the same mount          It treats the folder as the old mount.     mounts.py
5 s     no second host has come (object store)    The hosts overwrite each other.            host_shards.py
"""

import errno
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Protocol

from loghandlers.errors import LogFileError, RecordRefused
from loghandlers.formats.base import Entry, Format
from loghandlers.fs.permissions import Permissions
from loghandlers.fs.streams import NO_CONTENT
from loghandlers.store import swap
from loghandlers.store.checkpoints import Checkpoint, Ledger, Write
from loghandlers.store.device import Device, is_device
from loghandlers.store.journal import Journal
from loghandlers.store.locking.lockset import Locks
from loghandlers.store.open_file import Chunk, OpenFile
from loghandlers.store.options import Stats, StoreOptions
from loghandlers.store.paths import LogPaths, batches_beside
from loghandlers.store.progress import ProgressFile
from loghandlers.store.rotation.rules import rotation_for
from loghandlers.store.watch import NO_WATCH, FolderWatch, NameWatch
from loghandlers.store.widening import MOUNT_REMEDY, Widener

Refuse = Callable[[Exception], None]  # Gets the reason why an entry is left out.


class Waiting(Protocol):
    """Earlier entries, which must reach the log before new ones."""

    def is_due(self) -> bool: ...
    def replay(self) -> None: ...


class SharedFile:
    """A log that many processes append to. Only one thread at a time may use this object."""

    def __init__(
        self, paths: LogPaths, format: Format, options: StoreOptions, stats: Stats | None = None
    ) -> None:
        self.paths = paths
        self.format = format
        self.options = options
        self.reporter = format.reporter
        self.stats = stats or Stats()
        self.locks = Locks(paths, options, format)
        self.file = (Device if is_device(paths.data) else OpenFile)(paths, format, options, self.locks)
        self.journal = Journal(paths, self.file, self.locks, sync=options.fsync)
        self.progress = ProgressFile(paths, self.file, self.locks, sync=options.fsync)
        self.rotation = rotation_for(paths, options)
        self.rotations_tried = 0
        self.has_spills = self.has_batches = False  # Whether those folders existed at the last `recover`.
        self._has_rule = self.rotation.has_rule and not isinstance(self.file, Device)
        self._widener = Widener(paths, format, options, self.file, self.locks)
        self._time_of = format.time_of if format.is_timed else None
        self._must_rest = paths.folder.is_shared or not paths.folder.keeps_files_open
        self._watch = NO_WATCH
        self._folder_watch = FolderWatch(paths.folder, self.file)

    # These methods take the lock themselves.

    def append(
        self, entries: list[Entry], waiting: Waiting, may_defer: bool = False, timeout: float | None = None
    ) -> None:
        """Write what is `waiting`, and then the entries.

        With `may_defer`, a costly widening may raise WriteDeferred, so that later entries can share it.
        """
        try:
            self.locks.acquire(timeout)
            now = time.monotonic()
            if not (self._watch.unchanged(now) and self.file.is_current(now)):
                self.recover(entries, timeout)
            if waiting.is_due():
                waiting.replay()
            self.stats.written += self._append(entries, self.file.write, self.drop, may_defer)
            if self._must_rest:
                self.file.rest()
            self.locks.release()
        except BaseException:
            self._abort()
            raise

    @contextmanager
    def locked(self, *, recover: bool = True) -> Iterator[None]:
        """Hold the lock. Without `recover`, no data is touched."""
        try:
            self.locks.acquire()
            if recover:
                self.recover()
            else:
                self.locks.confirm()
            yield
            self._unlock()
        except BaseException:
            self._abort()
            raise

    # These methods need the lock.

    def _append(
        self,
        entries: list[Entry],
        write: Callable[[list[Entry], Chunk], int],
        refuse: Refuse,
        may_defer: bool = False,
    ) -> int:
        """Write the entries, rotating and widening on the way. Return how many were written.

        Every record of every log passes through this loop.
        """
        written, may_rotate = 0, True
        while entries:
            if written:
                self.file.check_last_write()
            if not self.file.is_known:
                self.file.refresh(entries)
            try:
                chunk, is_full = self._encode_what_fits(entries, may_rotate)
                if chunk:
                    written += write(entries, chunk)
                elif is_full or not self._widener.widen(entries, self.rotation, may_rotate, may_defer):
                    may_rotate = self.rotate()
            except RecordRefused as reason:
                refuse(reason)
                del entries[0]
            except LogFileError as error:
                error.path = error.path or self.paths.data
                raise
        return written

    def _encode_what_fits(self, entries: list[Entry], may_rotate: bool) -> tuple[Chunk | None, bool]:
        """Encode the first entries, up to one that needs a new file or a new column, or is refused.

        Return their bytes, if there are any, and whether the file is full. An empty file takes any one entry.
        In a timeline, `latest` is when the file's events end, and `coming` when the next one does.
        """
        file, time_of = self.file, self._time_of
        state, layout, parts = file.state, file.layout, []
        size, opened, latest = state.size, state.opened, state.latest
        if not (has_records := state.end > layout.header_size):
            opened, latest = time.time(), time_of(entries[0]) if time_of else 0
            if not size:  # A new file gets a header that suits the entries.
                if header := layout.rewrite(entries, NO_CONTENT):
                    layout, parts = header.layout, list(header.chunks)
                size = sum(map(len, parts)) + len(layout.trailer)
        count, is_full, may_be_due = 0, False, may_rotate and self._has_rule
        for entry in entries:
            try:
                data = plain = layout.encode(entry)
                if data is None:  # A trace can declare a new thread in passing, but a table needs widening.
                    data = layout.introduce(entry, file.content())
            except RecordRefused:
                if not count:
                    raise
                break
            if data is None:
                break
            coming = time_of(entry) if time_of else 0
            if may_be_due and self.rotation.is_due(
                size if has_records else 0, len(data), opened, latest, coming
            ):
                if plain is None:
                    file.invalidate()  # The layout believes that this file has the thread's declaration.
                is_full = True
                break
            parts.append(data)
            count, size, has_records = count + 1, size + len(data), True
            if coming > latest:
                latest = coming
        return (count, b"".join(parts), layout, latest) if count else None, is_full

    def rotate(self) -> bool:
        """Rotate the open file, unless it is empty. Return False, with a warning, if that failed."""
        file = self.file
        if not file.is_empty:  # Inspect it in full, since nobody repairs a rotated file.
            file.invalidate()
            file.refresh()
        if file.is_empty:
            return True
        self.locks.ensure_held()
        successor = file.layout.successor(file.content())
        self.rotations_tried += 1
        self.stats.rotations += self._try_rotation(lambda: self.rotation.rotate(file))
        file.reopen()
        file.refresh(blank=successor)
        return file.is_empty  # A program's own hook may have left records in it.

    def recover(self, coming: Sequence[Entry] = (), timeout: float | None = None) -> None:
        """Reopen the files, finish any interrupted swap, transfer or rotation, and repair a torn tail."""
        file, locks, folder = self.file, self.locks, self.paths.folder
        self._watch = NO_WATCH
        may_watch = folder.keeps_files_open and folder.time_shows_changes
        watch = self._folder_watch.restart(locks.folders) if may_watch and not locks.markers else NO_WATCH
        if not locks.confirm(timeout):
            watch = NO_WATCH
        self.recover_transfers()
        was_known = file.is_known
        file.refresh(coming)
        if not (was_known and file.state.size):
            self._try_rotation(self.rotation.recover)
        spills = self.spill_folders()
        self.has_spills = any(map(folder.exists, spills))
        self.has_batches = any(folder.exists(batches_beside(path)) for path in spills)
        if may_watch and not self.has_spills:
            uses_names = locks.markers and not folder.is_shared
            self._watch = NameWatch(self.paths, file, locks) if uses_names else watch

    def recover_transfers(self) -> None:
        """Reopen the files, and finish or undo an interrupted swap or transfer."""
        swap.recover(self.paths, self.reporter)
        self.file.reopen()
        self.file.shut_out_late_write()
        self.journal.recover()
        self.progress.recover()

    def transfer(
        self,
        source: str,
        entries: Sequence[Entry],
        position: Any,
        *,
        counted: bool = True,
        refuse: Refuse | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        """Append the entries that follow the source's checkpoint, and move it to `position`: exactly once.

        After an interruption, pass the same entries in the same order; those already written are skipped.
        An entry past a limit goes to `refuse`, or else raises LogFileError.
        """
        ledger = ledger or self.journal
        before = ledger.checkpoint(source)
        done = Checkpoint(position, max(before.skip - len(entries), 0))
        reached = before

        def write(rest: list[Entry], chunk: Chunk) -> int:
            nonlocal reached
            count, data, _, _ = chunk
            left = len(rest) - count
            reached = Checkpoint(before.position, len(entries) - left, position) if left else done
            intent = ledger.begin(source, reached, Write.of(self.file.state.end, data))
            self.file.write(rest, chunk, intent)
            self.stats.written += count if counted else 0
            ledger.commit()
            return count

        if self._append(list(entries[before.skip :]), write, refuse or self._raise_refusal):
            self.file.check_last_write()
        if reached != done:  # The last entries were refused, or there were none.
            ledger.advance(source, done)

    def checkpoint(self, source: str) -> Checkpoint:
        """Return how far the source has been transferred."""
        return self.journal.checkpoint(source)

    def append_locked(self, entries: list[Entry]) -> None:
        """Like `append`, for a caller that holds the lock."""
        if written := self._append(entries, self.file.write, self.drop):
            self.stats.written += written
            self.file.check_last_write()

    def write_header(self) -> None:
        """Give a file with no bytes its header."""
        if not self.file.state.size and (header := self.file.layout.rewrite([], NO_CONTENT)):
            self.file.write([None], (1, b"".join(header.chunks), header.layout, 0))
            self.file.check_last_write()

    # These methods need no lock.

    @property
    def age(self) -> float:
        """The seconds since the open file's first record, as of the last look; 0 if it has none."""
        return 0.0 if self.file.is_empty else time.time() - self.file.state.opened

    @property
    def permissions(self) -> Permissions:
        """The mode and owner for the log's new files."""
        return self.file.permissions

    def spill_folders(self) -> list[str]:
        return [self.paths.default_spills, *self.locks.note.spill_folders]

    def drop(self, reason: Exception) -> None:
        """Count and report an entry that cannot be written."""
        self.stats.dropped += 1
        self.reporter.warn_once(f"a record was dropped: {reason}")

    def close(self) -> None:
        """Close all descriptors. The next write opens them again."""
        self._watch = NO_WATCH
        self._folder_watch.close()
        self.file.invalidate()
        self.file.close()
        self.progress.close()
        self.locks.close()

    def _unlock(self) -> None:
        self.file.rest()
        self.locks.release()

    def _abort(self) -> None:
        self._watch = NO_WATCH
        self.file.invalidate()
        with suppress(OSError):
            self._unlock()

    def _try_rotation(self, step: Callable[[], None]) -> bool:
        try:
            step()
        except OSError as error:
            remedy = f". {MOUNT_REMEDY}" if error.errno == errno.EBUSY else ""
            self.reporter.warn_once(
                f"it could not be rotated ({error}), so it keeps growing; each write tries again{remedy}",
                cause="rotation",
            )
            return False
        return True

    def _raise_refusal(self, reason: Exception) -> None:
        raise LogFileError(f"it cannot take a record: {reason}", self.paths.data)
