"""Encode cells, rows and headers in one file's dialect."""

import re
from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter
from typing import Any

import orjson

from loghandlers.formats.csv.dialect import (
    SEP_LINE,
    USUAL_DELIMITERS,
    Dialect,
    Options,
    looks_like_data,
    quote,
)
from loghandlers.formats.csv.formulas import escape
from loghandlers.formats.encoding import bom_of, storable
from loghandlers.formats.numbers import looks_like_number

RowEncoder = Callable[[list[Any]], bytes]  # from a row's values to its line

_SWAP_MARKS = str.maketrans(".,", ",.")
_BARE = r'[^\0-\x1f",;|\\]*+'  # text that needs neither quotes in CSV nor escapes in JSON
_is_bare = re.compile(_BARE).fullmatch
_is_plain = re.compile(rf"(?![-'=+@ ]){_BARE}").fullmatch
_MAX_CACHED = 256  # texts, and characters in each
_plain_texts: set[str] = set()


class CellEncoder:
    """Encodes cells and lines for one file.

    It quotes a little more than CSV demands: whatever could make a reader
    mistake the file's delimiter, its decimal mark or its header.
    """

    def __init__(self, dialect: Dialect, options: Options, width: int, header: str = "") -> None:
        self._header = header
        self.dialect = dialect
        self.width = width
        self._other_mark = dialect.decimal.translate(_SWAP_MARKS)
        self._escapes = options.escape_formulas
        special = re.escape(dialect.delimiter + '"\r\n' + (USUAL_DELIMITERS if width == 1 else ""))
        self._has_special = re.compile(f"[{special}]").search
        self.missing = self.verbatim(storable(options.missing, dialect.encoding))

    def cell(self, value: Any) -> str:
        if isinstance(value, str):
            return self.verbatim(escape(value, self.dialect.delimiter) if self._escapes else value)
        if value is None:
            return self.missing
        if isinstance(value, (tuple, list)):
            return self._number(value[0])
        return self._number(float.__repr__(value) if isinstance(value, float) else str(value))

    def verbatim(self, text: str) -> str:
        """Return a cell that reads back as exactly `text`."""
        if (
            self._has_special(text)
            or (self._other_mark in text and looks_like_number(text))
            or (self.dialect.spaced and text.startswith(" "))
        ):
            return quote(text)
        return text

    def line(self, places: Sequence[int | None], cells: Iterable[str]) -> str:
        """Join encoded cells into a line. `places` gives each cell's column, or None to leave it out."""
        row = [self.missing] * self.width
        for place, cell in zip(places, cells, strict=True):
            if place is not None:
                row[place] = cell
        delimiter = self.dialect.delimiter
        line = delimiter.join(row)
        if not line.strip(delimiter + " "):  # readers skip such a line
            line = delimiter.join([quote(row[0]), *row[1:]])
        elif line == self._header:  # readers skip a repeated header too
            first = next((index for index, cell in enumerate(row) if re.match(r"\w", cell)), None)
            line = delimiter.join(quote(cell) if index == first else cell for index, cell in enumerate(row))
        return line + self.dialect.terminator

    def names(self, names: Sequence[str]) -> str:
        """Encode column names: a header, or the end of one, without its line end."""
        texts = [escape(name, self.dialect.delimiter) if self._escapes else name for name in names]
        cells = [quote(text) if _is_odd_name(text, self.width) else self.verbatim(text) for text in texts]
        line = self.dialect.delimiter.join(cells)
        if line.startswith("#") or SEP_LINE.match(line) or bom_of(line[:4].encode(self.dialect.encoding)):
            return self.dialect.delimiter.join([quote(texts[0]), *cells[1:]])
        return line

    def _number(self, text: str) -> str:
        return self.verbatim(text.translate(_SWAP_MARKS) if self.dialect.decimal == "," else text)


def _is_odd_name(name: str, width: int) -> bool:
    return (
        not name
        or name != name.strip()
        or not name.isprintable()
        or looks_like_data(name, width)
        or any(delimiter in name for delimiter in USUAL_DELIMITERS)
    )


def general_row_encoder(encoder: CellEncoder, places: Sequence[int | None]) -> RowEncoder:
    return lambda values: encoder.line(places, map(encoder.cell, values)).encode(encoder.dialect.encoding)


def fast_row_encoder(encoder: CellEncoder, places: Sequence[int | None], types: Sequence[type]) -> RowEncoder:
    """Return an encoder for rows with the same keys, in the same order, and values of the same types.

    Most lines equal a JSON array without its brackets and quotes, and orjson formats numbers fastest.
    """
    dialect, general = encoder.dialect, general_row_encoder(encoder, places)
    by_place = {place: index for index, place in enumerate(places) if place is not None}
    floats, texts = ([index for index in by_place.values() if types[index] is kind] for kind in (float, str))
    others = [index for index in by_place.values() if types[index] not in (int, float, str)]
    may_be_blank = len(texts) + len(others) == len(by_place)
    is_usual = (
        dialect.encoding == "utf-8" and dialect.decimal == "." and dialect.delimiter in USUAL_DELIMITERS
    )
    if may_be_blank or encoder.width == 1 or not (is_usual and _is_bare(encoder.missing)):
        return general

    arrange = itemgetter(*(by_place.get(place, -1) for place in range(encoder.width)))
    delimiters = bytes.maketrans(b",", dialect.delimiter.encode())
    line_end = dialect.terminator.encode()

    def encode(values: list[Any]) -> bytes:
        cells: list[Any] = [*values, encoder.missing]
        for index in texts:
            if cells[index] not in _plain_texts and not _check_plain(cells[index]):
                return general(values)
        for index in floats:
            if not 1e-4 <= abs(cells[index]) < 1e16:  # orjson would spell it unlike Python
                cells[index] = repr(cells[index])
        for index in others:
            cells[index] = encoder.cell(cells[index])
            if not _is_bare(cells[index]):
                return general(values)
        try:
            return orjson.dumps(arrange(cells))[1:-1].translate(delimiters, b'"') + line_end
        except TypeError:  # an integer of over 64 bits, or a lone surrogate
            return general(values)

    return encode


def _check_plain(text: str) -> bool:
    """Whether the text needs neither quotes nor an escape. Caches it if so, since the same few recur."""
    if not _is_plain(text):
        return False
    if len(_plain_texts) >= _MAX_CACHED:
        _plain_texts.clear()
    if len(text) <= _MAX_CACHED:
        _plain_texts.add(text)
    return True
