"""Run a small sweep through all four handlers, and look at it.

One run loses a rank and is resumed, and one rank is slow.
A second demo in the same folder appends to the first.
"""

import argparse
import os
import shlex
from types import ModuleType

from loghandlers.analysis.api import require_extra
from loghandlers.cli import compare, plot, status, summary
from loghandlers.cli.demo import sweep
from loghandlers.store.paths import refuse_url

EXAMPLES = """\
loghandlers demo
loghandlers demo run
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory", metavar="DIRECTORY", nargs="?", default="loghandlers-demo", help="default: %(default)s"
    )


def run(args: argparse.Namespace) -> int:
    refuse_url("DIRECTORY", args.directory)
    folder = os.path.join(os.curdir, args.directory) if args.directory.startswith("-") else args.directory

    def while_hung() -> None:
        print(
            f"With lr={sweep.KILLED_RATE}, a rank has just been killed, and the job hangs. Which, and where?"
        )
        _show(status, folder)

    sweep.run_sweep(os.path.abspath(args.directory), while_hung)
    table, trace, timeline, lines, image = (
        os.path.join(folder, name)
        for name in ("metrics.csv", "trace.json", "timeline", "log.jsonl", "curves.png")
    )
    print(f"""\

That run was resumed. In all, {sweep.RANKS} processes trained with {len(sweep.RATES)} learning rates, and \
rank {sweep.SLOW_RANK} had a slow disk. They wrote:

  {table}
      a row for each rank and step
  {trace}
      every span: open it at https://ui.perfetto.dev
  {timeline}
      the same spans, rotated into smdebug's layout
  {lines}
      every record""")
    _show(summary, trace)
    try:
        require_extra("the demo", "matplotlib")
    except ModuleNotFoundError as error:
        print(f"\nTo compare the runs and draw them, {error}")
        return 0
    _show(compare, folder, "--min", "loss")
    _show(plot, folder, "-o", image)
    print(f"Open {image} to see the curves.")
    return 0


def _show(command: ModuleType, *arguments: str) -> None:
    """Print a command as it would be typed, and run it."""
    print(f"\n$ loghandlers {command.__name__.rpartition('.')[2]} {shlex.join(arguments)}", flush=True)
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    command.run(parser.parse_args(arguments))
