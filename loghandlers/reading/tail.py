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
from loghandlers.reading.tables import (
    Batch,
    Reader,
    batches_from,
    batches_of,
    open_reader,
    skip_rows,
    spilled_batches,
)
from loghandlers.store.snapshot import Part, Snapshot

_FIRST_WINDOW_BYTES = 1 << 15


def last_batches(snapshot: Snapshot, format: Format, count: int) -> list[Batch]:
    """Return the last `count` rows of a whole log, as `batches_of` would end."""
    if has_late_cells(snapshot.paths):
        return keep_last(batches_of(snapshot, format), count)
    batches = last_in_parts(snapshot, snapshot.parts(newest_first=True), format, count)
    names = batches[-1].records.names if batches and isinstance(batches[-1].records, Rows) else []
    return keep_last(chain(batches, spilled_batches(snapshot, names)), count)


def last_in_parts(snapshot: Snapshot, parts: Iterable[Part], format: Format, count: int) -> list[Batch]:
    """Return the last `count` rows of `parts`, which come newest first. Older ones are not opened."""
    batches: list[Batch] = []
    for part in parts if count else ():
        boundary = snapshot.known.boundary if part.path == snapshot.paths.data else 0
        _, found = last_in_part(part, format, count, boundary)
        batches[:0] = found
        if not (count := count - count_rows(found)):
            break
    return batches


def last_in_part(part: Part, format: Format, count: int, boundary: int = 0) -> tuple[Reader, list[Batch]]:
    """Return a reader at the end of one file, and its last rows. A record is known to end at `boundary`."""

    def reader_of_part() -> Reader:
        part.stream.seek(0)
        return open_reader(part.path, part.stream, format, cut=part.cut)

    window, size = _FIRST_WINDOW_BYTES, 0 if part.skip else part.stream.seek(0, io.SEEK_END)
    with suppress(LogFileError):  # only a read from the start can name the line
        while window < size:
            reader, start = reader_of_part(), size - window
            if reader.skip_to(start, boundary if start < boundary <= size else size):
                batches = keep_last(batches_from(part.path, reader), count)
                if count_rows(batches) == count:
                    return reader, batches
            window *= 4
    reader = reader_of_part()
    return reader, keep_last(skip_rows(batches_from(part.path, reader), part.skip), count)


def keep_last(batches: Iterable[Batch], count: int) -> list[Batch]:
    kept: deque[tuple[Batch, int]] = deque()
    total = 0
    for batch in batches:
        kept.append((batch, rows := batch.row_count()))
        total += rows
        while kept and total - kept[0][1] >= count:
            total -= kept.popleft()[1]
    return list(skip_rows((batch for batch, _ in kept), max(total - count, 0)))


def count_rows(batches: Iterable[Batch]) -> int:
    return sum(batch.row_count() for batch in batches)
