"""The calls that get past a network client's caches. Only the classes in folders/ make them."""

import ctypes
import os
import sys
from contextlib import suppress

_AT_FDCWD = -100
_AT_EMPTY_PATH = 0x1000
_AT_STATX_FORCE_SYNC = 0x2000
_STATX_BASIC_STATS = 0x7FF
_statx = getattr(ctypes.CDLL(None), "statx", None) if sys.platform == "linux" else None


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


def refresh_listing(folder: str) -> None:
    """Make the client ask the server for a folder's names."""
    with suppress(OSError):
        fd = os.open(folder, os.O_RDONLY)
        try:
            refresh_content(fd)
        finally:
            os.close(fd)
