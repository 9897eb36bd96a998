"""The state file: a description of the last write, saved just before that write.

It reveals a write that stopped short, which the data alone cannot: `0.12` may be a whole number or the
start of `0.1234`. The state is believed only where the data file's bytes agree with it.
"""

import struct
import zlib
from dataclasses import dataclass

from loghandlers.formats.base import KnownTail
from loghandlers.fs import files
from loghandlers.fs.files import Descriptor
from loghandlers.fs.kept import KeptDescriptor
from loghandlers.fs.streams import Content

HOLE = bytes(4)  # A write at an offset leaves a hole before it, if the file has just been emptied.
EDGE = 24  # So many bytes are kept from each end of a write.
_MAGIC = b"lhstate"
_LAYOUT = struct.Struct(f"<7sBQdQq24sQQQq{EDGE}s{EDGE + 1}p")
_pack = _LAYOUT.pack
SIZE = _LAYOUT.size
_MOST_BYTES = 2048  # This includes an intent.
_MOST_READ_BACK = 4096
_LARGEST_SIZE = 1 << 60
_LATEST_SECONDS = 1 << 37  # This is in the year 6325.


@dataclass(slots=True)
class State:
    token: int = 0  # It changes whenever writers must read the file's layout again.
    opened: float = 0.0  # When the first record was written.
    sequence: int = 0  # The number of the last rotated file, or 0 if that is unknown.
    stamp: int = 0  # The time in that file's name.
    memo: bytes = b""  # See Layout.memo.
    start: int = 0  # Where the last write began.
    end: int = 0  # Where its records end.
    size: int = 0  # Where the trailer ends.
    latest: int = 0  # See Format.latest_time.
    head: bytes = b""  # The first bytes of that write.
    tail: bytes = b""  # Its last bytes.
    intent: bytes = b""  # The checkpoint that it moves, until the progress file has that.

    def pack(self) -> bytes:
        """Return the file's bytes. An intent makes them version 2, so release 0.1 leaves the log alone."""
        fields = _pack(
            _MAGIC, files.NEWEST_VERSION if self.intent else files.VERSION, self.token, self.opened,
            self.sequence, self.stamp, self.memo, self.start, self.end, self.size, self.latest, self.head,
            self.tail,
        )  # fmt: skip
        return fields + self.intent + _checksum(self.intent, self.start) if self.intent else fields

    def describe(self, end: int, size: int, tail: bytes) -> None:
        """Describe a sound file, in which no write is under way."""
        self.start, self.end, self.size, self.head, self.tail, self.intent = end, end, size, b"", tail, b""

    def agrees_with(self, file: KeptDescriptor, is_appended_to: bool, may_open: bool = False) -> bool:
        """Whether the file has the size and the last bytes that this state says, and no hole before them.

        One read shows all that, unless the last write was long. A write under O_APPEND leaves no hole.
        With `may_open`, the size alone counts where opening the file for writing shows that for free.
        """
        if not (tail := self.tail):
            return False
        at = self.size - len(tail)
        if is_appended_to:
            return file.read(EDGE + 1, at) == tail
        if may_open and (size := file.size_on_opening()) is not None:
            return size == self.size
        before = self.start - EDGE
        if not 0 <= before > at - _MOST_READ_BACK:
            return file.read(EDGE + 1, at) == tail and file.read(len(HOLE), 0) != HOLE
        found = file.read(self.size + 1 - before, before)
        return found[at - before :] == tail and (found[0] != 0 or file.read(len(HOLE), 0) != HOLE)

    def memo_text(self) -> str:
        return self.memo.rstrip(b"\0").decode("ascii", "ignore")

    def known(self, content: Content) -> KnownTail:
        """Compare the file with the last write, to find up to where it is known to be sound."""
        memo = self.memo_text()
        if not self.size or content.size < self.start:
            return KnownTail()
        tail_at = self.size - len(self.tail)
        tail = content.read(len(self.tail), tail_at)
        if tail == self.tail:  # The write is whole. Another program may have appended more.
            return KnownTail(self.end, False, memo)
        if content.size < self.size and self.head.startswith(content.read(EDGE, self.start)):
            lacks_only_line_end = (
                tail and self.tail.startswith(tail) and not self.tail[len(tail) :].strip(b"\r\n\0")
            )
            return KnownTail(self.start, not lacks_only_line_end, memo)
        return KnownTail()


def read(file: Descriptor, path: str) -> State:
    return unpack(file.read(_MOST_BYTES, 0), path)


def unpack(data: bytes, path: str) -> State:
    """Return the state in `data`, or a blank one if it is cut off, damaged or not ours."""
    if len(data) <= len(_MAGIC) or not data.startswith(_MAGIC):
        return State()
    files.check_version(data[len(_MAGIC)], path)
    if len(data) < SIZE:
        return State()
    state = State(*_LAYOUT.unpack_from(data)[2:])
    if data[len(_MAGIC)] != files.VERSION:
        intent = data[SIZE:].partition(b"\n")[0]
        is_whole = data.startswith(_checksum(intent, state.start), SIZE + len(intent))
        state.intent = intent if is_whole else b"null"  # If it is torn, its write has not begun.
    is_sound = (
        state.start <= state.end <= state.size < _LARGEST_SIZE
        and len(state.tail) <= state.size
        and 0 <= state.opened < _LATEST_SECONDS
        and 0 <= state.stamp < _LATEST_SECONDS
    )
    return state if is_sound else State()


def _checksum(intent: bytes, start: int) -> bytes:
    """Return the bytes that end an intent. A torn one is mixed with the last, which may still be JSON."""
    return b"\n%08x\n" % zlib.crc32(b"%d %s" % (start, intent))
