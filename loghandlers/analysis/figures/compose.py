"""Describe the figure of some runs: choose its panels, and name its lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from loghandlers.analysis.choosing import Choice, choose, labels, match_metrics
from loghandlers.analysis.curves import Run
from loghandlers.analysis.figures.chart import Chart, visible
from loghandlers.analysis.figures.limits import fitted_panels
from loghandlers.analysis.figures.lines import line_of
from loghandlers.analysis.figures.order import main_metrics
from loghandlers.report import Reporter

_MOST_WRITERS = 16  # that get a line each; more become a mean and a band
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
    named = named_lines(in_found_order(ranking.runs, runs), is_sweep=len(runs) > 1)
    bins = int(np.clip(_ALL_BINS // (len(named) * len(metrics)), *_BINS))
    return chart_of(named, metrics, view, bins)


def in_found_order(chosen: Sequence[Run], found: Sequence[Run]) -> list[Run]:
    """Undo a ranking, so that a run keeps its color when it overtakes another."""
    places = {run: place for place, run in enumerate(found)}
    return sorted(chosen, key=lambda run: places[run.members[0] if run.members else run])


def named_lines(runs: Sequence[Run], *, is_sweep: bool) -> list[tuple[str, Run]]:
    """Give each run a line and a name. A run that is not of a sweep gets a line for each of its ranks."""
    if is_sweep or runs[0].members:
        return list(zip(labels(runs), runs, strict=True))
    writers = runs[0].writers()
    return list(writers.items()) if 1 < len(writers) <= _MOST_WRITERS else [("", runs[0])]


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
