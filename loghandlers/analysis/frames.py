"""Whole logs, and their curves, as data frames."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from loghandlers.analysis.choice import Choice
from loghandlers.analysis.choosing import choose
from loghandlers.analysis.compare import NOT_RANKED, comparison, is_unranked
from loghandlers.analysis.curves import LoggedRun, Run
from loghandlers.analysis.events import load_events
from loghandlers.analysis.folders import RunLogs, run_column
from loghandlers.analysis.loading import load_table
from loghandlers.analysis.metrics import COUNTERS
from loghandlers.analysis.numbers import text_among_numbers, times_in
from loghandlers.analysis.runs import load_runs
from loghandlers.analysis.table import Column, Table
from loghandlers.formats.numbers import TEXT_COLUMNS
from loghandlers.formats.options import ReadOptions
from loghandlers.reading.discover import Sources
from loghandlers.reading.formats import holds_events
from loghandlers.reading.snapshots import snapshots_of
from loghandlers.reading.tables import find_tables
from loghandlers.reading.traces import labels_of
from loghandlers.reading.types import Converter
from loghandlers.report import Reporter


def frame_of(
    sources: Sources, types: Mapping[str, Converter], source: str | None, options: ReadOptions
) -> pd.DataFrame:
    runs = RunLogs(sources)
    logs = runs.find()
    if logs and all(map(holds_events, logs)):
        table = load_events(logs, options, types)
    else:
        logs = find_tables(logs)  # which refuses a trace among tables
        table = load_table(lambda: snapshots_of(logs, lambda: runs.find(missing_ok=True)), options, types)
        _warn_of_text_among_numbers(table, types)
        if "time" not in types:
            _read_dates(table)
    frame = table.to_frame()
    if source in frame.columns:
        raise ValueError(f"source={source!r} is a column already; choose another name")
    added: dict[str, list[Any]] = {}
    if runs.has_runs:
        added[run_column(frame.columns)] = list(map(runs.run_of, table.logs))
    if source is not None:
        added[source] = labels_of(list(table.logs))
    for name, labels in reversed(added.items()):
        frame.insert(0, name, pd.Series(labels).take(table.log_of_row).reset_index(drop=True))
    return frame


def _read_dates(table: Table) -> None:
    """Type a `time` that a spreadsheet has saved in its own form."""
    for name, column in table.columns.items():
        if name.lower() == "time":
            try:
                if len(times := times_in(column)) and len(times) == len(column):
                    table.columns[name] = times
            except ValueError as reason:
                Reporter().warn_once(f"column {name!r} is left as text: {reason}")


def _warn_of_text_among_numbers(table: Table, types: Mapping[str, Converter]) -> None:
    reporter = Reporter()
    for name, column in table.columns.items():
        if name not in (*types, *TEXT_COLUMNS) and (cell := text_among_numbers(table, column)) is not None:
            reporter.warn_once(
                f"column {name!r} is left as text, since it holds {cell!r:.60} among its numbers; "
                "give it a converter in `types`"
            )


def curves_of(sources: Sources, x: str | None, by: Sequence[str], options: ReadOptions) -> pd.DataFrame:
    runs = load_runs(sources, options, x, by)
    is_named = "run" in by or len({tuple(run.labels.values()) for run in runs}) < len(runs)
    is_named |= len({run.path for run in runs}) > 1
    spellings: dict[str, str] = {}  # the first of each name, since runs may differ in letter case
    frames = []
    for run in sorted(runs, key=_label_order):
        if isinstance(run, LoggedRun):
            keys = ({"run": run.name} if is_named else {}) | run.labels
            curves = {
                spellings.setdefault(name.lower(), name): run.curve(name)["mean"]
                for name in _curve_names(run)
                if name not in keys
            }
            frame = pd.DataFrame({name: curve for name, curve in curves.items() if len(curve)}).sort_index()
            frame = frame.rename_axis(spellings.setdefault(run.x.lower(), run.x)).reset_index()
            frames.append(pd.concat([pd.DataFrame(keys, frame.index), frame], axis=1))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=[*by, x or "step"])


def _label_order(run: Run) -> list[tuple[bool, bool, Any]]:
    values = run.labels.values()
    return [
        (v is None, not isinstance(v, int | float), v if isinstance(v, int | float) else str(v))
        for v in values
    ]


def _curve_names(run: LoggedRun) -> list[str]:
    """List the columns that may have a curve. Unlike `Run.metrics`, it has constants and other counters."""
    sheet = run.sheet
    names = [name for name in sheet.columns if name in sheet.values or name.lower() in COUNTERS]
    return [
        name for name in names if name != run.x and sheet.find(sheet.columns[name], run.placed.rows)[0].any()
    ]


def comparison_of(
    sources: Sources, by: Sequence[str], y: Sequence[str], choice: Choice, options: ReadOptions
) -> pd.DataFrame:
    runs = load_runs(sources, options, by=by)
    ranking = choose(runs, choice)
    if is_unranked(ranking):
        Reporter().warn_once(NOT_RANKED)
    columns, _ = comparison(ranking, y, runs)
    return pd.DataFrame({name: _series(values) for name, values in columns.items()})


def _series(values: list[Any]) -> Column:
    """Make a column of values and Nones. Whole numbers stay whole."""
    kinds = {type(value) for value in values if value is not None}
    is_nullable = kinds == {int} and None in values and all(abs(value or 0) < 2**63 for value in values)
    return pd.Series(values, dtype="Int64" if is_nullable else None if kinds else float)
