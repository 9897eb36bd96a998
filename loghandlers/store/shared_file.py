"""A log that many processes append to: lock, catch up, rotate or widen if need be, write."""

import errno
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from loghandlers.errors import LogFileError, RecordRefused, Reporter, blaming
from loghandlers.formats.base import NO_CONTENT, Entry, Format, Layout
from loghandlers.store import files
from loghandlers.store.archives import archive_for
from loghandlers.store.device import Device, is_device
from loghandlers.store.journal import Journal, Progress
from loghandlers.store.locks import Locks
from loghandlers.store.mounts import mount_of
from loghandlers.store.open_file import OpenFile
from loghandlers.store.options import StoreOptions
from loghandlers.store.paths import LogPaths
from loghandlers.store.stats import Stats
from loghandlers.store.watch import FolderWatch

_COSTLY_TO_REWRITE = 4 << 20  # bytes

Refuse = Callable[[Exception], None]


class Postponed(Exception):
    """Not trouble: the records should wait in a spill, and go in together `seconds` from now."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


class Piece(NamedTuple):
    """The bytes of one write."""

    entries: int
    data: bytes
    latest: int


class SharedFile:
    """One thread at a time may use it. All but `acquire`, `locked` and `close` need the lock."""

    def __init__(
        self, paths: LogPaths, format: Format, options: StoreOptions, stats: Stats | None = None
    ) -> None:
        self.paths = paths
        self.format = format
        self.options = options
        self.reporter: Reporter = format.reporter
        self.stats = stats or Stats()
        self.mount = mount = mount_of(paths.folder)
        self.locks = Locks(paths, options, mount, _settings_to_note(format, options), self.reporter)
        kind = Device if is_device(paths.data) else OpenFile
        self.file = kind(paths, format, options, self.reporter, local=mount.local)
        self.journal = Journal(paths, self.file, fresh=not mount.local, sync=options.fsync)
        self.spills_waiting = False  # as of the last `acquire`
        self.needs_tidying = True
        self.may_postpone = False
        self.fold_failed = False
        self._archive = archive_for(paths, options)
        self._watch = FolderWatch()
        self._keep_open = mount.local and os.name == "posix"
        self._may_rotate = True
        self._widen_after = 0.0

    def acquire(self, timeout: float, coming: Sequence[Entry] = ()) -> None:
        """Lock the log and bring it to a sound state. Then `release`, or `abort` after any exception."""
        self.locks.acquire(timeout)
        if not self._watch.unchanged():
            self.confirm_locks(timeout)
            self.look_around(coming)
        elif not self.file.is_as_we_left_it():
            self.file.catch_up(coming)

    def release(self) -> None:
        if not self._keep_open:
            self.file.close()
        self._may_rotate = True
        self.locks.release()

    def abort(self) -> None:
        self._watch.stop()
        self.file.forget()
        with suppress(OSError):
            self.release()

    @contextmanager
    def locked(self, timeout: float) -> Iterator[None]:
        try:
            self.acquire(timeout)
            yield
            self.release()
        except BaseException:
            self.abort()
            raise

    def close(self) -> None:
        """Give up descriptors. The next `acquire` opens them again."""
        self._watch.stop()
        self.file.let_go()
        self.file.close()
        self.locks.close()

    def confirm_locks(self, timeout: float) -> None:
        """Make sure that the locks we hold are the ones that a newcomer would take."""
        for _ in range(10):
            if self._keep_open and (folders := self.locks.quiet_folders):
                self._watch.start(folders)
            if self.locks.are_current():
                return
            self._watch.stop()
            self.locks.renew()
            self.locks.acquire(timeout)
        raise OSError(errno.ENOLCK, "its lock file is deleted again and again", self.paths.data)

    def look_around(self, coming: Sequence[Entry] = ()) -> None:
        """Take nothing for granted: any file may have been replaced, and any step interrupted."""
        self.file.reopen()
        self.journal.recover()
        was_known = self.file.is_known
        self.file.catch_up(coming)
        if self.options.numbered and not (was_known and self.file.state.size):
            self._try_rotation(self._archive.recover)
        self.spills_waiting = any(map(files.exists, self.spill_folders()))
        if self.spills_waiting:
            self._watch.stop()

    def spill_folders(self) -> list[str]:
        return [self.paths.default_spills, *self.locks.note.spill_folders]

    def append(self, entries: list[Entry], layout: Layout | None = None, data: bytes = b"") -> None:
        """Write the entries, and remove each from the list exactly when it is in the file.

        `data` is all of them, as encoded by `layout` before the lock was taken.
        """
        file = self.file
        if layout is file.layout and file.state.size:
            latest = max(map(self.format.time_of, entries)) if self.format.is_timed else 0
            if not (self.options.policies and self._is_due(len(data), file.state.latest, latest)):
                self._write(entries, len(entries), data, max(latest, file.state.latest))
        while entries:
            self._write(entries, *self._next_piece(entries, self.drop))

    def transfer(
        self,
        source: str,
        entries: Sequence[Entry],
        position: Any,
        *,
        counted: bool = True,
        refuse: Refuse | None = None,
    ) -> None:
        """Append what follows `progress(source).position`, and move that on to `position`: exactly once.

        After an interruption, pass the same entries in the same order; those that are in are skipped.
        An entry past a limit raises LogFileError, unless `refuse` is there to be told.
        """
        sources = self.journal.sources()
        before = sources.get(source, Progress())
        rest = list(entries[before.skip :])
        while True:
            count, data, latest = self._next_piece(rest, refuse or self._raise_refusal)
            del rest[:count]
            if rest:
                sources[source] = Progress(before.position, len(entries) - len(rest), position)
            else:
                sources[source] = Progress(position, max(before.skip - len(entries), 0))
            self.journal.begin(sources, self.file.state.end, data)
            self._write([None] * count, count, data, latest, counted=counted)
            self.journal.commit()
            if not rest:
                return

    def progress(self, source: str) -> Progress:
        return self.journal.sources().get(source, Progress())

    def write_preamble(self) -> None:
        """Give a file with no bytes its header."""
        if not self.file.state.size and (reshaped := self.file.layout.reshape([], NO_CONTENT)):
            self.file.layout = reshaped.layout
            self._write([None], 1, b"".join(reshaped.chunks), 0, counted=False)

    def rotate(self) -> bool:
        """Close the open file, unless it is empty. If that fails, say so and leave it open."""
        if not self.file.is_empty:  # a last full look, since nobody mends a closed file
            self.file.forget()
            self.file.catch_up()
        if self.file.is_empty:
            return False
        self.locks.keep()
        self.needs_tidying = True
        rotated = self._try_rotation(lambda: self._archive.close(self.file))
        self.stats.rotations += rotated
        self.file.reopen()
        self.file.catch_up()
        return rotated

    def drop(self, reason: Exception) -> None:
        self.stats.dropped += 1
        self.reporter.say(f"a record was dropped: {reason}")

    def _raise_refusal(self, reason: Exception) -> None:
        raise LogFileError(f"it cannot take a record: {reason}", self.paths.data)

    def _write(
        self, entries: list[Entry], count: int, data: bytes, latest: int, counted: bool = True
    ) -> None:
        """Removing the entries from the list is the commit: after an exception before it, the bytes go."""
        if not data:
            del entries[:count]
            return
        waiting, end = len(entries), self.file.state.end
        self.locks.keep_marker()
        try:
            self.file.write(data, latest)
            del entries[:count]
        except BaseException:
            if len(entries) == waiting:
                with suppress(OSError):
                    self.file.undo(end)
            raise
        if counted:
            self.stats.written += count

    def _next_piece(self, entries: list[Entry], refuse: Refuse) -> Piece:
        """Make room for the first entry, and encode as many as may follow it into the same file."""
        while entries:
            if not self.file.is_known:
                self.file.catch_up(entries)
            try:
                with blaming(self.paths.data):
                    piece = self._gather(entries)
                    if piece is not None:
                        return piece
            except RecordRefused as reason:
                refuse(reason)
                del entries[0]
        return Piece(0, b"", 0)

    def _gather(self, entries: list[Entry]) -> Piece | None:
        """None means that the file was rotated or widened first, and that the caller should ask again."""
        file = self.file
        layout, parts = file.layout, []
        if not file.state.size and (reshaped := layout.reshape(entries, NO_CONTENT)):
            layout, parts = reshaped.layout, list(reshaped.chunks)
        count, size = 0, sum(map(len, parts)) + (0 if file.state.size else len(layout.trailer))
        latest = self.format.time_of(entries[0]) if file.is_empty else file.state.latest
        for entry, data, introduced in self._encoded(entries, layout):
            coming = self.format.time_of(entry)
            size += len(data)
            if self._is_due(size, latest, coming, after_others=count > 0):
                if introduced:
                    file.forget()  # its layout now counts on bytes that will not be written
                if not count:
                    self.rotate()
                    return None
                break
            parts.append(data)
            count, latest = count + 1, max(latest, coming)
        if not count:
            self._widen(entries)
            return None
        file.layout = layout
        return Piece(count, b"".join(parts), latest)

    def _encoded(self, entries: list[Entry], layout: Layout) -> Iterator[tuple[Entry, bytes, bool]]:
        """Entries with their bytes, up to the first that needs a wider file or is refused."""
        for index, entry in enumerate(entries):
            try:
                data = layout.encode(entry)
                introduced = data is None
                if data is None:
                    data = layout.introduce(entry, self.file.content())
            except RecordRefused:
                if index:
                    return
                raise
            if data is None:
                return
            yield entry, data, introduced

    def _is_due(self, adding: int, latest: int, coming: int, after_others: bool = True) -> bool:
        """Whether `adding` more bytes belong in the next file. An empty file takes any one record."""
        file, now = self.file, time.time()
        empty = file.is_empty
        if not self._may_rotate or (empty and not after_others):
            return False
        size, opened = file.state.size + adding, now if empty else file.state.opened
        for policy in self.options.policies:  # noqa: SIM110 (a generator costs more than the policies)
            if policy.due(size, opened, now, latest, coming):
                return True
        return False

    def _try_rotation(self, step: Callable[[], None]) -> bool:
        try:
            step()
        except OSError as error:
            self._may_rotate = False  # until the next call
            self.reporter.say(
                f"it could not be rotated ({error}), so it keeps growing; each write tries again",
                cause="rotation",
            )
            return False
        return True

    def _widen(self, entries: list[Entry]) -> None:
        """Rewrite the file under a hidden name, then rename: a kill leaves the old file or the new."""
        file = self.file
        if isinstance(file, Device):
            file.start_over()
            return
        began = time.monotonic()
        if self.may_postpone and began < self._widen_after:
            raise Postponed(self._widen_after - began)
        self.may_postpone = False  # this call sees its work through
        reshaped = file.layout.reshape(entries, file.content())
        if reshaped is None:
            raise LogFileError("it cannot take this record")
        adding = len(reshaped.layout.encode(entries[0]) or b"")
        scratch, size = file.prepare_replacement(self._keeping_locks(reshaped.chunks))
        try:
            if self._is_due(size - file.state.size + adding, 0, 0, after_others=False):
                self.rotate()
                return
            self.locks.keep()
            if not file.is_untouched():
                raise OSError(errno.EBUSY, "another program changed it during a rewrite", self.paths.data)
            file.replace(scratch, reshaped.layout)
        finally:
            files.discard(scratch)
        if size > _COSTLY_TO_REWRITE:  # so that a run of new columns costs a few rewrites, not one each
            self._widen_after = began + 5 * (time.monotonic() - began)

    def _keeping_locks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self.locks.keep_marker()
            yield chunk


def _settings_to_note(format: Format, options: StoreOptions) -> dict[str, Any]:
    """What an operation needs to finish a writer's work."""
    return {
        "format": format.name,
        "format_settings": format.settings,
        "backups": options.backups,
        "use_gzip": options.use_gzip,
        "numbered": options.numbered,
    }
