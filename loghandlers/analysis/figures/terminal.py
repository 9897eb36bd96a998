"""Draw a chart in a terminal: uniplot sets the Braille dots, and rich lays the panels out."""

from typing import Any

import numpy as np
import uniplot
from matplotlib.ticker import MaxNLocator
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from loghandlers.analysis.figures.chart import COLORS, Array, Chart, Line, Panel, Points

PANEL_HEIGHT = 9  # the least that reads well, in characters
_PANEL_WIDTH = 39
_USUAL_HEIGHT = 14
_MOST_HEIGHT = 30
_FRAME_HEIGHT = 4  # a title, two borders, and the labels of the x axis


def draw_figure(chart: Chart, width: int, height: int | None) -> RenderableType:
    """Draw the panels, and a legend below. With a `height`, the last panels are left out if they must be."""
    legend = draw_legend(chart, width)
    if height is None:
        height = chart.grid(most_across(width))[0] * _USUAL_HEIGHT
    else:
        height -= min(len(legend), height // 4)
        chart = chart._replace(panels=chart.panels[: max(height // PANEL_HEIGHT, 1) * most_across(width)])
    return Group(draw_panels(chart, width, height), *legend)


def draw_panels(chart: Chart, width: int, height: int) -> RenderableType:
    """Lay the panels out in so many characters. They take more lines only if they would be too low."""
    down, across = chart.grid(most_across(width))
    size = (width + 1) // across - 1, min(max(height // down, _FRAME_HEIGHT + 2), _MOST_HEIGHT)
    drawn = [_draw_panel(chart, panel, *size) for panel in chart.panels]
    grid = Table.grid(padding=(0, 1))
    for _ in range(across):
        grid.add_column(width=size[0], no_wrap=True)
    for start in range(0, len(drawn), across):
        grid.add_row(*drawn[start : start + across])
    return grid


def most_across(width: int) -> int:
    return min(max((width + 1) // (_PANEL_WIDTH + 1), 1), 3)


def draw_legend(chart: Chart, width: int) -> list[Text]:
    """List the lines' names, as many to a row as fit."""
    rows: list[Text] = []
    for key, name in enumerate(chart.names):
        entry = Text.assemble(("● ", chart.color(key)), name)
        if rows and rows[-1].cell_len + 3 + entry.cell_len <= width:
            rows[-1] += Text("   ") + entry
        elif name:
            rows.append(entry)
    return rows


def _draw_panel(chart: Chart, panel: Panel, width: int, height: int) -> RenderableType:
    title = Text(panel.metric, "bold")
    if not panel.lines:
        return title
    rows = height - _FRAME_HEIGHT
    labels = _y_labels(panel, rows)
    gutter = max(map(len, labels))
    columns = max(width - gutter - 2, 2)
    ends = np.concatenate([line.points.x[[0, -1]] for other in chart.panels for line in other.lines])
    first, last = ends.min(), ends.max()

    def across(x: Array) -> Array:
        return np.asarray((x - first) / (last - first) if first < last else np.full(len(x), 0.5), float)

    box = _draw_box(chart, panel, [across(line.points.x) for line in panel.lines], columns, rows)
    for line in panel.lines:
        for symbol, x, row in _marks(panel, line):
            for column in np.unique(1 + np.minimum(across(x) * columns, columns - 1).astype(int)).tolist():
                mark = Text(symbol, chart.color(line.key))
                box[row] = Text.assemble(box[row][:column], mark, box[row][column + 1 :])
    body = [Text.assemble((label.rjust(gutter), "dim"), row) for label, row in zip(labels, box, strict=True)]
    left, right = _x_label(first), _x_label(last)
    name = chart.x_label.center(columns + 2 - len(left) - len(right))
    footer = Text(" " * gutter + left + (name if name.startswith(" ") else " ") + right, "dim")
    return Group(Text(" " * gutter) + title, *body, footer)


def _draw_box(chart: Chart, panel: Panel, xs: list[Array], columns: int, rows: int) -> list[Text]:
    """Draw the lines in a frame. Both axes run from 0 to 1, since uniplot's labels can be of any width."""
    series = [(np.zeros(1), np.full(1, -1.0), COLORS[0], False)]  # out of view, since uniplot needs a point
    for line, x in zip(panel.lines, xs, strict=True):
        y, color = _heights(panel, line.points.y), chart.color(line.key)
        if not np.isnan(y).all():
            series.append((x, y, color, True))
        if (dots := Points(x, y).isolated()).any():
            series.append((x[dots], y[dots], color, False))
    all_x, all_y, colors, is_joined = map(list, zip(*series, strict=True))
    text = uniplot.plot_to_string(
        all_y,
        all_x,
        lines=is_joined,
        color=colors,
        character_set="braille",
        width=columns,
        height=rows,
        x_min=0,
        x_max=1.0001,
        y_min=0,
        y_max=1,
        x_labels=False,
        y_labels=False,
        x_gridlines=[],
        y_gridlines=[],
    )
    return list(Text.from_ansi(text).split())


def _heights(panel: Panel, y: Array) -> Array:
    """Scale values so that the axis runs from 0 to 1. Those far outside it come nearer."""
    low, high = panel.low, panel.high
    if panel.is_log:
        y, low, high = np.log(np.where(y > 0, y, np.nan)), np.log(low), np.log(high)
    span = high - low
    return np.asarray((np.clip(y, low - 10 * span, high + 10 * span) - low) / span)


def _marks(panel: Panel, line: Line) -> list[tuple[str, Array, int]]:
    """List each mark's symbol, its places, and the border on which it stands."""
    above, below = panel.exits(line)
    return [("▲", above.x, 0), ("▼", below.x, -1), ("×", line.not_finite, -1)]  # noqa: RUF001


def _y_labels(panel: Panel, rows: int) -> list[str]:
    """Return a label for each row of a box and for its borders. The rows that hold a round value show it."""
    count = max(rows // 2, 3)
    ticks = MaxNLocator(count, steps=[1, 2, 5, 10]).tick_values(panel.low, panel.high)
    if panel.is_log and panel.high > 100 * panel.low:
        ticks = 10 ** np.asarray(
            MaxNLocator(count, integer=True).tick_values(*np.log10([panel.low, panel.high]))
        )
    labels = [""] * (rows + 2)
    for tick, height in zip(ticks, _heights(panel, np.asarray(ticks)), strict=True):
        if 0 <= height < 1:
            labels[rows - int(height * rows)] = _y_label(tick)
    return labels


def _y_label(value: float) -> str:
    """Write a value in full, or with an exponent if that is much shorter."""
    plain, scientific = f"{value + 0:.12g}", np.format_float_scientific(value, 11, trim="-", exp_digits=1)
    return scientific if len(scientific) < len(plain) - 1 else plain


def _x_label(x: Any) -> str:
    if isinstance(x, np.datetime64):
        return f"{x.item():%m-%d %H:%M:%S}"
    return f"{x:,}" if isinstance(x, np.integer) else f"{x:.6g}"
