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
from loghandlers.formats.base import Format
from loghandlers.formats.csv import CSVFormat, Rows
from loghandlers.reading.pages import Page, Row, render
from loghandlers.store.paths import LogPaths

TextRow = dict[str, str]


def has_late_cells(paths: LogPaths) -> bool:
    return os.path.exists(paths.wide_rows)


def refuse_late_cells(paths: LogPaths) -> None:
    """Raise for a log that an operation would part from its late cells."""
    if has_late_cells(paths):
        cause = f"some of its cells are in {paths.wide_rows}; merge it into a new file, and work on that"
        raise LogFileError(cause, paths.data)


class LateCells:
    """Matches a log's rows, in their order, with the whole rows that were saved. Both may grow."""

    def __init__(self, paths: LogPaths, format: Format) -> None:
        self._paths = paths
        self._reporter = format.reporter
        self._missing = format.settings.get("missing", "")
        self._offset = 0  # up to which the saved rows have been read
        self._names: dict[str, None] = {}  # their keys
        self._header: list[str] = []  # of the last page
        self._in_use: list[str] = []  # not the whole header, which may have been widened since
        self._unmatched: dict[int, TextRow] = {}  # by a number that keeps their order
        self._numbers = count()
        self._numbers_by_cells: dict[tuple[str, ...], deque[int]] = defaultdict(deque)

    def names(self) -> list[str]:
        """Return the keys of all rows that are saved by now."""
        self._read_saved()
        return list(self._names)

    def add_to(self, pages: Iterable[Page]) -> Iterator[Page]:
        """Yield the log's next pages with their late cells, and then the saved rows that are in no page."""
        for page in pages:
            if isinstance(rows := page.records, Rows):
                self._header = rows.names
                if late_names := self.names():  # a row is saved before it is appended
                    with errors_in(page.path):
                        whole = list(map(self._complete, rows.standard_dicts()))
                    yield from self._as_pages(whole, list(dict.fromkeys([*rows.names, *late_names])))
                    continue
            yield page
        if self._header:
            self._read_saved()
            apart = [number for number, row in self._unmatched.items() if not self._has_data_row(row)]
            yield from self._as_pages([self._unmatched.pop(number) for number in apart], [])

    def _read_saved(self) -> None:
        entries = []
        with suppress(FileNotFoundError, NotADirectoryError), open(self._paths.wide_rows, "rb") as file:
            file.seek(self._offset)
            for line in takewhile(lambda line: line.endswith(b"\n"), file):
                self._offset += len(line)
                with suppress(ValueError):  # a kill has torn it, before its row was written
                    entries.append(json.loads(line))
        for page in self._as_pages(list(filter(CSVFormat.is_entry, entries)), []):
            for _, row in page.dicts():
                self._names |= dict.fromkeys(row)
                self._unmatched[number := next(self._numbers)] = row
                self._index(number)

    def _complete(self, row: TextRow) -> TextRow:
        """Return the next row of the log, with its late cells if it has any."""
        names = list(row)
        width = max((place for place, name in enumerate(names, 1) if row[name] != self._missing), default=0)
        if not set(self._in_use).issuperset(names[:width]):
            self._in_use = names[:width]
            self._numbers_by_cells.clear()
            for number in self._unmatched:
                self._index(number)
        numbers = self._numbers_by_cells.get(self._key(row))
        return row | self._unmatched.pop(numbers.popleft(), {}) if numbers else row

    def _index(self, number: int) -> None:
        self._numbers_by_cells[self._key(self._unmatched[number])].append(number)

    def _has_data_row(self, saved: TextRow) -> bool:
        """Whether a saved row had any cell to put into the file."""
        return any(saved.get(name, self._missing) != self._missing for name in self._header)

    def _key(self, row: TextRow) -> tuple[str, ...]:
        return tuple(_comparable(row.get(name, self._missing)) for name in self._in_use)

    def _as_pages(self, rows: list[Row], names: list[str]) -> Iterator[Page]:
        if rows:
            format = CSVFormat(self._reporter, columns=names, missing=self._missing)
            yield from render(rows, format, self._paths.data, strict=False)


def _comparable(cell: str) -> str:
    """JSON has saved NaN and infinity under its own names."""
    return {"NaN": "nan", "Infinity": "inf", "-Infinity": "-inf"}.get(cell, cell)
