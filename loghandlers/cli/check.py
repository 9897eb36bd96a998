"""Find torn tails, waiting spills, stale locks, unfinished rotations and unpublished timelines.

The exit status is 0 if nothing is left to repair, 1 if something is, and 2 if a file cannot be read.
"""

import argparse

from loghandlers.cli.options import add_read_options, read_options
from loghandlers.cli.progress import progress
from loghandlers.cli.terminal import printable
from loghandlers.operations.check import check_logs

EXAMPLES = """\
loghandlers check run
loghandlers check run/metrics.csv --repair
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a file, a folder or a glob")
    parser.add_argument("--repair", action="store_true", help="repair what is found; safe while jobs run")
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    options = read_options(args)
    with progress("checking", "records") as advance:
        found = check_logs(args.paths, options, args.repair, progress=advance)
        left = check_logs(args.paths, options, False, progress=advance) if args.repair and found else found
    for finding in found:
        if finding not in left:
            print(printable(f"repaired {finding}"))
    for finding in left:
        print(printable(str(finding)))
    if not found:
        print(f"{' '.join(args.paths)}: nothing to repair")
    return 1 if left else 0
