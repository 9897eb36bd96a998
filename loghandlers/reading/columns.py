"""Read a table's cells by column, a batch of rows at a time."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from loghandlers.formats.csv import CSVFormat, Rows
from loghandlers.formats.csv.formulas import MAY_BE_GUARDED
from loghandlers.formats.options import ReadOptions
from loghandlers.reading.formats import format_of
from loghandlers.reading.tables import Batch, batches_of, column_names
from loghandlers.records.cells import leaves
from loghandlers.store.snapshot import Snapshot


class Cells(NamedTuple):
    """The cells of one batch of rows."""

    log: int  # its index among the logs that are read
    batch: Batch
    missing: str  # the log's text for a missing value

    @property
    def plain_rows(self) -> Rows | None:
        """The batch's records, if they are CSV whose cells any parser reads as `Batch.dicts` does."""
        rows = self.batch.records
        if not isinstance(rows, Rows) or not rows.may_be_tidy:
            return None
        text = rows.block.text
        return None if rows.is_escaped and "'" in text and MAY_BE_GUARDED.search(text) else rows

    def columns(self) -> tuple[int, dict[str, list[Any]]]:
        """Return the number of rows, and each column's cells.

        A missing cell is "". Nested mappings become columns such as `a.b`, as they do in CSV.
        """
        plain = self.plain_rows
        if (
            plain and plain.is_tidy and not plain.block.quoted
        ):  # a single split is much faster than one for each row
            delimiter, width = plain.dialect.delimiter, len(plain.names)
            cells = plain.block.text.replace(plain.block.line_end, delimiter).split(delimiter)
            count = (len(cells) - 1) // width
            columns = {name: cells[place:-1:width] for place, name in enumerate(plain.names)}
        else:
            rows = [row for _, row in self.batch.dicts()]
            count, columns = len(rows), _transposed(rows)
        if self.missing:
            columns = {name: ["" if c == self.missing else c for c in some] for name, some in columns.items()}
        return count, columns


def read_cells(
    snapshots: Iterable[Snapshot], options: ReadOptions, names: dict[str, None]
) -> Iterator[Cells]:
    """Yield the cells of whole logs. The header of a CSV log that has no rows is added to `names`."""
    for index, snapshot in enumerate(snapshots):
        with snapshot:
            format = format_of(snapshot.paths.data, options)
            batch = None
            for batch in batches_of(snapshot, format):
                yield Cells(index, batch, format.settings.get("missing", ""))
            if batch is None and isinstance(format, CSVFormat):
                names |= dict.fromkeys(column_names(snapshot, format))


def _transposed(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    if not {dict, list}.isdisjoint({type(cell) for row in rows for cell in row.values()}):
        rows = [dict(leaves(row)) for row in rows]
    names = dict.fromkeys(name for keys in dict.fromkeys(map(tuple, rows)) for name in keys)
    return {name: ["" if (cell := row.get(name)) is None else cell for row in rows] for name in names}
