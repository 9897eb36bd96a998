"""Read the numbers and times in a column that was loaded as text."""

from itertools import starmap

import numpy as np
import pandas as pd

from loghandlers.analysis.table import NO_CELLS, Column, Table, rows_of
from loghandlers.formats.dates import parse_dates
from loghandlers.formats.numbers import MISSING_WORDS, expect_number, parse_number, parse_quantity

_SAMPLE = 200  # cells that show whether a column of text is mostly numbers


def is_numeric(table: Table, column: Column) -> bool:
    """Whether at least half of a column's cells are numbers, with or without a unit."""
    if column.dtype.kind in "ifbM":
        return column.dtype.kind in "if" and not column.empty
    sample = _sample(table, column)
    return 2 * sum(parse_quantity(*cell) is not None for cell in sample) >= len(sample) > 0


def numbers_in(table: Table, name: str) -> Column:
    """Return the cells that are numbers. Among text, those in the most frequent unit count.

    Raises ValueError for a cell such as `1,000`, which has two readings.
    """
    column = table.columns[name]
    if column.dtype.kind in "ifbM":
        return column if column.dtype.kind in "if" else NO_CELLS
    cells = _with_marks(table, column)
    try:
        parsed = {cell: parse_quantity(*cell) or (expect_number(*cell), "") for cell in set(cells)}
    except ValueError as error:
        raise ValueError(f"column {name!r}: {error}") from None
    found = pd.DataFrame([parsed[cell] for cell in cells], column.index, ["number", "unit"], dtype=object)
    found = found[np.not_equal(found["number"].to_numpy(), np.array(None))]
    return found["number"][found["unit"].isin(found["unit"].mode()[:1])].astype(float)


def times_in(column: Column) -> Column:
    """Return the cells that are dates. Raises ValueError if the day or the month may come first."""
    if column.dtype.kind in "ifbM":
        return column if column.dtype.kind == "M" else NO_CELLS
    dates = parse_dates(column.unique())
    has_zone = any(date.tzinfo for date in dates.values())
    return pd.to_datetime(column.map(dates).dropna(), utc=has_zone).dt.as_unit("us") if dates else NO_CELLS


def text_among_numbers(table: Table, column: Column) -> str | None:
    """Return a cell that keeps a column of mostly plain numbers from being numeric, if there is one."""

    def is_number(cell: str, decimal: str) -> bool:  # or an id of digits, which is text by intent
        return cell.isdecimal() or parse_number(cell, decimal) is not None

    if column.dtype.kind in "ifbM":
        return None
    sample = _sample(table, column)
    if not 2 * sum(starmap(is_number, sample)) >= len(sample) > 0:
        return None
    cells = _with_marks(table, without_missing(column))
    return next((cell for cell, decimal in cells if not is_number(cell, decimal)), None)


def without_missing(text: Column) -> Column:
    return text[~text.str.strip().str.lower().isin(MISSING_WORDS)]


def _sample(table: Table, column: Column) -> list[tuple[str, str]]:
    cells = _with_marks(table, column.iloc[:: len(column) // _SAMPLE + 1])
    present = [cell for cell in cells if cell[0].strip().lower() not in MISSING_WORDS]
    return present or _with_marks(table, without_missing(column).iloc[:_SAMPLE])


def _with_marks(table: Table, column: Column) -> list[tuple[str, str]]:
    """Pair each cell with the decimal mark of its log."""
    marks = [table.decimals[log] for log in table.log_of_row[rows_of(column)].tolist()]
    return list(zip(column.tolist(), marks, strict=True))
