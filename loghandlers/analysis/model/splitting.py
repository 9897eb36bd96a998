"""Separate the runs that share a file or a folder, by a column or by file."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from loghandlers.analysis.metrics import direction, is_hyperparameter, is_place, names_a_run
from loghandlers.analysis.model.arrays import changes, combined, members, moves
from loghandlers.analysis.model.files import file_groups, in_order_of_steps
from loghandlers.analysis.model.logs import is_timed, name_of
from loghandlers.analysis.model.neighbours import from_other_logs, neighbours
from loghandlers.analysis.model.series import chains, clashes, even_moves, series_of
from loghandlers.analysis.model.sheet import Array, Sheet
from loghandlers.analysis.model.steps import Steps, read_steps

_NOWHERE, _EVERYWHERE = -1, -2  # as a row's group: it makes a run with the like of it, or all runs share it
_PART_OF_A_STEP = re.compile(r"micro|accum|batch_?(i|idx|index|num)?$", re.IGNORECASE)
_MOST_KINDS = 8  # of rows without the lead, that are searched for a column such as `dataset`

Labels = dict[str, Any]


class Division(NamedTuple):
    """A way to divide some rows."""

    group: Array  # of each row: an index into `labels`
    labels: list[Labels]


def split(sheet: Sheet, rows: Array, x: str | None, labels: Labels) -> Iterator[tuple[Steps, Labels]]:
    """Divide rows while that helps. Yield each part, with the values that set it apart."""
    steps = read_steps(sheet, rows, x)
    if (ordered := in_order_of_steps(sheet, steps)) is not rows:
        steps = read_steps(sheet, ordered, x)
    for divide in _by_known_column, _by_file, _by_other_column, _by_process, _by_validation, _by_own_step:
        if (division := divide(sheet, steps)) and len(parts := list(parts_of(steps, division))) > 1:
            for some, own in parts:
                yield from split(sheet, some, x, labels | own)
            return
    yield steps, labels


def parts_of(steps: Steps, division: Division) -> Iterator[tuple[Array, Labels]]:
    shared = np.flatnonzero(division.group == _EVERYWHERE)
    for places in sorted(members(division.group), key=lambda places: places[0]):
        if (group := division.group[places[0]]) != _EVERYWHERE:
            rows = steps.rows[np.union1d(places, shared) if len(shared) else places]
            yield rows, {} if group == _NOWHERE else division.labels[group]


def by_column(sheet: Sheet, steps: Steps, name: str, joined: Array | None = None) -> Division:
    """Divide rows by their cells. `joined` maps the code of each value, and last of none, to its group."""
    codes, values = sheet.codes(name, steps.rows)
    codes = np.where(codes < 0, len(values), codes)
    group = codes if joined is None else joined[codes]
    lacks = (codes == len(values)) & ~steps.has_lead
    if lacks.any():
        found = _anchors(sheet, steps, steps.has_lead, group)
        # While trials log at once, the row before tells nothing, unless the same process wrote it.
        keys = combined(steps.log, steps.rank, sheet.codes("pid", steps.rows)[0])[steps.has_lead]
        switches = np.nansum(moves(group[steps.has_lead], keys) != 0) - (keys.max(initial=-1) + 1)
        if switches > 2 * len(values) * len(np.unique(steps.rank)):
            found = np.where(steps.log == steps.log[found], -1, found)
        group = np.where(lacks, np.where(found < 0, _NOWHERE, group[found]), group)
    return Division(group, [{sheet.spelling(name): value} for value in values] + [{}])


def _anchors(sheet: Sheet, steps: Steps, anchor: Array, group: Array) -> Array:
    return from_other_logs(sheet, steps, neighbours(sheet, steps, anchor), group)


def _by_known_column(sheet: Sheet, steps: Steps) -> Division | None:
    """Divide by a column whose name says that it may tell runs apart, such as `trial` or `lr`."""
    marked = steps.has_lead & ~np.isnan(steps.step)
    step, rows = steps.step[marked], steps.rows[marked]
    goes_back, firsts = _goes_back(sheet, steps, marked), rows[step == step.min(initial=np.inf)]
    names = sheet.columns_in(rows)
    if len(sheet.numbers("rank")) and steps.rank.max() < 0:
        names.append(sheet.spelling("rank"))
    candidates = [
        name
        for name in names
        if names_a_run(name)
        or (is_hyperparameter(name) and (goes_back or len(sheet.codes(name, firsts)[1]) > 1))
        or name.lower() == "rank"
    ]
    found = _runs_by_each(sheet, steps, marked, candidates)
    return _by_smoothest(sheet, steps, marked, found)


def _by_other_column(sheet: Sheet, steps: Steps) -> Division | None:
    """Divide by a column of any name, if that removes steps that repeat or go back."""
    marked = steps.has_lead & ~np.isnan(steps.step)
    if not _goes_back(sheet, steps, marked):
        return None
    step, rank, rows = steps.step[marked], steps.rank[marked], steps.rows[marked]
    names = sheet.columns_in(rows)
    found = _runs_by_each(sheet, steps, marked, [n for n in names if _may_be_a_setting(sheet, n, names)])
    if not found:
        return None
    groups = {name: joined[sheet.codes(name, rows)[0]] for name, joined in found.items()}
    # Noise in a column of few values also removes repeats, but not nearly all of them.
    is_clean = 5 * (moves(step, combined(rank, *groups.values())) <= 0).sum() <= len(step)
    helpful = {
        name: found[name]
        for name, group in groups.items()
        if clashes(step, combined(rank, group)) < clashes(step, rank)
        and (is_clean or (sheet.column(name).dtype.kind not in "ifb" and sheet.column("pid").empty))
    }
    return _by_smoothest(sheet, steps, marked, helpful)


def _goes_back(sheet: Sheet, steps: Steps, marked: Array) -> bool:
    """Whether a step repeats or goes back, other than where an adapter says that a training begins."""
    is_said = sheet.find(sheet.column("from_step"), steps.rows[marked])[0]
    return steps.counts and bool(((moves(steps.step[marked], steps.rank[marked]) <= 0) & ~is_said).any())


def _runs_by_each(sheet: Sheet, steps: Steps, marked: Array, names: list[str]) -> dict[str, Array]:
    return {name: runs for name in names if (runs := _runs_by(sheet, steps, marked, name)) is not None}


def _by_smoothest(sheet: Sheet, steps: Steps, marked: Array, found: dict[str, Array]) -> Division | None:
    """Divide by the column whose runs advance most evenly. One that would tear a run apart is no setting."""
    if not found:
        return None
    step, rank, rows = steps.step[marked], steps.rank[marked], steps.rows[marked]
    even = {
        name: even_moves(step, combined(rank, runs[sheet.codes(name, rows)[0]]))
        for name, runs in found.items()
    }
    best = max(found, key=lambda name: (names_a_run(name), even[name], -len(set(found[name]))))
    if even[best] < even_moves(step, rank) and not names_a_run(best):
        return None
    return by_column(sheet, steps, best, found[best])


def _may_be_a_setting(sheet: Sheet, name: str, names: list[str]) -> bool:
    """Whether a column may tell runs apart. A loss does not, nor the only metric that there is."""
    if direction(name) is not None or _PART_OF_A_STEP.search(name):
        return False
    return not len(sheet.numbers(name)) or any(len(sheet.numbers(other)) for other in names if other != name)


def _runs_by(sheet: Sheet, steps: Steps, marked: Array, name: str) -> Array | None:
    """Map the code of each value of a column, and last of none, to its run. None if they are no runs."""
    codes, values = sheet.codes(name, steps.rows)
    joined, own = np.arange(len(values) + 1), codes[marked]
    step, rank, count = steps.step[marked], steps.rank[marked], len(np.unique(own))
    if names_a_run(name) and not name.lower().startswith("run"):  # a run's id may change at a resume
        others = np.unique(np.append(codes[codes >= 0], own)) if name.lower() != "split" else ()
        return joined if max(count, len(others)) > 1 else None
    is_per_row = 2 * count > len(own) and np.ptp(step) > 0
    names_a_row = names_a_run(name) or (is_hyperparameter(name) and not len(sheet.numbers(name)))
    if count < 2 or (is_per_row and not names_a_row):
        return None
    if not steps.counts:
        return joined
    series = series_of(own, step)
    are_all_new = all(one.is_from_scratch for one in series)
    # Where the run changes, the step often repeats or goes back. Where a mere label changes, it does not.
    switches = np.nan_to_num(moves(own, rank)) != 0
    turns = switches & (moves(step, rank) <= 0) & (are_all_new | (step > step.min()))
    alternates = names_a_run(name) or 4 * turns.sum() >= switches.sum()
    if are_all_new or not _is_label(sheet, steps.rows[marked], name, own):
        return joined if are_all_new and alternates else None
    heads = chains(series)
    # A value may begin in mid-run beside another, as `val` does beside `train`.
    is_beside = any(
        head == one.code and not one.is_from_scratch for one, head in zip(series, heads, strict=True)
    )
    joined[[one.code for one in series]] = joined[heads]
    return joined if len(set(heads)) > 1 and (alternates or not is_beside) else None


def _is_label(sheet: Sheet, rows: Array, name: str, codes: Array) -> bool:
    """Whether a new value in mid-run may be another run's. Among numbers, it is more often a schedule's."""
    if names_a_run(name) or name == "pid" or not len(sheet.numbers(name)):
        return True
    pids = sheet.codes("pid", rows)[0]
    return is_hyperparameter(name) and bool(combined(pids, codes).max() == combined(pids).max())


def _by_file(sheet: Sheet, steps: Steps) -> Division | None:
    if (group := file_groups(sheet, steps)) is None:
        return None
    found = _anchors(sheet, steps, steps.has_lead, group)
    return Division(np.where(found < 0, _NOWHERE, group[found]), [{}] * (group.max() + 1))


def _by_process(sheet: Sheet, steps: Steps) -> Division | None:
    """Divide by `job`, or by `pid` where all processes are rank 0, if several of them log at once."""
    marked = steps.has_lead & ~np.isnan(steps.step)
    for name in "job", "pid":
        if len(sheet.column(name)) and (name == "job" or steps.rank.max() == 0):
            own = sheet.codes(name, steps.rows[marked])[0]
            is_at_once = changes(own).sum() > len(np.unique(own))
            step, rank = steps.step[marked], steps.rank[marked]
            helps = is_at_once and clashes(step, combined(rank, own)) < clashes(step, rank)
            if helps and (joined := _runs_by(sheet, steps, marked, name)) is not None:
                return by_column(sheet, steps, name, joined)
    return None


def _by_validation(sheet: Sheet, steps: Steps) -> Division | None:
    """Divide rows without the lead that repeat their steps for each `dataset` or file. All share the rest."""
    others = np.flatnonzero(~steps.has_lead & ~np.isnan(steps.step))
    log, rank = steps.log[steps.has_lead], steps.rank[steps.has_lead]
    is_one_job = bool(steps.log.any()) and combined(log, rank).max() == combined(rank).max()
    kinds = sorted(members(combined(sheet.kind[steps.rows[others]])), key=len, reverse=True)
    for places in (others[some] for some in kinds[:_MOST_KINDS]):
        rows, step, rank = steps.rows[places], steps.step[places], steps.rank[places]
        divisions = []
        if 3 * (moves(step, rank) == 0).sum() >= len(rows):
            for name in sheet.names_in(rows[0]):
                if (names_a_run(name) or not len(sheet.numbers(name))) and not is_place(name):
                    codes, values = sheet.codes(name, rows)
                    divisions.append((codes, [{name: value} for value in values]))
        if is_one_job and not np.isin(steps.log[places], steps.log[steps.has_lead]).any():
            codes = combined(steps.log[places])
            divisions.append((codes, [{"file": name_of(sheet, rows[some[0]])} for some in members(codes)]))
        for codes, labels in divisions:
            is_few = 2 * len(labels) <= len(rows) or not np.ptp(step)
            if (
                len(labels) > 1
                and is_few
                and 3 * (clashes(step, rank) - clashes(step, combined(rank, codes))) >= len(rows)
            ):
                group = np.full(len(steps.rows), _EVERYWHERE)
                group[places] = codes
                return Division(group, labels)
    return None


def _by_own_step(sheet: Sheet, steps: Steps) -> Division | None:
    """Set apart each log whose rows have no step of the others, and no time or epoch that gives them one."""
    stepless = np.isnan(steps.step)
    if not stepless.any() or is_timed(sheet, steps.rows):
        return None
    has_epoch = sheet.find(sheet.numbers("epoch"), steps.rows)[0]
    is_placed = ~stepless | (has_epoch & has_epoch[steps.is_progress].any())
    is_apart = ~np.isin(steps.log, steps.log[is_placed]) & (np.bincount(steps.log)[steps.log] > 1)
    return Division(np.where(is_apart, steps.log + 1, 0), [{}] * (steps.log.max() + 2))
