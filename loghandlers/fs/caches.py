"""The calls that get past a network client's caches. Only the classes in folders/ make them."""

import ctypes
import os
import sys
from contextlib import suppress

if sys.platform == "linux":
    import fcntl

_AT_FDCWD = -100
_AT_EMPTY_PATH = 0x1000
_AT_STATX_FORCE_SYNC = 0x2000
_STATX_BASIC_STATS = 0x7FF
_FALLOC_FL_KEEP_SIZE = 1
_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
_statx, _fallocate = getattr(_libc, "statx", None), getattr(_libc, "fallocate", None)


def refresh_name(path: str) -> None:
    """Make the client ask the server what `path` names now.

    An exclusive creation forces a lookup (`nfs_is_exclusive_create` in the kernel), and linking a folder is
    one that can never succeed. An NFS client still believes a cached "no such file" until it sees that the
    folder has changed: see "Directory entry caching" in nfs(5).
    """
    folder = os.path.dirname(path)
    try:
        os.link(folder, path)
    except FileExistsError:
        pass
    except OSError:
        refresh_attributes(folder)


def refresh_attributes(file: int | str) -> None:
    """Make the client fetch a file's size and times."""
    if _statx is not None:
        fd, path = (file, b"") if isinstance(file, int) else (_AT_FDCWD, os.fsencode(file))
        flags = _AT_EMPTY_PATH | _AT_STATX_FORCE_SYNC
        _statx(fd, path, flags, _STATX_BASIC_STATS, ctypes.create_string_buffer(256))


def drop_pages(fd: int) -> None:
    """Drop a file's cached content."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)


def refresh_content(fd: int) -> None:
    """Make the next read ask the server. New times are not enough: two changes can fall in one clock tick."""
    refresh_attributes(fd)
    drop_pages(fd)


def read_directly(fd: int) -> None:
    """Make the kernel pass a read on to the client, whatever size it has cached."""
    if sys.platform == "linux":
        with suppress(OSError):
            flags = fcntl.fcntl(fd, fcntl.F_GETFL)
            fcntl.fcntl(fd, fcntl.F_SETFL, flags | os.O_DIRECT)
            try:
                os.pread(fd, 1, 0)
            finally:
                fcntl.fcntl(fd, fcntl.F_SETFL, flags)


def write_nothing(fd: int) -> None:
    """Send the server a change that alters no byte and no size."""
    if _fallocate is not None:
        _fallocate(fd, _FALLOC_FL_KEEP_SIZE, ctypes.c_long(0), ctypes.c_long(1))


def refresh_listing(folder: str) -> None:
    """Make the client ask the server for a folder's names."""
    with suppress(OSError):
        fd = os.open(folder, os.O_RDONLY)
        try:
            refresh_content(fd)
        finally:
            os.close(fd)
