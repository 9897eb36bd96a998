"""Show a live page of runs in the terminal.

Each run gets a line, best first, with its state, its step, its steps a second and its best value. Below
stand the stuck rank, if there is one, and the main curves of the best runs. Ctrl-C ends it.
"""

import argparse

from loghandlers.analysis.api import names_in, require_extra
from loghandlers.cli.options import choice_of, read_options
from loghandlers.cli.plot import add_figure_options

EXAMPLES = """
loghandlers watch sweep
loghandlers watch sweep --where 'lr<0.1' --top 5 -y 'val/*'
loghandlers watch sweep --mean-over seed --once
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--once", action="store_true", help="print one frame, as happens in a pipe")
    add_figure_options(parser)


def run(args: argparse.Namespace) -> int:
    require_extra("watch", "matplotlib", "rich", "uniplot")
    from loghandlers.analysis.figures.compose import View
    from loghandlers.analysis.live.dashboard import Dashboard
    from loghandlers.analysis.live.screen import can_redraw, keep_showing, print_once
    from loghandlers.analysis.live.sweep import LiveSweep

    sweep = LiveSweep(args.paths, read_options(args), args.x, names_in(args.by))
    dashboard = Dashboard(sweep, choice_of(args), View(names_in(args.y), args.smooth, args.log))
    show = keep_showing if can_redraw() and not args.once else print_once
    show(dashboard.draw)
    return 0
