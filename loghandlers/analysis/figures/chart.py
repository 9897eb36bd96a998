"""The description of a figure as panels and lines, from which each output draws."""

import colorsys
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

COLORS = "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #8c564b #e377c2 #7f7f7f #bcbd22 #17becf".split()  # noqa: SIM905
_FEW_POINTS = 30  # so few get a dot each


class Points(NamedTuple):
    """Values in the order of `x`, which holds numbers or UTC times. A NaN leaves a gap."""

    x: Array
    y: Array

    def isolated(self) -> Array:
        """Mark the points that stand between two gaps, which a line would not show."""
        gaps = np.concatenate([[True], np.isnan(self.y), [True]])
        return np.asarray(~gaps[1:-1] & gaps[:-2] & gaps[2:])

    def dotted(self) -> Array:
        """Mark the points that get a dot: the isolated ones, or all those of a short line."""
        return np.asarray(~np.isnan(self.y)) if len(self.x) <= _FEW_POINTS else self.isolated()


class Band(NamedTuple):
    x: Array
    low: Array
    high: Array


class Line(NamedTuple):
    """One metric of one run or rank."""

    key: int  # an index into the chart's names and colors
    points: Points
    band: Band | None  # the spread of the ranks or runs whose mean the line is
    faint: Sequence[Points]  # the values before smoothing, or those that a resume replaced
    not_finite: Array  # the x of values that are NaN or infinite


class Panel(NamedTuple):
    metric: str
    lines: Sequence[Line]
    low: float  # the ends of the y axis
    high: float
    is_log: bool

    def exits(self, line: Line) -> tuple[Points, Points]:
        """Return the points at which a line leaves the axis: at the top, and at the bottom."""
        x, y = line.points
        above, below = (out & ~np.append(False, out[:-1]) for out in (y > self.high, y < self.low))
        return Points(x[above], y[above]), Points(x[below], y[below])


class Chart(NamedTuple):
    """A whole figure. Its text has no control characters, but each output must escape its own markup."""

    panels: Sequence[Panel]
    names: Sequence[str]  # of the lines; a lone line's is empty
    x_label: str
    is_time: bool

    def color(self, key: int) -> str:
        if len(self.names) <= len(COLORS):
            return COLORS[key]
        lightness = 0.55 if key % 2 else 0.38  # tells neighbours apart
        parts = colorsys.hls_to_rgb(0.8 * key / len(self.names), lightness, 0.75)
        return "#" + bytes(round(255 * part) for part in parts).hex()

    def grid(self, most_across: int = 3) -> tuple[int, int]:
        """Return the fewest rows that hold the panels, and the fewest columns that those need."""
        down = math.ceil(len(self.panels) / most_across)
        return down, math.ceil(len(self.panels) / down)
