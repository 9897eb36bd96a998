"""Descriptors that stay open between log calls, while the program and other hosts go on."""

import itertools
import os

from loghandlers.fs.files import POSITIONAL, Descriptor

FIRST_MARK = 1 << 30
_marks = itertools.count(FIRST_MARK)


class KeptDescriptor(Descriptor):
    """A descriptor that the program may close, and whose number it may then get for a file of its own.

    Reads and writes name their offset, so the file position is free to hold a mark that proves it ours.
    The classes in folders/ override the methods that do nothing on a local disk.
    """

    _mark = 0

    def __init__(self, path: str, flags: int, mode: int = 0o666) -> None:
        super().__init__(path, flags, mode)
        self.inode = os.fstat(self.fd).st_ino
        if POSITIONAL:
            self._mark = os.lseek(self.fd, next(_marks), os.SEEK_SET)

    def is_ours(self) -> bool:
        """Whether the number still belongs to this file. If not, it is never used again."""
        try:
            if not self._mark or os.lseek(self.fd, 0, os.SEEK_CUR) == self._mark:
                return True
        except OSError as error:
            if not error.errno:  # A signal handler has raised it.
                raise
        self.fd = -1
        return False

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
            super().close()
