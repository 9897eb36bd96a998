"""Folders that other hosts change too, and whose clients fetch what they are asked to."""

import errno
import os
from contextlib import suppress
from typing import TypeVar

from loghandlers.fs import caches, locks
from loghandlers.fs.files import Descriptor
from loghandlers.fs.folders.local import Folder
from loghandlers.fs.kept import KeptDescriptor
from loghandlers.fs.mounts import Mount
from loghandlers.fs.permissions import Permissions

D = TypeVar("D", bound=Descriptor)


class SharedDescriptor(KeptDescriptor):
    """A file that other hosts write too. Each write has reached the server when it returns."""

    def refresh(self) -> None:
        caches.refresh_content(self.fd)

    def write(self, data: bytes, offset: int) -> None:
        super().write(data, offset)
        self.flush()


class SharedFolder(Folder):
    """Asks the server before each look, since a client caches names, sizes and content."""

    is_shared = True
    flock_holds = False
    time_shows_changes = False
    keeps_files_open = False  # Every client promises that an `open` sees what came before a `close`.
    _descriptor = SharedDescriptor

    def open(self, path: str, flags: int = os.O_RDONLY) -> Descriptor:
        return self._open(Descriptor, path, flags)

    def keep(self, path: str, flags: int = os.O_RDWR) -> KeptDescriptor:
        return self._open(self._descriptor, path, flags)

    def stat(self, path: str) -> os.stat_result | None:
        self._refresh_name(path)
        caches.refresh_attributes(path)
        return self.cached_stat(path)

    def look_up(self, path: str) -> os.stat_result | None:
        self._refresh_name(path)
        return self.cached_stat(path)

    def refresh(self, file: Descriptor) -> None:
        caches.refresh_content(file.fd)

    def is_deleted(self, file: Descriptor) -> bool:
        caches.refresh_attributes(file.fd)
        return super().is_deleted(file)

    def changed_at(self, folder: str) -> int:
        caches.refresh_attributes(folder)
        return super().changed_at(folder)

    def entries(self, path: str | None = None) -> list[os.DirEntry[str]]:
        caches.refresh_listing(path or self.path)
        return super().entries(path)

    def _refresh_name(self, path: str) -> None:
        """Make the client ask the server what `path` names now."""
        caches.refresh_name(path)

    def _open(self, kind: type[D], path: str, flags: int) -> D:
        self._refresh_name(path)
        file = kind(path, flags)
        self.refresh(file)
        return file


class CephFolder(SharedFolder):
    """CephFS, whose metadata server grants flock, and recalls what a client has cached."""

    flock_holds = True
    time_shows_changes = True
    keeps_files_open = True

    def begin_file(self, temporary: str, path: str, data: bytes, permissions: Permissions) -> bool:
        """Make no hard link: hosts that contend for one wait up to 5 s for the server's journal."""
        try:
            self.write_new(path, [data], permissions)
        except FileExistsError:
            return False
        return True


class ClusterFolder(SharedFolder):
    """Lustre or GPFS. Their flock covers one host only, unless Lustre is mounted with `flock`."""

    def __init__(self, path: str, mount: Mount) -> None:
        super().__init__(path, mount)
        self.flock_holds = mount.kind == "lustre" and "flock" in mount.options
        self.flock_is_local = not self.flock_holds


class SMBFolder(SharedFolder):
    """An SMB share, as the Linux client mounts it."""

    open_files_are_pinned = True
    marker_reading_pause = 2.0  # The client can hang in `open` on a marker that is just being released.

    def create(self, path: str, permissions: Permissions) -> KeptDescriptor:
        return self._forbid_reuse(super().create(path, permissions))

    @staticmethod
    def lock(fd: int) -> None:
        try:
            locks.lock(fd)
        except PermissionError:  # This is how the client says that another process has the lock.
            raise BlockingIOError(errno.EAGAIN, "the lock is taken") from None

    def _refresh_name(self, path: str) -> None:
        super()._refresh_name(path)
        caches.refresh_attributes(path)  # The client believes in a deleted file until it fetches these.

    def _open(self, kind: type[D], path: str, flags: int) -> D:
        return self._forbid_reuse(super()._open(kind, path, flags))

    def _forbid_reuse(self, file: D) -> D:
        """Make the client close this file on the server as soon as we close it.

        Otherwise it keeps the handle for the next `open` of that name, which may belong to another file by
        then. It never keeps one on which a lock was asked about (`CIFS_INO_CLOSE_ON_LOCK` in the kernel).
        """
        with suppress(OSError):
            locks.ask_about_range(file.fd)
        return file
