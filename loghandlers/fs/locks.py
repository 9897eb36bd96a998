"""The kernel's locks. None of these calls waits: each raises BlockingIOError if the lock is taken."""

import errno
import os
import struct
import sys
from contextlib import suppress

_FAR_BYTE = 1 << 62  # It lies past the end of any file, so no other program's reads or writes meet its lock.

if sys.platform == "win32":
    import portalocker

    def lock(fd: int) -> None:
        with open(fd, "rb", closefd=False) as file:
            try:
                portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
            except portalocker.LockException:
                raise BlockingIOError(errno.EAGAIN, "the lock is taken") from None

    def unlock(fd: int) -> None:
        with open(fd, "rb", closefd=False) as file, suppress(portalocker.LockException):
            portalocker.unlock(file)

else:
    import fcntl

    _TRY_EXCLUSIVE = fcntl.LOCK_EX | fcntl.LOCK_NB

    def lock(fd: int) -> None:
        fcntl.flock(fd, _TRY_EXCLUSIVE)

    def unlock(fd: int) -> None:
        fcntl.flock(fd, fcntl.LOCK_UN)


def share_range(fd: int, start: int = _FAR_BYTE) -> None:
    """Take a shared lock on one byte, which belongs to this open file and not to the process."""
    if sys.platform == "linux":
        fcntl.fcntl(fd, fcntl.F_OFD_SETLK, _one_byte(fcntl.F_RDLCK, start))


def release_range(fd: int, start: int) -> None:
    if sys.platform == "linux":
        fcntl.fcntl(fd, fcntl.F_OFD_SETLK, _one_byte(fcntl.F_UNLCK, start))


def ask_about_range(fd: int) -> None:
    if sys.platform == "linux":
        fcntl.fcntl(fd, fcntl.F_GETLK, _one_byte(fcntl.F_RDLCK, _FAR_BYTE))


def _one_byte(kind: int, start: int) -> bytes:
    """Return a `struct flock`."""
    return struct.pack("hhqqi4x", kind, os.SEEK_SET, start, 1, 0)
