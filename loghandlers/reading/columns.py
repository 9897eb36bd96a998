"""Read a table's cells by column, a page of rows at a time."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from loghandlers.errors import MAX_COLUMNS, LogFileError
from loghandlers.formats.base import Format
from loghandlers.formats.csv import CSVFormat, Rows
from loghandlers.formats.csv.formulas import MAY_BE_GUARDED
from loghandlers.formats.jsonl_reader import Lines
from loghandlers.formats.options import ReadOptions
from loghandlers.reading.formats import format_of
from loghandlers.reading.pages import Page
from loghandlers.reading.tables import column_names, pages_of
from loghandlers.records.cells import leaves
from loghandlers.store.snapshot import Snapshot

_MOST_CELLS = 1 << 18  # in one page, missing ones included


class Cells(NamedTuple):
    """The cells of one page of rows."""

    log: int  # its index among the logs that are read
    page: Page
    parsed: tuple[int, dict[str, list[Any]]] | None = None  # JSON lines are parsed at once, for their keys

    @property
    def missing(self) -> str:
        return self.page.missing

    @property
    def plain_rows(self) -> Rows | None:
        """The page's records, if they are CSV whose cells any parser reads as `Page.dicts` does."""
        rows = self.page.records
        if not isinstance(rows, Rows) or not rows.may_be_tidy:
            return None
        text = rows.block.text
        return None if rows.is_escaped and "'" in text and MAY_BE_GUARDED.search(text) else rows

    def columns(self) -> tuple[int, dict[str, list[Any]]]:
        """Return the number of rows, and each column's cells.

        A missing cell is "". Nested mappings become columns such as `a.b`, as they do in CSV.
        """
        plain = self.plain_rows
        if self.parsed:
            count, columns = self.parsed
        elif plain and plain.is_tidy and not plain.block.quoted:
            # A single split is much faster than one for each row.
            delimiter, width = plain.dialect.delimiter, len(plain.names)
            cells = plain.block.text.replace(plain.block.line_end, delimiter).split(delimiter)
            count = (len(cells) - 1) // width
            columns = {name: cells[place:-1:width] for place, name in enumerate(plain.names)}
        else:
            rows = _flat_rows(self.page)
            count, columns = len(rows), _transposed(rows, _keys_of(rows))
        if self.missing:
            columns = {name: ["" if c == self.missing else c for c in some] for name, some in columns.items()}
        return count, columns


def read_cells(
    snapshots: Iterable[Snapshot], options: ReadOptions, names: dict[str, None]
) -> Iterator[Cells]:
    """Yield the cells of whole logs. The header of a CSV log that has no rows is added to `names`.

    Raises LogFileError once the logs have more columns between them than one table may have.
    """
    seen: dict[str, None] = {}
    for index, snapshot in enumerate(snapshots):
        with snapshot:
            format = format_of(snapshot.paths.data, options)
            page = None
            for page in pages_of(snapshot, format):
                if isinstance(page.records, Rows):
                    _count_columns(seen, page.records.names, page.path)
                    yield Cells(index, page)
                else:
                    yield from _json_cells(index, page, seen)
            if page is None and isinstance(format, CSVFormat):
                names |= dict.fromkeys(column_names(snapshot, format))


def columns_of(snapshot: Snapshot, format: Format) -> list[str]:
    """Return the columns that a log has as a table. For JSON lines, that takes reading all of it."""
    if isinstance(format, CSVFormat):
        return column_names(snapshot, format)
    seen: dict[str, None] = {}
    for page in pages_of(snapshot, format):
        _count_columns(seen, _keys_of(_flat_rows(page)), page.path)
    return list(seen)


def _json_cells(log: int, page: Page, seen: dict[str, None]) -> Iterator[Cells]:
    """Parse JSON lines. Rows that have few keys in common are passed on a few at a time."""
    rows = _flat_rows(page)
    names = _keys_of(rows)
    _count_columns(seen, names, page.path)
    if len(rows) * len(names) <= _MOST_CELLS or len(rows) == 1:
        yield Cells(log, page, (len(rows), _transposed(rows, names)))
    elif isinstance(page.records, Lines):
        for half in page.records.halves():
            yield from _json_cells(log, page._replace(records=half), seen)


def _flat_rows(page: Page) -> list[dict[str, Any]]:
    rows = [row for _, row in page.dicts()]
    is_flat = {dict, list}.isdisjoint({type(cell) for row in rows for cell in row.values()})
    return rows if is_flat else [dict(leaves(row)) for row in rows]


def _count_columns(seen: dict[str, None], names: list[str], path: str) -> None:
    seen |= dict.fromkeys(names)
    if len(seen) > MAX_COLUMNS:
        raise LogFileError(f"the rows have over {MAX_COLUMNS:,} different keys, too many for one table", path)


def _keys_of(rows: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for keys in dict.fromkeys(map(tuple, rows)) for name in keys))


def _transposed(rows: list[dict[str, Any]], names: list[str]) -> dict[str, list[Any]]:
    return {name: ["" if (cell := row.get(name)) is None else cell for row in rows] for name in names}
