"""Holds one writer's entries until their log takes them: in a batch, or else in memory."""

import errno
import os
import shlex
import traceback

from loghandlers.errors import LogFileError
from loghandlers.formats.base import Entry
from loghandlers.fs import files
from loghandlers.store.backlog.memory import MemoryBuffer
from loghandlers.store.backlog.own import BatchSettings, batches_for
from loghandlers.store.backlog.replay import Replayer
from loghandlers.store.locking.flock import FlockUnsupported
from loghandlers.store.locking.lockset import LockTimeout
from loghandlers.store.paths import batches_beside
from loghandlers.store.shared_file import SharedFile

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_REMEDIES = {
    errno.ENOSPC: "free some space",
    errno.EDQUOT: "free some quota",
    errno.EFBIG: "set `maxBytes`, or raise the limit on file size",
    errno.EACCES: "check the permissions; users who share a log need `chmod`",
    errno.EPERM: "check the permissions; users who share a log need `chmod`",
    errno.EROFS: "log to a folder that can be written",
    errno.EOPNOTSUPP: "this mount cannot append, so log to another and copy the file afterwards",
    errno.EMFILE: "this process has no file descriptors left, so close some, or raise `ulimit -n`",
    errno.ENFILE: "this host has no file descriptors left, so close some, or raise fs.file-max",
}


class Backlog:
    """The entries of one writer that are not yet in its log."""

    def __init__(self, log: SharedFile) -> None:
        self._log = log
        self._warn_once = log.reporter.warn_once
        self._own = batches_for(log.paths, log.format)
        self._settings = BatchSettings(log.format, log.options)
        self._folder = batches_beside(log.paths.spills(log.options.spill_folder))
        self._replayer = Replayer(log, self._own)
        self._memory = MemoryBuffer()
        self._is_closing = False

    @property
    def is_waiting(self) -> bool:
        return self._own.is_waiting or bool(self._memory.entries)

    @property
    def pending(self) -> int:
        return sum(len(batch.records) for batch in self._own.batches) + len(self._memory.entries)

    def write_ahead(self, entry: Entry, is_reentrant: bool = False) -> bool | None:
        """Put the entry in the batch. Return whether that is now full, or None if it refuses the entry."""
        if self._memory.entries:
            return None
        try:
            return self._own.append(entry, self._settings, is_forced=is_reentrant, is_reentrant=is_reentrant)
        except OSError as error:
            if not error.errno:  # A signal handler has raised it.
                raise
            return None

    def keep_without_waiting(self, entry: Entry) -> None:
        """Put the entry in the batch, or else in memory. A signal handler may do this at any point."""
        if self.write_ahead(entry, is_reentrant=True) is None:
            self._memory.extend([entry])

    def spill(self, entries: list[Entry]) -> None:
        """Put the entries in the batch, or else in memory, and ask the next writer to replay the batch."""
        try:
            try:
                self._append_all(self._memory.entries)
                self._append_all(entries)
            finally:
                self._memory.extend(entries)
                self._hand_over()
        except OSError as error:
            remedy = "set `spill_directory` to a folder on another disk"
            if error.errno in (errno.EMFILE, errno.ENFILE):
                remedy = _REMEDIES[error.errno]
            self._warn_once(
                f"cannot spill to {self._folder} either ({error.strerror or error}). Records wait in memory, "
                f"and a kill would lose them. Remedy: {remedy}",
                cause=("spill", error.errno),
            )
            if dropped := self._memory.trim():
                self._log.stats.dropped += dropped
                self._warn_once(
                    "64 MiB of records wait in memory, so newer ones are dropped until a disk takes them"
                )

    def is_due(self) -> bool:
        """Whether `replay` may find work. Needs the lock."""
        log = self._log
        if self._own.is_waiting or self._memory.entries or log.has_spills or self._is_closing:
            return True
        return log.has_batches and self._replayer.should_look()

    def replay(self) -> None:
        """Write the batches that are due to the log, and then the entries in memory. Needs the lock."""
        own = self._own
        in_memory = len(self._memory.entries)  # One that comes later may be behind a batch that we miss.
        was_waiting, own.is_waiting = own.is_waiting, False
        try:
            self._replayer.replay(is_last=self._is_closing)
            self._memory.drain_into(self._log, in_memory)
        except BaseException:
            own.is_waiting |= was_waiting
            raise

    def explain(self, error: Exception) -> None:
        """Warn that the log cannot be written: the cause, where the records are, and the remedy."""
        cause: object = type(error)
        code = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)][-1]
        if isinstance(error, LockTimeout):
            remedy = "resume or end that process, or raise `lock_timeout`"
        elif isinstance(error, FlockUnsupported):
            remedy = 'flock does not work here, so set lock="soft" for every writer'
        elif isinstance(error, LogFileError):
            cause, remedy = error.cause, "repair the file, or move it away"
        elif isinstance(error, OSError) and error.errno:
            cause, remedy = ("log", error.errno), _REMEDIES.get(error.errno, "check the disk and the folder")
        elif code.co_filename.startswith(_PACKAGE):
            remedy = f"this {type(error).__name__} is a bug in loghandlers; please report it"
        else:
            remedy = (
                f"none is needed if `{code.co_name}` in {code.co_filename}, which raised this "
                f"{type(error).__name__} during a log call, is a signal handler"
            )
        if self._log.paths.folder.is_object_store:
            remedy = "this mount is an object store, so log to a disk and upload the finished files"
        self._warn_once(
            f"cannot write ({error}). Records wait in {self._folder} until it can. Remedy: {remedy}", cause
        )

    def begin_closing(self) -> bool:
        """Make the next replay the last. Return whether there is work for one."""
        self._is_closing = True
        return self.is_waiting or bool(self._own.batches) or self._replayer.knows_of_others

    def close(self) -> None:
        """Leave what the log has not taken to the next writer, and save what no disk has taken."""
        own, log, self._is_closing = self._own, self._log, False
        for batch in reversed(own.batches):
            if batch.is_open and batch.records:  # Another thread has just logged.
                continue
            batch.end()
            try:
                batch.spill(sync=log.options.fsync)
            except OSError:
                self._memory.prepend([entry for entry, _ in batch.records])
                batch.cut_at(batch.spilled_until)
            own.leave(batch)
        if own.left and own.is_waiting and log.stats.spilled:
            self._warn_once(
                f"records are left in the spill {self._folder}. The next write replays them, and so does: "
                f"loghandlers check --repair {shlex.quote(log.paths.data)}"
            )
        if self._memory.entries:
            self._memory.rescue(log.paths, log.format)

    def _append_all(self, entries: list[Entry]) -> None:
        """Move the entries into the batch. Each leaves the list exactly when it is there."""
        while entries:
            entry = entries[0]
            try:
                self._own.append(entry, self._settings, is_forced=True, is_reentrant=False)
                del entries[0]
            except BaseException:
                if entries and entries[0] is entry and self._own.holds(entry):
                    del entries[0]
                raise

    def _hand_over(self) -> None:
        """Send the batches to the server and free their copies, so that any writer can replay them."""
        for batch in self._own.batches:
            if not self._own.is_newest(batch):  # It must be left, and so replayed, before any later one.
                batch.end()
            if count := batch.spill(sync=self._log.options.fsync):
                self._log.stats.spilled += count
                self._own.request_replay(batch, has_ended=False)
            if not batch.has_ended():
                continue
            if batch.size > batch.header_size:
                self._own.leave(batch)
            else:
                self._own.release(batch)
                files.discard(batch.name.path)
