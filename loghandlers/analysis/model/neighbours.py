"""Find the training row that each other row goes with, such as a row of validation."""

import numpy as np

from loghandlers.analysis.model.arrays import combined, following, latest, members, moves
from loghandlers.analysis.model.logs import is_timed, name_of
from loghandlers.analysis.model.names import NameIndex
from loghandlers.analysis.model.sheet import Array, Sheet
from loghandlers.analysis.model.steps import Steps


def sessions(sheet: Sheet, steps: Steps) -> Array:
    """Number the rows by the process that logged them, and by its call of `fit` or `train`."""
    keys = [sheet.codes(name, steps.rows)[0] for name in ("pid", "job", "attempt") if len(sheet.column(name))]
    if keys and len(sheet.column("attempt")):  # a row that lacks it has its writer's last
        keys[-1] = np.append(keys[-1], -1)[latest(keys[-1] >= 0, steps.rank)]
    if len(marks := sheet.numbers("from_step")):
        keys.append(latest(sheet.find(marks, steps.rows)[0], combined(steps.log, steps.rank, *keys)))
    return combined(steps.log, steps.rank, *keys) if keys or steps.log.any() else steps.rank + 1


def neighbours(sheet: Sheet, steps: Steps, anchor: Array) -> Array:
    """For each row, return the place of the anchor that it goes with, or -1 if it is in a log with none."""
    found = np.where(anchor, np.arange(len(anchor)), -1)
    if anchor.all() or not anchor.any():
        return found
    step, first = steps.step, steps.step[anchor.argmax()]
    begins_with_one = (step[: anchor.argmax()] <= first).any()
    for groups in sessions(sheet, steps), combined(steps.log, steps.rank), steps.log:
        rows = np.flatnonzero(found < 0)
        before, after = latest(anchor, groups)[rows], following(anchor, groups)[rows]
        # An evaluation before a restart's first step belongs to the restart. At the first step it may also
        # be a late one of the run before, unless that run began with one too.
        is_between = (after >= 0) & (step[after] <= step[before]) & (step[rows] < step[before])
        goes_on = is_between & (step[rows] <= step[after]) & (begins_with_one | (step[rows] > first))
        found[rows] = np.where((before < 0) | goes_on, after, before)
        if found.min() >= 0:
            break
    return found


def from_other_logs(sheet: Sheet, steps: Steps, found: Array, group: Array) -> Array:
    """Complete `neighbours` for the logs that have no anchor. `group` is each anchor's run.

    Such a log goes with the run whose file is named like it. Else its rows go by their times, or else each
    stretch of them goes with one run, in turn. A row that none of this places keeps its -1.
    """
    if found.min() >= 0 or found.max() < 0:
        return found
    found, anchor = found.copy(), found == np.arange(len(found))
    runs = [np.flatnonzero(anchor)[places] for places in members(group[anchor])]
    names = NameIndex((run, name_of(sheet, steps.rows[places[0]])) for run, places in enumerate(runs))
    apart, timed = np.flatnonzero(found < 0), is_timed(sheet, steps.rows)
    for rows in (apart[places] for places in members(steps.log[apart])):
        closest = [runs[run] for run in sorted(names.closest(name_of(sheet, steps.rows[rows[0]])))]
        if timed:
            anchors = np.sort(np.concatenate(closest))
            found[rows] = anchors[np.maximum(np.searchsorted(anchors, rows) - 1, 0)]
        elif len(closest) == 1:
            found[rows] = closest[0][-1]
        else:
            step, lasts = steps.step[rows], np.array([places[-1] for places in closest])
            begins = ~(moves(step, steps.rank[rows]) > 0) & ~(step > np.fmin.reduce(step))
            for places in members(steps.rank[rows]):
                if begins[places].sum() == len(lasts) and begins[places[0]]:
                    found[rows[places]] = lasts[np.cumsum(begins[places]) - 1]
    return found
