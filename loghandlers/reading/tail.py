"""Read the last rows of a log, from the end of its newest files."""

import io
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain

from loghandlers.errors import LogFileError
from loghandlers.formats.base import Format
from loghandlers.formats.csv import Rows
from loghandlers.reading.late_cells import has_late_cells
from loghandlers.reading.pages import Page, Reader, open_reader, pages_from, skip_rows
from loghandlers.reading.tables import pages_of, spilled_pages
from loghandlers.store.snapshot import Part, Snapshot

_FIRST_WINDOW_BYTES = 1 << 15


def last_pages(snapshot: Snapshot, format: Format, count: int) -> list[Page]:
    """Return the last `count` rows of a whole log, as `pages_of` would end."""
    if has_late_cells(snapshot.paths):
        return keep_last(pages_of(snapshot, format), count)
    pages = last_in_parts(snapshot, snapshot.parts(newest_first=True), format, count)
    names = pages[-1].records.names if pages and isinstance(pages[-1].records, Rows) else []
    return keep_last(chain(pages, spilled_pages(snapshot, names)), count)


def last_in_parts(snapshot: Snapshot, parts: Iterable[Part], format: Format, count: int) -> list[Page]:
    """Return the last `count` rows of `parts`, which come newest first. Older ones are not opened."""
    pages: list[Page] = []
    for part in parts if count else ():
        boundary = snapshot.known.boundary if part.path == snapshot.paths.data else 0
        _, found = last_in_part(part, format, count, boundary)
        pages[:0] = found
        if not (count := count - count_rows(found)):
            break
    return pages


def last_in_part(part: Part, format: Format, count: int, boundary: int = 0) -> tuple[Reader, list[Page]]:
    """Return a reader at the end of one file, and its last rows. A record is known to end at `boundary`."""

    def reader_of_part() -> Reader:
        part.stream.seek(0)
        return open_reader(part.path, part.stream, format, cut=part.cut)

    window, size = _FIRST_WINDOW_BYTES, 0 if part.skip else part.stream.seek(0, io.SEEK_END)
    with suppress(LogFileError):  # only a read from the start can name the line
        while window < size:
            reader, start = reader_of_part(), size - window
            if reader.skip_to(start, boundary if start < boundary <= size else size):
                pages = keep_last(pages_from(part.path, reader), count)
                if count_rows(pages) == count:
                    return reader, pages
            window *= 4
    reader = reader_of_part()
    return reader, keep_last(skip_rows(pages_from(part.path, reader), part.skip), count)


def keep_last(pages: Iterable[Page], count: int) -> list[Page]:
    kept: deque[tuple[Page, int]] = deque()
    total = 0
    for page in pages:
        kept.append((page, rows := page.row_count()))
        total += rows
        while kept and total - kept[0][1] >= count:
            total -= kept.popleft()[1]
    return list(skip_rows((page for page, _ in kept), max(total - count, 0)))


def count_rows(pages: Iterable[Page]) -> int:
    return sum(page.row_count() for page in pages)
