"""Folders whose client may answer from its cache whatever it is asked, until the folder is listed."""

import os
import stat
import time
from contextlib import suppress

from loghandlers.fs import caches
from loghandlers.fs.files import Descriptor
from loghandlers.fs.folders.shared import SharedFolder
from loghandlers.fs.kept import KeptDescriptor

_FORGET_SECONDS = 3.0  # FUSE and GlusterFS each keep a name for one second.


class UnknownFolder(SharedFolder):
    """The most careful class: the soft lock, no file kept open, and a listing before each look.

    While the log's lock is held, one listing serves all looks.
    """

    _listed: set[str] | None = None  # The names in the folder when this turn began.

    def begin_turn(self) -> None:
        self._listed = set(self.names())

    def end_turn(self) -> None:
        self._listed = None

    def keep(self, path: str, flags: int = os.O_RDWR) -> KeptDescriptor:
        self._refresh_name(path)
        return self._descriptor(path, flags)  # Its user calls `refresh` once it has the lock.

    def stat(self, path: str) -> os.stat_result | None:
        status = super().stat(path)
        if status and stat.S_ISREG(status.st_mode):
            with suppress(OSError), Descriptor(path) as file:
                self.refresh(file)
                return os.fstat(file.fd)
        return status

    def look_up(self, path: str) -> os.stat_result | None:
        if self._listed is not None and self._is_as_listed(path, bool(status := self.cached_stat(path))):
            return status
        return super().look_up(path)

    def refresh(self, file: Descriptor) -> None:
        """Fetch the size with a read, since GlusterFS ignores a listing's for a file that is much used.

        It dates a listing by the folder's count of calls, and compares that with the file's own
        (`mdc_inode_iatt_set_validate` in md-cache.c).
        """
        caches.read_directly(file.fd)
        super().refresh(file)

    def _is_as_listed(self, path: str, is_there: bool) -> bool:
        folder, name = os.path.split(path)
        listed = self._listed
        return folder == self.path and listed is not None and (name in listed) == is_there

    def _refresh_name(self, path: str) -> None:
        folder, name = os.path.split(path)
        if self._listed is not None and self._is_as_listed(path, os.path.lexists(path)):
            return
        # A listing renews the names that it holds, but the client goes on showing one that it lacks.
        deadline = time.monotonic() + _FORGET_SECONDS
        while name not in self.names(folder) and os.path.lexists(path) and time.monotonic() < deadline:
            self._forget(path)
            time.sleep(0.001)
        super()._refresh_name(path)

    def _forget(self, path: str) -> None:
        """Ask the client to drop a name that no longer exists."""
        caches.refresh_name(path)
