"""Tell the rows that state settings from those that measure, and put a folder's rows in order."""

import os
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from loghandlers.analysis.metrics import COUNTERS, direction, is_settings_file
from loghandlers.analysis.model.arrays import changes, members
from loghandlers.analysis.model.sheet import Array, Sheet
from loghandlers.analysis.table import NO_CELLS, rows_of
from loghandlers.reading.discover import natural_key
from loghandlers.records.rows import PARAMS

_MOST_SETTINGS_ROWS = 10  # a longer table with no step is a series, as of a GPU's load, unless so named


class SortedRows(NamedTuple):
    stated: Array
    measured: Array
    position: Array  # of each row of the table, in the order of logging


def sort_rows(sheet: Sheet, x: str | None) -> SortedRows:
    """Sort out a table's rows. Messages, spans, totals and a second copy of a log are left out."""
    table = sheet.table
    has_step = np.zeros(len(table), bool)
    for name in *COUNTERS, *([x] if x and x != "time" else []):
        has_step[rows_of(sheet.positions(name) if name == x else sheet.numbers(name))] = True
    is_used = sheet.kind != 0
    is_used[rows_of(sheet.column("trace_event.ph"))] = False
    is_used[_totals(sheet)] = False
    used = np.flatnonzero(is_used)
    logs = _without_copies(sheet, [used[places] for places in members(table.log_of_row[used])])

    is_stated = np.zeros(len(table), bool)
    has_series = bool(has_step.any()) or any(len(rows) > 1 for rows in logs)
    for rows in logs:
        is_stated[_stated_in(sheet, rows, has_step, has_series)] = True
    rows = _in_order(sheet, logs)
    position = np.zeros(len(table), np.int64)
    position[rows] = np.arange(len(rows))
    return SortedRows(rows[is_stated[rows]], rows[~is_stated[rows]], position)


def name_of(sheet: Sheet, row: int) -> str:
    """Return the name of a row's file."""
    return os.path.basename(sheet.table.logs[int(sheet.table.log_of_row[row])])


def is_timed(sheet: Sheet, rows: Array) -> bool:
    return bool(len(sheet.clock)) and bool(sheet.find(sheet.clock, rows)[0].all())


def _totals(sheet: Sheet) -> list[int]:
    """Return the rows of sums that a spreadsheet has added, each at the end of a log."""
    lasts = np.flatnonzero(changes(sheet.table.log_of_row[::-1])[::-1])
    cells = next(iter(sheet.columns.values()), NO_CELLS)
    if cells.dtype.kind in "ifbM":
        return []
    return [row for row, cell in cells.iloc[sheet.find(cells, lasts)[1]].items() if cell in ("Total", "Sum")]


def _stated_in(sheet: Sheet, rows: Array, has_step: Array, has_series: bool) -> Array:
    """Return the rows of one log that state settings."""
    if is_settings_file(name_of(sheet, rows[0])) and not _has_results(sheet, rows, has_step):
        return rows
    packed = rows[:0]
    if (column := sheet.column(PARAMS)).dtype.kind not in "ifbM":  # the adapters' JSON object
        packed = rows[sheet.find(column[column.str.startswith("{")], rows)[0]]
    stepless = rows[~has_step[rows]]
    if len(stepless) == len(rows):
        is_series = len(rows) > _MOST_SETTINGS_ROWS
        is_alone = not has_step.any() and (len(rows) > 1 or not has_series)
        return packed if is_series or is_alone or _only_results(sheet, rows[0]) else rows
    first_step = rows[has_step[rows]][0]
    firsts = stepless[np.unique(sheet.kind[stepless], return_index=True)[1]]
    examples = [row for row in firsts if not _only_results(sheet, row)]
    names = {name for row in examples if row < first_step for name in sheet.names_in(row)}
    kinds = [sheet.kind[row] for row in examples if not names.isdisjoint(sheet.names_in(row))]
    return np.union1d(packed, stepless[np.isin(sheet.kind[stepless], kinds)])


def _only_results(sheet: Sheet, row: int) -> bool:
    """Whether half of a row's cells or more are losses and scores."""
    names = sheet.names_in(row)
    return 2 * sum(direction(name) is not None and name != "precision" for name in names) >= len(names)


def _has_results(sheet: Sheet, rows: Array, has_step: Array) -> bool:
    """Whether a log such as config1.csv holds a curve, whatever its name says."""
    return has_step[rows].sum() > 1 and any(direction(name) is not None for name in sheet.names_in(rows[-1]))


def _without_copies(sheet: Sheet, logs: list[Array]) -> list[Array]:
    """Of logs in different formats with the same records, as two handlers write them, keep the fullest."""
    extensions = [os.path.splitext(name_of(sheet, rows[0]))[1] for rows in logs]
    if len(set(extensions)) < 2:
        return logs
    columns = [set(sheet.columns_in(rows)) for rows in logs]
    kept: dict[str, list[int]] = defaultdict(list)  # by extension
    for log in sorted(range(len(logs)), key=lambda log: (-len(columns[log]), -len(logs[log]))):
        others = (other for extension, some in kept.items() if extension != extensions[log] for other in some)
        if not any(
            columns[log] <= columns[other] and _holds(sheet, logs[other], logs[log]) for other in others
        ):
            kept[extensions[log]].append(log)
    return [logs[log] for some in kept.values() for log in some]


def _holds(sheet: Sheet, log: Array, rows: Array) -> bool:
    """Whether a log has nearly all values of some rows. Ranks may reach two files in a different order."""
    names = [name for name in sheet.columns_in(rows) if len(sheet.numbers(name))]
    for name in reversed(names):
        ours, theirs = (sheet.floats(sheet.numbers(name), some) for some in (rows, log))
        if np.isin(ours[~np.isnan(ours)], theirs).sum() < 0.9 * (~np.isnan(ours)).sum():
            return False
    return bool(names)


def _in_order(sheet: Sheet, logs: list[Array]) -> Array:
    """Interleave the logs that have times. The others come first, in the natural order of their names."""
    if len(logs) < 2:
        return logs[0] if logs else np.zeros(0, np.int64)
    logs = sorted(logs, key=lambda rows: natural_key(name_of(sheet, rows[0])))
    rows = np.concatenate(logs)
    if sheet.clock.empty:
        return rows
    # A log's own order holds, even where the clocks of its hosts differ.
    times = [np.fmax.accumulate(sheet.floats(sheet.clock, some)) for some in logs]
    return rows[np.argsort(np.nan_to_num(np.concatenate(times), nan=-np.inf), kind="stable")]
