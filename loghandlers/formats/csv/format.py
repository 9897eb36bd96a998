"""The CSV format: inspects a file before the store appends to it."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from loghandlers.errors import MAX_COLUMNS, LogFileError, RecordRefused
from loghandlers.formats.base import Entry, Format, Inspection, KnownTail
from loghandlers.formats.csv.dialect import Dialect, Options
from loghandlers.formats.csv.header import Detected, Header, read_header
from loghandlers.formats.csv.reader import Body
from loghandlers.formats.csv.writer import NO_HEADER, CSVLayout
from loghandlers.formats.encoding import UNDECODED, codec_and_bom, require_text
from loghandlers.fs.streams import NO_CONTENT, Content, stream_of
from loghandlers.report import Reporter


class CSVFormat(Format):
    """CSV and TSV. An entry is a flat dict from column to cell. The settings are the fields of Options.

    A cell is a number, a bool, text, None, or a tuple of one text: a number that is already formatted.
    """

    name = "csv"
    extension = ".csv"

    def __init__(self, reporter: Reporter, **settings: Any) -> None:
        options = Options(**settings)
        self._options = options._replace(columns=list(options.columns))
        super().__init__(reporter, **self._options._asdict())
        self._dialect = Dialect(options.delimiter, options.terminator, *codec_and_bom(options.encoding))
        self._logged: set[str] = set()  # the keys of the rows that were encoded

    def for_records_of(self, settings: dict[str, Any]) -> "CSVFormat":
        rule: dict[str, Any] = {}
        match settings:
            case {"new_columns": "add"}:
                rule = {"new_columns": "add"}
            case {"new_columns": "ignore", "columns": [*columns]}:
                rule = {"new_columns": "ignore", "columns": list(map(str, columns))}
        is_ours = rule.items() <= self.settings.items()
        return self if is_ours else CSVFormat(self.reporter, **self.settings | rule)

    @staticmethod
    def is_entry(value: Any) -> bool:
        return type(value) is dict and all(
            [*map(type, cell)] == [str] if type(cell) is list else type(cell) is not dict
            for cell in value.values()
        )

    def blank(self) -> CSVLayout:
        return self._blank(self._dialect)

    def inspect(self, content: Content, known: KnownTail, coming: Sequence[Entry] = ()) -> Inspection:
        if coming and type(coming[0]) is dict and len(self._logged) < MAX_COLUMNS:
            # Waiting rows are written first. ColumnChooser must know by then that these keys are no typos.
            self._logged.update(islice(coming[0], MAX_COLUMNS))
        if not content.size or (not known.boundary and self._is_half_a_header(content, coming)):
            return Inspection(self.blank(), 0)
        header = self._read_header(content, Detected.from_memo(known.memo))
        if not header.columns or (
            known.cut and not header.is_terminated and known.boundary < header.names_end
        ):
            return Inspection(self.blank() if known.cut else self._blank(header.dialect), 0)
        if not header.is_terminated:
            patch = header.dialect.terminator.encode(header.dialect.encoding)
            header = header._replace(size=header.names_end + len(patch))
            found = Inspection(self._layout(header), header.names_end, patch)
        else:
            found = self._inspect_rows(content, header, known)
        needs_repair = found.patch or found.keep < content.size
        if (
            needs_repair
            and not (known.cut or header.is_missing)
            and self._layout(header).doubts_header(coming)
        ):
            raise LogFileError(NO_HEADER)
        return found

    def _read_header(self, content: Content, detected: Detected) -> Header:
        if self.read_options.encoding or not detected.encoding:
            encoding = self.read_options.encoding_of(stream_of(content), self._options.encoding)
            detected = detected._replace(encoding=encoding)
        return read_header(
            lambda length: content.read(min(length, content.size), 0),
            self._options,
            self.read_options,
            detected,
        )

    def _inspect_rows(self, content: Content, header: Header, known: KnownTail) -> Inspection:
        body, codec = Body(content.chunks(max(header.size, known.boundary)), header), header.dialect.encoding
        is_text = all(block.text.isascii() or not UNDECODED.search(block.text) for block in body.blocks())
        last = body.last_row(known.cut) if is_text else None
        if not is_text or (last and UNDECODED.search(last[0].text)):
            require_text(chain(content.chunks(), [b"\n"]), codec)  # raises, and names the line
        keep, patch = (content.size, last[1]) if last else (content.size - body.tail_size, "")
        return Inspection(self._layout(header.with_decimal(body.decimal)), keep, patch.encode(codec))

    def _is_half_a_header(self, content: Content, coming: Sequence[Entry]) -> bool:
        with suppress(RecordRefused, LogFileError):
            started = self.blank().rewrite(coming[:1], NO_CONTENT)
            if started and content.size < started.layout.header_size:
                return b"".join(started.chunks).startswith(content.read(content.size, 0))
        return False

    def _blank(self, dialect: Dialect) -> CSVLayout:
        return self._layout(Header(dialect, Detected(dialect.encoding)))

    def _layout(self, header: Header) -> CSVLayout:
        return CSVLayout(header, self._options, self.reporter, self._logged)
