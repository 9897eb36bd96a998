"""Read the rows that state settings, and pair them with runs."""

import json
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from loghandlers.analysis.metrics import is_context, is_place
from loghandlers.analysis.model.logs import SortedRows, is_timed, name_of
from loghandlers.analysis.model.names import NameIndex
from loghandlers.analysis.model.sheet import Array, Sheet
from loghandlers.records.cells import leaves
from loghandlers.records.rows import PARAMS

Settings = dict[str, Any]
_LINKS = ("started", "job", "pid", "rank")  # columns in which a run may have several values


class Statement(NamedTuple):
    """A row that states settings."""

    row: int
    settings: Settings
    context: dict[str, Any]  # its cells in the columns of `_LINKS`


def read_statements(sheet: Sheet, rows: Array) -> list[Statement]:
    cells: list[dict[str, Any]] = [{} for _ in rows]
    for name, column in sheet.columns.items() if len(rows) else ():
        present, places = sheet.find(column, rows)
        for place, value in zip(np.flatnonzero(present), column.iloc[places].tolist(), strict=True):
            cells[place][name] = value
    # A `rank` among the hyperparameters is a setting, such as LoRA's, unless some row has rank 0.
    rank = sheet.spelling("rank")
    links = [name for name in _LINKS if name != "rank"] + [rank] * any(row.get(rank) == 0 for row in cells)
    return [
        Statement(
            row,
            _unpacked({n: v for n, v in own.items() if n not in links and not is_context(n) and n != "time"}),
            {name: own[name] for name in links if name in own},
        )
        for row, own in zip(rows.tolist(), cells, strict=True)
    ]


def _unpacked(cells: Settings) -> Settings:
    """Split the JSON object in which an adapter logs hyperparameters that have no file of their own."""
    if str(cells.get(PARAMS)).startswith("{"):
        with suppress(ValueError, RecursionError):
            packed = {name: value for name, value in leaves(json.loads(cells[PARAMS])) if value is not None}
            return {name: value for name, value in cells.items() if name not in (PARAMS, "step")} | packed
    return cells


def writers_by_settings(statements: list[Statement], column: str) -> dict[Any, int]:
    """Number the values of `rank` or `pid`, such that those which state different settings differ."""
    stated = defaultdict(list)
    for statement in statements:
        if column in statement.context:
            own = {name: value for name, value in statement.settings.items() if not is_place(name)}
            stated[statement.context[column]].append(repr(own))
    numbers: dict[str, int] = {}
    found: dict[Any, int] = {}
    for writer, texts in stated.items():
        found[writer] = number = next((numbers[text] for text in texts if text in numbers), len(found))
        numbers |= dict.fromkeys(texts, number)
    return found


def settings_of_runs(
    sheet: Sheet, statements: list[Statement], runs: list[Array], constants: list[Settings], order: SortedRows
) -> list[Settings]:
    """Return each run's stated settings, and after them those of runs that have no rows yet.

    `runs` has each run's rows, and `constants` the columns that have one value in it.
    """
    settings: list[Settings] = [{} for _ in runs]
    if not statements:
        return settings
    owners = _Owners(sheet, runs, constants, statements)
    undecided = defaultdict(list)
    for statement in statements:
        if candidates := owners.of(statement):
            undecided[candidates, sheet.table.log_of_row[statement.row]].append(statement)
        elif runs or not settings:
            settings.append(dict(statement.settings))
        else:
            settings[0] |= statement.settings
    for (candidates, _), some in undecided.items():
        paired = _pair(sheet, some, [runs[run] for run in candidates], order.position)
        for run, own in zip(candidates, paired, strict=True):
            settings[run] |= own
    return settings


class _Owners:
    """Finds the runs that a statement may be about, by the cells that they share and by the files' names."""

    def __init__(
        self, sheet: Sheet, runs: list[Array], constants: list[Settings], statements: list[Statement]
    ) -> None:
        self._sheet = sheet
        self._all = set(range(len(runs)))
        self._names = NameIndex((run, name_of(sheet, rows[0])) for run, rows in enumerate(runs))
        self._with_cell: dict[tuple[str, Any], set[int]] = defaultdict(set)
        links = {name for statement in statements for name in statement.context}
        for run, rows in enumerate(runs):
            cells = [(name, value) for name in links for value in sheet.codes(name, rows)[1]]
            for cell in *cells, *constants[run].items():
                self._with_cell[cell].add(run)
        self._has_starts = any(name == "started" for name, _ in self._with_cell)

    def of(self, statement: Statement) -> tuple[int, ...]:
        started = statement.context.get("started")
        if self._has_starts and started and ("started", started) not in self._with_cell:
            return ()
        found = self._all
        for name, value in *statement.context.items(), *statement.settings.items():
            if not isinstance(value, list | dict):
                found = found & self._with_cell.get((name, value), set()) or found
        return tuple(sorted(self._names.closest(name_of(self._sheet, statement.row), found)))


def _pair(sheet: Sheet, statements: list[Statement], runs: list[Array], position: Array) -> list[Settings]:
    """Pair the statements of one log with runs: by the order of rows, or else by counting both.

    Where neither decides, the runs get only the settings on which all the statements agree.
    """
    stated = [statement.settings for statement in statements]
    rows, log = np.array([statement.row for statement in statements]), sheet.table.log_of_row
    beside = [own[log[own] == log[rows[0]]] for own in runs]  # the runs' rows in the statements' log
    is_ordered = all(map(len, beside)) or is_timed(sheet, np.append(rows, [own[0] for own in runs]))
    runs = beside if all(map(len, beside)) else runs
    agreed = {
        name: value for name, value in stated[0].items() if all(own.get(name) == value for own in stated)
    }
    if is_ordered:
        starts, ends = (np.array([end(position[own]) for own in runs]) for end in (np.min, np.max))
        by_start = np.argsort(starts)
        if (starts[by_start][1:] > ends[by_start][:-1]).all():
            in_turn = _in_turn(stated, np.searchsorted(ends[by_start], position[rows]), len(runs))
            return [in_turn[place] or agreed for place in np.argsort(by_start)]
    if len(runs) == 1:
        return [{name: value for own in stated for name, value in own.items()}]
    distinct = [own for place, own in enumerate(stated) if not place or own != stated[place - 1]]
    counted = [some for some in (stated, distinct) if len(some) == len(runs) and not is_ordered]
    return counted[0] if counted else [agreed] * len(runs)


def _in_turn(stated: list[Settings], places: Array, count: int) -> list[Settings]:
    """Give each of `count` runs the statements at its place. A run with none keeps the last run's."""
    paired: list[Settings] = [{} for _ in range(count + 1)]
    for own, place in zip(stated, places, strict=True):
        paired[place] |= own
    for place in range(1, count):
        paired[place] = paired[place] or paired[place - 1]
    # A row after the last run's end holds its results, or else the settings of a run to come.
    results = paired.pop()
    paired[-1] = results | paired[-1]
    return paired
