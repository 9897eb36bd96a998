"""Read one CSV or JSON-lines file as a series of pages."""

import io
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import islice
from typing import IO, Any, NamedTuple

from loghandlers.errors import LogFileError, RecordRefused, errors_in
from loghandlers.formats.base import Entry, Format
from loghandlers.formats.csv import CSVFormat, CSVReader, Rows
from loghandlers.formats.jsonl_reader import JSONLinesReader, Lines
from loghandlers.fs.streams import NO_CONTENT
from loghandlers.store.snapshot import Part

Row = dict[str, Any]
Reader = CSVReader | JSONLinesReader
Watcher = Callable[["Page"], object]


class Page(NamedTuple):
    """Some rows of one file, as text. They are parsed on demand."""

    path: str
    records: Rows | Lines
    missing: str = ""  # how the file's writers write a missing value

    @property
    def decimal(self) -> str:
        if not isinstance(self.records, Rows) or self.records.dialect.decimal == ".":
            return "."
        with errors_in(self.path):
            return self.records.decimal

    def dicts(self) -> Iterator[tuple[int, Row]]:
        """Yield each row, with the index that `error` and `without` take."""
        with errors_in(self.path):
            yield from self.records.dicts()

    def standard_rows(self) -> list[Row]:
        """Return the rows, with a decimal point in each number."""
        if isinstance(self.records, Rows):
            return list(self.records.standard_dicts())
        return [row for _, row in self.dicts()]

    def row_count(self) -> int:
        """Count the rows, and raise if one cannot be read."""
        with errors_in(self.path):
            return self.records.row_count()

    def without(self, indices: Container[int]) -> "Page":
        return self._replace(records=self.records.without(indices))

    def error(self, cause: str, index: int) -> LogFileError:
        error = self.records.error(cause, index)
        error.path = self.path
        return error


def open_reader(path: str, stream: IO[bytes], format: Format, *, cut: bool = False) -> Reader:
    with errors_in(path):
        if isinstance(format, CSVFormat):
            return CSVReader(stream, cut=cut, read_options=format.read_options, **format.settings)
        encoding = format.settings.get("encoding") or "utf-8"
        return JSONLinesReader(stream, cut=cut, encoding=encoding, read_options=format.read_options)


def pages_from(path: str, reader: Reader, grown: IO[bytes] | None = None) -> Iterator[Page]:
    with errors_in(path):
        for records in reader.blocks(grown):
            yield Page(path, records, reader.missing)


def pages_in(part: Part, format: Format) -> Iterator[Page]:
    reader = open_reader(part.path, part.stream, format, cut=part.cut)
    return skip_rows(pages_from(part.path, reader), part.skip)


def skip_rows(pages: Iterable[Page], count: int) -> Iterator[Page]:
    for page in pages:
        if count and (size := page.row_count()) <= count:
            count -= size
        elif count:
            yield page.without({index for index, _ in islice(page.dicts(), count)})
            count = 0
        else:
            yield page


def render(entries: Sequence[Entry], format: Format, path: str, *, strict: bool) -> Iterator[Page]:
    """Write entries to a file in memory, and read that. Unless `strict`, those past a limit are left out."""
    done = 0
    while done < len(entries):
        layout, chunks = format.blank(), []
        try:
            with errors_in(path):
                started = layout.rewrite(entries[done:], NO_CONTENT)
            if started:
                layout, chunks = started.layout, list(started.chunks)
            while done < len(entries) and (data := layout.encode(entries[done])) is not None:
                chunks.append(data)
                done += 1
        except RecordRefused as reason:
            if strict:
                raise LogFileError(str(reason), path) from None
            done += 1
        yield from pages_from(path, open_reader(path, io.BytesIO(b"".join(chunks)), format))
