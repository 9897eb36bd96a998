"""A trace that another program is writing, and may restart in place."""

import os
import re
import time
import zlib
from typing import IO, NamedTuple

from loghandlers.errors import LogFileError
from loghandlers.formats.trace.events import EARLIEST_EPOCH_US, Event
from loghandlers.formats.trace.scanner import Scanner

_EDGE_BYTES = 4096
_TIME = re.compile(rb'"ts"\s*:\s*"?(\d{1,16})[^\d]')
_SLACK_SECONDS = 300  # between an event and its arrival in the file


class ReadPosition(NamedTuple):
    """An offset in the source, and checksums of the first and the last bytes before it."""

    offset: int = 0
    head: int = 0
    tail: int = 0


class EventsRead(NamedTuple):
    events: list[Event]
    errors: list[LogFileError]
    end: ReadPosition
    base_ns: int | None


class GrowingTrace:
    def __init__(self, file: IO[bytes]) -> None:
        """`file` must be unbuffered: bytes that were read once may have been overwritten since."""
        self._file = file

    def holds(self, position: ReadPosition) -> bool:
        """Whether the source still has the bytes before `position`. Its size cannot show a restart."""
        return self._position_at(position.offset) == position

    def read(self, start: ReadPosition, until: int) -> EventsRead | None:
        """Return the events from `start` to about `until`, or None if the source has restarted."""
        head = self._read(0, _EDGE_BYTES)
        if head.startswith(b"\x1f\x8b"):
            raise LogFileError("a compressed trace cannot be followed; unpack it, or use `merge`")
        if not self.holds(start):
            return None
        events: list[Event] = []
        errors: list[LogFileError] = []
        self._file.seek(0)
        scanner = Scanner(self._file, start.offset, errors.append)
        for read in scanner.batches():
            events += read
            if scanner.offset >= until:
                break
        end = self._position_at(scanner.offset)
        head = head[: scanner.offset]
        if end is None or self._read(0, len(head)) != head or not self.holds(start):
            return None
        return EventsRead(events, errors, end, scanner.base_ns)

    def assume_origin(self) -> tuple[int, str]:
        """Return an origin in nanoseconds for a source that states none, and what was assumed."""
        status = os.fstat(self._file.fileno())
        tail = self._read(max(0, status.st_size - (1 << 16)), 1 << 16)
        latest = max(map(int, _TIME.findall(tail)), default=0)
        if latest >= EARLIEST_EPOCH_US:
            return 0, ""
        boot = (time.time_ns() - time.monotonic_ns()) // 1000
        by_last_write = status.st_mtime_ns // 1000 - latest
        if -5e6 < by_last_write - boot < _SLACK_SECONDS * 1e6:
            return boot * 1000, "its times are taken to be this host's monotonic clock"
        return by_last_write * 1000, "its last event is taken to be as old as the file's last change"

    def _position_at(self, offset: int) -> ReadPosition | None:
        length = min(offset, _EDGE_BYTES)
        head, tail = self._read(0, length), self._read(offset - length, length)
        return ReadPosition(offset, zlib.crc32(head), zlib.crc32(tail)) if len(tail) == length else None

    def _read(self, offset: int, length: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(length)
