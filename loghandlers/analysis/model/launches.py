"""Find the launches among progress rows: each time that a job's writers began, from scratch or resumed.

A stretch is a writer's rows from one restart to its next. Stretches of different writers that begin at the
same step are one launch. A writer that lagged behind the checkpoint shows no restart, so one stretch may
also run through several launches.
"""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from loghandlers.analysis.model.arrays import changes, members, stride
from loghandlers.analysis.model.sheet import Array
from loghandlers.analysis.model.steps import Start


class Progress(NamedTuple):
    """The progress rows of one part of a table, in the order of logging."""

    step: Array
    writer: Array
    session: Array  # changes where a writer's process or file does
    kind: Array
    attempt: Array
    from_step: Array  # what an adapter said as the row's session began, or NaN
    is_ordered: bool  # whether the order also holds between different writers


class Undecided(Exception):
    """The rows fit more than one set of runs. The argument says why."""


@dataclass(eq=False)
class Launch:
    start: float
    is_new_run: bool
    attempt: float
    first_row: int
    last_step: float
    abandoned: float | None  # the step that the launch before had reached; None if nothing shows a restart
    is_new_session: bool = False  # then every writer that takes part shows it, by its pid or its file
    row_before: int = -1  # the last row of the launch before

    @property
    def key(self) -> tuple[float, float]:
        return -math.inf if self.is_new_run else self.start, self.attempt


@dataclass
class Stretch:
    rows: Array
    own: Launch  # as this writer alone saw it
    shared: Launch = field(init=False)


def find_launches(progress: Progress) -> tuple[list[Launch], Array]:
    """Return the launches in order, and the index of each row's."""
    writers = members(progress.writer)
    origin = Start.of(progress.step[writers[progress.writer[0] if len(writers) > 1 else 0][:50]])
    origin = origin._replace(step=float(progress.step[0]))
    stretches = sorted((_stretches(progress, rows, origin) for rows in writers), key=len, reverse=True)
    launches: list[Launch] = []
    for own in stretches:
        _align(own, launches, progress.is_ordered)
    index = {launch: number for number, launch in enumerate(launches)}
    launch_of_row = np.zeros(len(progress.step), np.int64)
    for own in stretches:
        ends = [index[stretch.shared] for stretch in own[1:]] + [len(launches)]
        for stretch, end in zip(own, ends, strict=True):
            launch_of_row[stretch.rows] = first = index[stretch.shared]
            for number in range(first + 1, end):
                if launches[number].is_new_run:
                    break
                comes_back = end < len(launches) and not launches[end].is_new_run
                if _runs_through(stretch, launches[number], progress.is_ordered, comes_back):
                    later = stretch.rows[stretch.rows > launches[number].row_before]
                    launch_of_row[later[progress.step[later] >= launches[number].start]] = number
    return launches, launch_of_row


def _stretches(progress: Progress, rows: Array, origin: Start) -> list[Stretch]:
    """Cut one writer's rows at its restarts."""
    step = progress.step[rows]
    is_restart, has_gap = _restarts(progress, rows)
    bounds = [*np.flatnonzero(is_restart | has_gap).tolist(), len(rows)]
    stretches: list[Stretch] = []
    attempt = progress.attempt.min()
    for first, end in pairwise(bounds):
        row, before = rows[first], rows[first - 1]
        start, restarts = Start.of(step[first:end]), bool(first and is_restart[first])
        is_new_session = bool(first and progress.session[row] != progress.session[before])
        said = progress.from_step[row] if is_new_session or not first else math.nan
        is_new = start.is_from_scratch(origin) and (not first or step[first] <= step[first - 1])
        is_new = is_new if math.isnan(said) else not said
        launch = Launch(
            start=start.step if math.isnan(said) else said,
            is_new_run=is_new and not progress.attempt[row] > attempt,  # else it was requeued
            attempt=progress.attempt[row],
            first_row=row,
            last_step=step[end - 1],
            abandoned=progress.step[before] if restarts else None,
            is_new_session=is_new_session,
            row_before=before if restarts and progress.is_ordered else -1,
        )
        stretches.append(Stretch(rows[first:end], launch))
        origin, attempt = start if is_new else origin, launch.attempt
    return stretches


def _restarts(progress: Progress, rows: Array) -> tuple[Array, Array]:
    """Mark where a writer began again, and where it came back after steps that only others logged."""
    step = progress.step[rows]
    move = np.diff(step, prepend=-np.inf)
    is_restart, goes_back, repeats = changes(progress.session[rows]), move < 0, move == 0
    usual = stride(step)
    if goes_back.any() and _is_unordered(step, goes_back, usual):
        return is_restart, np.zeros(len(rows), bool)
    if _is_interleaved(step, move, is_restart, usual):
        raise Undecided("goes back and forth, as if several runs were logged at once")
    # Where most steps repeat, as with gradient accumulation, a repeat shows nothing.
    if repeats.any() and 2 * (repeats[1:] & ~repeats[:-1]).sum() <= (~repeats).sum():
        is_restart |= repeats & ~changes(progress.kind[rows]) & (step > step[0])
        # A run may log its first step twice. That is a restart only if other writers went on in between.
        for place in np.flatnonzero(repeats & (step == step[0])):
            is_restart[place] |= progress.step[rows[place - 1] : rows[place]].max() > step[0]
    has_gap = _jumps(move, usual) & (len(rows) < len(progress.step))
    return is_restart | goes_back, has_gap & (has_gap.sum() <= 1 + len(rows) // 4)


def _jumps(move: Array, usual: float) -> Array:
    """Mark the single moves that are longer than usual. Several alike are another trial's interval."""
    is_single: Array = (move != np.roll(move, 1)) & (move != np.roll(move, -1))
    return is_single & (move > usual) & np.isfinite(move)


def _is_unordered(step: Array, goes_back: Array, usual: float) -> bool:
    """Whether steps were only shuffled: none comes twice, and many go back or they leave no gap."""
    gaps = np.diff(np.sort(step))
    return bool(
        gaps.all() and (goes_back.sum() >= max(2, len(step) / 4) or (gaps == (usual or gaps[0])).all())
    )


def _is_interleaved(step: Array, move: Array, is_restart: Array, usual: float) -> bool:
    """Whether a writer's steps are those of several runs at once, and not of a run that was resumed."""
    goes_back = (move < 0) & ~is_restart
    if not goes_back.any():
        return False
    distinct, counts = np.unique(step, return_counts=True)
    is_mid_run = (step > distinct[0]) & ~is_restart
    # A resume never returns to where it left off.
    jumps = np.flatnonzero(_jumps(move, usual))
    returns = np.isin(step[jumps] - usual, step[np.flatnonzero(goes_back) - 1])
    is_regular = (np.diff(distinct) == usual).all() and not (jumps < goes_back.argmax()).any()
    # And the steps that it repeats are more frequent than those before them.
    restarts = ((move <= 0) & is_mid_run).sum() + (step[1] == step[0])
    may_accumulate = step[1] == step[0] and not (goes_back & is_mid_run).any()
    is_level = restarts > 1 and not may_accumulate and (np.diff(counts) <= 0).all()
    is_restless = (goes_back & is_mid_run).sum() >= max(10, len(step) / 5)
    return bool((is_regular and returns.any()) or is_level or is_restless)


def _align(stretches: list[Stretch], launches: list[Launch], is_ordered: bool) -> None:
    """Give each stretch of a writer one of the launches of the writers before, or add a launch for it."""
    places: dict[tuple[float, float], list[int]] = {}
    for place, launch in enumerate(launches):
        places.setdefault(launch.key, []).append(place)
    keys = [stretch.own.key for stretch in stretches]
    known, at, added = list(launches), -1, []
    for number, stretch in enumerate(stretches):
        later = [place for place in places.get(stretch.own.key, []) if place > at]
        if later:
            spare = max(len(later) - keys[number:].count(stretch.own.key), 0)  # launches that it missed
            at = later[_likeliest(stretch, [known[place] for place in later[: spare + 1]], is_ordered)]
            stretch.shared = known[at]
            if stretch.shared.abandoned is None:
                stretch.shared.abandoned = stretch.own.abandoned
        else:
            while at + 1 < len(known) and _comes_before(known[at + 1], stretch, is_ordered, is_first=at < 0):
                at += 1
            stretch.shared = stretch.own
            added.append((at + 1, stretch.own))
    for place, launch in reversed(added):
        launches.insert(place, launch)


def _likeliest(stretch: Stretch, launches: list[Launch], is_ordered: bool) -> int:
    """Choose among launches that begin as a stretch does: by the order of rows, or else by the last step."""
    if is_ordered:
        return max(sum(launch.first_row < stretch.rows[-1] for launch in launches) - 1, 0)
    distances = [abs(launch.last_step - stretch.own.last_step) for launch in launches]
    if stretch.own.is_new_run and distances.count(min(distances)) > 1:
        raise Undecided("begins again more often in some ranks' files than in others")
    return distances.index(min(distances))


def _comes_before(launch: Launch, stretch: Stretch, is_ordered: bool, is_first: bool) -> bool:
    if is_first or is_ordered:
        return is_first or launch.first_row < stretch.rows[0]
    return not launch.is_new_run and launch.start <= stretch.own.start


def _runs_through(stretch: Stretch, launch: Launch, is_ordered: bool, comes_back: bool) -> bool:
    """Whether a writer took part in a resume without going back. `comes_back`: it is in a later one."""
    if launch.abandoned is None:
        return True
    last = stretch.own.last_step
    if is_ordered:  # but a rank that writes in batches may be done before another's first row
        return bool(stretch.rows[-1] > launch.first_row or last >= launch.last_step > launch.abandoned)
    lead = abs(last - launch.abandoned) - abs(last - launch.last_step)
    return not launch.is_new_session and (lead > 0 or (comes_back and lead == 0))
