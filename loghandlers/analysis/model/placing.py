"""Give each row of a part its run, its writer and its step, and say whether a resume replaced it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from loghandlers.analysis.model.arrays import by_group, changes, combined, latest, members, stride
from loghandlers.analysis.model.launches import Launch, Progress, find_launches
from loghandlers.analysis.model.logs import is_timed
from loghandlers.analysis.model.neighbours import from_other_logs, neighbours, sessions
from loghandlers.analysis.model.sheet import Array, Sheet
from loghandlers.analysis.model.steps import Steps

PROGRESS, OTHER, LATE = range(3)  # where rows have a value at one step, the lowest of these counts
_LAG = 2  # logged steps by which a rank may trail the others, before it counts as gone


class Placed(NamedTuple):
    """The rows of one run, ordered by step, by writer, and then as they were logged."""

    rows: Array
    step: Array
    writer: Array
    launch: Array  # the same writers log all steps of one launch
    priority: Array
    is_replaced: Array

    def where(self, chosen: Array) -> "Placed":
        return Placed(*(array[chosen] for array in self))


def place(sheet: Sheet, steps: Steps) -> Iterator[Placed]:
    """Yield the runs of a part, in order."""
    anchor = steps.is_progress
    if not anchor.any():
        return
    writer = _writers(sheet, steps)
    launches, of_anchor = _launches(sheet, steps, writer)
    launch = np.zeros(len(anchor), np.int64)
    launch[anchor] = of_anchor
    run_of_launch = np.cumsum([one.is_new_run for one in launches])
    near = neighbours(sheet, steps, anchor)
    found = from_other_logs(sheet, steps, near, run_of_launch[launch])
    launch, run = launch[found], np.where(found < 0, -1, run_of_launch[launch[found]])

    step = _own_steps(sheet, steps, found, run, near < 0)
    is_replaced = step >= _cuts(launches)[launch]
    if near.min() < 0 and not is_timed(sheet, steps.rows):
        for places in members(run):
            _follow_training(sheet, steps, places, places[near[places] < 0], step, launch, is_replaced)
    is_late = (step < steps.step[found]) & (found < np.arange(len(found))) & (near >= 0)
    priority = np.where(anchor, PROGRESS, np.where(is_late, LATE, OTHER))
    if writer.any() and not any(len(sheet.column(name)) for name in ("pid", "from_step")):
        launch = _without_gone_writers(steps, step, writer, launch)

    placed = Placed(steps.rows, step, writer, launch, priority, is_replaced & (found >= 0))
    for places in members(run):
        places = places[~np.isnan(step[places])]
        places = places[by_group(writer[places])]
        own = placed.where(places[np.argsort(step[places], kind="stable")])
        if len(places):
            yield _counted_on(own, steps.epoch_length) if steps.epoch_length else own


def _writers(sheet: Sheet, steps: Steps) -> Array:
    """Number each row's writer: its rank or, with none, its place among the processes that log at once."""
    if steps.rank.max() >= 0:
        return steps.rank
    writer = np.zeros(len(steps.rows), np.int64)
    if len(sheet.column("pid")) or len(sheet.column("host")):
        processes = members(combined(*(sheet.codes(name, steps.rows)[0] for name in ("host", "pid"))))
        number, end = 0, -1
        for places in processes:
            if len(own := places[steps.is_progress[places]]):
                number, end = number + 1 if own[0] < end else 0, max(end, own[-1])
                writer[places] = number
    return writer


def _launches(sheet: Sheet, steps: Steps, writer: Array) -> tuple[list[Launch], Array]:
    anchor = steps.is_progress
    rows, writer = steps.rows[anchor], combined(writer[anchor])
    if not steps.counts:
        return [Launch(0, True, 0, 0, 0, None)], np.zeros(len(rows), np.int64)
    session = sessions(sheet, steps)
    from_step = sheet.floats(sheet.numbers("from_step"), steps.rows)
    if len(sheet.numbers("from_step")):
        from_step = np.append(from_step, np.nan)[latest(~np.isnan(from_step), session)]
    attempt = np.nan_to_num(sheet.floats(sheet.numbers("attempt"), rows))
    is_in_one_file = not np.ptp(steps.log[anchor]) and changes(writer).sum() > writer.max() + 1
    is_ordered = is_in_one_file or (bool(np.ptp(steps.log[anchor])) and is_timed(sheet, rows))
    return find_launches(
        Progress(
            steps.step[anchor],
            writer,
            session[anchor],
            sheet.kind[rows],
            attempt,
            from_step[anchor],
            is_ordered,
        )
    )


def _cuts(launches: list[Launch]) -> Array:
    """For each launch, return the step from which later resumes of its run replace its rows."""
    cuts = [np.inf]
    for launch in reversed(launches[1:]):
        start = np.inf if launch.abandoned is None else launch.start
        cuts.append(np.inf if launch.is_new_run else min(cuts[-1], start))
    return np.array(cuts[::-1])


def _own_steps(sheet: Sheet, steps: Steps, found: Array, run: Array, is_apart: Array) -> Array:
    """Give rows with no step, and those of a kind whose step never moves, their writer's last step."""
    step, others = steps.step.copy(), np.flatnonzero(~steps.is_progress & (found >= 0))
    last = np.where(found[others] < others, step[found[others]], np.minimum(step[found[others]], 0))
    if is_apart.any() and not is_timed(sheet, steps.rows):
        epoch = sheet.floats(sheet.numbers("epoch"), steps.rows)
        ends = (
            pd.Series(step[steps.is_progress])
            .groupby([run[steps.is_progress], epoch[steps.is_progress]])
            .max()
        )
        of_epoch = ends.reindex(pd.MultiIndex.from_arrays([run[others], epoch[others]])).to_numpy()
        last = np.where(is_apart[others], np.where(np.isnan(of_epoch), step[found[others]], of_epoch), last)
    for places in members(combined(run[others], sheet.kind[steps.rows[others]])):
        own = step[others[places]]
        never_moves = np.ptp(own) == 0 and own[0] <= last[places].min() < last[places].max()
        step[others[places]] = np.where(np.isnan(own) | never_moves, last[places], own)
    return step


def _follow_training(
    sheet: Sheet, steps: Steps, run: Array, apart: Array, step: Array, launch: Array, is_replaced: Array
) -> None:
    """Set the launch and `is_replaced` of a run's rows that lie apart, in a log with no times.

    If the run resumed, such a row is replaced where its log goes back, or if its rank's training was.
    """
    training = run[steps.is_progress[run]]
    kept = training[~is_replaced[training]]
    if not len(apart) or not len(kept):
        return
    is_replaced[apart] = False
    kept = kept[np.argsort(step[kept], kind="stable")]
    launch[apart] = launch[kept[np.maximum(np.searchsorted(step[kept], step[apart], "right") - 1, 0)]]
    groups = combined(steps.rank[apart], sheet.kind[steps.rows[apart]])
    for places in (apart[some] for some in members(groups)) if len(kept) < len(training) else ():
        rank = steps.rank[places[0]]
        end = step[kept[steps.rank[kept] == rank] if rank in steps.rank[kept] else kept].max()
        later = np.append(np.fmin.accumulate(step[places][::-1])[::-1][1:], np.inf)
        is_past = (step[places] > end) & (step[places] <= step[training[is_replaced[training]]].max())
        is_replaced[places] = (step[places] >= later) | is_past
    launch[apart[is_replaced[apart]]] = launch[training[0]]


def _without_gone_writers(steps: Steps, step: Array, writer: Array, launch: Array) -> Array:
    """Begin another launch where the higher ranks end, and the lower go on for long.

    A resume on fewer ranks shows nothing else, if the job had logged nothing after its checkpoint.
    """
    anchors = np.flatnonzero(steps.is_progress & (writer >= 0))
    launch = launch.copy()
    for places in (anchors[some] for some in members(launch[anchors])):
        writers = [step[places[some]] for some in members(writer[places])]
        ends = np.maximum.accumulate([own.max() for own in writers][::-1])  # of each rank and those above it
        for end in ends[:-1][np.diff(ends) > _LAG * stride(writers[0])][::-1]:
            launch[(launch == launch[places[0]]) & (step > end)] = launch.max() + 1
    return launch


def _counted_on(placed: Placed, length: float) -> Placed:
    """Turn steps that hold their epoch into a count across epochs."""
    epoch, own = np.divmod(placed.step, length)
    kept = (placed.priority == PROGRESS) & ~placed.is_replaced
    ends = pd.Series(own[kept]).groupby(epoch[kept]).max()
    sizes = ends + (max(stride(np.unique(own[kept])), 1) if not own[kept].min(initial=1) else 0)
    offsets = np.append(0, sizes.cumsum())[np.searchsorted(ends.index, epoch)]
    counted = placed._replace(step=own + offsets)
    return counted.where(np.argsort(counted.step, kind="stable"))
