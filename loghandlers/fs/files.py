"""The file I/O that is the same on every mount: descriptors that close themselves, and JSON documents."""

import errno
import json
import os
import stat
import sys
from contextlib import suppress
from typing import Any, Self

from loghandlers.errors import LogFileError
from loghandlers.fs.streams import Content

if sys.platform != "win32":
    import fcntl

# FORMAT.md in store/ describes the hidden files. Those that release 0.1 reads too keep the version 1.
VERSION, NEWEST_VERSION = 1, 2

_BINARY = getattr(os, "O_BINARY", 0)
POSITIONAL = hasattr(os, "pwrite")
GONE = (errno.ENOENT, errno.ENOTDIR, errno.ESTALE)  # NFS gives the last for a file that another host deleted
_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


class _Seeking:
    """`os.pread` and `os.pwrite` for Windows, which lacks them."""

    @staticmethod
    def pread(fd: int, length: int, offset: int) -> bytes:
        os.lseek(fd, offset, os.SEEK_SET)
        return os.read(fd, length)

    @staticmethod
    def pwrite(fd: int, data: bytes, offset: int) -> int:
        os.lseek(fd, offset, os.SEEK_SET)
        return os.write(fd, data)


_os = os if POSITIONAL else _Seeking


class Descriptor:
    """An open file. Get it from a Folder, which sees past a network client's caches."""

    fd = -1

    def __init__(self, path: str, flags: int = os.O_RDONLY, mode: int = 0o666) -> None:
        self.fd = os.open(path, flags | _BINARY, mode)

    def read(self, length: int, offset: int) -> bytes:
        return _os.pread(self.fd, length, offset)

    def write(self, data: bytes, offset: int) -> None:
        """Write all of `data`, or raise."""
        while (written := _os.pwrite(self.fd, data, offset)) < len(data):
            if not written:
                raise OSError(errno.EIO, "the file system took no bytes")
            data, offset = data[written:], offset + written

    def size(self) -> int:
        return os.fstat(self.fd).st_size

    def content(self) -> Content:
        return Content(self.size(), self.read)

    def truncate(self, size: int) -> None:
        os.ftruncate(self.fd, size)

    def flush(self) -> None:
        """Send cached writes to the server. Clients do that, and report a full disk, on each close."""
        os.close(os.dup(self.fd))

    def sync(self) -> None:
        """Make the bytes survive a power loss."""
        if sys.platform != "win32" and (full := getattr(fcntl, "F_FULLFSYNC", None)):
            with suppress(OSError):  # macOS: fsync stops at the drive's cache, but not every disk has this
                fcntl.fcntl(self.fd, full)
                return
        os.fsync(self.fd)

    def close(self) -> None:
        fd, self.fd = self.fd, -1
        if fd >= 0:
            os.close(fd)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        with suppress(Exception):
            self.close()


def close_quietly(file: Descriptor | None) -> None:
    """Close a file whose writes are known to have arrived, ignoring errors."""
    if file is not None:
        with suppress(OSError):
            file.close()


def discard(path: str) -> None:
    """Remove a file that does no harm if it stays. Never raises."""
    with suppress(OSError):
        os.unlink(path)


def take_name(temporary: str, path: str) -> bool:
    """Give a finished file the name `path`, unless that is taken. The caller discards `temporary`."""
    try:
        os.link(temporary, path)  # unlike a rename, this fails if the name was taken just now
    except OSError:
        if os.path.lexists(path):
            return False
        os.rename(temporary, path)  # a file system without hard links
    return True


def is_irregular(path: str) -> bool:
    """Whether `path` is a folder, a pipe or the like. It looks only once, since files come and go."""
    try:
        return not stat.S_ISREG(os.stat(path).st_mode)
    except OSError:
        return False


def sync_folder(folder: str) -> None:
    """Make new and changed names survive a power loss, where the system has a way to."""
    if os.name == "posix":
        with Descriptor(folder) as directory:
            try:
                directory.sync()
            except OSError as error:
                if error.errno not in _UNSUPPORTED:
                    raise


def dump_document(version: int = VERSION, /, **fields: Any) -> bytes:
    """Return one line of JSON that states its format version."""
    return json.dumps({"version": version, **fields}).encode() + b"\n"


def parse_document(data: bytes, path: str) -> dict[str, Any] | None:
    """Return the fields that `dump_document` wrote, or None if the bytes are cut off or not ours."""
    try:
        document = json.loads(data)
        version = document.pop("version")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    check_version(version, path)
    return dict(document)


def check_version(version: object, path: str) -> None:
    if version not in (VERSION, NEWEST_VERSION):
        raise LogFileError(f"it has the unknown format version {version}; upgrade loghandlers", path)
