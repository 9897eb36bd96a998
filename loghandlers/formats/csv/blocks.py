"""Split CSV text into blocks of whole records, with no Python loop over its characters."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from loghandlers.errors import MAX_COLUMNS, MAX_RECORD_BYTES, LogFileError

BLOCK_BYTES = 1 << 17
_LINE = re.compile(r"([^\r\n]*+)(\r\n|\n|\r)")


class Block(NamedTuple):
    """Some records. `bare` is `text` without its quoted cells, so its delimiters and line ends are real.

    Each `"` in `bare` stands for the next item of `quoted`: a cell with its quotes, or a lone
    quote from the middle of a cell, which is an ordinary character.
    """

    text: str
    bare: str
    quoted: list[str]

    def records(self) -> Iterator[tuple["Block", str]]:
        """Yield each record and its line end."""
        taken = 0
        for match in _LINE.finditer(self.bare):
            bare, end = match.groups()
            quoted = self.quoted[taken : taken + bare.count('"')]
            taken += len(quoted)
            yield Block(_fill(bare, quoted), bare, quoted), end

    @property
    def line_end(self) -> str:
        """The line end of the last record."""
        return "\r\n" if self.bare.endswith("\r\n") else self.bare[-1:]

    def is_regular(self, delimiter: str, width: int) -> bool:
        """Whether each record has `width` cells and the same line end. May be False when unsure."""
        if not delimiter.isascii() or not self.bare:
            return False
        shape = self.bare.encode("utf-8", "surrogatepass").translate(None, _all_but(delimiter))
        row = (delimiter * (width - 1) + self.line_end).encode()
        rows = len(shape) // len(row)
        return shape == row * rows and (self.line_end != "\r\n" or self.bare.count("\r\n") == rows)

    def has_blank_row(self, delimiter: str) -> bool:
        """Whether a regular block has a row of empty cells."""
        blank = f"[ {re.escape(delimiter)}]*+{self.line_end}"
        return bool(re.match(blank, self.bare) or re.search(self.line_end[-1] + blank, self.bare))

    def has_record(self, text: str) -> bool:
        """Whether a record may be exactly `text`, perhaps after a byte-order mark."""
        found = re.finditer(f"{re.escape(text)}[\r\n]", self.text) if text and text in self.text else ()
        return any(self.text[max(match.start() - 1, 0) : match.start()] in "\r\n\ufeff" for match in found)

    def is_record(self, text: str) -> bool:
        """Whether a single record is exactly `text`, perhaps after a byte-order mark."""
        return bool(text) and self.text.removeprefix("\ufeff") == text

    def replace(self, old: str, new: str) -> str:
        """Return the text with `old` replaced, except inside quoted cells. Neither may hold a quote."""
        if old in "".join(self.quoted):
            return _fill(self.bare.replace(old, new), self.quoted)
        return self.text.replace(old, new)

    def ends_in_open_quote(self, delimiter: str) -> bool:
        """Whether a single record stops inside a quoted cell."""
        return self.bare.rpartition(delimiter)[2] == '"' and self.quoted[-1].count('"') % 2 == 1

    def cells(self, delimiter: str) -> list[str]:
        """Split a single record into its cells, which keep their quotes."""
        quoted = iter(self.quoted)
        return [re.sub('"', lambda _: next(quoted), cell) for cell in self.bare.split(delimiter)]


def mask(text: str, delimiter: str) -> Block:
    """Return `text`, which starts where a record does, as one block."""
    if '"' not in text:
        return Block(text, text, [])
    parts = _quoted_cell(delimiter).split(text)
    return Block(text, '"'.join(parts[0::2]), parts[1::2])


def split(text: str, delimiter: str) -> tuple[Block, Block]:
    """Split `text` into the records that have their line end, and the rest."""
    _, bare, quoted = mask(text, delimiter)
    end = max(bare.rfind("\n"), bare.rfind("\r", 0, len(bare) - 1)) + 1  # a last CR may be half of CRLF
    kept = len(quoted) - bare.count('"', end)
    rest = Block(_fill(bare[end:], quoted[kept:]), bare[end:], quoted[kept:])
    whole = text[: len(text) - len(rest.text)]
    return Block(whole, bare[:end] if quoted else whole, quoted[:kept]), rest


def first_record_in(text: str, delimiter: str) -> int | None:
    """Find where a record starts in `text`, which starts anywhere and ends outside quotes.

    A line end is outside quotes if an even number of them follows. None if a stray quote leaves that unsure.
    """
    quotes = text.count('"')
    for line in _LINE.finditer(text, 0, max(text.rfind("\n"), text.rfind("\r")) + 1):
        quotes -= line[1].count('"')
        if quotes % 2 == 0:
            inside = f"[^{re.escape(delimiter)}\r\n]"
            has_stray = re.search(f'"(?:{inside}|(?<={inside}"))', mask(text[line.end() :], delimiter).bare)
            return None if has_stray else line.end()
    return None


def is_blank(bare: str, delimiter: str) -> bool:
    return not bare.strip(delimiter + " ")


def count_lines(text: str) -> int:
    data = text.encode("utf-8", "surrogatepass")  # for usual rows, this takes a third of the time of `count`
    return len(data) - len(data.replace(b"\n", b"")) or text.count("\r")


class Splitter:
    """Turns pieces of text into blocks. When they run out, `rest` is what had no line end."""

    def __init__(self, delimiter: str, terminator: str) -> None:
        self._delimiter = delimiter
        self._terminator = terminator
        self.rest = Block("", "", [])

    def blocks(self, pieces: Iterable[str]) -> Iterator[Block]:
        waiting: list[str] = []
        size = 0
        for piece in pieces:
            waiting.append(piece)
            size += len(piece)
            held = len(self.rest.text)
            if size >= held or size + held > MAX_RECORD_BYTES + BLOCK_BYTES:  # limits the rescans
                yield from self._take(waiting)
                waiting, size = [], 0
        if size:
            yield from self._take(waiting)
        if self._terminator == "\r" and self.rest.bare.endswith("\r"):
            last, self.rest = self.rest, Block("", "", [])
            yield last

    def _take(self, pieces: list[str]) -> Iterator[Block]:
        block, self.rest = split("".join([self.rest.text, *pieces]), self._delimiter)
        if block.text:
            yield block
        if self.rest.bare.count(self._delimiter) > MAX_COLUMNS:
            raise LogFileError(f"a row has over {MAX_COLUMNS:,} cells")
        if len(self.rest.text) > MAX_RECORD_BYTES:
            raise LogFileError("a row is longer than 16 MiB; look for a quote that is never closed")


def _fill(bare: str, quoted: list[str]) -> str:
    """Put the quoted cells back."""
    if not quoted:
        return bare
    parts = [""] * (2 * len(quoted) + 1)
    parts[0::2] = bare.split('"')
    parts[1::2] = quoted
    return "".join(parts)


@cache
def _quoted_cell(delimiter: str) -> re.Pattern[str]:
    # As in every CSV reader, a quote opens a cell only at its start.
    return re.compile(f'("(?:(?<![^{re.escape(delimiter)}\r\n]")[^"]*+(?:""[^"]*+)*+"?+|))')


@cache
def _all_but(delimiter: str) -> bytes:
    return bytes(set(range(256)) - set(f"{delimiter}\r\n".encode()))
