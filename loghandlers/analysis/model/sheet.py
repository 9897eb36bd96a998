"""Look up the cells of some rows of a table."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from loghandlers.analysis.metrics import COUNTERS, direction, is_context
from loghandlers.analysis.numbers import is_numeric, numbers_in, times_in, without_missing
from loghandlers.analysis.other_tools import in_plain_form
from loghandlers.analysis.table import NO_CELLS, Column, Table, joined, rows_of
from loghandlers.report import Reporter

Array = NDArray[Any]


class Sheet:
    """A table, with the facts about it that every step of the model needs."""

    def __init__(self, table: Table) -> None:
        table = in_plain_form(table)
        self.table = replace(table, columns=_with_one_spelling(table))
        self.columns = self.table.columns
        self._spellings = {name.lower(): name for name in reversed(self.columns)}
        self._numbers: dict[str, Column] = {}
        self._kinds: dict[int, list[str]] = {}

    def spelling(self, name: str) -> str:
        """Return a column's name as the table spells it."""
        return name if name in self.columns else self._spellings.get(name.lower(), name)

    def column(self, name: str) -> Column:
        return self.columns.get(self.spelling(name), NO_CELLS)

    @cached_property
    def values(self) -> list[str]:
        """The columns that hold metrics or settings. A `time` in seconds is a metric, and a date is not."""
        names = (name for name in self.columns if name.lower() not in (*COUNTERS, "rank"))
        return [
            name
            for name in names
            if not is_context(name) and (name.lower() != "time" or self._is_duration(name))
        ]

    def numbers(self, name: str) -> Column:
        """Return a column's numbers, or none if it is mostly text."""
        name = self.spelling(name)
        if name not in self._numbers:
            self._numbers[name] = self._parse(name) if name in self.columns else NO_CELLS
        return self._numbers[name]

    def positions(self, name: str) -> Column:
        """Return the cells that can go on an x axis: numbers, or else times."""
        numbers = self.numbers(name)
        return numbers if len(numbers) else times_in(self.column(name))

    @cached_property
    def clock(self) -> Column:
        """The time of each row that has one."""
        for name in "time", "timestamp", "_timestamp", "wall time":
            if (column := self.column(name)).dtype.kind not in "if":
                with suppress(ValueError):  # the day or the month may come first
                    if len(times := times_in(column)):
                        return times
            if (
                column.dtype.kind in "if"
                and len(column)
                and not self._is_duration(name)
                and column.max() < 1e10
            ):
                return (column.dropna() * 1e6).astype(np.int64).astype("datetime64[us, UTC]")
        return NO_CELLS

    @cached_property
    def kind(self) -> Array:
        """A number for each row, which rows share if they have cells in the same columns of `values`."""
        kind = np.zeros(len(self.table), np.int64)
        weights = np.random.default_rng(0).integers(1, 2**62, len(self.values))
        for name, weight in zip(self.values, weights, strict=True):
            kind[rows_of(self.columns[name])] += weight
        return kind

    def names_in(self, row: int) -> list[str]:
        """List the columns of `values` in which a row has a cell."""
        if (kind := self.kind[row]) not in self._kinds:
            self._kinds[kind] = [name for name in self.values if row in self.columns[name].index]
        return self._kinds[kind]

    def columns_in(self, rows: Array) -> list[str]:
        """List the columns of `values` in which any of some rows has a cell."""
        examples = rows[~pd.Index(self.kind[rows]).duplicated()]
        names = {name for row in examples for name in self.names_in(row)}
        return [name for name in self.values if name in names]

    def metrics_in(self, row: int) -> list[str]:
        return [name for name in self.names_in(row) if len(self.numbers(name))]

    def floats(self, column: Column, rows: Array) -> Array:
        """Return a float for each row, with NaN for a missing cell. A time is in microseconds."""
        floats = np.full(len(rows), np.nan)
        present, places = self.find(column, rows)
        cells = column.array.take(places)
        floats[present] = cells.astype(np.int64) if column.dtype.kind == "M" else cells
        return floats

    def codes(self, name: str, rows: Array) -> tuple[Array, list[Any]]:
        """Return each row's index into the column's distinct values, or -1 for no cell, and those values."""
        column = self.column(name)
        codes = np.full(len(rows), -1)
        if column.empty:
            return codes, []
        present, places = self.find(column, rows)
        cells = column.array.take(places)
        codes[present], values = pd.factorize(cells, use_na_sentinel=False)
        if column.dtype.kind not in "ifbM" and any(value != value.strip() for value in values):
            codes[present], values = pd.factorize(pd.Index(cells).str.strip())
        return codes, pd.Index(values).tolist()

    def find(self, column: Column, rows: Array) -> tuple[Array, Array]:
        """Mark the rows that have a cell in a column, and return the places of those cells in it."""
        if len(column) == len(self.table):
            return np.ones(len(rows), bool), rows
        if column.empty:
            return np.zeros(len(rows), bool), rows[:0]
        index = column.index.to_numpy()
        if 16 * len(rows) > len(self.table):  # a map of all rows then costs less than a search for each
            places = np.full(len(self.table), -1, np.int32)
            places[index] = np.arange(len(index), dtype=np.int32)
            places = places[rows]
            return places >= 0, places[places >= 0]
        places = np.minimum(np.searchsorted(index, rows), len(index) - 1)
        present = index[places] == rows
        return present, places[present]

    def _is_duration(self, name: str) -> bool:
        """Whether a column holds seconds that a step took, and not the time of day."""
        column = self.column(name)
        if column.dtype.kind not in "if" or column.empty:
            return False
        return bool(column.iloc[0] < 1e9) and any(counter in self._spellings for counter in COUNTERS)

    def _parse(self, name: str) -> Column:
        column = self.columns[name]
        is_expected = name.lower() in COUNTERS or direction(name) is not None
        if not is_expected and not is_numeric(self.table, column):
            return NO_CELLS
        numbers = numbers_in(self.table, name)
        if 0 < len(numbers) < len(column) and len(others := without_missing(column.drop(numbers.index))):
            Reporter().warn_once(
                f"left out {len(others)} cells of {name!r} that are not numbers like the rest, "
                f"such as {others.iloc[0]!r:.60}"
            )
        return numbers


def _with_one_spelling(table: Table) -> dict[str, Column]:
    """Join the columns that different logs spell in different letter case, such as `Step` and `step`."""
    spellings = defaultdict(list)
    for name in table.columns:
        spellings[name.lower()].append(name)
    columns = dict(table.columns)
    for names in (names for names in spellings.values() if len(names) > 1):
        logs = np.concatenate([np.unique(table.log_of_row[rows_of(columns[name])]) for name in names])
        if len(set(logs)) == len(logs):
            columns[names[0]] = joined([columns[name] for name in names]).sort_index()
            for name in names[1:]:
                del columns[name]
    return columns
