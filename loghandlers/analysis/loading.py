"""Load CSV and JSON-lines logs as typed columns."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby, islice
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from loghandlers.analysis.cells import as_text, column_of, common_type, typed_json, typed_text
from loghandlers.analysis.table import Column, Table
from loghandlers.formats.csv import Rows
from loghandlers.formats.numbers import TEXT_COLUMNS
from loghandlers.formats.options import ReadOptions
from loghandlers.reading.columns import Cells, read_cells
from loghandlers.reading.pages import Page
from loghandlers.reading.types import Converter, typed_columns
from loghandlers.store.snapshot import Snapshot

_PAGES_PER_CHUNK = 32
_THREADS = 2

Item = TypeVar("Item")
Result = TypeVar("Result")
Advance = Callable[[int], object]


def load_table(
    take: Callable[[], Iterator[Snapshot]],
    options: ReadOptions,
    types: Mapping[str, Converter] | None = None,
    advance: Advance = lambda rows: None,
    text: Iterable[str] = (),
) -> Table:
    """Read the logs whose snapshots `take` gives. The columns that `text` names are left as text.

    `advance` is called with each count of rows that was read.
    """
    logs: list[str] = []
    names: dict[str, None] = {}

    def noted(snapshot: Snapshot) -> Snapshot:
        logs.append(snapshot.paths.data)
        return snapshot

    def read() -> Iterator[Cells]:
        logs.clear()
        return read_cells(map(noted, take()), options, names)

    return _load(read, _Loader(types or {}, {*text, *TEXT_COLUMNS}, names), advance).table(logs)


def table_of(logs: Sequence[str], pages: Iterable[tuple[int, Page]], text: Iterable[str] = ()) -> Table:
    """Make a table of pages that were read already. Each comes with the index of its log."""
    cells = [Cells(log, page) for log, page in pages]
    return _load(lambda: cells, _Loader({}, {*text, *TEXT_COLUMNS}, {}), lambda rows: None).table(logs)


def _load(read: Callable[[], Iterable[Cells]], loader: "_Loader", advance: Advance) -> "_Loader":
    """Read all rows. If a column turns out to mix numbers and text, read again, and leave it as text.

    Keeping every cell's text for that case would double the memory and the time.
    """
    while mixed := loader.read(read(), advance):
        loader = _Loader(loader.types, loader.text_columns | mixed, loader.names)
    return loader


class _Loader:
    """One pass over the logs."""

    def __init__(
        self, types: Mapping[str, Converter], text_columns: set[str], names: dict[str, None]
    ) -> None:
        self.types = types
        self.text_columns = text_columns
        self.names = names
        self._cells: dict[str, list[tuple[int, Any]]] = defaultdict(list)  # each column's chunks
        self._converted: dict[str, dict[int, Any]] = defaultdict(dict)  # by column and row
        self._chunks: list[tuple[int, int]] = []  # the log and the number of rows of each
        self._decimals: dict[int, str] = {}
        self._with_words: set[str] = set()  # columns in which a word such as `NA` was taken as missing

    def read(self, cells: Iterable[Cells], advance: Advance) -> set[str]:
        """Read all rows, and return the columns that need their text after all."""
        start = 0
        for group, size, columns in _in_threads(self._parse, _similar_pages(cells)):
            self.names |= dict.fromkeys(columns)
            for name in columns.keys() - self.types:
                self._cells[name].append((start, columns[name]))
            if self.types:
                self._convert(group, start)
            self._chunks.append((group[0].log, size))
            self._decimals[group[0].log] = group[0].page.decimal
            start += size
            advance(size)
        kinds = {name: {cells.type for _, cells in chunks} for name, chunks in self._cells.items()}
        return {
            name
            for name, types in kinds.items()
            if common_type(types) is None or (name in self._with_words and types <= {pa.null(), pa.string()})
        }

    def table(self, logs: Sequence[str]) -> Table:
        columns = {
            name: _series(self._converted[name])
            if name in self.types
            else column_of(self._cells.pop(name, []))
            for name in self.names
        }
        log_of_row, start = np.zeros(sum(size for _, size in self._chunks), np.int32), 0
        for log, size in self._chunks:
            if log:  # zeros that are never written take no memory
                log_of_row[start : start + size] = log
            start += size
        return Table(logs, log_of_row, columns, self._decimals)

    def _parse(self, group: list[Cells]) -> tuple[list[Cells], int, dict[str, Any]]:
        """Return some similar pages, their number of rows, and an Arrow array for each column."""
        first = group[0]
        plain = [rows for cells in group if (rows := cells.plain_rows)]
        split = _split_with_arrow(plain, first.missing) if plain else None
        size, columns = split or _concatenated(group)
        for name in columns.keys() - self.types:
            if name not in self.text_columns and not isinstance(first.page.records, Rows):
                columns[name] = typed_json(name, columns[name])
                continue
            columns[name] = text = columns[name] if split else as_text(columns[name])
            if name not in self.text_columns:
                columns[name] = typed_text(name, text, first.page.decimal)
                if columns[name].null_count > text.null_count:
                    self._with_words.add(name)
        return group, size, columns

    def _convert(self, group: list[Cells], start: int) -> None:
        for cells in group:
            count, columns = cells.columns()
            for name, values in typed_columns(cells.page, columns, self.types).items():
                self._converted[name].update(pair for pair in enumerate(values, start) if pair[1] is not None)
            start += count


def _in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, but a few items ahead. Arrow parses without the GIL, while the next rows are read."""
    items = iter(items)
    yield from map(function, islice(items, 1))  # a small table starts no thread
    with ThreadPoolExecutor(_THREADS) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _similar_pages(pages: Iterable[Cells]) -> Iterator[list[Cells]]:
    """Group the consecutive pages that can be parsed as one."""

    def key(numbered: tuple[int, Cells]) -> object:
        number, cells = numbered
        rows = cells.page.records
        form = (rows.names, rows.dialect, bool(cells.plain_rows)) if isinstance(rows, Rows) else number // 8
        return number // _PAGES_PER_CHUNK, cells.log, cells.missing, cells.page.decimal, form

    for _, group in groupby(enumerate(pages), key):
        yield [cells for _, cells in group]


def _split_with_arrow(pages: list[Rows], missing: str) -> tuple[int, dict[str, Any]] | None:
    """Return the number of rows, and each column's text. None if there is a ragged or a blank row."""
    # Arrow would take a U+FEFF in the first cell for a byte-order mark, but not after an empty line.
    data = b"".join([b"\n", *(rows.block.text.encode() for rows in pages)])
    places = [str(place) for place in range(len(pages[0].names))]
    delimiter, quote = pages[0].dialect.delimiter, any(rows.block.quoted for rows in pages) and '"'
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=places),
            pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=quote, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(places, pa.string()),
                null_values=["", missing],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns
    ]
    fullest = min(columns, key=lambda column: column.null_count)
    may_have_blank_row = fullest.null_count or pc.any(pc.starts_with(fullest, " ")).as_py()
    if not table.num_rows or (may_have_blank_row and not all(rows.is_tidy for rows in pages)):
        return None
    return table.num_rows, dict(zip(pages[0].names, columns, strict=True))


def _concatenated(group: list[Cells]) -> tuple[int, dict[str, Any]]:
    size = 0
    whole: dict[str, list[Any]] = defaultdict(list)
    for cells in group:
        count, columns = cells.columns()
        for name, some in columns.items():
            whole[name] += [""] * (size - len(whole[name])) + some
        size += count
    return size, whole


def _series(values: dict[int, Any]) -> Column:
    return pd.Series(list(values.values()), index=pd.Index(list(values), dtype=np.int64))
