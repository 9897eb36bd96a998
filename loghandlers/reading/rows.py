"""Iterate over the rows of CSV and JSON-lines logs."""

from collections.abc import Iterable, Iterator, Mapping

from loghandlers.formats.options import ReadOptions
from loghandlers.reading.discover import Sources
from loghandlers.reading.formats import format_of
from loghandlers.reading.pages import Row
from loghandlers.reading.tables import pages_of, table_snapshots
from loghandlers.reading.types import Converter, check_types, typed_rows
from loghandlers.store.snapshot import Snapshot


def read_rows(
    path: Sources,
    *,
    types: Mapping[str, Converter] | None = None,
    encoding: str | None = None,
    columns: Iterable[str] | None = None,
) -> Iterator[Row]:
    """Iterate over the rows that a file, a folder or a glob holds now: rotated, open and spilled, in order.

    Cells of CSV are text. `types` maps a column to its converter, such as `float`, and makes an
    empty cell None. `encoding` is for files that are not UTF-8 and have no byte-order mark. With
    `columns`, a CSV file may have no header. Raises LogFileError for input that cannot be read.
    """
    check_types(types)
    options = ReadOptions(encoding, columns)
    return _rows(table_snapshots(path), types, options)


def _rows(
    snapshots: Iterator[Snapshot], types: Mapping[str, Converter] | None, options: ReadOptions
) -> Iterator[Row]:
    for snapshot in snapshots:
        with snapshot:
            format = format_of(snapshot.paths.data, options)
            for page in pages_of(snapshot, format):
                if types:
                    yield from typed_rows(page, types)
                else:
                    for _, row in page.dicts():
                        yield row
