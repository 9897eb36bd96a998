"""Turn a run's curve into a line: smoothed, and thinned to what a picture can show."""

import math
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from loghandlers.analysis.curves import Run
from loghandlers.analysis.figures.chart import Array, Band, Line, Points

_MOST_RESUMES = 100


def line_of(run: Run, metric: str, key: int, smooth: float | None, bins: int) -> Line:
    """Make a run's line. A long curve keeps a few points in each of `bins` stretches."""
    curve = run.curve(metric)
    x = _positions(curve.index)
    mean, low, high = (curve[name].to_numpy(float) for name in ("mean", "low", "high"))
    smoothed = _smoothed(mean, smooth)
    band, faint = None, []
    if (low < high).any():
        band = _thinned_band(x, _smoothed(low, smooth), _smoothed(high, smooth), bins)
    elif smoothed is not mean:
        faint = [_thinned(x, mean, bins)]
    else:
        stretches = islice(run.replaced(metric), _MOST_RESUMES)
        faint = [_thinned(_positions(old.index), old.to_numpy(float), bins) for old in stretches]
    is_bad = ~np.isfinite(mean)
    not_finite = x[is_bad & ~np.append(False, is_bad[:-1])]  # where each gap begins
    return Line(key, _thinned(x, smoothed, bins), band, faint, not_finite[:: len(not_finite) // bins + 1])


def _positions(index: Any) -> Array:
    return np.asarray(index.to_numpy("datetime64[us]") if isinstance(index, pd.DatetimeIndex) else index)


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, np.nan)


def _smoothed(values: Array, smooth: float | None) -> Array:
    """Average each value with those before it. A curve no longer than the window stays as it is."""
    if not smooth or len(values) <= (smooth if smooth >= 1 else round(1 / (1 - smooth))):
        return values
    finite = pd.Series(_finite(values))
    window = finite.rolling(int(smooth), min_periods=1) if smooth >= 1 else finite.ewm(alpha=1 - smooth)
    return np.where(np.isfinite(values), window.mean(), np.nan)


def _thinned(x: Array, y: Array, bins: int) -> Points:
    """Keep the ends, and each bin's lowest point, highest point and first gap, so that no spike is lost."""
    y = _finite(y)
    if len(x) <= 3 * bins:
        return Points(x, y)
    width = math.ceil(len(x) / bins)
    rows = np.pad(y, (0, -len(y) % width), "edge").reshape(-1, width)
    gaps = np.isnan(rows)
    picks = np.where(gaps, np.inf, rows).argmin(1), np.where(gaps, -np.inf, rows).argmax(1), gaps.argmax(1)
    kept = np.unique(np.append(np.array(picks) + width * np.arange(len(rows)), [0, len(x) - 1]))
    return Points(x[kept], y[kept])


def _thinned_band(x: Array, low: Array, high: Array, bins: int) -> Band:
    starts = np.union1d(np.arange(0, len(x), len(x) // bins + 1), len(x) - 1)
    low, high = np.fmin.reduceat(_finite(low), starts), np.fmax.reduceat(_finite(high), starts)
    known = ~np.isnan(low) & ~np.isnan(high)
    return Band(x[starts][known], low[known], high[known])
