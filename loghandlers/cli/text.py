"""Lay out values as a table for a terminal."""

import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any

_WIDEST_NAME = 60
_WIDEST_VALUE = 32
_GAP = "  "

Column = list[str]  # its cells, padded to one width


def shortened(text: str, width: int = _WIDEST_NAME) -> str:
    """Shorten text to `width`, and escape its control characters."""
    text = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text[: width + 1])
    return text if len(text) <= width else text[: width - 3] + "..."


def cell_text(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.6g}" if isinstance(value, float) else shortened(str(value), _WIDEST_VALUE)


def aligned(rows: Sequence[Sequence[str]], sides: str, optional: int = 0) -> str:
    """Lay out a header and its rows. `sides` has a `<` or a `>` for each column.

    On a terminal, the last `optional` columns are shown only as far as they fit. Other columns that do not
    fit continue in a table below, beside the rows' names. A pipe gets the whole table in one piece.
    """
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    columns = [_padded(cells, side) for cells, side in zip(zip(*rows, strict=True), sides, strict=True)]
    while len(columns) > len(sides) - optional and _width_of(columns) > width:
        columns.pop()
    text = "\n\n".join(map(_joined, _split(columns, sides, width)))
    if left_out := len(sides) - len(columns):
        names = textwrap.shorten(", ".join(rows[0][-left_out:]), width, placeholder=" ...")
        text += "\n\n" + textwrap.fill(f"Pipe the table to `less -S` to see {left_out} more: {names}", width)
    return text


def _split(columns: list[Column], sides: str, width: int) -> list[list[Column]]:
    """Divide columns among tables that fit. Each table begins with the columns that name the rows."""
    if _width_of(columns) <= width:
        return [columns]
    count = 2 if _repeats(columns[0]) and len(columns) > 2 else 1
    names = [_narrowed(column, "<", width // 2 // count) for column in columns[:count]]
    tables = [names]
    for column, side in zip(columns[count:], sides[count:], strict=False):
        column = _narrowed(column, side, width - _width_of(names) - len(_GAP))
        if _width_of([*tables[-1], column]) > width:
            tables.append(names)
        tables[-1] = [*tables[-1], column]
    return tables


def _repeats(column: Column) -> bool:
    return len(set(column)) < len(column)


def _narrowed(column: Column, side: str, width: int) -> Column:
    """Cut the middle out of cells that are too wide, since names often differ only at one end."""
    if _width_of([column]) <= width:
        return column
    cells = []
    for cell in map(str.strip, column):
        head, tail = cell[: len(cell) // 2], cell[len(cell) // 2 :]
        while _text_width(cell) > width and (head or tail):
            head, tail = (head[:-1], tail) if len(head) >= len(tail) else (head, tail[1:])
            cell = f"{head}...{tail}"
        cells.append(cell)
    return _padded(cells, side)


def _padded(cells: Sequence[str], side: str) -> Column:
    width, pad = max(map(_text_width, cells)), str.ljust if side == "<" else str.rjust
    return [pad(cell, len(cell) + width - _text_width(cell)) for cell in cells]


def _joined(columns: list[Column]) -> str:
    return "\n".join(_GAP.join(row).rstrip() for row in zip(*columns, strict=True))


def _width_of(columns: list[Column]) -> int:
    return _text_width(_GAP.join(column[0] for column in columns))


def _text_width(text: str) -> int:
    """Count the terminal's cells that text takes: two for a Chinese character, and none for an accent."""
    if text.isascii():
        return len(text)
    letters = (letter for letter in text if not unicodedata.combining(letter))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in letters)
