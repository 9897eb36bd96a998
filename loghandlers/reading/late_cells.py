"""Show the cells that a CSV file which is mounted alone had no column for.

Such a file cannot be widened. Its writer saves each row that has a new key in `.NAME.wide.jsonl`, and
then appends the row without that key. So a saved row belongs to the data row that has its other cells.
"""

import json
import os
from collections import defaultdict, deque
from contextlib import suppress
from typing import Any

from loghandlers.errors import LogFileError
from loghandlers.formats.csv import CSVFormat
from loghandlers.store.paths import LogPaths

TextRow = dict[str, str]


def has_late_cells(paths: LogPaths) -> bool:
    return os.path.exists(paths.wide_rows)


def refuse_late_cells(paths: LogPaths) -> None:
    """Raise for a log that an operation would part from its late cells."""
    if has_late_cells(paths):
        cause = f"some of its cells are in {paths.wide_rows}; merge it into a new file, and work on that"
        raise LogFileError(cause, paths.data)


def saved_entries(paths: LogPaths) -> list[dict[str, Any]]:
    entries = []
    with suppress(FileNotFoundError), open(paths.wide_rows, "rb") as file:
        for line in file:
            with suppress(ValueError):  # a kill has torn it, before its row was written
                entries.append(json.loads(line))
    return list(filter(CSVFormat.is_entry, entries))


class LateCells:
    """Matches a log's rows, in their order, with the whole rows that were saved."""

    def __init__(self, saved: list[TextRow], missing: str) -> None:
        self.names = list({name: None for row in saved for name in row})
        self._missing = missing
        self._unmatched = dict(enumerate(saved))
        self._in_use: list[str] = []  # not the whole header, which may have been widened since
        self._numbers_by_cells: dict[tuple[str, ...], deque[int]] = {}

    def complete(self, row: TextRow) -> TextRow:
        """Return the next row of the log, with its late cells if it has any."""
        names = list(row)
        width = max((place for place, name in enumerate(names, 1) if row[name] != self._missing), default=0)
        if not set(self._in_use).issuperset(names[:width]):
            self._in_use = names[:width]
            self._numbers_by_cells = defaultdict(deque)
            for number, saved in self._unmatched.items():
                self._numbers_by_cells[self._key(saved)].append(number)
        numbers = self._numbers_by_cells.get(self._key(row))
        return row | self._unmatched.pop(numbers.popleft()) if numbers else row

    def rows_of_their_own(self) -> list[TextRow]:
        """After the last row: return the saved rows that had no cell to put into the file."""
        return [self._unmatched[number] for number in self._numbers_by_cells.get(self._key({}), ())]

    def _key(self, row: TextRow) -> tuple[str, ...]:
        return tuple(_comparable(row.get(name, self._missing)) for name in self._in_use)


def _comparable(cell: str) -> str:
    """JSON has saved NaN and infinity under its own names."""
    return {"NaN": "nan", "Infinity": "inf", "-Infinity": "-inf"}.get(cell, cell)
