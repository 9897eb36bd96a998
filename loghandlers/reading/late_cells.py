"""Show the cells that a CSV file which is mounted alone had no column for.

Such a file cannot be widened. Its writer saves each row that has a new key in `.NAME.wide.jsonl`, and
then appends the row without that key. So a saved row belongs to the data row that has its other cells.
"""

import json
import os
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count, takewhile

from loghandlers.errors import LogFileError, errors_in
from loghandlers.formats.csv import CSVFormat, Rows
from loghandlers.reading.pages import Page, Row, render
from loghandlers.report import Reporter
from loghandlers.store.paths import LogPaths
from loghandlers.store.widening import NO_ROW

TextRow = dict[str, str]

_NON_FINITE = {"NaN": "nan", "Infinity": "inf", "-Infinity": "-inf"}  # JSON has saved them by its own names


def has_late_cells(paths: LogPaths) -> bool:
    return os.path.exists(paths.wide_rows)


def refuse_late_cells(paths: LogPaths) -> None:
    """Raise for a log that an operation would part from its late cells."""
    if has_late_cells(paths):
        cause = f"some of its cells are in {paths.wide_rows}; merge it into a new file, and work on that"
        raise LogFileError(cause, paths.data)


class SavedRows:
    """Reads the saved rows as they are appended. Each has only its filled cells, as text."""

    def __init__(self, paths: LogPaths) -> None:
        self._path = paths.wide_rows
        self._offset = 0
        self._last_line = b""  # the one that ends there
        self.names: dict[str, None] = {}  # the keys of all that were read

    def read_new(self) -> list[TextRow]:
        entries = []
        with suppress(FileNotFoundError, NotADirectoryError), open(self._path, "rb") as file:
            file.seek(self._offset - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:  # the run has begun anew
                self._offset, self._last_line = file.seek(0), b""
            for line in takewhile(lambda line: line.endswith(b"\n"), file):
                self._offset, self._last_line = self._offset + len(line), line
                with suppress(ValueError):  # a kill has torn it, before its row was written
                    entries.append(json.loads(line))
        pages = _as_pages(list(filter(CSVFormat.is_entry, entries)), [], "", self._path)
        rows = [row for page in pages for _, row in page.dicts()]
        self.names |= {name: None for row in rows for name in row if name != NO_ROW}
        return [{name: cell for name, cell in row.items() if cell} for row in rows]


class LateCells:
    """Matches a log's rows, in their order, with the whole rows that were saved. Both may grow."""

    def __init__(self, paths: LogPaths) -> None:
        self._path = paths.data
        self._saved = SavedRows(paths)
        self._missing = ""  # of the last page
        self._header: list[str] = []  # likewise
        self._in_use: list[str] = []  # not the whole header, which may have been widened since
        self._unmatched: dict[int, TextRow] = {}  # by a number that keeps their order
        self._numbers = count()
        self._numbers_by_cells: dict[tuple[str, ...], deque[int]] = defaultdict(deque)

    def names(self) -> list[str]:
        """Return the keys of all rows that are saved by now."""
        self._read_saved()
        return list(self._saved.names)

    def add_to(self, pages: Iterable[Page]) -> Iterator[Page]:
        """Yield the log's next pages with their late cells, and then the saved rows that are in no page."""
        for page in pages:
            if isinstance(rows := page.records, Rows):
                self._header, self._missing = rows.names, page.missing
                if late_names := self.names():  # a row is saved before it is appended
                    with errors_in(page.path):
                        whole = list(map(self._complete, rows.standard_dicts()))
                    yield from _as_pages(whole, [*rows.names, *late_names], self._missing, self._path)
                    continue
            yield page
        self._read_saved()
        if numbers := [number for number, row in self._unmatched.items() if self._has_no_row(row)]:
            apart = [self._unmatched.pop(number) for number in numbers]
            self._index_all()
            apart = [{name: cell for name, cell in row.items() if name != NO_ROW} for row in apart]
            yield from _as_pages(apart, [], self._missing, self._path)

    def _read_saved(self) -> None:
        for row in self._saved.read_new():
            self._unmatched[number := next(self._numbers)] = row
            self._index(number)

    def _complete(self, row: TextRow) -> TextRow:
        """Return the next row of the log, with its late cells if it has any."""
        names = list(row)
        width = max((place for place, name in enumerate(names, 1) if row[name] != self._missing), default=0)
        if not set(self._in_use).issuperset(names[:width]):
            self._in_use = names[:width]
            self._index_all()
        numbers = self._numbers_by_cells.get(self._key(row))
        return row | self._unmatched.pop(numbers.popleft()) if numbers else row

    def _has_no_row(self, saved: TextRow) -> bool:
        """Whether the file has no part of a saved row. Release 0.1 did not mark those."""
        return NO_ROW in saved or (bool(self._header) and saved.keys().isdisjoint(self._header))

    def _index_all(self) -> None:
        self._numbers_by_cells.clear()
        for number in self._unmatched:
            self._index(number)

    def _index(self, number: int) -> None:
        if NO_ROW not in (saved := self._unmatched[number]):
            self._numbers_by_cells[self._key(saved)].append(number)

    def _key(self, row: TextRow) -> tuple[str, ...]:
        cells = (row.get(name, "") for name in self._in_use)
        return tuple("" if cell == self._missing else _NON_FINITE.get(cell, cell) for cell in cells)


def _as_pages(rows: list[Row], names: list[str], missing: str, path: str) -> Iterator[Page]:
    if rows:
        format = CSVFormat(Reporter(path), columns=list(dict.fromkeys(names)), missing=missing)
        yield from render(rows, format, path, strict=False)
