"""Add rows to a run without modelling it again, if they plainly go on as its last rows did.

A new row goes on if a recent row has the same log, columns, writer and settings, and an earlier step. It
then belongs where that row does. Anything else, such as a resume or a new trial, is left to the model.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from loghandlers.analysis.curves import LoggedRun
from loghandlers.analysis.metrics import COUNTERS, is_context
from loghandlers.analysis.model.placing import LATE, PROGRESS, Placed
from loghandlers.analysis.model.sheet import Sheet
from loghandlers.analysis.table import Table

_RECENT_ROWS = 2000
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
        start = max(len(table) - _RECENT_ROWS, 0)
        is_recent = (placed.rows >= start) & (placed.launch == placed.launch[-1]) & ~placed.is_replaced
        recent = placed.where(is_recent & (placed.priority != LATE))
        places = zip(*(array.tolist() for array in recent[1:5]), strict=True)
        rows = list(self._describe(table, start))
        self._last: dict[object, _Place] = {}  # of each kind of row
        for row, place in zip(recent.rows.tolist(), map(_Place._make, places), strict=True):
            kind, step = rows[row - start]
            if step == place.step and run.step.lower() in COUNTERS:  # the model has not counted it on
                self._last[kind] = place

    def extended(self, table: Table, newer: Table) -> LoggedRun | None:
        """Return the run of `table`, which ends in the rows of `newer`. None if they do not plainly go on."""
        old = self._run.sheet.columns
        if len(table) > self._most_rows or any(
            name not in old or table.columns[name].dtype != old[name].dtype for name in newer.columns
        ):
            return None
        places, before = [], dict(self._last)
        for kind, step in self._describe(newer, 0):
            if kind not in self._last or not self._last[kind].step < step < np.inf:
                return None
            self._last[kind] = self._last[kind]._replace(step=step)
            places.append(self._last[kind])
        moved = {self._last[kind] != place for kind, place in before.items() if place.priority == PROGRESS}
        if len(moved) > 1:  # a rank may be gone for good
            return None
        steps, writers, launches, priorities = map(np.array, zip(*places, strict=True))
        rows = np.arange(len(table) - len(newer), len(table))
        added = Placed(rows, steps, writers, launches, priorities, np.zeros(len(rows), bool))
        self._run = replace(self._run, sheet=Sheet(table), placed=_merged(self._run.placed, added))
        return self._run

    def _describe(self, table: Table, start: int) -> Iterator[tuple[object, float]]:
        """Yield each row from `start` on: all that makes its kind, and its step."""
        kinds: list[list[Any]] = [[log] for log in table.log_of_row[start:].tolist()]
        steps: list[Any] = [np.nan] * len(kinds)
        for name in sorted(table.columns):
            column = table.columns[name]
            first = column.index.searchsorted(start) if start else 0
            rows = (column.index.to_numpy()[first:] - start).tolist()
            is_step = name == self._run.step and column.dtype.kind in "if"
            cells = column.array[first:].tolist() if is_step or name in self._fixed else [None] * len(rows)
            for row, cell in zip(rows, cells, strict=True):
                if is_step:
                    steps[row] = cell
                else:
                    kinds[row] += name, cell
        return zip(map(tuple, kinds), steps, strict=True)


def _merged(placed: Placed, added: Placed) -> Placed:
    """Join rows, in the order of `Placed`. Only those from the first added step on need sorting."""
    merged = Placed(*map(np.concatenate, zip(placed, added, strict=True)))
    start = np.searchsorted(placed.step, added.step.min())
    order = np.lexsort((merged.writer[start:], merged.step[start:]))
    for array in merged:
        array[start:] = array[start:][order]
    return merged
