"""Draw a chart with plotly, as one HTML file that needs no network."""

import html
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import plotly.io
from plotly.subplots import make_subplots

from loghandlers.analysis.figures.chart import Chart, Line, Panel, Points

Trace = dict[str, Any]

_PANEL_PIXELS = 340
_HOVER = "%{fullData.name}<br>%{x}: <b>VALUE</b><extra></extra>"
_CONFIG = {
    "displaylogo": False,
    "doubleClick": "reset",
    "modeBarButtons": [["zoom2d", "pan2d", "autoScale2d", "resetScale2d", "toImage"]],
}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:">
<title>{title}</title>
<body style="font: 13px sans-serif; color: #555">
<p>Drag to zoom, and double-click to go back.
Click a name to switch it off, or double-click it to see it alone.</p>
{figure}
</html>
"""


def draw_page(chart: Chart) -> str:
    down, across = chart.grid()
    titles = [_text(panel.metric) for panel in chart.panels]
    figure = make_subplots(down, across, subplot_titles=titles, vertical_spacing=0.28 / down)
    figure.update_layout(
        template="plotly_white", height=_PANEL_PIXELS * down + 100, margin={"t": 50, "l": 50}
    )
    figure.update_layout(showlegend=any(chart.names), legend={"tracegroupgap": 0}, hoverdistance=-1)
    figure.update_xaxes(title={"text": _text(chart.x_label), "standoff": 4}, matches="x", zeroline=False)
    traces, listed = [], set()
    for number, panel in enumerate(chart.panels, 1):
        ends = np.log10([panel.low, panel.high]).tolist() if panel.is_log else [panel.low, panel.high]
        axis = {"type": "log" if panel.is_log else "linear", "range": ends, "exponentformat": "e"}
        figure.update_layout({f"yaxis{number}": axis | {"minorloglabels": "complete"}})
        for line in panel.lines:
            shared: Trace = {
                "xaxis": f"x{number}",
                "yaxis": f"y{number}",
                "name": _text(chart.names[line.key]),
            }
            shared |= {"legendgroup": str(line.key), "legendrank": line.key, "showlegend": False}
            traces += [shared | trace for trace in _traces(panel, line, chart.color(line.key))]
            traces[-1]["showlegend"] = line.key not in listed
            listed.add(line.key)
    content = {"data": traces, "layout": figure.to_dict()["layout"]}
    drawn = plotly.io.to_html(content, _CONFIG, full_html=False, validate=False, div_id="chart")
    return _PAGE.format(title=html.escape(", ".join(panel.metric for panel in chart.panels)), figure=drawn)


def _traces(panel: Panel, line: Line, color: str) -> Iterator[Trace]:
    """Yield a line's band, its faint lines, its marks, and last the line itself."""
    if line.band:
        x, low, high = line.band
        outline = _curve(Points(np.append(x, x[::-1]), np.append(low, high[::-1])), color)
        yield outline | {
            "mode": "none",
            "fill": "toself",
            "fillcolor": color,
            "opacity": 0.18,
            "hoverinfo": "skip",
        }
    for points in line.faint:
        yield _curve(points, color) | {"opacity": 0.25, "hoverinfo": "skip"}
    above, below = panel.exits(line)
    for symbol, x, edge, texts in (
        ("triangle-up", above.x, panel.high, [f"{value:.6g}" for value in above.y]),
        ("triangle-down", below.x, panel.low, [f"{value:.6g}" for value in below.y]),
        ("x", line.not_finite, panel.low, "not finite"),
    ):
        if len(x):
            mark = _curve(Points(x, np.full(len(x), edge)), color) | {"mode": "markers", "cliponaxis": False}
            hover = {"text": texts, "hovertemplate": _HOVER.replace("VALUE", "%{text}")}
            yield mark | hover | {"marker": {"symbol": symbol, "size": 9, "color": color}}
    yield _curve(line.points, color) | {"hovertemplate": _HOVER.replace("VALUE", "%{y:.6~g}")}


def _curve(points: Points, color: str) -> Trace:
    trace = {"x": points.x, "y": points.y, "mode": "lines", "line": {"color": color, "width": 1.5}}
    if (dotted := points.dotted()).any():
        trace |= {"mode": "lines+markers", "marker": {"size": 5 * dotted, "opacity": 1, "line": {"width": 0}}}
    return trace


def _text(text: str) -> str:
    """Wrap text, and escape it: plotly reads tags such as `<a>` in every label."""
    return "<br>".join(
        html.escape(line, quote=False) for line in textwrap.wrap(text, 40, drop_whitespace=False)
    )
