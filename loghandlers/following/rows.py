"""Keep reading a log as it grows, is rotated, widened or pruned."""

import errno
import os
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from loghandlers.errors import LogFileError
from loghandlers.formats.csv import Rows
from loghandlers.formats.options import ReadOptions
from loghandlers.fs.files import Descriptor
from loghandlers.fs.streams import Content, stream_of
from loghandlers.reading.formats import format_of
from loghandlers.reading.late_cells import LateCells, has_late_cells
from loghandlers.reading.pages import Page, Reader, Row, open_reader, pages_from, pages_in, skip_rows
from loghandlers.reading.tail import count_rows, keep_last, last_in_part, last_in_parts
from loghandlers.report import Reporter
from loghandlers.store import moved
from loghandlers.store.paths import LogPaths
from loghandlers.store.rotation.membership import STAMPED_NAME
from loghandlers.store.snapshot import Part, Snapshot, settled_size

_EDGE_BYTES = 64
_RECENT_ROWS = 100
_RECENT_BYTES = 1 << 18


class RowFollower:
    """Yield each row of a log once, reading only what was appended. Spilled rows come once replayed.

    When the data file is replaced, the oldest unread file may be a widened, compressed or pruned copy of
    it. The most recently yielded rows show whether it is, and where to resume.
    """

    def __init__(self, path: str, options: ReadOptions | None = None) -> None:
        self._path = path
        self._options = options or ReadOptions()
        self._format = format_of(path, self._options)
        self._paths = LogPaths(path)
        self._folder = self._paths.folder
        self._late_cells = LateCells(self._paths)
        self._moved_rows = max((file.total for file in moved.read(self._paths)), default=0)
        self._read_whole: set[tuple[int, int]] = set()  # The inode and size of each file that was read.
        self._closed: os.stat_result | None = None  # That of the file which was closed after the last poll.
        self._rotated: set[object] = set()  # The rotated files that were read.
        self._file: Descriptor | None = None
        self._reader: Reader | None = None
        self._size = 0
        self._edge = b""  # The bytes before the reader's offset. A rewrite in place changes them.
        self._count = 0  # So many rows were yielded from the last file.
        self._recent: deque[Page] = deque()  # The last of those rows.
        self._has_skipped = False  # `last_rows` has passed over rows that `_count` lacks

    def poll(self) -> Iterator[Page]:
        """Yield the rows that have arrived since the last call."""
        try:
            if self._closed and (file := self._open()) and os.path.samestat(os.fstat(file.fd), self._closed):
                self._file = file
            file = self._closed = None
            yield from self._late_cells.add_to(self._read_new())
            self._warn_of_moved_rows()
        except OSError as error:
            if error.errno != errno.ESTALE:
                raise
            self._file = None  # another host has deleted a file; the next poll finds where to resume
        if self._file and not self._folder.keeps_files_open:
            with self._file:
                self._closed, self._file = os.fstat(self._file.fd), None

    def _read_new(self) -> Iterator[Page]:
        if self._file and self._is_intact(self._file):
            is_current = self._is_current(self._file)  # This comes first, since a replaced file is complete.
            yield from self._read_appended(self._file)
            if is_current:
                return
            self._read_whole.add((os.fstat(self._file.fd).st_ino, self._size))
        yield from self._reopen()

    def last_rows(self, count: int) -> list[Page]:
        """Return the last rows, without reading the others. `poll` then yields what follows them."""
        if has_late_cells(self._paths):  # they are matched from the first row on
            return keep_last(self.poll(), count)
        file, pages = self._open(), list[Page]()
        with Snapshot(self._path, peek=True) as snapshot:
            if file and not self._is_current(file):
                return self.last_rows(count)
            if file:
                self._file, self._size, self._has_skipped = file, settled_size(self._paths, file), True
                part = Part(self._path, stream_of(Content(self._size, file.read)), self._size, cut=True)
                wanted, boundary = max(count, _RECENT_ROWS), snapshot.known.boundary
                self._reader, pages = last_in_part(part, self._format, wanted, boundary)
                self._edge = self._edge_of(file)
                for page in pages:
                    self._remember(page)
            for part in snapshot.parts():
                if _is_rotated(part, snapshot):
                    self._rotated.add(_stable_key(part))
                    self._note_as_read(part)
            rotated = (part for part in snapshot.parts(newest_first=True) if _is_rotated(part, snapshot))
            older = last_in_parts(snapshot, rotated, self._format, max(count - count_rows(pages), 0))
        return keep_last(self._late_cells.add_to(older + pages), count)

    def _open(self) -> Descriptor | None:
        try:
            return self._folder.open(self._path)
        except FileNotFoundError:
            return None

    def _reopen(self) -> Iterator[Page]:
        if self._has_skipped and self._file and self._reader:
            size = self._reader.offset
            read = Part(self._path, stream_of(Content(size, self._file.read)), size, cut=True)
            with suppress(LogFileError):  # rewritten in place
                self._count = max(self._count, count_rows(pages_in(read, self._format)))
        elif self._has_skipped:
            self._count = sys.maxsize  # unknown, so the whole file is searched for the recent rows
        self._file, self._reader, self._has_skipped = None, None, False
        file = self._open()
        with Snapshot(self._path, peek=True) as snapshot:
            if file and not self._is_current(file):  # the snapshot may be of a later moment
                return
            self._format = format_of(self._path, self._options)
            yield from self._read_rotated(snapshot)
        if file:
            self._file, self._size = file, 0
            yield from self._read_appended(file)

    def _read_rotated(self, snapshot: Snapshot) -> Iterator[Page]:
        rotated = set()
        for part in snapshot.parts():
            if _is_rotated(part, snapshot):
                rotated.add(name := _stable_key(part))
                self._note_as_read(part)
                if name not in self._rotated:
                    skip = self._count = self._count_yielded(part)
                    for page in pages_in(part._replace(skip=skip), self._format):
                        self._remember(page)
                        yield page
                    self._count = 0
                    self._rotated.add(name)
        self._rotated = rotated

    def _read_appended(self, file: Descriptor) -> Iterator[Page]:
        if file.size() == self._size:
            return
        size = settled_size(self._paths, file)
        stream, skip = stream_of(Content(size, file.read)), 0
        if self._reader is None or not self._count:  # until it has a row, its header may be incomplete
            skip = self._count = self._count_yielded(Part(self._path, stream, size, cut=True))
            stream.seek(0)
            self._reader = open_reader(self._path, stream, self._format, cut=True)
        for page in skip_rows(pages_from(self._path, self._reader, stream), skip):
            self._remember(page)
            yield page
        self._size, self._edge = size, self._edge_of(file)

    def _note_as_read(self, part: Part) -> None:
        if status := self._folder.cached_stat(part.path):
            self._read_whole.add((status.st_ino, status.st_size))

    def _warn_of_moved_rows(self) -> None:
        """Say how many rows a move has taken from files that came and went between two polls."""
        new = [file for file in moved.read(self._paths) if file.total > self._moved_rows]
        if not new:
            return
        seen = [file for file in new if (file.inode, file.size) in self._read_whole]
        self._read_whole -= {(file.inode, file.size) for file in seen}
        missed = new[-1].total - self._moved_rows - sum(file.rows for file in seen)
        self._moved_rows = new[-1].total
        if missed:
            Reporter(self._path).warn_once(f"{missed} rows were moved to another log before they were shown")

    def _remember(self, page: Page) -> None:
        self._count += page.row_count()
        self._recent.append(page)
        while len(self._recent) > 1000 or sum(map(_size, islice(self._recent, 1, None))) > _RECENT_BYTES:
            self._recent.popleft()

    def _count_yielded(self, part: Part) -> int:
        """Count the leading rows of `part` that were yielded from an earlier version of it."""
        yielded = [row for page in self._recent for _, row in page.dicts()] if self._count else []
        if not yielded:
            return 0
        known = {self._fingerprint(row, yielded[-1]) for row in yielded}
        found = 0
        for start in (self._count - 1, 0):  # unless rows were removed, the first pass finds it
            part.stream.seek(0)
            rows = (
                row for page in pages_in(part._replace(skip=start), self._format) for _, row in page.dicts()
            )
            for count, row in zip(range(start + 1, self._count + 1), rows, strict=False):
                if self._fingerprint(row, yielded[-1]) in known:
                    found = count
            if found:
                break
        part.stream.seek(0)
        return found

    def _fingerprint(self, row: Row, model: Row) -> str:
        """Return a key for `row` that widening does not change."""
        return repr([row.get(name) for name in model] if self._format.name == "csv" else row)

    def _is_current(self, file: Descriptor) -> bool:
        is_current = self._folder.holds(self._path, file)
        self._folder.refresh(file)
        return is_current

    def _is_intact(self, file: Descriptor) -> bool:
        return self._reader is None or self._edge_of(file) == self._edge

    def _edge_of(self, file: Descriptor) -> bytes:
        offset = self._reader.offset if self._reader else 0
        return file.read(min(offset, _EDGE_BYTES), max(offset - _EDGE_BYTES, 0))


def _is_rotated(part: Part, snapshot: Snapshot) -> bool:
    return part.path != snapshot.paths.data and not part.path.endswith(".moving")


def _size(page: Page) -> int:
    return len(page.records.block.text if isinstance(page.records, Rows) else page.records.text)


def _stable_key(part: Part) -> object:
    """Identify a rotated file: by name or, as numbered backups are renamed, by its first bytes."""
    name = part.path.removesuffix(".gz")
    if STAMPED_NAME.fullmatch(os.path.basename(name)):
        return name
    start = part.stream.read(1 << 12)
    part.stream.seek(0)
    return hash(start)
