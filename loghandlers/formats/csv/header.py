"""Read all that comes before a file's rows: byte-order mark, `sep=` line, comments, title and header."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from loghandlers.errors import MAX_COLUMNS, MAX_RECORD_BYTES, LogFileError
from loghandlers.formats.csv.blocks import count_lines
from loghandlers.formats.csv.dialect import (
    SEP_LINE,
    USUAL_DELIMITERS,
    Columns,
    Dialect,
    Options,
    unquote,
)
from loghandlers.formats.csv.formulas import unescape
from loghandlers.formats.csv.sniff import (
    Table,
    decimal_mark,
    doubtful_names,
    find_columns,
    find_table,
    read_table,
)
from loghandlers.formats.encoding import WIDE_REMEDY, Decoder, bom_of, codec_of, refuse_undecoded, to_bytes
from loghandlers.formats.foreign import kind_by_signature
from loghandlers.formats.numbers import looks_like_number
from loghandlers.formats.options import ReadOptions

_SAMPLE_BYTES = 1 << 15
_JSON = re.compile(r'(\[\s*)?\{\s*"|\[[ \t]*[\r\n]\s*["\[\d-]')


class Detected(NamedTuple):
    """What the state file keeps for a file's later writers."""

    encoding: str | None = None
    decimal: str | None = None  # None until some number has shown it

    def to_memo(self) -> str:
        return f"{self.encoding or ''}:{self.decimal or ''}"

    @classmethod
    def from_memo(cls, memo: str) -> "Detected":
        encoding, _, decimal = memo.partition(":")
        try:
            "\n".encode(encoding or "utf-8")
        except (LookupError, ValueError):  # the state file is damaged
            return cls()
        return cls(encoding or None, decimal if decimal in (".", ",") else None)


class Header(NamedTuple):
    dialect: Dialect
    detected: Detected = Detected()
    columns: Columns = ()  # none if the file is blank, or stops inside a quoted name
    names_end: int = 0  # in bytes: where the header's line end begins
    size: int = 0  # in bytes: where the rows begin
    lines: int = 0
    text: str = ""  # without its line end
    repeated: str = ""  # equals `text` if no row can have that text, so that readers may skip repeats of it
    title: str = ""  # the last line that is skipped above it, unless that is surely a comment
    doubtful: frozenset[str] = frozenset()  # the names that look like data
    has_comments: bool = False
    is_missing: bool = False  # the file has no header, and the caller has named its columns

    @property
    def is_terminated(self) -> bool:
        return self.size > self.names_end or self.is_missing

    def with_decimal(self, decimal: str | None) -> "Header":
        """Return this header with the decimal mark that rows further down have shown."""
        dialect = self.dialect._replace(decimal=decimal or ".")
        return self._replace(dialect=dialect, detected=self.detected._replace(decimal=decimal))


def read_header(
    first: Callable[[int], bytes], options: Options, stated: ReadOptions, detected: Detected
) -> Header:
    """Parse a file's header. `first(n)` returns its first n bytes; `detected` is from an earlier read."""
    length = _SAMPLE_BYTES
    while True:
        sample = first(length)
        if header := _parse(sample, len(sample) < length, options, stated, detected):
            return header
        if length > MAX_RECORD_BYTES:
            raise LogFileError("no header ends in the first 16 MiB; look for a quote that is never closed")
        length = min(8 * length, MAX_RECORD_BYTES + _SAMPLE_BYTES)


def _parse(
    sample: bytes, is_all: bool, options: Options, stated: ReadOptions, detected: Detected
) -> Header | None:
    """Parse the header in `sample`. None if that needs a longer sample."""
    if sample in (b"\xff", b"\xfe"):  # half of UTF-16's byte-order mark, in a file that is being begun
        sample = b""
    bom = bom_of(sample)
    if kind := kind_by_signature(sample):
        raise LogFileError(f"this is {kind}, not CSV; save it as CSV, or use another file")
    decoder = Decoder(codec_of(sample, detected.encoding or options.encoding))
    text = decoder.decode(sample[len(bom) :])
    if (json := _JSON.match(text)) and options.delimiter not in json[0]:
        raise LogFileError("this is JSON, not CSV; save it as CSV, or use another file")
    sep = SEP_LINE.match(text)
    above, text = (sep[0], text[sep.end() :]) if sep else ("", text)
    if stated.columns:
        table, has_header = find_columns(
            text, sep[1] if sep else options.delimiter + USUAL_DELIMITERS, stated.columns
        )
    else:
        table, has_header = read_table(text, sep[1]) if sep else find_table(text, options.delimiter), True
    if (
        table
        and table.width > MAX_COLUMNS
        and (table.header.end or is_all or text[table.header.start] != "#")
    ):
        line = count_lines(above + text[: table.header.start]) + 1
        raise LogFileError(f"the header has over {MAX_COLUMNS:,} columns", line=line)
    if not is_all and not (
        table and table.header.end and (table.rows or (table.width > 1 and not table.comments))
    ):
        return None
    if table is None:
        return Header(Dialect(sep[1] if sep else options.delimiter, options.terminator, decoder.codec, bom))

    first, end = table.header, table.header.end
    above += text[: first.start]
    if end == "\r" and first.stop == len(text):  # perhaps half of CRLF
        if not is_all:
            return None
        end = end if options.terminator == "\r" else ""
    detected = Detected(decoder.codec, detected.decimal or decimal_mark(table, text))
    spaced = table.width > 1 and first.cells[1].startswith(" ")
    terminator = end[-2:] or options.terminator
    dialect = Dialect(table.delimiter, terminator, decoder.codec, bom, detected.decimal or ".", spaced)
    refuse_undecoded(above + first.block.text, decoder.codec, 1)
    start = len(bom) + len(to_bytes(above, decoder.codec))
    if not has_header:
        header = Header(dialect, detected, stated.columns, start, start, count_lines(above))
        return header._replace(has_comments=table.comments > 0, is_missing=True)
    names_end = start + len(to_bytes(first.block.text, decoder.codec))
    return Header(
        dialect,
        detected,
        _columns(table, options, line=count_lines(above) + 1),
        names_end,
        size=names_end + len(end.encode(decoder.codec)),
        lines=count_lines(above + first.block.text + end),
        text=first.block.text,
        repeated=first.block.text if _is_unlike_a_row(table) else "",
        title=_title(table),
        has_comments=table.comments > 0,
        doubtful=frozenset() if stated.columns else doubtful_names(table),
    )


def _is_unlike_a_row(table: Table) -> bool:
    """Whether no row can have the header's text. CellEncoder sees to it by quoting one cell of such a row."""
    names = [cell.strip() for cell in table.header.block.cells(table.delimiter)]
    return (
        any(re.fullmatch(r'"?\w[^",;|\t\r\n]*"?', name) and table.delimiter not in name for name in names)
        and not any(map(looks_like_number, names))
        and (table.width > 1 or any(looks_like_number(row.cells[0]) for row in table.rows[:1]))
    )


def _title(table: Table) -> str:
    if not table.titles:
        return ""
    last = table.records[table.titles - 1]
    is_comment = table.titles == table.comments and (
        len(last.cells) != table.width or last.block.text[1:2] == "{"
    )
    return "" if is_comment else last.block.text


def _columns(table: Table, options: Options, line: int) -> Columns:
    header = table.header.block
    if header.ends_in_open_quote(table.delimiter):
        if count_lines(header.quoted[-1]) > 1:
            raise LogFileError("a quote in the header is never closed; close it or remove it", line=line)
        return ()
    if "\0" in header.bare:
        raise LogFileError(f"the header has NUL bytes, as in UTF-16; {WIDE_REMEDY}", line=line)
    names = [_name(cell, table.delimiter, options) for cell in header.cells(table.delimiter)]
    if names[0] is None and any(row.cells[0].strip() for row in table.rows) and "" not in names:
        names[0] = ""  # the index, as pandas and R write it
    repeated = [name for name, count in Counter(names).items() if count > 1 and name is not None]
    if repeated:
        remedy = "rename one of them, or give `columns` if the file has no header"
        raise LogFileError(f"the column name {repeated[0]!r} is repeated; {remedy}", line=line)
    return tuple(names)


def _name(cell: str, delimiter: str, options: Options) -> str | None:
    name = cell.strip()
    if not name:
        return None
    if len(name) > 1 and name[0] == name[-1] == '"':
        name = unquote(name)
    return unescape(name, delimiter) if options.escape_formulas else name
