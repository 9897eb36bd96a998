"""Locking a log for an operation, and finishing what its writers left undone."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress

from loghandlers.errors import LogFileError
from loghandlers.formats.base import Format, Layout
from loghandlers.fs.openers import other_writer
from loghandlers.fs.streams import Content, is_gzip
from loghandlers.store.backlog.replay import Replayer, skip_waiting
from loghandlers.store.note import ROTATION_SETTINGS, read_note
from loghandlers.store.options import StoreOptions
from loghandlers.store.paths import LogPaths, temporary_file
from loghandlers.store.rotation.backups import NumberedBackups, list_backups
from loghandlers.store.rotation.membership import keep
from loghandlers.store.shared_file import SharedFile

_HEARTBEAT_SECONDS = 5.0


class LockedLog(SharedFile):
    """A log whose lock an operation holds, and whose files it may replace."""

    def replace(self, path: str, chunks: Iterable[bytes]) -> None:
        """Atomically give new content to the open file, or to a rotated one."""
        folder = self.paths.folder
        with temporary_file(self.paths) as temporary:
            folder.write_new(temporary, chunks, self.options.permissions.or_like(path), sync=True)
            self.refuse_if_open_elsewhere(path)
            if folder.exists(path):  # Otherwise it has been pruned meanwhile.
                self.file.put_in_place(temporary, path)
        if not self.is_compressed():
            self.file.refresh()

    def overwrite(self, finished: str) -> None:
        """Put a finished file in the place of the open file, and drop the records that wait for that."""
        self.refuse_if_open_elsewhere(self.paths.data)
        self.recover_transfers()
        self.permissions.apply(finished)
        skip_waiting(self)
        self.file.put_in_place(finished, self.paths.data)
        self.paths.folder.remove(self.paths.state)

    def refuse_if_open_elsewhere(self, path: str) -> None:
        """Raise if another program may write to a file that we are about to replace or delete."""
        if (pid := other_writer(path)) is not None:
            raise LogFileError(
                f"process {pid} has it open for writing, and its later rows would be lost; try again once "
                "that has closed it",
                path,
            )

    def close_data(self) -> None:
        """Prepare for a rename of the open file: check that the locks are still held, and close it."""
        self.locks.ensure_held()
        self.file.close_data()

    def is_compressed(self) -> bool:
        """Whether the path names a gzip file, such as a rotated one, which cannot be appended to."""
        self.recover_transfers()
        return is_gzip(self.file.content())

    def current(self) -> tuple[Layout, Content]:
        return self.file.layout, self.file.content()


@contextmanager
def exclusive(path: str | os.PathLike[str], format: Format, lock_timeout: float) -> Iterator[LockedLog]:
    """Hold both kinds of lock, and any that the log's writers have noted, or raise TimeoutError.

    No data is touched yet. Call `recover_all` before changing the log.
    """
    paths = LogPaths(path)
    noted = read_note(paths).settings
    rotation = {name: noted[name] for name in ROTATION_SETTINGS if name in noted}
    log = LockedLog(paths, format, StoreOptions("both", lock_timeout, **rotation))
    with closing(log), log.locked(recover=False), _heartbeat(log):
        yield log


def recover_all(log: LockedLog) -> None:
    """Finish what writers left undone, so that each record is whole, and in exactly one data file."""
    if log.is_compressed():
        return
    log.recover()
    NumberedBackups(log.paths, log.options).recover()
    Replayer(log).replay()
    folder = log.paths.folder
    for backup in list_backups(log.paths):
        if folder.exists(backup.plain):
            if backup.is_doubtful and folder.exists(backup.packed):
                keep(backup.packed, log.paths, f"{backup.packed} is taken for a second copy", log.reporter)
            folder.remove(backup.packed)


@contextmanager
def _heartbeat(log: LockedLog) -> Iterator[None]:
    """Keep the soft lock from going stale, however long the caller's own code takes."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):  # The caller finds out at its next step.
                log.locks.renew_markers()

    thread = threading.Thread(target=beat, name="loghandlers", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
