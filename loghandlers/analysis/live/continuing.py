"""Add rows to a run without modelling it again, if they plainly go on as its last rows did.

A new row goes on if a recent row has the same log, columns, writer and settings, and an earlier step. It
then belongs where that row does. Anything else, such as a resume or a new trial, is left to the model.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from loghandlers.analysis.curves import LoggedRun
from loghandlers.analysis.metrics import COUNTERS, is_context
from loghandlers.analysis.model.arrays import combined
from loghandlers.analysis.model.placing import LATE, PROGRESS, Placed
from loghandlers.analysis.model.sheet import Array, Sheet
from loghandlers.analysis.table import Table

_RECENT_ROWS = 20_000
_MOST_GROWTH = 1.25  # some rules of the model go by the majority of rows, so it is asked again at times
_VARYING = ("message", "date", "timestamp", "_timestamp", "wall time")  # context that names no writer


class _Place(NamedTuple):
    step: float
    writer: int
    launch: int
    priority: int


class Continuation:
    """Extends one run, which must be the only one of its table."""

    def __init__(self, run: LoggedRun) -> None:
        self._run = run
        table, placed = run.sheet.table, run.placed
        self._most_rows = _MOST_GROWTH * len(table)
        self._fixed = {
            name
            for name in table.columns
            if name in run.settings
            or name.lower() == "rank"
            or (is_context(name) and name.lower() not in _VARYING)
        }
        recent = placed.where(np.arange(len(placed.rows))[:-_RECENT_ROWS:-1])  # the latest first
        recent = recent.where(
            (recent.launch == recent.launch[0]) & ~recent.is_replaced & (recent.priority != LATE)
        )
        kinds = combined(table.log_of_row[recent.rows], run.sheet.kind[recent.rows], recent.writer)
        lasts = recent.where(np.unique(kinds, return_index=True)[1])
        places = map(_Place, lasts.step, lasts.writer, lasts.launch, lasts.priority)
        self._last = {  # of each kind of row
            kind: place
            for (kind, step), place in zip(self._describe(run.sheet, lasts.rows), places, strict=True)
            if step == place.step and run.step.lower() in COUNTERS  # the model has not counted it on
        }

    def extended(self, table: Table, newer: Table) -> LoggedRun | None:
        """Return the run of `table`, which ends in the rows of `newer`. None if they do not plainly go on."""
        old, sheet, added_sheet = self._run.sheet.columns, Sheet(table), Sheet(newer)
        grown = [name for name, column in added_sheet.columns.items() if len(column)]
        if len(table) > self._most_rows or len(sheet.table) != len(table):  # the latter if it was reshaped
            return None
        if any(name not in old or sheet.column(name).dtype != old[name].dtype for name in grown):
            return None
        places = []
        for kind, step in self._describe(added_sheet, np.arange(len(newer))):
            if kind not in self._last or not self._last[kind].step < step < np.inf:
                return None
            self._last[kind] = self._last[kind]._replace(step=step)
            places.append(self._last[kind])
        moved = _writers_of(places)
        if moved and moved != _writers_of(self._last.values()):  # a rank may be gone for good
            return None
        steps, writers, launches, priorities = map(np.array, zip(*places, strict=True))
        rows = np.arange(len(table) - len(newer), len(table))
        added = Placed(rows, steps, writers, launches, priorities, np.zeros(len(rows), bool))
        self._run = self._run.with_more_rows(sheet, _merged(self._run.placed, added), grown)
        return self._run

    def _describe(self, sheet: Sheet, rows: Array) -> Iterator[tuple[object, float]]:
        """Yield for each row all that makes its kind, and its step."""
        kinds: list[list[Any]] = [[log] for log in sheet.table.log_of_row[rows].tolist()]
        for name, column in sorted(sheet.columns.items()):
            present, places = sheet.find(column, rows)
            cells = column.array[places].tolist() if name in self._fixed else [None] * len(places)
            for place, cell in zip(np.flatnonzero(present), cells, strict=True):
                kinds[place] += name, cell
        return zip(map(tuple, kinds), sheet.floats(sheet.numbers(self._run.step), rows), strict=True)


def _writers_of(places: Iterable[_Place]) -> set[int]:
    return {place.writer for place in places if place.priority == PROGRESS}


def _merged(placed: Placed, added: Placed) -> Placed:
    """Join rows, in the order of `Placed`. Only those from the first added step on need sorting."""
    merged = Placed(*map(np.concatenate, zip(placed, added, strict=True)))
    start = np.searchsorted(placed.step, added.step.min())
    order = np.lexsort((merged.writer[start:], merged.step[start:]))
    for array in merged:
        array[start:] = array[start:][order]
    return merged
