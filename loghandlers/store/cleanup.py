"""Compresses and prunes rotated files. The work comes from the folder's listing, so it survives a kill."""

import errno
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext, suppress

from loghandlers.formats.base import Format
from loghandlers.fs import files
from loghandlers.fs.openers import other_writer
from loghandlers.fs.permissions import Permissions
from loghandlers.fs.streams import gzipped
from loghandlers.store.options import Retention, StoreOptions
from loghandlers.store.paths import LogPaths, remove_leftovers, temporary_path
from loghandlers.store.rotation.backups import list_backups, stamped_backups
from loghandlers.store.rotation.membership import Backup
from loghandlers.store.rotation.rules import rotation_for
from loghandlers.store.shared_file import SharedFile
from loghandlers.store.timer import Timer

Locking = Callable[[], AbstractContextManager[object]]
Guard = Callable[[Callable[[], None]], None]  # It runs a step so that a record logged inside it cannot wait.

_PIECE_BYTES = 1 << 16


class Cleaner:
    """Cleans up for one writer. It compresses in a thread of its own, so that no log call waits for that."""

    def __init__(self, paths: LogPaths, format: Format, options: StoreOptions, as_writer: Guard) -> None:
        self._paths = paths.for_another_thread()
        self._format = format
        self._options = options
        self._mutex = threading.Lock()
        self._timer = Timer(lambda: as_writer(self._work))
        self._asked = self._done = 0  # These count the calls of `start`, and those whose work is done.

    @property
    def is_busy(self) -> bool:
        return self._done < self._asked

    def start(self) -> None:
        """Clean up now, or in the background if there is something to compress."""
        is_slow = self.is_busy
        self._asked += 1
        with suppress(OSError):
            rotation = rotation_for(self._paths, self._options)
            is_slow = is_slow or (self._options.use_gzip and bool(rotation.uncompressed()))
        if not (is_slow and self._timer.set(0.0)):
            self._work()

    def finish(self) -> None:
        """Wait for the work that is under way, and do what is left."""
        self._asked += 1
        self._work()

    def _work(self) -> None:
        if self._mutex.locked() and sys.is_finalizing():  # A daemon thread has it, and will never run.
            return
        with self._mutex:
            if (asked := self._asked) == self._done:  # Another thread has just done it.
                return
            try:
                with closing(SharedFile(self._paths, self._format, self._options)) as log:
                    clean_up(log, lambda: log.locked(recover=False))
            except Exception as error:
                self._format.reporter.warn_once(f"cleanup is left for later ({error})", cause="cleanup")
            finally:
                self._done = asked


def clean_up(log: SharedFile, locked: Locking) -> None:
    """Remove leftovers, prune and compress. `locked` takes the lock for the few steps that need it."""
    paths, options = log.paths, log.options
    remove_leftovers(paths)
    if options.backups and not options.numbered:  # Numbered backups are pruned as they shift.
        for backup in stamped_backups(paths, options).rotated_files()[: -options.backups]:
            backup.remove(paths.folder)
    for path in log.rotation.uncompressed() if options.use_gzip else ():
        if other_writer(path, paths.flock(options.lock_folder)) is None:
            compress(paths, path, options.permissions, locked, log.rotation.uncompressed)
    if options.retention and _expired(paths, options.retention):
        with locked():
            for backup in _expired(paths, options.retention):
                backup.remove(paths.folder)


def compress(
    paths: LogPaths,
    path: str,
    permissions: Permissions,
    locked: Locking = nullcontext,
    later_names: Callable[[], list[str]] = list,
) -> None:
    """Replace a file with its gzip, unless it changes meanwhile, or another process is doing that.

    `later_names` lists where else to look for the file, since a numbered backup may shift meanwhile.
    """
    folder, temporary = paths.folder, ""
    try:
        with folder.open(path) as file:
            before = os.fstat(file.fd)
            purpose = f"gzip{before.st_ino}"
            # Compressing a small file twice costs less than a listing of the folder for each.
            if before.st_size > _PIECE_BYTES and purpose in remove_leftovers(paths):
                return
            temporary = temporary_path(paths, purpose)
            chunks = gzipped(_pieces(file.read, before.st_size))
            folder.write_new(temporary, chunks, permissions.or_as_in(before), sync=True)
        os.utime(temporary, ns=(before.st_atime_ns, before.st_mtime_ns))  # `retention` goes by this time.
        with locked():
            is_in_place = _identity(folder.stat(path)) == _identity(before)
            for name in [path] if is_in_place else later_names():
                if _identity(folder.stat(name)) == _identity(before):
                    folder.replace(temporary, name + ".gz")
                    folder.remove(name)
    except FileExistsError:  # Another handler of this process is compressing it.
        temporary = ""
    except OSError as error:
        if error.errno not in files.GONE:  # Otherwise another process has moved, pruned or compressed it.
            raise
    finally:
        files.discard(temporary)


def _pieces(read: Callable[[int, int], bytes], size: int) -> Iterator[bytes]:
    for offset in range(0, size, _PIECE_BYTES):
        length = min(_PIECE_BYTES, size - offset)
        if len(piece := read(length, offset)) != length:
            raise OSError(errno.EIO, "it is shorter than its size says")
        time.sleep(0)  # Under gevent this thread is a greenlet, and must give the others their turn.
        yield piece


def _expired(paths: LogPaths, retention: Retention) -> list[Backup]:
    """List the oldest rotated files that `retention` has no room for. One in doubt is never deleted."""
    backups = [backup for backup in list_backups(paths) if not backup.is_doubtful]
    total = status.st_size if (status := paths.folder.stat(paths.data)) else 0
    for kept, backup in enumerate(reversed(backups)):
        if status := paths.folder.stat(backup.path()):
            total += status.st_size
            if total > retention.size or time.time() - status.st_mtime > retention.seconds:
                return backups[: len(backups) - kept]
    return []


def _identity(status: os.stat_result | None) -> object:
    return status and (status.st_ino, status.st_size, status.st_mtime_ns)
