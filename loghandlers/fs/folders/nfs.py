"""NFS, as the Linux client mounts it.

The client keeps a file's cached pages, whatever other hosts do to the file, for as long as any process on
this host has it open for writing (`nfs_file_has_buffered_writers` in fs/nfs/inode.c). It does take the new
size, so every reader on this host then gets NUL bytes for what another host has appended. A data file is
therefore open for writing only while the log's lock is held, when no other host appends.
"""

import errno
import os
from contextlib import suppress

from loghandlers.fs import caches, files, locks
from loghandlers.fs.files import Descriptor
from loghandlers.fs.folders.shared import SharedFolder
from loghandlers.fs.kept import KeptDescriptor
from loghandlers.fs.mounts import Mount
from loghandlers.fs.permissions import Permissions

_DIRECT = getattr(os, "O_DIRECT", 0)


class _DirectFile(KeptDescriptor):
    """A file that is opened with O_DIRECT, so that each read and write is one call to the server."""

    def __init__(self, path: str, flags: int) -> None:
        super().__init__(path, flags | _DIRECT)

    def is_usable(self) -> bool:
        try:
            self.read(1, 0)
        except OSError:
            return False
        return True

    def size(self) -> int:
        caches.refresh_attributes(self.fd)
        return super().size()


class _FencedFile(_DirectFile):
    def fence(self) -> bool:
        """Hold a shared lock on one byte. Once the lease is lost, the kernel fails I/O (`NFS_LOCK_LOST`)."""
        locks.share_range(self.fd)
        return True


class _DataFile(_DirectFile):
    """Reads through a descriptor that stays open, and writes through one that `rest` closes."""

    _writable: Descriptor | None = None

    def __init__(self, path: str) -> None:
        super().__init__(path, os.O_RDONLY)
        self._path = path

    def refresh(self) -> None:
        if self._writable is None:
            caches.refresh_attributes(self.fd)  # The client drops its stale pages now, or never.

    def _open_for_writing(self) -> Descriptor:
        if self._writable is None:
            caches.drop_pages(self.fd)
            file = KeptDescriptor(self._path, os.O_WRONLY | _DIRECT)
            if file.inode != self.inode:
                raise OSError(errno.ESTALE, "another program has just replaced it", self._path)
            self._writable = file
        return self._writable

    def write(self, data: bytes, offset: int) -> None:
        self._open_for_writing().write(data, offset)

    def truncate(self, size: int) -> None:
        self._open_for_writing().truncate(size)

    def rest(self) -> None:
        file, self._writable = self._writable, None
        files.close_quietly(file)

    def close(self) -> None:
        self.rest()
        super().close()


class _DataFile4(_DataFile):
    def size_on_opening(self) -> int | None:
        """Each `open` asks the server, and its answer has the size (`can_open_cached` in the kernel)."""
        if self._writable is not None:
            return None
        size = os.fstat(self._open_for_writing().fd).st_size
        caches.drop_pages(self.fd)
        return size


class NFSFolder(SharedFolder):
    """NFS 3, and what NFS 4 shares with it."""

    time_shows_changes = True
    keeps_files_open = True
    has_late_writes = True
    _hidden_file = _DirectFile
    _data_file = _DataFile

    def __init__(self, path: str, mount: Mount) -> None:
        super().__init__(path, mount)
        reaches_server = mount.options & {"local_lock=none", "local_lock=posix"}
        self.flock_holds = bool(reaches_server) and "nolock" not in mount.options
        self.flock_is_local = not self.flock_holds

    def keep(self, path: str, flags: int = os.O_RDWR) -> KeptDescriptor:
        self._refresh_name(path)
        return self._hidden_file(path, flags)

    def keep_data(self, path: str, flags: int) -> KeptDescriptor:
        self._refresh_name(path)
        return self._data_file(path)

    def is_deleted(self, file: Descriptor) -> bool:
        with suppress(OSError):  # The client renames a file that is deleted while this host has it open.
            if os.path.basename(os.readlink(f"/proc/self/fd/{file.fd}")).startswith(".nfs"):
                return True
        return super().is_deleted(file)

    def prove_missing(self, path: str, permissions: Permissions) -> None:
        if not self.exists(path):
            with suppress(FileExistsError):  # Only a creation gets past a cached "no such file".
                self.write_new(path, [], permissions)


class NFS4Folder(NFSFolder):
    """NFS 4, whose locks last as long as the host renews its lease."""

    _hidden_file = _FencedFile
    _data_file = _DataFile4

    def prove_missing(self, path: str, permissions: Permissions) -> None:
        pass
