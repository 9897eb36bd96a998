"""A block of CSV rows, as a reader yields it and a merge passes it on."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from loghandlers.errors import LogFileError
from loghandlers.formats.csv.blocks import Block, count_lines, mask
from loghandlers.formats.csv.dialect import Columns, Dialect, unquote
from loghandlers.formats.csv.formulas import reescape, unescape
from loghandlers.formats.encoding import to_bytes
from loghandlers.formats.numbers import BOTH_MARKS, TEXT_COLUMNS, has_two_readings, mark_shown_by, with_mark


@dataclass(frozen=True)
class Rows:
    """A block of one file's records. It can be an entry of a CSV file, but is never spilled."""

    columns: Columns
    dialect: Dialect
    block: Block
    line: int  # where the block starts in its file
    is_escaped: bool  # against formulas
    header: str = ""  # a record with this text repeats the header, and is no row

    @property
    def names(self) -> list[str]:
        return [name for name in self.columns if name is not None]

    @cached_property
    def decimal(self) -> str:
        """The decimal mark. `1.200` is no thousand in a column to which some program has added `0.5`."""
        if self.dialect.decimal == "," and "." in self.block.bare:
            for column in zip(*(cells for _, cells in self.cells()), strict=True):
                pointed = {cell for cell in column if "." in cell}
                if any(map(has_two_readings, pointed)) and "." in map(mark_shown_by, pointed):
                    return BOTH_MARKS
        return self.dialect.decimal

    @cached_property
    def repeats(self) -> set[int]:
        """The indices of the records that repeat the header."""
        records = enumerate(self.block.records()) if self.block.has_record(self.header) else ()
        return {index for index, (record, _) in records if record.is_record(self.header)}

    @property
    def may_be_tidy(self) -> bool:
        """A cheap version of `is_tidy`, which misses ragged and blank rows in a block without quotes."""
        if self.block.quoted:
            return self.is_tidy
        return (
            None not in self.columns
            and self.dialect.delimiter.isascii()
            and not (self.dialect.spaced or self.repeats)
        )

    @cached_property
    def is_tidy(self) -> bool:
        """Whether each record is a row with a cell for each column, and the same line end."""
        delimiter = self.dialect.delimiter
        return (
            None not in self.columns
            and not self.dialect.spaced
            and not self.repeats
            and self.block.is_regular(delimiter, len(self.columns))
            and not self.block.has_blank_row(delimiter)
            and not (self.block.quoted and re.search(f'"[^{re.escape(delimiter)}\r\n]', self.block.bare))
        )

    def row_count(self) -> int:
        if self.is_tidy:
            return self.block.bare.count(self.block.line_end[0])
        return sum(1 for _ in self.cells())

    def cells(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the index and the cells, one for each name, of each record that is a row."""
        delimiter, width = self.dialect.delimiter, len(self.columns)
        blanks, all_named = delimiter + " ", None not in self.columns
        bare, quoted = self.block.bare, iter(self.block.quoted)
        if "\r" in bare:
            bare = bare.replace("\r\n", "\n").replace("\r", "\n")
        if self.dialect.spaced:
            bare = bare.replace(delimiter + " ", delimiter)
        repeats = self.repeats
        for index, line in enumerate(bare.split("\n")):
            if not line.strip(blanks):
                continue
            cells = line.split(delimiter)
            if '"' in line:
                cells = [self._text(cell, quoted, index) if '"' in cell else cell for cell in cells]
            if index not in repeats:
                yield index, cells if all_named and len(cells) == width else self._fit(cells, index)

    def dicts(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Like `cells`, but by name and without formula escapes."""
        names = self.names
        unescapes = self.is_escaped and "'" in self.block.text
        for index, cells in self.cells():
            texts = [unescape(cell, self.dialect.delimiter) for cell in cells] if unescapes else cells
            yield index, dict(zip(names, texts, strict=True))

    def cells_for(self, dialect: Dialect) -> Iterator[list[str]]:
        """Yield each row's cells as a file of another dialect must have them, to read the same."""
        names, old, new = self.names, self.dialect, dialect
        may_need_guards = "'" in self.block.text or old.delimiter in "".join(self.block.quoted)
        for _, cells in self.cells():
            if old.decimal != new.decimal:
                cells = [
                    cell if name in TEXT_COLUMNS else with_mark(cell, self.decimal, new.decimal)
                    for name, cell in zip(names, cells, strict=True)
                ]
            if old.delimiter != new.delimiter and self.is_escaped and may_need_guards:
                cells = [reescape(cell, old.delimiter, new.delimiter) for cell in cells]
            yield cells

    def standard_dicts(self) -> Iterator[dict[str, str]]:
        """Yield each row by name, with a decimal point in each number."""
        for _, row in self.dicts():
            if self.dialect.decimal == ",":
                row |= {name: with_mark(row[name], self.decimal, ".") for name in row.keys() - TEXT_COLUMNS}
            yield row

    def without(self, indices: Container[int]) -> "Rows":
        records = enumerate(self.block.records())
        text = "".join(record.text + end for index, (record, end) in records if index not in indices)
        return replace(self, block=mask(text, self.dialect.delimiter))

    def to_bytes(self) -> bytes:
        return to_bytes(self.block.text, self.dialect.encoding)

    def error(self, cause: str, index: int) -> LogFileError:
        """Return an error that names the line of the record at `index`."""
        before = [record.text + end for record, end in self.block.records()][:index]
        return LogFileError(cause, line=self.line + count_lines("".join(before)))

    def _text(self, cell: str, quoted: Iterator[str], index: int) -> str:
        if cell == '"':
            return unquote(next(quoted))
        opening = next(quoted) if cell[0] == '"' else ""
        if count_lines(opening):  # two stray quotes have paired up, and swallowed the rows between them
            raise self.error("a quote is not closed at the end of its cell; close it or remove it", index)
        rest = cell[1:] if opening else cell
        return unquote(opening) + re.sub('"', lambda _: next(quoted), rest)

    def _fit(self, cells: list[str], index: int) -> list[str]:
        width = len(self.columns)
        if any(cell.strip() for cell in cells[width:]):
            raise self.error(
                f"the row has {len(cells)} cells and the header has {width}; "
                "name the other columns, quote cells that hold the delimiter, or give `columns`",
                index,
            )
        pairs = list(zip(self.columns, cells + [""] * (width - len(cells)), strict=False))
        for number, (name, cell) in enumerate(pairs, 1):
            if name is None and cell.strip():
                raise self.error(f"column {number} has a value but no name; name it in the header", index)
        return [cell for name, cell in pairs if name is not None]
