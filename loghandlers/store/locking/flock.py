"""The kernel's lock, on the file that concurrent-log-handler locks."""

import errno
import os
import threading
import time
import weakref

from loghandlers.fs import files
from loghandlers.fs.folders import Folder
from loghandlers.fs.kept import KeptDescriptor
from loghandlers.fs.permissions import Permissions
from loghandlers.store.paths import LogPaths, temporary_path

# A process that locked the lock file before it was deleted may still be writing. It gets this long to finish.
_GRACE_SECONDS = 0.05


class FlockUnsupported(OSError):
    """The file system refuses flock."""


class Flock:
    """An exclusive flock on a lock file that stays open between writes."""

    kind = "flock"

    def __init__(self, paths: LogPaths, folder: Folder, permissions: Permissions) -> None:
        self.path = paths.flock(folder.path)
        self._paths = LogPaths(paths.data, hidden_in=folder.path)
        self._state_path = paths.state
        self._permissions = permissions
        self._folder = folder
        self.file: KeptDescriptor | None = None
        self._inode = 0
        self._may_hold = False  # It is set before locking, so that no interruption leaks the lock.
        self._has_worked = False

    def try_acquire(self, may_repeat: bool = True) -> bool:
        file = self.file
        if file is None or not (time.monotonic() < file.ours_until or file.is_ours()):
            file = self._open()  # The program may have closed it.
        self._may_hold = True
        try:
            self._folder.lock(file.fd)
        except BlockingIOError:
            self._may_hold = False
            return False
        except OSError as error:
            self.close()
            if error.errno in files.GONE:
                return False  # Another host has deleted it, and the next try opens it anew.
            if not error.errno or (error.errno == errno.EIO and self._has_worked):
                raise
            if may_repeat:  # Systems differ in the number for "unsupported", so any error that lasts counts.
                return self.try_acquire(may_repeat=False)
            raise FlockUnsupported(error.errno, error.strerror, self.path) from None
        self._has_worked = True
        return True

    def release(self) -> None:
        """Unlock, if the lock is held."""
        if self.file is None or not self._may_hold:
            return
        try:
            self._folder.unlock(self.file.fd)
        except (OSError, ValueError):  # The latter comes if the program has closed the descriptor.
            self.close()
        self._may_hold = False

    def is_current(self) -> bool:
        """Whether a new writer would lock the same file, and an NFS 4 server has not taken the lock away."""
        return self.file is not None and self.file.is_same_as(self._folder.look_up(self.path))

    is_held = is_current

    def holder(self) -> str:
        return "another process"

    def close(self) -> None:
        file, self.file = self.file, None
        files.close_quietly(file)

    def _open(self) -> KeptDescriptor:
        replaced, self.file = False, None
        if not self._folder.exists(self.path):
            replaced = self._folder.exists(self._state_path)
            self._permissions.make_folder(self._folder)
            self._folder.begin_file(temporary_path(self._paths), self.path, b"", self._permissions)
        with _no_fork:  # A child must know of every lock descriptor that it inherits.
            try:
                file = self._folder.keep(self.path)
            except PermissionError:  # It is another user's file. Only NFS needs more than reading.
                file = self._folder.keep(self.path, os.O_RDONLY)
            _descriptors.add(file)
            self._folder.move_high(file)
        if replaced or self._inode not in (0, file.inode):
            time.sleep(_GRACE_SECONDS)
        self.file, self._inode = file, file.inode
        return file


_no_fork = threading.RLock()
_descriptors: weakref.WeakSet[KeptDescriptor] = weakref.WeakSet()


def _drop_inherited_descriptors() -> None:
    """Close the lock files in a forked child, which would otherwise share its parent's locks."""
    for file in list(_descriptors):
        files.close_quietly(file)
    _no_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_no_fork.acquire, after_in_parent=_no_fork.release, after_in_child=_drop_inherited_descriptors
    )
