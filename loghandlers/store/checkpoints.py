"""Transfers: appending a source's records and moving its checkpoint, as one step that survives a kill.

A source is a batch, a file that is being moved, or a followed trace. Its checkpoint is kept with the log that
gets the records, so any writer can finish a transfer without knowing the source. A transfer has three steps:

1. Store the intent: the next checkpoint, with the offset and checksum of the bytes to come.
2. Append those bytes to the data file.
3. Store the checkpoint, and drop the intent.

A writer that finds an intent does step 3 if the bytes are whole, and otherwise cuts them off.

There are two ledgers. progress.py serves batches, and changes no name in the log's folder, which would make
every other writer reopen its files. journal.py serves the other sources, and release 0.1 shares it.
"""

import zlib
from typing import Any, NamedTuple, Protocol, Self

from loghandlers.fs.streams import Content

_HEAD_BYTES = 256


class Checkpoint(NamedTuple):
    """How far a source has been copied. Positions are JSON values that only the source understands."""

    position: Any = None  # All before this is in the log. None is the source's start.
    skip: int = 0  # So are this many entries after it, if a transfer was interrupted.
    goal: Any = None  # That transfer was on its way to this position.


class Write(NamedTuple):
    """The bytes that one transfer appends."""

    start: int
    length: int
    checksum: int
    head: str  # The first bytes, in hexadecimal.

    @classmethod
    def of(cls, start: int, data: bytes) -> Self:
        return cls(start, len(data), zlib.crc32(data), data[:_HEAD_BYTES].hex())

    def is_whole_in(self, content: Content) -> bool:
        if content.size < self.start + self.length:
            return False
        checksum = 0
        for chunk in content.chunks(self.start, self.start + self.length):
            checksum = zlib.crc32(chunk, checksum)
        return checksum == self.checksum

    def is_cut_in(self, content: Content) -> bool:
        return self.start < content.size < self.start + self.length and self.head.startswith(
            content.read(len(self.head) // 2, self.start).hex()
        )


class Ledger(Protocol):
    """Stores checkpoints. Every method needs the log's lock."""

    def checkpoint(self, source: str) -> Checkpoint: ...

    def begin(self, source: str, checkpoint: Checkpoint, write: Write) -> bytes:
        """Do step 1, or return an intent for the write to store in the state."""

    def commit(self) -> None:
        """Do step 3."""

    def advance(self, source: str, checkpoint: Checkpoint) -> None:
        """Move a checkpoint without writing any record."""
