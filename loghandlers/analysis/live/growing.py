"""Read a log once as any reader does, and after that only what is appended to it."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from loghandlers.formats.base import Format
from loghandlers.formats.csv import Rows
from loghandlers.formats.options import ReadOptions
from loghandlers.fs.files import Descriptor
from loghandlers.fs.streams import Content, is_gzip, stream_of
from loghandlers.reading.formats import format_of
from loghandlers.reading.late_cells import LateCells
from loghandlers.reading.pages import Page, Reader, open_reader, pages_from, pages_in
from loghandlers.reading.tables import spilled_pages
from loghandlers.store.paths import LogPaths
from loghandlers.store.snapshot import Snapshot, settled_size

_EDGE_BYTES = 1024


class Rewritten(Exception):
    """The log has changed other than by growing, so it must be read anew."""


class _Mark(NamedTuple):
    """What shows whether a file still begins with the bytes that were read."""

    inode: int
    size: int
    edges: bytes  # its first and its last bytes


class GrowingLog:
    """One log. No file stays open between calls, since a sweep may have more logs than a process may open.

    Unlike `RowFollower`, it notices that rows have gone, as they do when a run is deleted and started again.
    """

    def __init__(self, path: str, options: ReadOptions) -> None:
        self._path = path
        self._options = options
        self._paths = LogPaths(path)
        self._late_cells = LateCells(self._paths)
        self._mark: _Mark | None = None  # None if the log has only rotated files or spills
        self._reader: Reader | None = None  # None if it could not go on where it stopped
        self.spilled: list[Page] = []  # rows that `read_all` found waiting to be appended

    def read_all(self) -> Iterator[Page]:
        with Snapshot(self._path) as snapshot:
            format, page = format_of(self._path, self._options), None
            for page in self._late_cells.add_to(self._pages_in_files(snapshot, format)):
                yield page
            names = page.records.names if page and isinstance(page.records, Rows) else []
            self.spilled = list(spilled_pages(snapshot, names))

    def read_new(self) -> list[Page]:
        """Return the rows that were appended since the last call, or raise `Rewritten`."""
        return list(self._late_cells.add_to(self._read_appended()))

    def _read_appended(self) -> list[Page]:
        try:
            file = self._paths.folder.open(self._path)
        except FileNotFoundError:
            if self._mark:
                raise Rewritten from None
            return []
        with file:
            if not self._mark or _mark_of(file, self._mark.size) != self._mark:
                raise Rewritten
            if file.size() == self._mark.size or (size := settled_size(self._paths, file)) <= self._mark.size:
                return []
            if not self._reader:
                raise Rewritten
            pages = list(pages_from(self._path, self._reader, stream_of(Content(size, file.read))))
            self._stop_at(file, size, has_rows=True)
        if pages:
            self.spilled = []  # a writer replays them before it appends
        return pages

    def _pages_in_files(self, snapshot: Snapshot, format: Format) -> Iterator[Page]:
        page = None
        for part in snapshot.parts():
            content = snapshot.open_content if part.path == snapshot.paths.data else None
            if content and not is_gzip(content):
                self._reader = open_reader(part.path, part.stream, format, cut=part.cut)
                pages = pages_from(part.path, self._reader)
            else:
                pages = pages_in(part, format)
            for page in pages:
                yield page
            if content:
                self._stop_at(snapshot.data_files()[-1], content.size, has_rows=page is not None)

    def _stop_at(self, file: Descriptor, size: int, *, has_rows: bool) -> None:
        """Remember the file. A header with no rows, or a last row with no line end, may yet grow longer."""
        self._mark = _mark_of(file, size)
        if self._reader and not (has_rows and (self._reader.offset == size or self._reader.is_torn)):
            self._reader = None


def _mark_of(file: Descriptor, size: int) -> _Mark:
    length = min(size, _EDGE_BYTES)
    return _Mark(os.fstat(file.fd).st_ino, size, file.read(length, 0) + file.read(length, size - length))
