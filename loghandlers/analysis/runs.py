"""Turn tables into runs, with their names and settings. The package `model` has the rules."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from loghandlers.analysis.curves import LoggedRun, Run
from loghandlers.analysis.labels import labels_by_settings, pairs_text
from loghandlers.analysis.loading import Advance, load_table
from loghandlers.analysis.metrics import COUNTERS, by_importance, direction, is_hyperparameter
from loghandlers.analysis.model.arrays import changes, members
from loghandlers.analysis.model.files import file_groups
from loghandlers.analysis.model.launches import Undecided
from loghandlers.analysis.model.logs import name_of, sort_rows
from loghandlers.analysis.model.placing import Placed, place
from loghandlers.analysis.model.settings import (
    Settings,
    Statement,
    read_statements,
    settings_of_runs,
    writers_by_settings,
)
from loghandlers.analysis.model.sheet import Array, Sheet
from loghandlers.analysis.model.splitting import Division, Labels, by_column, parts_of, split
from loghandlers.analysis.model.steps import ROW, Steps, read_steps
from loghandlers.analysis.sources import Source, find_sources
from loghandlers.analysis.table import Table
from loghandlers.formats.numbers import TEXT_COLUMNS, parse_number
from loghandlers.formats.options import ReadOptions
from loghandlers.reading.discover import Sources
from loghandlers.reading.snapshots import snapshots_of


class _Found(NamedTuple):
    """A run that has no name and no settings yet."""

    steps: Steps
    placed: Placed
    labels: Labels


def load_runs(
    paths: Sources,
    options: ReadOptions,
    x: str | None = None,
    by: Sequence[str] = (),
    advance: Advance = lambda rows: None,
) -> list[Run]:
    """Read the runs that paths name. Raises ValueError if none of them has the column `x`, or one of `by`."""
    runs: list[Run] = []
    names: dict[str, None] = {}
    for source in find_sources(paths):
        table = load_table(
            partial(snapshots_of, source.logs), options, advance=advance, text=text_columns(by)
        )
        runs += runs_in(source, table, x, by)
        names |= dict.fromkeys(table.columns)
    return gathered(runs, names, x, by)


def gathered(runs: list[Run], columns: Iterable[str], x: str | None, by: Sequence[str]) -> list[Run]:
    """Put the runs of all sources together, and check `x` and `by` against the columns of all tables."""
    names = dict.fromkeys([*columns, *(name for run in runs for name in run.settings)])
    for name in by:
        if name.lower() not in {"run", "file", *map(str.lower, names)}:
            raise ValueError(f"there is no column {name!r} to group by; there are: {', '.join(names)}")
    logged = [run for run in runs if isinstance(run, LoggedRun)]
    if x not in (None, ROW) and logged and not any(len(run.sheet.positions(run.x)) for run in logged):
        usable = ", ".join(name for name in names if any(len(run.sheet.numbers(name)) for run in logged))
        raise ValueError(f"no column {x!r} holds numbers or times; these do: {usable or 'none'}")
    return _named_by_labels(_without_other_tables(runs))


def text_columns(by: Sequence[str]) -> list[str]:
    """List the columns to load as text, since `by` groups by a cell's text: 1.1 is not 1.10."""
    return [name for name in by if name.lower() not in ("rank", *COUNTERS)]


def runs_in(source: Source, table: Table, x: str | None = None, by: Sequence[str] = ()) -> list[Run]:
    """Return the runs in the table of one source. Raises ValueError where the rules cannot decide."""
    sheet = Sheet(table)
    order = sort_rows(sheet, x)
    statements = read_statements(sheet, order.stated)
    found = list(_find(source, sheet, order.measured, statements, x, by))
    if any(one.steps.counts for one in found):  # a table beside them with no step and no loss is no run
        found = [one for one in found if one.steps.counts or by_importance(sheet.columns_in(one.placed.rows))]
    constants = [_constants(sheet, one) for one in found]
    stated = settings_of_runs(sheet, statements, [one.placed.rows for one in found], constants, order)

    runs: list[Run] = [
        _run_of(source, sheet, *parts, x) for parts in zip(found, constants, stated, strict=False)
    ]
    for settings in stated[len(found) :] if stated else [{}]:
        runs.append(Run(source.name, source.path, source.logs, x or "step", settings, []))
    _read_numbers(sheet, runs, text_columns(by))
    for run in runs:
        run.labels = {
            name: run.settings.get(sheet.spelling(name))
            for name in by
            if name != "run" or name in sheet.columns
        }
    _name(source, sheet, runs, found)
    _find_statuses(source, sheet, runs)
    return [some for run in runs for some in _by_rank(run, by)]


def _find(
    source: Source, sheet: Sheet, rows: Array, statements: list[Statement], x: str | None, by: Sequence[str]
) -> Iterator[_Found]:
    parts: list[tuple[Array, Labels]] = [(rows, {})] if len(rows) else []
    for name in None, *by:
        parts = [
            (some, labels | own)
            for whole, labels in parts
            for some, own in _divided(sheet, whole, statements, x, name)
        ]
    for rows, given in parts:
        for steps, labels in split(sheet, rows, x, given):
            if (x or steps.name) in by:
                raise ValueError(f"{x or steps.name!r} cannot be both `x` and in `by`; choose another `x`")
            try:
                yield from (_Found(steps, placed, labels) for placed in place(sheet, steps))
            except Undecided as reason:
                raise ValueError(f"{source.path}: {steps.name!r} {reason}; {_remedy(sheet, steps)}") from None


def _divided(
    sheet: Sheet, rows: Array, statements: list[Statement], x: str | None, name: str | None
) -> list[tuple[Array, Labels]]:
    """Divide rows by a column of `by` or, for None, among writers that state different settings."""
    if name is None:
        return _by_stated_settings(sheet, rows, statements, x)
    if name == "file" and name not in sheet.columns:
        return [
            (rows[some], {name: name_of(sheet, rows[some[0]])})
            for some in members(sheet.table.log_of_row[rows])
        ]
    values = set(sheet.codes(name, rows)[1])
    stated = {str(one.settings[name]) for one in statements if name in one.settings}
    is_schedule = stated and not set(map(str, values)) <= stated  # a stated setting wins over its curve
    steps = read_steps(sheet, rows, x)
    if not values or is_schedule or (name.lower() == "rank" and steps.rank.max() >= 0):
        return [(rows, {})]
    return list(parts_of(steps, by_column(sheet, steps, name)))


def _by_stated_settings(
    sheet: Sheet, rows: Array, statements: list[Statement], x: str | None
) -> list[tuple[Array, Labels]]:
    """Divide rows among the ranks or processes that log at once, if they state different settings."""
    for column in sheet.spelling("rank"), "pid":
        numbers = writers_by_settings(statements, column)
        if len(set(numbers.values())) > 1:
            steps, (codes, writers) = read_steps(sheet, rows, x), sheet.codes(column, rows)
            group = np.array([numbers.get(writer, -1) for writer in writers] + [-1])[codes]
            if column != "pid":
                return list(parts_of(steps, Division(group, [{}] * len(numbers))))
            # Processes that follow each other may be one run, resumed with other settings.
            is_at_once = changes(group[group >= 0]).sum() > len(np.unique(group[group >= 0]))
            if is_at_once and steps.rank.max() < 0 and file_groups(sheet, steps) is None:
                return list(parts_of(steps, Division(group, [{}] * len(numbers))))
    return [(rows, {})]


def _remedy(sheet: Sheet, steps: Steps) -> str:
    counts = {name: len(sheet.codes(name, steps.rows)[1]) for name in sheet.columns}
    names = [
        name
        for name, count in counts.items()
        if 1 < count <= len(steps.rows) / 2
        and name.lower() not in (*COUNTERS, "rank")
        and direction(name) is None
    ]
    advice = "log a column that names the run, such as `trial`"
    return (
        f"tell them apart with --by and one of {', '.join(names)}, or {advice}"
        if names
        else f"{advice}, for --by"
    )


def _constants(sheet: Sheet, found: _Found) -> Settings:
    """Return the columns that have one value in a run. A number at a single step may be a metric."""
    placed, constants = found.placed, {}
    names = sheet.columns_in(placed.rows) + [sheet.spelling("rank")] * bool(found.steps.rank.max() < 0)
    for name in names:
        column = sheet.column(name)
        present, places = sheet.find(column, placed.rows)
        if not len(places) or direction(name) is not None:
            continue
        first, last = column.iloc[places[[0, -1]]].tolist()
        if first == last and (column.array[places] == first).all():
            is_text = not len(sheet.numbers(name))
            if is_text or is_hyperparameter(name) or name.lower() == "rank" or np.ptp(placed.step[present]):
                constants[name] = first
    return constants | found.labels


def _run_of(
    source: Source, sheet: Sheet, found: _Found, constants: Settings, stated: Settings, x: str | None
) -> Run:
    x = sheet.spelling(x) if x else found.steps.name
    numeric = [name for name in sheet.columns_in(found.placed.rows) if name != x and len(sheet.numbers(name))]
    logs = np.flatnonzero(np.bincount(sheet.table.log_of_row[found.placed.rows]))
    return LoggedRun(
        source.name,
        source.path,
        [sheet.table.logs[log] for log in logs.tolist()],
        x,
        stated | constants | stated | found.labels,
        [name for name in numeric if name not in constants] or [n for n in numeric if n not in found.labels],
        sheet=sheet,
        placed=found.placed,
        step=found.steps.name,
        has_ranks=bool(found.steps.rank.max() >= 0),
    )


def _read_numbers(sheet: Sheet, runs: list[Run], names: list[str]) -> None:
    """Turn the settings that were loaded as text into numbers, unless two of them would become one."""
    for name in set(names) - TEXT_COLUMNS:
        texts = {run.settings[name] for run in runs if isinstance(run.settings.get(name), str)}
        numbers = {text: parse_number(text, next(iter(sheet.table.decimals.values()))) for text in texts}
        if None not in numbers.values() and len(set(numbers.values())) == len(texts):
            for run in runs:
                if isinstance(text := run.settings.get(name), str):
                    run.settings[name] = numbers[text]


def _name(source: Source, sheet: Sheet, runs: list[Run], found: list[_Found]) -> None:
    """Name the runs of one source by their files, or else by the settings that differ, or else by number."""
    if len(runs) < 2:
        return
    files = [name_of(sheet, one.steps.rows[one.steps.has_lead.argmax()]) for one in found]
    files += [""] * (len(runs) - len(found))
    if len(set(files)) == len(runs) and all(files):
        for run, file in zip(runs, files, strict=True):
            run.name = file if source.is_alone else os.path.join(source.name, file)
        return
    first = [name for one in found for name in one.labels]
    names = labels_by_settings([run.settings for run in runs], first)
    if len(set(names)) < len(runs) and len(set(files) - {""}) > 1:
        names = [f"{file} {name}".strip() for file, name in zip(files, names, strict=True)]
    counts, seen = Counter(names), Counter[str]()
    for run, name in zip(runs, names, strict=True):
        seen[name] += 1
        name = name if name and counts[name] == 1 else f"{name} #{seen[name]}".strip()
        run.name = name if source.is_alone else f"{source.name}: {name}"


def _find_statuses(source: Source, sheet: Sheet, runs: list[Run]) -> None:
    """Say where each run's status is. That of a log which runs share is true only of the last to write."""
    if len(runs) == 1:
        runs[0].status_paths = [source.path] if os.path.isdir(source.path) else source.logs
        return
    last: dict[str, tuple[int, Run]] = {}
    for run in runs:
        if isinstance(run, LoggedRun):
            row = int(run.placed.rows.max())
            last |= {log: (row, run) for log in run.logs if row >= last.get(log, (0, run))[0]}
    for log, (_, run) in last.items():
        run.status_paths.append(log)


def _by_rank(run: Run, by: Sequence[str]) -> Iterator[Run]:
    """Divide a run among its ranks, if `by` asks for that. They still share the run's resumes."""
    column = next((name for name in by if name.lower() == "rank"), None)
    if not column or not isinstance(run, LoggedRun) or not run.has_ranks:
        yield run
        return
    for places in members(run.placed.writer):
        rank = int(run.placed.writer[places[0]])
        own: dict[str, Any] = {column: None if rank < 0 else rank}
        name = f"{run.name}: {pairs_text(own) or 'no rank'}"
        yield replace(
            run,
            name=name,
            placed=run.placed.where(places),
            settings=run.settings | own,
            labels=run.labels | own,
        )


def _without_other_tables(runs: list[Run]) -> list[Run]:
    """Leave out tables with no steps that lie above runs, as results do, or in them, as predictions do."""
    folders = {run: Path(os.path.abspath(run.logs[0])).parent for run in runs if run.logs}
    stepped = {run for run in runs if isinstance(run, LoggedRun) and run.step.lower() in COUNTERS}
    homes = {folders[run] for run in stepped}
    above = {parent for folder in homes for parent in folder.parents}

    def is_other(run: Run, folder: Path) -> bool:
        is_inside = not homes.isdisjoint(folder.parents)
        return folder in above or (is_inside and bool(run.metrics) and not by_importance(run.metrics))

    return [run for run in runs if run in stepped or not run.logs or not is_other(run, folders[run])]


def _named_by_labels(runs: list[Run]) -> list[Run]:
    """Name the runs by their values of `by`, if those tell them all apart."""
    names = [", ".join(pairs_text({None: value}) for value in run.labels.values()) for run in runs]
    if len(set(names)) == len(runs) and all(names):
        for run, name in zip(runs, names, strict=True):
            run.name = name
    return runs
