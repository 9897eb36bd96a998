"""A folder on this host's own disk, which is also the base class of all others."""

import errno
import os
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from loghandlers.fs import files, locks
from loghandlers.fs.files import Descriptor
from loghandlers.fs.kept import KeptDescriptor
from loghandlers.fs.mounts import Mount
from loghandlers.fs.permissions import Permissions

_IN_USE_SECONDS = 1.0


class Folder:
    """Opens, lists, examines and replaces the files in a folder and below it.

    Each method shows what the file system holds now, and never what a client has cached. The methods take
    absolute paths.
    """

    is_shared = False  # Other hosts change it, and a lock can be lost while its holder lives.
    is_object_store = False
    flock_holds = True  # flock is known to exclude every process that can reach it.
    flock_is_local = False  # flock is known to succeed here while another host holds it.
    time_shows_changes = True  # The folder's ctime changes at once with any name in it.
    has_late_writes = False  # A write that was sent under a lock can arrive after that lock is lost.
    # Windows cannot rename or delete a file that is open, so there nobody keeps a data file open.
    keeps_files_open = os.name == "posix"
    open_files_are_pinned = os.name == "nt"
    # A waiting process reads a soft lock's marker only once that has stood for so many seconds.
    marker_reading_pause = 0.0

    def __init__(self, path: str, mount: Mount) -> None:
        self.path = path
        self.mount = mount

    def __fspath__(self) -> str:
        return self.path

    # Looking

    def open(self, path: str, flags: int = os.O_RDONLY) -> Descriptor:
        return Descriptor(path, flags)

    def keep(self, path: str, flags: int = os.O_RDWR) -> KeptDescriptor:
        """Open a hidden file that stays open between log calls, and that other processes write too."""
        return KeptDescriptor(path, flags)

    def keep_data(self, path: str, flags: int) -> KeptDescriptor:
        """Like `keep`, for a data file, which other programs read too."""
        return self.keep(path, flags)

    def stat(self, path: str) -> os.stat_result | None:
        """Return the file's status, or None if there is no such file."""
        return self.cached_stat(path)

    def look_up(self, path: str) -> os.stat_result | None:
        """Like `stat`, but only the file's identity is sure to be current. That takes fewer calls."""
        return self.cached_stat(path)

    def cached_stat(self, path: str) -> os.stat_result | None:
        """Like `stat`, but the answer may be up to a minute old. It seldom needs the server."""
        try:
            return os.stat(path)
        except OSError as error:  # A failing disk raises, since a wrong "no such file" could cost a file.
            if error.errno in files.GONE or isinstance(error, PermissionError):
                return None
            raise

    def exists(self, path: str) -> bool:
        return self.look_up(path) is not None

    def refresh(self, file: Descriptor) -> None:
        """Make an open file show what other hosts have written since it was opened."""

    def holds(self, path: str, file: Descriptor) -> bool:
        """Whether `path` still names the open file."""
        status = self.look_up(path)
        return status is not None and os.path.samestat(status, os.fstat(file.fd))

    def is_deleted(self, file: Descriptor) -> bool:
        try:
            return not os.fstat(file.fd).st_nlink
        except OSError:  # Another host has deleted it.
            return True

    def changed_at(self, folder: str) -> int:
        """Return the time of the last change to a folder's names, in nanoseconds."""
        return os.stat(folder).st_ctime_ns

    def entries(self, path: str | None = None) -> list[os.DirEntry[str]]:
        """List this folder, or the one at `path`. A missing folder is empty."""
        try:
            with os.scandir(path or self.path) as found:
                return list(found)
        except OSError as error:
            if error.errno not in files.GONE:
                raise
            return []

    def names(self, path: str | None = None, prefix: str = "") -> list[str]:
        return [entry.name for entry in self.entries(path) if entry.name.startswith(prefix)]

    def read_document(self, path: str) -> dict[str, Any] | None:
        """Return the fields of a hidden JSON file, or None if it is missing or cut off."""
        while True:
            try:
                with self.open(path) as file:
                    return files.parse_document(file.read(file.size(), 0), path)
            except PermissionError:
                if os.stat(path).st_size:
                    raise
                return None  # Another user was killed before giving the file its mode.
            except OSError as error:
                if error.errno not in files.GONE:
                    raise
                if error.errno != errno.ESTALE or not self.exists(path):  # Else a new file has the name.
                    return None

    def prove_missing(self, path: str, permissions: Permissions) -> None:
        """Make sure that the next look finds the file if it exists. This may create it, empty."""

    # Changing

    def create(self, path: str, permissions: Permissions) -> KeptDescriptor:
        """Create a file that this process alone will write. Its writes may stay in this host's cache."""
        file = KeptDescriptor(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, permissions.mode or 0o666)
        permissions.apply(path)
        return file

    def move_high(self, file: KeptDescriptor) -> None:
        """Spare a much-used file its checks. On a network mount the move would cost more than it saves."""
        if self.keeps_files_open and not self.is_shared:
            file.move_high()

    def make_subfolder(self, path: str, permissions: Permissions) -> None:
        """Create a folder, or replace an empty one whose creator was killed before setting its mode."""
        permissions.make_folder(path)
        if not os.access(path, os.R_OK | os.W_OK):
            with suppress(OSError):
                os.rmdir(path)
            permissions.make_folder(path)

    def write_new(
        self, path: str, chunks: Iterable[bytes], permissions: Permissions, *, sync: bool = False
    ) -> int:
        """Create `path` with this content, and return its size. A failure leaves no file."""
        size, file = 0, None
        try:
            with self.create(path, permissions) as file:
                for chunk in filter(None, chunks):
                    file.write(chunk, size)
                    size += len(chunk)
                if sync:
                    file.sync()
        except BaseException as error:
            if file or not isinstance(error, FileExistsError):
                files.discard(path)
            raise
        return size

    def begin_file(self, temporary: str, path: str, data: bytes, permissions: Permissions) -> bool:
        """Like `publish`, for a file whose readers can do without its content."""
        return self.publish(temporary, path, data, permissions)

    def publish(self, temporary: str, path: str, data: bytes, permissions: Permissions) -> bool:
        """Create `path` atomically, by way of `temporary`. Return False if it exists already."""
        try:
            self.write_new(temporary, [data], permissions)
            return self.link(temporary, path, data, permissions)
        finally:
            files.discard(temporary)

    def link(self, source: str, path: str, data: bytes, permissions: Permissions) -> bool:
        """Give `source`, which holds `data`, the second name `path`. Return False if that is taken."""
        try:
            try:
                os.link(source, path)
            except OSError as error:
                if error.errno in (None, errno.EEXIST, errno.ENOSPC, *files.GONE):
                    raise
                self.write_new(path, [data], permissions)  # This file system has no hard links.
        except FileExistsError:
            return False
        return True

    def remove(self, path: str) -> None:
        """Delete a file, if it exists."""
        try:  # noqa: SIM105 (each release of a soft lock comes here, and `suppress` is slow)
            self._change(os.unlink, path)
        except FileNotFoundError:
            pass

    def rename(self, source: str, target: str) -> None:
        self._change(os.rename, source, target)

    def replace(self, source: str, target: str) -> None:
        self._change(os.replace, source, target)

    def _change(self, call: Callable[..., None], *paths: str) -> None:
        """Make the call, and repeat it for a moment if a reader's open file may be in its way."""
        deadline = time.monotonic() + _IN_USE_SECONDS
        while True:
            try:
                return call(*paths)
            except OSError as error:
                is_in_use = self.open_files_are_pinned and error.errno in (errno.EACCES, errno.EBUSY)
                if not is_in_use or time.monotonic() > deadline:
                    raise
            time.sleep(0.002)

    # Locking

    # These take and release the kernel's exclusive lock. `lock` raises BlockingIOError if another has it.
    lock = staticmethod(locks.lock)
    unlock = staticmethod(locks.unlock)

    def lock_gate(self) -> AbstractContextManager[None]:
        """Return the block that must surround any lock call other than `lock` and `unlock`."""
        return nullcontext()

    def is_locked(self, path: str) -> bool:
        """Whether a process is seen to hold the kernel's lock on this file."""
        if self.flock_holds:
            try:
                with self.open(path, os.O_RDWR) as file:
                    self.lock(file.fd)
            except BlockingIOError:
                return True
        return False

    def begin_turn(self) -> None:
        """Say that the log's lock is now held, so that no other host changes its files until `end_turn`."""

    def end_turn(self) -> None:
        pass


class ExportedFolder(Folder):
    """A local folder on a host whose kernel runs an NFS server.

    The server turns a client's flock into a lock on a range of bytes, which a local flock does not exclude.
    So a local process takes both.
    """

    @staticmethod
    def lock(fd: int) -> None:
        locks.lock(fd)
        try:
            locks.share_range(fd, start=0)
        except OSError:
            locks.unlock(fd)
            raise

    @staticmethod
    def unlock(fd: int) -> None:
        locks.release_range(fd, start=0)
        locks.unlock(fd)
