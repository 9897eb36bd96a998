"""Find the step and the writer of each row, and the progress rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from loghandlers.analysis.metrics import (
    COUNTERS,
    by_importance,
    is_hyperparameter,
    is_validation,
    names_a_run,
)
from loghandlers.analysis.model.arrays import changes, combined, latest, members, moves
from loghandlers.analysis.model.sheet import Array, Sheet

ROW = "row"  # stands for the step where a run has none


@dataclass
class Steps:
    """Some rows in the order of logging. Each array has an item for each of them.

    The lead is the chief metric of the most common kind of row, such as the training loss. Progress rows
    hold all the metrics of that kind. Other rows, such as those of validation, never show a restart.
    """

    rows: Array
    name: str  # of the step's column
    step: Array  # floats, with NaN for none
    rank: Array  # -1 for none, and for all rows if `rank` is a setting
    log: Array
    has_lead: Array
    is_progress: Array
    counts: bool  # whether the step is a counter, which a resume takes back. A time or a row's number is not
    epoch_length: float = 0  # if the step begins again in each epoch, `step` is epoch * this + its own


def read_steps(sheet: Sheet, rows: Array, x: str | None) -> Steps:
    """Find the steps of some rows. `x` is their step only if they have no counter of their own."""
    log, rank = sheet.table.log_of_row[rows], _ranks(sheet, rows)
    counters = {
        sheet.spelling(name): sheet.floats(column, rows)
        for name in COUNTERS
        if len(column := sheet.numbers(name))
    }
    has_lead, is_progress = _progress_rows(sheet, rows, log, rank, list(counters.values()))
    name, step = _choose_step(counters, has_lead, log)
    counts = bool(name)
    if not name:
        name = sheet.spelling(x or "time")
        step = sheet.floats(sheet.positions(name), rows)
        if np.isnan(step[is_progress]).all():
            name, step = ROW, _row_numbers(combined(log, rank))
    step[np.isinf(step)] = np.nan
    steps = Steps(rows, name, step, rank, log, has_lead, is_progress & ~np.isnan(step), counts)
    if counts and name.lower() != "epoch" and (epoch := counters.get(sheet.spelling("epoch"))) is not None:
        _count_across_epochs(steps, epoch)
    return steps


def _row_numbers(writer: Array) -> Array:
    numbers = np.zeros(len(writer))
    for places in members(writer):
        numbers[places] = np.arange(1, len(places) + 1)
    return numbers


def _ranks(sheet: Sheet, rows: Array) -> Array:
    """Return each row's rank. Ranks with no 0 among them are a setting, such as LoRA's, and not processes."""
    rank = np.nan_to_num(sheet.floats(sheet.numbers("rank"), rows), nan=-1, posinf=-1, neginf=-1)
    distinct = pd.unique(rank[rank >= 0])
    # So are ranks such as 0, 8 and 64 that fill one file in turn.
    is_in_turn = changes(rank).sum() == len(distinct) < len(rows) and distinct.max() >= 2 * len(distinct)
    if 0 not in distinct or (is_in_turn and not changes(sheet.table.log_of_row[rows])[1:].any()):
        return np.full(len(rows), -1)
    return rank.astype(np.int64)


def _progress_rows(
    sheet: Sheet, rows: Array, log: Array, rank: Array, counters: list[Array]
) -> tuple[Array, Array]:
    """Mark the rows that have the lead, and the progress rows."""
    kind = pd.factorize(sheet.kind[rows])[0]
    kinds = members(kind)
    metrics = [
        [name for name in sheet.metrics_in(rows[places[0]]) if not names_a_run(name)] for places in kinds
    ]

    def merit(number: int) -> tuple[bool, bool, int, int]:
        steps = [counter[kinds[number]] for counter in counters]
        measures = not all(map(is_hyperparameter, metrics[number]))
        has_step = bool(steps) and not np.isnan(steps[0]).all()
        return measures, has_step, any(map(_advances, steps)), len(kinds[number])

    main = metrics[max(range(len(kinds)), key=merit)]
    lead = sorted(by_importance(main), key=is_validation)[:1] or sorted(main, key=is_hyperparameter)[:1]
    has_lead = np.array([set(lead) <= set(names) for names in metrics])[kind]
    is_progress = np.array([set(main) <= set(names) for names in metrics])[kind]
    # Another trial may log the lead with other metrics. Its rows come in long blocks, or in their own file.
    others = has_lead & ~is_progress
    if others.any():
        blocks = changes(others[has_lead])[others[has_lead]].sum()
        is_in_blocks = others.sum() >= 2 * blocks * len(np.unique(rank))
        is_progress |= others & (is_in_blocks | ~np.isin(log, log[is_progress]))
    return has_lead, is_progress


def _advances(steps: Array) -> bool:
    return bool(np.fmax.reduce(steps) > np.fmin.reduce(steps))


def _choose_step(counters: dict[str, Array], has_lead: Array, log: Array) -> tuple[str, Array]:
    """Choose the first counter that advances, and that most rows with the lead have."""

    def merit(name: str) -> tuple[bool, bool]:
        own = counters[name][has_lead]
        return 3 * np.isfinite(own).sum() >= len(own), _advances(own)

    names = [name for name, values in counters.items() if np.isfinite(values[has_lead]).any()]
    if not names:
        return "", np.zeros(0)
    name = max(names, key=merit)
    step = counters[name].copy()
    # Another file may call it `global_step`. Another run may count only epochs.
    for other, values in counters.items():
        if other != name and (missing := np.isnan(step)).any():
            is_synonym = "epoch" not in (other.lower(), name.lower())
            step = np.where(~np.isin(log, log[~missing]) & (is_synonym | has_lead), values, step)
    return name, step


def _count_across_epochs(steps: Steps, epoch: Array) -> None:
    """Make a step that begins again where the epoch advances grow through the epochs."""
    marked = steps.is_progress & ~np.isnan(epoch)
    step, rank, epoch = steps.step[marked], steps.rank[marked], np.floor(epoch)
    goes_back = (moves(step, rank) <= 0)[moves(epoch[marked], rank) > 0]
    if not 3 * goes_back.sum() >= len(goes_back) > 0:
        return
    # The same holds for trials that interleave, but there each epoch begins later than the one before.
    firsts = pd.Series(step).groupby(epoch[marked]).min()
    if 3 * (firsts.diff() <= 0).sum() >= len(firsts) - 1:
        known = latest(~np.isnan(epoch), steps.rank)
        steps.epoch_length = np.nanmax(steps.step) + 1
        steps.step = steps.step + np.where(known < 0, firsts.index[0], epoch[known]) * steps.epoch_length


class Start(NamedTuple):
    """How a series of steps begins."""

    step: float
    gap: float  # after its first step or, if it logs irregularly, the widest; 0 if it has one step

    @classmethod
    def of(cls, steps: Array) -> "Start":
        first = np.unique(steps[:1000])[:20]
        gaps = np.diff(first)
        is_regular = 2 * (np.diff(gaps) == 0).sum() >= len(gaps) - 1
        return cls(float(first[0]), float((gaps[:1] if is_regular else gaps).max(initial=0)))

    def is_from_scratch(self, other: "Start") -> bool:
        """Whether this is a run's beginning, given that `other` is. They may log at different intervals."""
        is_first_interval = self.step <= self.gap and (other.step > 0 or other.gap not in (0, self.gap))
        return self.step <= other.step or is_first_interval
