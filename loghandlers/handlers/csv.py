"""CSVRowHandler."""

import logging
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Unpack

from loghandlers.formats.base import Entry
from loghandlers.formats.csv import CSVFormat
from loghandlers.handlers import validate
from loghandlers.handlers.base import SharedHandler
from loghandlers.handlers.options import FileOptions, StrPath, lists_options, refuse_unknown, store_options
from loghandlers.handlers.template import Template
from loghandlers.records.cells import apply_formats, flatten
from loghandlers.records.rows import TRACE_EVENT, row_of
from loghandlers.records.values import SCALARS, plain_row
from loghandlers.store.shared_file import SharedFile


@lists_options(FileOptions)
class CSVRowHandler(SharedHandler):
    """Writes one line for each record that has a row. A new key becomes a new column.

    filename: the file. With {host}, {pid}, {thread}, {rank} or {job}, each writer has a shard.
    columns: the first columns, in order.
    new_columns: "add" widens the file; "ignore" leaves such keys out.
    formats: from column to format spec, such as ".2f" or "human".
    delimiter, terminator: for a new file. An existing file's own are kept.
    encoding: of a new file, and of an existing one that has no byte-order mark.
    missing: the text of None, and of a column that a row lacks.
    escape_formulas: guard text that a spreadsheet would run.
    delay: with False and `columns`, write the header at once.
    """

    def __init__(
        self,
        filename: StrPath,
        *,
        columns: Sequence[str] | None = None,
        new_columns: str = "add",
        formats: Mapping[str, str] | None = None,
        delimiter: str | None = None,
        missing: str = "",
        encoding: str | None = None,
        terminator: str = "\n",
        escape_formulas: bool = True,
        delay: bool = True,
        **options: Unpack[FileOptions],
    ) -> None:
        refuse_unknown(CSVRowHandler, options, FileOptions)
        path = Template.for_path("filename", filename)
        settings = {
            "columns": _columns(columns),
            "new_columns": validate.one_of("new_columns", new_columns, ("add", "ignore")),
            "delimiter": _delimiter(delimiter, path.label),
            "missing": validate.text("missing", missing),
            "encoding": validate.encoding("encoding", encoding),
            "terminator": validate.one_of("terminator", terminator, ("\n", "\r\n")),
            "escape_formulas": validate.flag("escape_formulas", escape_formulas),
        }
        self._formats = _formats(formats)
        header_now = not validate.flag("delay", delay) and bool(columns)
        super().__init__(path, store_options(options), options)
        self._format = CSVFormat(self._reporter, **settings)
        self._takes_messages = "message" in self._context.names
        self._takes_bare_spans = type(self) is CSVRowHandler  # a subclass may want their records
        if header_now and self._takes_this_rank():
            with suppress(OSError, ValueError):  # the first record meets the same error, and warns
                self._writer_for(threading.current_thread().name).run(SharedFile.write_header)

    def _write_span(self, *span: object) -> None:
        """Do nothing, since a span is no row."""

    def _takes_scope(self, record: logging.LogRecord) -> bool:
        return self._takes_messages or bool(row_of(record))

    def _entry(self, record: logging.LogRecord) -> Entry | None:
        if TRACE_EVENT in record.__dict__:
            return None
        row = row_of(record)
        if not (row or self._takes_messages):
            return None
        if self.formatter is None:
            cells = plain_row(row, self._reporter) if self._rows_are_as_logged else self._row(record, row)
        elif (adapter := self._formatter_adapter()).decides_fields:
            cells, _ = self._formatters_row(adapter, record)
        else:
            cells = self._row(record, row, self._message(record) if self._takes_messages else None)
        if cells is not row and not SCALARS.issuperset(map(type, cells.values())):
            cells = flatten(cells, self._reporter)
        if self._formats:
            apply_formats(cells, self._formats, self._reporter)
        return cells or None


def _columns(value: object) -> list[str]:
    columns = validate.many("columns", value, validate.text)
    if len(set(columns)) < len(columns):
        repeated = next(name for name in columns if columns.count(name) > 1)
        raise ValueError(f"columns has {repeated!r} twice; list each column once")
    return columns


def _delimiter(value: object, path: str) -> str:
    if value is None:
        return "\t" if path.lower().endswith((".tsv", ".tab")) else ","
    delimiter = validate.text("delimiter", value)
    if len(delimiter) != 1 or delimiter in '"\r\n\0':
        raise ValueError(
            f'delimiter must be one character, but no quote or line end, such as ";"; not {value!r}'
        )
    return delimiter


def _formats(value: object) -> dict[str, str]:
    formats = validate.mapping("formats", value)
    for column, spec in formats.items():
        if validate.text(f"formats[{column!r}]", spec) != "human" and not _fits_some_value(spec):
            raise ValueError(
                f'formats[{column!r}]={spec!r} is no format spec; use one such as ".2f", or "human"'
            )
    return formats


def _fits_some_value(spec: str) -> bool:
    for sample in 1.5, 1, "text":
        with suppress(ValueError):
            format(sample, spec)
            return True
    return False
