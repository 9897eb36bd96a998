"""Measure how far a run has come, and how many steps it makes in a second."""

import statistics
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from loghandlers.analysis.curves import LoggedRun, Run

_RECENT_ROWS = 200  # of each writer
_RECENT_SIGHTINGS = 20
_STRETCHES = 5

Moment = tuple[float, float]  # seconds, and the step


class Pace(NamedTuple):
    step: float | None = None
    per_second: float | None = None


class Speedometer:
    """Goes by the times of a run's last rows or, if they have none, by when its steps were seen here."""

    def __init__(self) -> None:
        self._seen: dict[object, deque[Moment]] = defaultdict(lambda: deque(maxlen=_RECENT_SIGHTINGS))

    def pace(self, run: Run) -> Pace:
        """Return a run's last step and its speed. A mean has those of the member that is furthest behind."""
        if run.members:
            return min(map(self.pace, run.members), key=lambda pace: pace.step or 0)
        if not isinstance(run, LoggedRun) or run.sheet.column(run.step).dtype.kind == "M":
            return Pace()
        kept = np.flatnonzero(~run.placed.is_replaced)
        recent = run.placed.where(kept[-_RECENT_ROWS * max(run.placed.writer[kept[-1]] + 1, 1) :])
        seconds, last = run.sheet.floats(run.sheet.clock, recent.rows) / 1e6, float(recent.step[-1])
        is_timed = ~np.isnan(seconds)
        if is_timed.any():
            return Pace(last, _speed([*zip(seconds[is_timed], recent.step[is_timed], strict=True)]))
        seen = self._seen[run.path, run.name]
        if not seen or seen[-1][1] != last:
            seen.append((time.monotonic(), last))
        return Pace(last, _speed([*seen][1:]))  # the first may have been logged long before it was seen


def _speed(moments: Sequence[Moment]) -> float | None:
    """Return the median speed of a few stretches, so that a pause for a checkpoint does not count."""
    ends = moments[:: -(len(moments) // (_STRETCHES + 1) + 1)]
    speeds = [
        (step - earlier) / (now - then)
        for (now, step), (then, earlier) in pairwise(ends)
        if now > then and step > earlier
    ]
    return statistics.median(speeds) if speeds else None
