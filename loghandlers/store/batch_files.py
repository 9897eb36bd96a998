"""The names and content of batches: hidden files in which one writer's records wait for their log.

A batch is a header line, and then one JSON line for each entry. Only its writer appends to it.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, NamedTuple, TypeVar

import orjson

from loghandlers.formats.base import Entry, Format
from loghandlers.fs import files, processes
from loghandlers.fs.folders import Folder

_NAME = re.compile(rf"(\d+-({processes.TAG}))-\d+-g(\d{{1,18}})-(\d{{1,3}})s\.batch")
_MOST_LISTINGS = 10

T = TypeVar("T")


class BatchName(NamedTuple):
    """Where a batch is, and what its name says."""

    name: str  # It sorts in its writer's order, and is its key in the progress file.
    folder: str
    writer: str  # The time at which its writer began, and `owner`.
    owner: str  # The tag of its writer's process.
    generation: int  # That of the progress file when the batch began.
    interval: int  # Its writer's `flush_interval`, rounded up.

    @classmethod
    def parse(cls, folder: str, name: str) -> "BatchName | None":
        match = _NAME.fullmatch(name)
        return cls(name, folder, match[1], match[2], int(match[3]), int(match[4])) if match else None

    @property
    def path(self) -> str:
        return os.path.join(self.folder, self.name)


def list_batches(disk: Folder, folders: Iterable[str]) -> list[BatchName]:
    """List the batches in these folders, oldest first. A folder that this user may not read has none."""
    return sorted(batch for folder in folders for batch in list_fully(disk, folder, BatchName.parse).values())


def list_fully(disk: Folder, folder: str, parse: Callable[[str, str], T | None]) -> dict[str, T]:
    """Parse a folder's names. A listing can miss a new name and show a newer one, so it is repeated."""
    found: dict[str, T] = {}
    for _ in range(_MOST_LISTINGS):
        try:
            names = disk.names(folder)
        except PermissionError:
            break
        new = {name: item for name in names if name not in found and (item := parse(folder, name))}
        if not new:
            break
        found |= new
    return found


def dump_entry(entry: Entry) -> bytes:
    try:
        line = orjson.dumps(entry, list, orjson.OPT_APPEND_NEWLINE)  # `list` converts a named tuple.
        if type(entry) is not dict or b"null" not in line:  # orjson writes NaN as null.
            return line
    except TypeError:  # It has a lone surrogate, say, or an integer of over 64 bits.
        pass
    return json.dumps(entry, separators=(",", ":")).encode() + b"\n"


class BatchReader:
    """Reads whole lines. A cut last line belongs to a call that never returned.

    An unreadable line is skipped. In a batch that still `grows` it ends the reading: it may be a part that
    another host has yet to send. `format` stands in for an unreadable header.
    """

    def __init__(
        self, stream: IO[bytes], path: str, position: int | None, format: str = "", *, grows: bool = False
    ) -> None:
        self._stream = stream
        self._grows = grows
        self.header: dict[str, Any] | None = None
        match document := files.parse_document(stream.readline(), path):
            case {"format": str(format), "settings": dict()}:
                self.header = document
        self._format = Format.by_name.get(format)
        self.damaged = grows and self.header is None
        self.position = position or stream.tell()
        stream.seek(self.position)

    def read(self, about_bytes: int) -> list[Entry]:
        """Return the next entries, or none at the end."""
        entries: list[Entry] = []
        while not entries and (lines := self._stream.readlines(about_bytes)):
            for line in lines:
                if not line.endswith(b"\n") or (self.damaged and self._grows):
                    self._stream.seek(self.position)
                    return entries
                try:
                    entry = json.loads(line)
                    if self._format and not self._format.is_entry(entry):
                        raise ValueError
                    entries.append(entry)
                except (ValueError, RecursionError):
                    self.damaged = True
                    if self._grows:
                        return entries
                self.position += len(line)
        return entries

    def __iter__(self) -> Iterator[Entry]:
        while entries := self.read(1 << 16):
            yield from entries
