"""Draw metrics in the terminal, as a picture, or as a page for a browser.

Each metric gets a panel. One run gets a line for each rank. Several runs get a line each, with a band
for the spread of their ranks. An axis follows the healthy runs, and a triangle marks a line that leaves
it. A value that is not finite leaves a gap, and a cross on the axis.
"""

import argparse
import sys
from typing import TYPE_CHECKING

from loghandlers.analysis.api import names_in, require_extra
from loghandlers.cli.options import add_choice_options, add_read_options, choice_of, read_options
from loghandlers.cli.progress import progress
from loghandlers.cli.terminal import printable
from loghandlers.report import Reporter

if TYPE_CHECKING:
    from loghandlers.analysis.choosing import Choice
    from loghandlers.analysis.curves import Run
    from loghandlers.analysis.figures.chart import Chart
    from loghandlers.analysis.figures.compose import View

EXAMPLES = """
loghandlers plot sweep --top 5 -y 'val/*'
loghandlers plot sweep --mean-over seed -o report.html
loghandlers plot 'run/metrics.*.csv' -x time -y loss --smooth 20 --log -o loss.svg
loghandlers plot run/metrics.csv --watch -o live.png
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="a .png, .svg or .html file to write (default: the terminal)"
    )
    parser.add_argument("--watch", action="store_true", help="redraw as rows arrive, until interrupted")
    add_figure_options(parser)


def add_figure_options(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `plot` and `watch` share."""
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a run, a folder of runs, a table or a glob")
    parser.add_argument("-x", metavar="COLUMN", help="the column to draw against (default: the step)")
    parser.add_argument(
        "-y",
        action="extend",
        nargs="+",
        metavar="COLUMN",
        help="metrics to draw, or patterns such as 'val/*' (default: the main ones)",
    )
    parser.add_argument(
        "--smooth", type=float, metavar="W", help="average the last W points; below 1, an exponential weight"
    )
    parser.add_argument("--log", action="store_true", help="make the y axes logarithmic")
    add_choice_options(parser)
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    require_extra("plot", *([] if args.output else ["matplotlib", "rich", "uniplot"]))
    from loghandlers.analysis.figures.compose import View, compose
    from loghandlers.analysis.plot import check_output
    from loghandlers.analysis.runs import load_runs

    if args.output is not None:
        check_output(args.output)
    choice, view = choice_of(args), View(names_in(args.y), args.smooth, args.log)
    if args.watch:
        _watch(args, choice, view)
    else:
        with progress("reading", "rows") as advance:
            runs = load_runs(args.paths, read_options(args), args.x, names_in(args.by), advance)
        _put(compose(runs, choice, view, Reporter()), args.output)
    return 0


def _put(chart: "Chart", output: str | None) -> None:
    if output is None:
        from loghandlers.analysis.figures.terminal import draw_figure
        from loghandlers.analysis.live.screen import print_once

        print_once(lambda width, height: draw_figure(chart, width, height))
    else:
        from loghandlers.analysis.plot import save

        save(chart, output)


def _watch(args: argparse.Namespace, choice: "Choice", view: "View") -> None:
    """Draw after each change. A job that has just begun may lack its files or a column, so those wait."""
    from loghandlers.analysis.figures.compose import compose
    from loghandlers.analysis.figures.terminal import draw_figure
    from loghandlers.analysis.live.screen import can_redraw, keep_showing, print_once, refreshes
    from loghandlers.analysis.live.sweep import LiveSweep

    sweep, reporter = LiveSweep(args.paths, read_options(args), args.x, names_in(args.by)), Reporter()

    def refreshed() -> "list[Run]":
        runs = sweep.refresh()
        for problem in sweep.problems:
            reporter.warn_once(f"left out {printable(problem, sys.stderr)}")
        return runs

    if args.output is None:
        show = keep_showing if can_redraw() else print_once
        show(lambda width, height: draw_figure(compose(refreshed(), choice, view, reporter), width, height))
        return
    for _ in refreshes():
        try:
            runs = refreshed()
            if sweep.has_changed:
                _put(compose(runs, choice, view, reporter), args.output)
        except (ValueError, FileNotFoundError) as error:
            reporter.warn_once(f"waiting, since {printable(str(error), sys.stderr)}")
