"""The public function `plot`, and the files that it writes. Each library is imported when it is needed."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from loghandlers.analysis.api import Names, choice_from, names_in, require_extra
from loghandlers.formats.options import ReadOptions
from loghandlers.operations.new_file import new_file
from loghandlers.reading.discover import Sources, StrPath
from loghandlers.report import Reporter
from loghandlers.store.paths import refuse_url

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from loghandlers.analysis.figures.chart import Chart

_LIBRARIES = {"png": "matplotlib", "svg": "matplotlib", "html": "plotly"}


def plot(
    path: Sources,
    output: StrPath | None = None,
    *,
    x: str | None = None,
    y: Names = None,
    by: Names = None,
    where: Names = None,
    top: int | None = None,
    mean_over: Names = None,
    min: str | None = None,
    max: str | None = None,
    smooth: float | None = None,
    log: bool = False,
    encoding: str | None = None,
    columns: Iterable[str] | None = None,
) -> "Figure":
    """Return a matplotlib Figure with a panel for each metric, and a line for each run or rank.

    `output` is a .png, .svg or .html file to write. `y` chooses the metrics, by name or by a pattern such
    as `val/*`. `x` and `by` are as in `read_curves`, and `where`, `top`, `mean_over`, `min` and `max` as in
    `compare`. `smooth` is a number of points to average or, below 1, the weight of an exponential average.
    `log` makes the y axes logarithmic.
    """
    require_extra("plot", "matplotlib")
    from loghandlers.analysis.figures.compose import View, compose
    from loghandlers.analysis.figures.image import draw_image
    from loghandlers.analysis.runs import load_runs

    if output is not None:
        check_output(output)
    view = View(names_in(y), smooth, log)
    choice = choice_from(where=where, top=top, mean_over=mean_over, min=min, max=max)
    chart = compose(
        load_runs(path, ReadOptions(encoding, columns), x, names_in(by)), choice, view, Reporter()
    )
    if output is not None:
        save(chart, output)
    return draw_image(chart)


def check_output(output: StrPath) -> None:
    """Refuse an output that cannot be written, before any log is read."""
    refuse_url("output", output)
    if (kind := _kind_of(output)) not in _LIBRARIES:
        raise ValueError(f"{os.fspath(output)}: name a file that ends in .png, .svg or .html")
    require_extra("plot", _LIBRARIES[kind])


def save(chart: "Chart", output: StrPath) -> None:
    if (kind := _kind_of(output)) == "html":
        from loghandlers.analysis.figures.page import draw_page

        content = draw_page(chart).encode()
    else:
        from loghandlers.analysis.figures.image import draw_image

        content = draw_image(chart).encoded(kind)
    with new_file(output) as write:
        write(content)


def _kind_of(output: StrPath) -> str:
    return os.path.splitext(output)[1].lower().removeprefix(".")
