"""Draw a chart with matplotlib, for a PNG or SVG file or a notebook."""

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from loghandlers.analysis.figures.chart import Chart, Line, Panel, Points

_MOST_LEGEND_ENTRIES = 64
_LEGEND_LETTERS = 60  # in a line
_FARTHEST = 1e250  # beyond any axis; matplotlib overflows near the largest float


class Picture(Figure):
    """A Figure that a notebook shows even if pyplot was never imported."""

    def encoded(self, format: str) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format=format)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.encoded("png")


def draw_image(chart: Chart) -> Picture:
    down, across = chart.grid()
    figure = Picture((max(6, 4 * across), 3 * down + 0.2), dpi=110, layout="constrained")
    for number, panel in enumerate(chart.panels, 1):
        axes = figure.add_subplot(down, across, number, sharex=figure.axes[0] if figure.axes else None)
        _set_axes(axes, chart, panel)
        for line in panel.lines:
            _draw_line(axes, panel, line, chart.color(line.key))
    if any(chart.names) and len(chart.names) <= _MOST_LEGEND_ENTRIES:
        _add_legend(figure, chart)
    return figure


def _draw_line(axes: Axes, panel: Panel, line: Line, color: str) -> None:
    if line.band:
        axes.fill_between(
            line.band.x, *np.clip(line.band[1:], -_FARTHEST, _FARTHEST), color=color, alpha=0.18, linewidth=0
        )
    for points in line.faint:
        _draw_points(axes, points, color=color, alpha=0.25, zorder=1)
    _draw_points(axes, line.points, color=color)
    above, below = panel.exits(line)
    for marker, x, edge in ("^", above.x, 1), ("v", below.x, 0), ("x", line.not_finite, 0):
        if len(x):
            on_edge = axes.get_xaxis_transform()
            axes.plot(x, np.full(len(x), edge), marker, color=color, transform=on_edge, clip_on=False)


def _draw_points(axes: Axes, points: Points, **style: Any) -> None:
    if (dotted := points.dotted()).any():
        style |= {"marker": "o", "markersize": 3, "markevery": dotted.tolist()}
    axes.plot(points.x, points.y.clip(-_FARTHEST, _FARTHEST), linewidth=1.2, **style)


def _set_axes(axes: Axes, chart: Chart, panel: Panel) -> None:
    axes.set_title(textwrap.fill(panel.metric, 40, max_lines=3), parse_math=False)
    axes.set_xlabel(chart.x_label, parse_math=False)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    if panel.is_log:
        axes.set_yscale("log", nonpositive="mask")
    axes.set_ylim(panel.low, panel.high)
    if chart.is_time:
        locator = dates.AutoDateLocator(minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        is_whole = all(line.points.x.dtype.kind == "i" for line in panel.lines)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=is_whole))


def _add_legend(figure: Figure, chart: Chart) -> None:
    """Use as many columns as fit, and make the figure larger by the legend's size."""
    labels = [textwrap.fill(name, _LEGEND_LETTERS).replace("$", r"\$") for name in chart.names]
    handles = [Line2D([], [], color=chart.color(key), linewidth=2) for key in range(len(labels))]
    renderer = FigureCanvasAgg(figure).get_renderer()  # type: ignore[no-untyped-call]
    width, height = figure.get_size_inches()
    for columns in range(min(len(labels), 8), 0, -1):
        legend = figure.legend(handles, labels, loc="outside lower center", ncols=columns, frameon=False)
        size = np.divide(legend.get_window_extent(renderer).size, figure.dpi)
        if size[0] < width - 0.2 or columns == 1:
            break
        legend.remove()
    figure.set_size_inches(max(width, size[0] + 0.2), height + size[1])
