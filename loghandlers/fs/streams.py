"""A file's content as a binary stream."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple

from loghandlers.errors import LogFileError

_BUFFER_BYTES = 1 << 16
CHUNK_BYTES = 1 << 20


class Content(NamedTuple):
    """A file's size, and a function that reads its bytes."""

    size: int
    read: Callable[[int, int], bytes]  # (length, offset), as os.pread

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        stop = self.size if stop is None else stop
        for offset in range(start, stop, CHUNK_BYTES):
            yield self.read(min(CHUNK_BYTES, stop - offset), offset)


NO_CONTENT = Content(0, lambda length, offset: b"")


def frozen(content: Content) -> Content:
    """The same content, without what is appended later."""

    def read(length: int, offset: int) -> bytes:
        length = min(length, content.size - offset)
        return content.read(length, offset) if length > 0 else b""

    return Content(content.size, read)


def is_gzip(content: Content) -> bool:
    return content.read(2, 0) == b"\x1f\x8b"


def stream_of(content: Content) -> IO[bytes]:
    return io.BufferedReader(_Raw(frozen(content)), _BUFFER_BYTES)


def unpacked(content: Content, path: str) -> IO[bytes]:
    """Like `stream_of`, through gzip if the bytes say so."""
    if is_gzip(content):
        return io.BufferedReader(_Unpacking(stream_of(content), path), _BUFFER_BYTES)
    return stream_of(content)


def gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(wbits=16 + zlib.MAX_WBITS)
    yield from map(packer.compress, chunks)
    yield packer.flush()


class _Seekable(io.RawIOBase):
    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


class _Raw(_Seekable):
    def __init__(self, content: Content) -> None:
        self._content = content
        self._offset = 0

    def readinto(self, buffer: Any) -> int:
        data = self._content.read(len(buffer), self._offset)
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._content.size)[whence]
        return self._offset


class _Unpacking(_Seekable):
    def __init__(self, packed: IO[bytes], path: str) -> None:
        self._gzip = gzip.GzipFile(fileobj=packed, mode="rb")
        self._path = path

    def readinto(self, buffer: Any) -> int:
        try:
            return self._gzip.readinto1(buffer)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise self._damaged(error) from None

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        try:
            return self._gzip.seek(offset, whence)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> LogFileError:
        return LogFileError(f"its gzip data is cut off or damaged ({error})", self._path)
