"""Fit each panel's y axis to the healthy lines, so that one diverged run does not flatten the others.

A line is unhealthy if it has blown up, or if it is a loss that ends far above where most lines begin.
A run whose loss is unhealthy is left out of every axis. A score that is high is never cut off.
"""

import statistics
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from loghandlers.analysis.figures.chart import Array, Line, Panel, Points
from loghandlers.analysis.figures.order import is_schedule
from loghandlers.analysis.metrics import direction

_BLOWN_UP = 1000  # times its usual size, for any metric
_HIGH_LOSS = 10  # times its usual size, on a linear axis
_LARGEST = 1e200  # an axis, with its margins and ticks, must stay finite
_MARGIN = 0.05


def fitted_panels(lines: Mapping[str, Sequence[Line]], log: bool) -> list[Panel]:
    """Make a panel of each metric's lines. With `log`, an axis with a positive value is logarithmic."""
    bounds = {metric: _bounds(metric, some, log) for metric, some in lines.items()}
    unhealthy = {
        metric: {line.key for line in some if not _ends_within(line, *bounds[metric])}
        for metric, some in lines.items()
    }
    diverged = {key for metric, keys in unhealthy.items() if direction(metric) is False for key in keys}
    return [
        _fitted(metric, some, bounds[metric], diverged | unhealthy[metric], log)
        for metric, some in lines.items()
    ]


def _bounds(metric: str, lines: Sequence[Line], log: bool) -> tuple[float, float]:
    """Return the least and the greatest value that a healthy line could have."""
    is_loss, is_score = direction(metric) is False, direction(metric) is True
    sizes = [size for line in lines if len(size := np.abs(line.points.y[np.abs(line.points.y) > 0]))]
    if not sizes or is_schedule(metric):
        return -_LARGEST, _LARGEST
    # A loss can blow up within a few steps, whereas a counter or a reward rises from almost nothing.
    starts = [float(size[0] if is_loss else np.median(size[: len(size) // 10 + 1])) for size in sizes]
    steady = [size for size, start in zip(sizes, starts, strict=True) if size[-1] <= _BLOWN_UP * start]
    falling = [size for size in steady if is_loss and size[-1] <= size[0]]
    levels = [float(max(size[0], np.quantile(size, 0.95, method="lower"))) for size in falling or steady]
    usual = statistics.median_low(levels) if levels else min(starts)
    top = np.inf if is_score else usual * (_HIGH_LOSS if is_loss and levels and not log else _BLOWN_UP)
    return max(-usual * _BLOWN_UP, -_LARGEST), min(top, _LARGEST)


def _ends_within(line: Line, low: float, high: float) -> bool:
    return bool(low <= line.points.y[-1] <= high)


def _fitted(
    metric: str, lines: Sequence[Line], bounds: tuple[float, float], unhealthy: Collection[int], log: bool
) -> Panel:
    values = _values_within(lines, *bounds)
    healthy = _values_within([line for line in lines if line.key not in unhealthy], *bounds)
    if not len(values):
        return Panel(metric, lines, 0, 1, is_log=False)
    if len(healthy):
        if direction(metric) is True:
            healthy = np.append(healthy, values.max())  # a run may have been the best before it diverged
        values = np.append(
            healthy, _values_within([_before_rising(line, bounds[1]) for line in lines], *bounds)
        )
    if not log or values.max() < 1 / _LARGEST:
        return Panel(metric, lines, *_ends(values, healthy), is_log=False)
    values, healthy = (np.log10(some[some >= 1 / _LARGEST]) for some in (values, healthy))
    low, high = _ends(values, healthy, least_margin=1e-12)
    return Panel(metric, lines, 10**low, 10**high, is_log=True)


def _before_rising(line: Line, top: float) -> Line:
    """Cut a line that passes `top` at its lowest point before that. Its rise leaves the axis anyway."""
    x, y = line.points
    if not (y > top).any():
        return line
    stop = np.nan_to_num(y[: np.argmax(y > top) + 1], nan=np.inf).argmin() + 1
    return line._replace(points=Points(x[:stop], y[:stop]), band=None, faint=[])


def _ends(values: Array, healthy: Array, least_margin: float = 1e-280) -> tuple[float, float]:
    """Return the ends of an axis. It holds all values if the healthy ones then still fill half of it."""
    shown = healthy if len(healthy) and np.ptp(values) > 2 * np.ptp(healthy) else values
    low, high = float(shown.min()), float(shown.max())
    margin = max(_MARGIN * (high - low), 1e-12 * abs(high)) if low < high else _MARGIN * (abs(high) or 1)
    margin = max(margin, least_margin)
    return low - margin, high + margin


def _values_within(lines: Sequence[Line], low: float, high: float) -> Array:
    parts = [points.y for line in lines for points in (line.points, *line.faint)]
    parts += [edge for line in lines if line.band for edge in (line.band.low, line.band.high)]
    values = np.concatenate([[], *parts])
    return values[(low <= values) & (values <= high)]
