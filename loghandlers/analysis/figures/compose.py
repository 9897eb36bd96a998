"""Describe the figure of some runs: choose its panels, and name its lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from loghandlers.analysis.choosing import Choice, choose, labels, match_metrics
from loghandlers.analysis.curves import Run
from loghandlers.analysis.figures.chart import Chart
from loghandlers.analysis.figures.limits import fitted_panels
from loghandlers.analysis.figures.lines import line_of
from loghandlers.analysis.figures.order import main_metrics
from loghandlers.report import Reporter, visible

_MOST_WRITERS = 16  # that get a line each; more become a mean and a band
_NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:e-?\d+)?)")
_ALL_BINS = 60_000  # shared among all lines, so that a page of many runs stays quick
_BINS = (150, 2000)  # the fewest and the most for one line


@dataclass(frozen=True)
class View:
    """How the user wants runs drawn: the patterns of metrics, the smoothing, and the scale."""

    y: Sequence[str] = ()
    smooth: float | None = None
    log: bool = False

    def __post_init__(self) -> None:
        smooth = self.smooth
        is_valid = isinstance(smooth, Real) and smooth >= 0 and (smooth < 1 or smooth % 1 == 0)
        if smooth is not None and not is_valid:
            raise ValueError(f"smooth must be a number of points, or a weight such as 0.9; not {smooth!r}")

    def metrics(self, runs: Sequence[Run], goal: str | None) -> list[str]:
        """List the metrics that get a panel. `goal` is the one by which the runs are ranked."""
        matched = match_metrics(runs, self.y)
        return matched if self.y else main_metrics(runs, matched, goal)


def compose(runs: Sequence[Run], choice: Choice, view: View, reporter: Reporter) -> Chart:
    """Describe the figure that `plot` draws."""
    ranking = choose(runs, choice)
    if not ranking.runs:
        raise ValueError("no run meets the conditions, so there is nothing to draw")
    metrics, count = view.metrics(ranking.runs, ranking.metric), len(match_metrics(ranking.runs, view.y))
    if not metrics:
        raise ValueError("no column holds a metric, so there is nothing to draw")
    if len(metrics) < count:
        reporter.warn_once(
            f"drawing {len(metrics)} of {count} metrics; choose others with -y, or all with -y '*'"
        )
    named = named_lines(ranking.runs, is_sweep=len(runs) > 1)
    bins = int(np.clip(_ALL_BINS // (len(named) * len(metrics)), *_BINS))
    return chart_of(named, metrics, view, bins)


def named_lines(runs: Sequence[Run], *, is_sweep: bool) -> list[tuple[str, Run]]:
    """Give each run a line and a name. A run that is not of a sweep gets a line for each of its ranks.

    The lines are in the order of their names, so that a run keeps its color when it overtakes another.
    """
    if is_sweep or runs[0].members:
        return sorted(zip(labels(runs), runs, strict=True), key=lambda pair: _by_numbers(pair[0]))
    writers = runs[0].writers()
    return list(writers.items()) if 1 < len(writers) <= _MOST_WRITERS else [("", runs[0])]


def _by_numbers(name: str) -> list[str | float]:
    """A key that sorts `lr=1e-05` before `lr=0.003`, and that before `lr=0.01`."""
    return [float(part) if place % 2 else part for place, part in enumerate(_NUMBER.split(name))]


def chart_of(named: Sequence[tuple[str, Run]], metrics: Sequence[str], view: View, bins: int) -> Chart:
    """Describe a panel for each metric. `bins` is how many places along the x axis are told apart."""
    runs = [run for _, run in named]
    having = {metric: [key for key, run in enumerate(runs) if len(run.curve(metric))] for metric in metrics}
    drawn = sorted({key for keys in having.values() for key in keys})
    is_time = {
        runs[key].x: isinstance(runs[key].curve(metric).index, pd.DatetimeIndex)
        for metric, keys in having.items()
        for key in keys
    }
    if not is_time:
        raise ValueError("no row has both a metric and a step, so there is nothing to draw")
    if len(set(is_time.values())) > 1:
        raise ValueError(f"the runs count in {' and '.join(is_time)}, which share no axis; choose one as `x`")
    lines = {
        visible(metric): [line_of(runs[key], metric, drawn.index(key), view.smooth, bins) for key in keys]
        for metric, keys in having.items()
    }
    x_label = visible(", ".join(f"{x} (UTC)" if is_time[x] else x for x in is_time))
    names = [visible(named[key][0]) for key in drawn]
    return Chart(fitted_panels(lines, view.log), names, x_label, any(is_time.values()))
