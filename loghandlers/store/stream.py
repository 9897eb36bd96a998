"""Write whole lines from many processes to one open pipe, socket or terminal, with no file beside it.

The kernel keeps a write whole only up to PIPE_BUF bytes, so writers take a POSIX lock on the stream itself.
Unlike flock, that lock belongs to a process, and so also works on a descriptor that all have inherited.
"""

import io
import os
import select
import socket
import sys
import threading
from collections import deque
from contextlib import suppress
from typing import Any

from loghandlers.formats.base import Entry, Format
from loghandlers.fs.folders import folder_at
from loghandlers.store.options import Stats

try:
    import fcntl
except ImportError:
    fcntl = None  # type: ignore[assignment]

_PIPE_BUF = getattr(select, "PIPE_BUF", 512)
_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO, socket.socket)


class _Queue:
    """The lines of this process. One queue serves all streams, since stdout and stderr may be one pipe."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lines: deque[tuple[StreamWriter, bytes]] = deque()
        self._mutex = threading.RLock()
        self._is_writing = False

    def write(self, *lines: "tuple[StreamWriter, bytes]") -> None:
        """Write what waits, then these lines. A signal handler's lines are left to the interrupted call."""
        while not self._mutex.acquire(timeout=1):
            if sys.is_finalizing():  # held by a daemon thread that will never run
                self._mutex, self._is_writing = threading.RLock(), False
        try:
            self.lines += lines
            while self.lines and not self._is_writing:
                try:
                    self._is_writing = True
                    StreamWriter._send(*self.lines.popleft())
                finally:
                    self._is_writing = False
        finally:
            self._mutex.release()


_queue = _Queue()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_queue.reset)


class StreamWriter:
    """Takes the place of a file's Writer. A full pipe makes the call wait, since there is no spill."""

    def __init__(self, stream: Any, label: str, format: Format, stats: Stats) -> None:
        self.path = label
        self._stream = stream
        self._fd = descriptor_of(stream)
        # A scheduler or a shell may have made the stream a file, on any mount.
        self._folder = folder_at(os.path.dirname(os.path.realpath(f"/dev/fd/{self._fd}")))
        self._format = format
        self._layout = format.blank()
        self._stats = stats

    @property
    def pending(self) -> int:
        return sum(writer is self for writer, _ in list(_queue.lines))

    def write(self, entry: Entry, at_once: bool) -> None:
        _queue.write((self, self._layout.encode(entry) or b""))

    def flush(self) -> None:
        if _queue.lines:
            _queue.write()

    def close(self) -> None:
        """Write what waits. The stream is the program's, and stays open."""
        self.flush()

    def _send(self, line: bytes) -> None:
        try:
            if self._fd is None:
                self._send_to_object(line)
            else:
                with self._folder.lock_gate():
                    self._send_to_descriptor(line, self._fd)
        except (OSError, ValueError) as error:
            self._stats.dropped += 1
            self._format.reporter.warn_once(f"a record was dropped: the stream does not take it ({error})")
        else:
            self._stats.written += 1

    def _send_to_object(self, line: bytes) -> None:
        is_binary = isinstance(self._stream, io.BufferedIOBase | io.RawIOBase)
        self._stream.write(line if is_binary else line.decode(self._format.settings["encoding"]))
        self._flush_stream()

    def _send_to_descriptor(self, line: bytes, fd: int) -> None:
        if self._stream.fileno() != fd:  # closed, so the number may be another file's by now
            raise ValueError("it is closed")
        try:
            _lock(fd, "LOCK_EX")
            self._flush_stream()  # what the program has printed comes first
            _write_all(fd, line)
        except (KeyboardInterrupt, SystemExit):
            if len(line) > _PIPE_BUF:  # it may be cut, and must not spoil the next line
                with suppress(OSError):
                    _write_all(fd, self._layout.encode("") or b"")
            raise
        finally:
            _lock(fd, "LOCK_UN")

    def _flush_stream(self) -> None:
        try:  # noqa: SIM105 (`suppress` is slow)
            self._stream.flush()
        except (AttributeError, RuntimeError, BlockingIOError):  # RuntimeError: a signal came during `print`
            pass


def descriptor_of(stream: object) -> int | None:
    """The descriptor of a real file or socket. A notebook's or a test's stand-in may name another."""
    layer = getattr(stream, "buffer", stream)  # `gzip.open` gives a text file whose bytes are not its own
    with suppress(OSError):
        return layer.fileno() if isinstance(stream, _FILES) and isinstance(layer, _FILES) else None
    return None


def _lock(fd: int, operation: str) -> None:
    if fcntl is not None:
        try:  # noqa: SIM105
            fcntl.lockf(fd, getattr(fcntl, operation))
        except OSError:  # this system locks only regular files; lines up to PIPE_BUF are still whole
            pass


def _write_all(fd: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(fd, data) :]
        except BlockingIOError:  # another holder of the descriptor has made it non-blocking
            select.select([], [fd], [])
