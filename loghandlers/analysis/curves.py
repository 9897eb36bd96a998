"""A run and its curves: one value for each step, without what a resume replaced, averaged over writers."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from loghandlers.analysis.metrics import STEPS, by_importance, is_loss, is_validation
from loghandlers.analysis.model.arrays import changes, combined, members
from loghandlers.analysis.model.placing import Placed
from loghandlers.analysis.model.sheet import Array, Sheet
from loghandlers.analysis.table import Column

_NO_CURVE = pd.DataFrame({"mean": [], "low": [], "high": [], "complete": np.zeros(0, bool)})


@dataclass(eq=False)
class Run:
    """One run, or the mean of several."""

    name: str
    path: str  # its folder, or its file
    logs: list[str]
    x: str  # the column that its curves are drawn against
    settings: dict[str, Any]
    metrics: list[str]
    labels: dict[str, Any] = field(default_factory=dict)  # the settings that `by` named
    members: list["Run"] = field(default_factory=list)  # of a mean
    status_paths: list[str] = field(default_factory=list)  # whose stored status is this run's
    _curves: dict[str, pd.DataFrame] = field(default_factory=dict, init=False)

    def curve(self, metric: str) -> pd.DataFrame:
        """Return a metric's points, indexed by `x`. It is empty if the run lacks the metric.

        The columns are `mean`, `low` and `high`, over the writers or the members, and `complete`, which says
        whether all of them have logged the point.
        """
        if metric not in self._curves:
            self._curves[metric] = self._make_curve(metric)
        return self._curves[metric]

    def writers(self) -> dict[str, "Run"]:
        """Return a run for each writer, by name, or none if there is only one."""
        return {}

    def replaced(self, metric: str) -> list[Column]:
        """Return each stretch of a writer's values that a resume replaced, indexed by step."""
        return []

    def times(self) -> Column:
        """Return the time at which each step was logged. It is empty if the rows have no times."""
        return pd.Series(dtype="datetime64[us, UTC]")

    @property
    def is_diverged(self) -> bool:
        return any(member.is_diverged for member in self.members)

    def _make_curve(self, metric: str) -> pd.DataFrame:
        curves = [curve for member in self.members if len(curve := member.curve(metric))]
        if not curves:
            return _NO_CURVE
        points = pd.concat(curves)
        values = points["mean"].groupby(level=0)
        curve = values.agg(["mean", "min", "max"]).set_axis(["mean", "low", "high"], axis=1)
        curve = curve.mask(values.count() < values.size(), axis=0)  # pandas would skip a NaN
        return curve.assign(complete=points["complete"].groupby(level=0).sum() == len(self.members))


@dataclass(eq=False, kw_only=True)
class LoggedRun(Run):
    """A run whose curves come from rows of a table."""

    sheet: Sheet
    placed: Placed
    step: str  # the column that orders its rows, which `x` need not be
    has_ranks: bool

    def with_more_rows(self, sheet: Sheet, placed: Placed, grown: Collection[str]) -> "LoggedRun":
        """Return the run with rows added, which have cells only in `grown`. The other curves are kept."""
        run = replace(self, sheet=sheet, placed=placed)
        if self.x == self.step:
            kept = (name for name in self._curves if sheet.spelling(name) not in grown)
            run._curves = {name: self._curves[name] for name in kept}
        return run

    def writers(self) -> dict[str, Run]:
        groups, runs = members(self.placed.writer), dict[str, Run]()
        for places in groups if len(groups) > 1 else ():
            writer = self.placed.writer[places[0]]
            name = "no rank" if writer < 0 else f"{'rank' if self.has_ranks else 'process'} {writer}"
            runs[name] = replace(self, name=name, placed=self.placed.where(places))
        return runs

    def replaced(self, metric: str) -> list[Column]:
        if self.x != self.step or not self.placed.is_replaced.any():
            return []
        placed, values = self._cells(self.sheet.numbers(metric), self.placed.where(self.placed.is_replaced))
        stretches = members(combined(placed.launch, placed.writer))
        return [
            pd.Series(values[some], self._index(placed.step[some])) for some in stretches if len(some) > 1
        ]

    def times(self) -> Column:
        placed, times = self._cells(self.sheet.clock.astype(np.int64), self._kept)
        firsts = changes(placed.step)
        series = pd.Series(pd.to_datetime(times[firsts], unit="us", utc=True))
        return series.set_axis(self._index(self._x_at(placed.step[firsts])))

    @cached_property
    def is_diverged(self) -> bool:
        """Whether the chief loss of training, or of validation, ends in a value that is not finite."""
        losses = [name for name in by_importance(self.metrics) if is_loss(name)]
        chief = {is_validation(name): name for name in reversed(losses)}
        ends = [self._last(name) for name in chief.values()]
        # Hugging Face's Trainer logs a loss that is NaN as 0.0, but not so the gradient's norm.
        return not np.isfinite(ends).all() or (0 in ends and not np.isfinite(self._last("grad_norm")))

    def _last(self, metric: str) -> float:
        """Return a metric's last value. The last steps usually have it, and spare making the whole curve."""
        start = np.searchsorted(self.placed.step, self.placed.step[-100:][0])
        end = (
            self
            if metric in self._curves
            else replace(self, placed=Placed(*(a[start:] for a in self.placed)))
        )
        values = (end if len(end.curve(metric)) else self).curve(metric)["mean"].to_numpy()
        return float(values[-1]) if len(values) else 1.0

    @cached_property
    def _kept(self) -> Placed:
        return self.placed.where(~self.placed.is_replaced) if self.placed.is_replaced.any() else self.placed

    def _cells(self, column: Column, placed: Placed) -> tuple[Placed, Array]:
        present, places = self.sheet.find(column, placed.rows)
        return placed if len(places) == len(present) else placed.where(present), column.to_numpy()[places]

    def _make_curve(self, metric: str) -> pd.DataFrame:
        column = self.sheet.numbers(metric)
        placed, values = self._cells(column, self._kept)
        if not len(values):
            return _NO_CURVE
        placed, values = _one_for_each_writer(placed, values)
        starts = np.flatnonzero(changes(placed.step))
        mean, low, high = _spread(values, starts)
        complete = np.ones(len(starts), bool)
        if placed.writer.any():
            expected = _writers_of_launches(self._cells(column, self.placed)[0])
            complete = np.diff(starts, append=len(values)) >= expected[placed.launch[starts]]
        xs = self._x_at(placed.step[starts])
        if self.x != self.step:
            order = np.argsort(xs, kind="stable")[: np.isfinite(xs).sum()]
            starts = np.flatnonzero(changes(xs[order]))
            xs, mean, complete = xs[order][starts], _spread(mean[order], starts)[0], complete[order][starts]
            low, high = np.minimum(low[order][starts], mean), np.maximum(high[order][starts], mean)
        columns = {"mean": mean, "low": low, "high": high, "complete": complete}
        return pd.DataFrame(columns, self._index(xs), copy=False)

    def _x_at(self, steps: Array) -> Array:
        """Return the value of `x` at some steps: the mean of those that were logged there, or NaN."""
        if self.x == self.step:
            return steps
        xs = self.sheet.floats(self.sheet.positions(self.x), self._kept.rows)
        by_step = pd.Series(np.where(np.isfinite(xs), xs, np.nan)).groupby(self._kept.step).mean()
        return by_step.reindex(steps).to_numpy()

    def _index(self, xs: Array) -> Any:
        kind = self._x_type
        if kind.kind == "M":
            return pd.Index(pd.Series(np.nan_to_num(xs).astype(np.int64)).astype(kind), name=self.x)
        is_whole = (kind.kind == "i" or self.x.lower() in STEPS) and np.array_equal(xs, np.trunc(xs))
        is_whole = is_whole and np.abs(xs).max(initial=0) < 2**63
        return pd.Index(xs.astype(np.int64) if is_whole else xs, name=self.x, copy=False)

    @cached_property
    def _x_type(self) -> Any:
        column = self.sheet.positions(self.x)
        return column.dtype if len(column) else np.dtype(np.int64)


def _one_for_each_writer(placed: Placed, values: Array) -> tuple[Placed, Array]:
    """Leave one value for each step and writer: the last, or their mean if most steps have several."""
    if np.ptp(placed.priority):
        starts = np.flatnonzero(changes(placed.step))
        least = np.repeat(np.minimum.reduceat(placed.priority, starts), np.diff(starts, append=len(values)))
        placed, values = placed.where(placed.priority == least), values[placed.priority == least]
    starts = np.flatnonzero(changes(placed.step, placed.writer))
    if len(starts) == len(values):
        return placed, values
    lasts = np.append(starts[1:], len(values)) - 1
    most_repeat = 2 * (lasts > starts).sum() > len(starts) and not np.ptp(
        placed.launch[starts] - placed.launch[lasts]
    )
    return placed.where(lasts), _spread(values, starts)[0] if most_repeat else values[lasts]


def _spread(values: Array, starts: Array) -> tuple[Array, Array, Array]:
    """Return the mean, the least and the greatest of each group of values. A NaN makes all three NaN."""
    if len(starts) == len(values):
        return values, values, values
    with np.errstate(all="ignore"):
        low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        mean = np.add.reduceat(values, starts, dtype=float) / np.diff(starts, append=len(values))
    is_shared = low == high  # such a value is not rounded, and a whole one keeps its type
    return low if is_shared.all() else np.where(is_shared, low, mean), low, high


def _writers_of_launches(placed: Placed) -> Array:
    """Count the writers that have rows in each launch."""
    width = placed.writer.max() + 2
    pairs = pd.unique(placed.launch * width + placed.writer + 1)
    return np.bincount(pairs // width)
