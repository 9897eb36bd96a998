"""Descriptors that stay open between log calls, while the program and other hosts go on."""

import itertools
import os
import sys
import time
from contextlib import suppress

from loghandlers.fs.files import POSITIONAL, Descriptor

if sys.platform != "win32":
    import fcntl

FIRST_MARK = 1 << 30
_marks = itertools.count(FIRST_MARK)

# A new file gets the lowest free number, so a high one that the program closes is not reused for a while.
_high_numbers = itertools.cycle(range(512, 960))
_REUSE_SECONDS = 0.001


class KeptDescriptor(Descriptor):
    """A descriptor that the program may close, and whose number it may then get for a file of its own.

    Reads and writes name their offset, so the file position is free to hold a mark that proves it ours.
    The classes in folders/ override the methods that do nothing on a local disk.
    """

    _mark = 0
    _trusted_seconds = 0.0
    ours_until = 0.0  # Until this monotonic time, the number is still ours or else closed.

    def __init__(self, path: str, flags: int, mode: int = 0o666) -> None:
        super().__init__(path, flags, mode)
        self.inode = os.fstat(self.fd).st_ino
        if POSITIONAL:
            self._mark = os.lseek(self.fd, next(_marks), os.SEEK_SET)

    def is_ours(self) -> bool:
        """Whether the number still belongs to this file. If not, it is never used again."""
        try:
            if not self._mark or os.lseek(self.fd, 0, os.SEEK_CUR) == self._mark:
                self.ours_until = time.monotonic() + self._trusted_seconds
                return True
        except OSError as error:
            if not error.errno:  # A signal handler has raised it.
                raise
        self.fd, self.ours_until = -1, 0.0
        return False

    def move_high(self) -> None:
        """Move to a high number, if the system allows it. Then `is_ours` need not precede each use."""
        if sys.platform != "win32":
            with suppress(OSError):
                old, self.fd = self.fd, fcntl.fcntl(self.fd, fcntl.F_DUPFD_CLOEXEC, next(_high_numbers))
                self._trusted_seconds = _REUSE_SECONDS
                os.close(old)

    def is_same_as(self, status: os.stat_result | None) -> bool:
        """Whether this is the file with that status. The inode of an open file is not reused."""
        return status is not None and status.st_ino == self.inode and self.is_ours() and self.is_usable()

    def is_usable(self) -> bool:
        """Return False if a server has deleted the file under us, or has taken a lock on it away."""
        return True

    def refresh(self) -> None:
        """Make the next read show what other hosts have written."""

    def fence(self) -> bool:
        """Have writes fail once the server has taken this host's locks away. Return whether it can."""
        return False

    def size_on_opening(self) -> int | None:
        """Make the file writable, and return its size if that step reveals it."""
        return None

    def rest(self) -> None:
        """Prepare for the release of the log's lock."""

    def close(self) -> None:
        if self.is_ours():
            self.ours_until = 0.0
            super().close()
