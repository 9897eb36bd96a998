"""The rows of some logs, as typed columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_NULLABLE = {"i": "Int64", "b": "boolean"}  # by NumPy's kind

Column = Any  # a pandas Series of the cells that are not missing, indexed by row
NO_CELLS: Column = pd.Series(dtype=float)


@dataclass
class Table:
    """The rows of some logs. A missing cell is absent from its column, so a NaN is one that was logged."""

    logs: Sequence[str]
    log_of_row: NDArray[np.int32]  # indices into `logs`
    columns: dict[str, Column]
    decimals: dict[int, str]  # each log's decimal mark

    def __len__(self) -> int:
        return len(self.log_of_row)

    def extended(self, newer: "Table") -> "Table":
        """Return a table with more rows. The logs of `newer` must begin with those of this one."""
        columns = dict(self.columns)
        for name, column in newer.columns.items():
            columns[name] = _appended(columns.get(name, NO_CELLS), column, len(self))
        log_of_row = np.concatenate([self.log_of_row, newer.log_of_row])
        return Table(newer.logs, log_of_row, columns, self.decimals | newer.decimals)

    def to_frame(self) -> pd.DataFrame:
        rows = pd.RangeIndex(len(self))
        columns = {name: _with_gaps(column, rows) for name, column in self.columns.items()}
        return pd.DataFrame(columns, index=rows, copy=False)


def rows_of(column: Column) -> Any:
    """Return the rows that a column has, as a NumPy index."""
    rows = column.index
    return slice(rows.start, rows.stop, rows.step) if isinstance(rows, pd.RangeIndex) else rows.to_numpy()


def joined(parts: Sequence[Column]) -> Column:
    """Join the parts of a column. If their types differ, and are not all numbers, the result is text."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if len({part.dtype for part in parts}) > 1 and not all(part.dtype.kind in "if" for part in parts):
        parts = [part.astype(str) for part in parts]
    return pd.concat(parts)


def _appended(column: Column, newer: Column, start: int) -> Column:
    """Append cells, whose rows count from `start`. For numbers, NumPy takes a third of the time of pandas."""
    if len(column) and not len(newer):
        return column
    if column.dtype.kind not in "if" or column.dtype != newer.dtype:
        return joined([column, newer.set_axis(newer.index + start)])
    rows = np.concatenate([column.index.to_numpy(), newer.index.to_numpy() + start])
    values = np.concatenate([column.to_numpy(), newer.to_numpy()])
    return pd.Series(values, pd.Index(rows, copy=False), copy=False)


def _with_gaps(column: Column, index: Any) -> Column:
    """Give a column every row. Integers and booleans with missing cells get a nullable type."""
    if len(column) == len(index):
        return column.set_axis(index)
    if column.dtype.kind == "f":  # the commonest, with no array of places
        values = np.full(len(index), np.nan)
        values[rows_of(column)] = column
        return pd.Series(values, index, copy=False)
    if column.dtype.kind in _NULLABLE:
        column = column.astype(_NULLABLE[column.dtype.kind])
    places = np.full(len(index), -1)
    places[rows_of(column)] = np.arange(len(column))
    return pd.Series(column.array.take(places, allow_fill=True), index)
