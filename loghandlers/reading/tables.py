"""Read a CSV or JSON-lines log as a series of pages."""

import io
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import IO, Any, NamedTuple

from loghandlers.errors import MAX_COLUMNS, MAX_RECORD_BYTES, LogFileError, RecordRefused, errors_in
from loghandlers.formats.base import Entry, Format
from loghandlers.formats.csv import CSVFormat, CSVReader, Rows
from loghandlers.formats.jsonl_reader import JSONLinesReader, Lines
from loghandlers.fs.streams import NO_CONTENT
from loghandlers.reading.discover import (
    TABLE_EXTENSIONS,
    Finder,
    Sources,
    StrPath,
    as_paths,
    natural_key,
)
from loghandlers.reading.formats import holds_events, make_format
from loghandlers.reading.late_cells import LateCells, has_late_cells, saved_entries
from loghandlers.reading.snapshots import snapshots_of
from loghandlers.store.paths import LogPaths
from loghandlers.store.snapshot import Part, Snapshot

Row = dict[str, Any]
Reader = CSVReader | JSONLinesReader
Watcher = Callable[["Page"], object]

_SPILLED_PER_PAGE = 100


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


def find_tables(sources: Sources, *, exclude: StrPath | None = None, missing_ok: bool = False) -> list[str]:
    """Like `find_logs`, but a folder gives only what is surely a table, since a move deletes its sources."""
    finder, chosen = Finder(), []
    for source in as_paths(sources):
        logs = finder.distinct(finder.find(source, missing_ok))
        if os.path.isdir(source):
            logs = [log for log in logs if _is_surely_a_table(log)]
        elif trace := next(filter(holds_events, logs), None):
            raise LogFileError("this is a trace or another JSON document, not CSV or JSON lines", trace)
        if not logs and not missing_ok:
            raise LogFileError("no CSV or JSON-lines file is there", source)
        chosen += logs
    # A shell expands `jobs.*.tab` with 10 before 2, so names that differ only in numbers go by number.
    runs = groupby(chosen, key=lambda log: re.sub(r"\d+", "0", log))
    ordered = [log for _, alike in runs for log in sorted(alike, key=natural_key)]
    return finder.distinct(ordered, exclude)


def table_snapshots(sources: Sources, *, exclude: StrPath | None = None) -> Iterator[Snapshot]:
    """Take a snapshot of each table, such that a row which is moved among them is in exactly one."""
    paths = as_paths(sources)
    return snapshots_of(
        find_tables(paths, exclude=exclude), lambda: find_tables(paths, exclude=exclude, missing_ok=True)
    )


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


def pages_of(snapshot: Snapshot, format: Format) -> Iterator[Page]:
    """Yield a whole log. Spilled rows read as they will after their replay."""
    names: list[str] = []
    pages: Iterator[Page] = (page for part in snapshot.parts() for page in pages_in(part, format))
    if has_late_cells(snapshot.paths):
        pages = _with_late_cells(pages, snapshot.paths, format)
    for page in pages:
        names = page.records.names if isinstance(page.records, Rows) else []
        yield page
    yield from spilled_pages(snapshot, names)


def _with_late_cells(pages: Iterator[Page], paths: LogPaths, format: Format) -> Iterator[Page]:
    def rendered(rows: list[Row], names: list[str]) -> Iterator[Page]:
        settings = {"columns": names, "missing": missing}
        return render(rows, CSVFormat(format.reporter, **settings), paths.data, strict=False)

    missing = format.settings.get("missing", "")
    saved = rendered(saved_entries(paths), [])
    late = LateCells([row for page in saved for _, row in page.dicts()], missing)
    for page in pages:
        if isinstance(rows := page.records, Rows):
            names = list(dict.fromkeys([*rows.names, *late.names]))
            with errors_in(page.path):
                yield from rendered(list(map(late.complete, rows.standard_dicts())), names)
    yield from rendered(late.rows_of_their_own(), [])


def column_names(snapshot: Snapshot, format: Format) -> list[str]:
    """Return the columns of a CSV log, from its headers and its spills."""
    names: dict[str, None] = {}
    for part in snapshot.parts():
        with errors_in(part.path):
            names |= dict.fromkeys(
                CSVReader(
                    part.stream, cut=part.cut, read_options=format.read_options, **format.settings
                ).names
            )
    names |= {name: None for entry in saved_entries(snapshot.paths) for name in entry}
    for page in spilled_pages(snapshot, []):
        if isinstance(page.records, Rows):
            names |= dict.fromkeys(page.records.names)
    return list(names)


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


def spilled_pages(snapshot: Snapshot, names: list[str]) -> Iterator[Page]:
    path = snapshot.paths.data
    for header, entries in snapshot.spilled():
        settings = header["settings"]
        while some := list(islice(entries, _SPILLED_PER_PAGE)):
            try:
                if "columns" in settings:
                    names = _columns_for(some, names, header["settings"])
                    settings = settings | {"columns": names}
                format = make_format(header["format"], settings, path)
                yield from render(some, format, f"{path} (spilled rows)", strict=False)
            except LogFileError:
                raise
            except (TypeError, ValueError, LookupError, AttributeError, re.error) as error:
                raise LogFileError(f"the settings in a spill are damaged ({error!r})", path) from error


def _columns_for(rows: list[Row], names: list[str], settings: dict[str, Any]) -> list[str]:
    """List the rows' keys as columns, so that rows which the file refuses for letter case can be read."""
    listed = dict.fromkeys([*names, *settings["columns"]])
    wider = listed | dict.fromkeys(key for row in rows for key in row)
    fits = len(wider) <= MAX_COLUMNS and sum(map(len, wider)) <= MAX_RECORD_BYTES // 8
    return list(wider if fits and settings["new_columns"] == "add" else listed)


def _is_surely_a_table(log: str) -> bool:
    named = log.removesuffix(".gz").lower().endswith(tuple(TABLE_EXTENSIONS))
    return (named or os.path.exists(LogPaths(log).note)) and not holds_events(log)
