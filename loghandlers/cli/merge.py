"""Combine tables by column name, or traces by time, into one file."""

import argparse

from loghandlers.cli.options import add_read_options, read_options
from loghandlers.cli.progress import progress
from loghandlers.cli.terminal import printable
from loghandlers.operations.merge_rows import find_sources, merge_pages
from loghandlers.operations.merge_traces import merge_events
from loghandlers.operations.move_rows import preview_move
from loghandlers.reading.discover import TABLE_EXTENSIONS, find_logs
from loghandlers.reading.formats import holds_events

EXAMPLES = """\
loghandlers merge 'log/jobs.*.tab' -o jobs.tab
loghandlers merge results/ -o results.csv --move --dry-run
loghandlers merge run/timeline horovod.json -o trace.json --start 60 --end 90
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="a file, a folder or a glob")
    parser.add_argument("-o", "--output", required=True, metavar="TARGET", help="the file to write")
    parser.add_argument("--overwrite", action="store_true", help="replace TARGET if it exists")
    parser.add_argument(
        "--move", action="store_true", help="tables: append to TARGET and remove the sources, exactly once"
    )
    parser.add_argument("--dry-run", action="store_true", help="with --move: show what would be moved")
    for edge in ("start", "end"):
        text = f"traces: {edge} at this ISO time, or this many seconds from the beginning"
        parser.add_argument(f"--{edge}", metavar="T", help=text)
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    options = read_options(args)
    if args.dry_run and not args.move:
        raise ValueError("--dry-run is for --move; a copy removes nothing")
    if _is_for_traces(args):
        if args.move:
            raise ValueError("--move is for tables; traces can only be copied")
        if args.columns:
            raise ValueError("--columns is for tables, and these are traces")
        with progress("merging", "events") as advance:
            count = merge_events(
                args.sources, args.output, args.start, args.end, args.overwrite, options, advance
            )
        unit = "event"
    else:
        if args.start or args.end:
            raise ValueError("--start and --end are for traces, and these are tables")
        if args.dry_run:
            return _preview(args)
        with progress("merging", "rows") as advance:
            count = merge_pages(
                args.sources,
                args.output,
                options,
                lambda batch: advance(batch.row_count()),
                move=args.move,
                overwrite=args.overwrite,
            )
        unit = "row"
    print(f"{'moved' if args.move else 'merged'} {count} {unit}{'s' * (count != 1)} into {args.output}")
    return 0


def _preview(args: argparse.Namespace) -> int:
    logs, total = find_sources(args.sources, args.output, move=True, overwrite=args.overwrite), 0
    for log, count in preview_move(logs, args.output, read_options(args)) if logs else ():
        print(printable(f"{log}: {count} row{'s' * (count != 1)}"))
        total += count
    print(f"would move {total} row{'s' * (total != 1)} into {args.output}")
    return 0


def _is_for_traces(args: argparse.Namespace) -> bool:
    """Whether to merge traces. If the sources hold tables too, the target's extension decides."""
    target = args.output.lower().removesuffix(".gz")
    if target.endswith(tuple(TABLE_EXTENSIONS)):
        return False
    kinds = {holds_events(log) for log in find_logs(args.sources, exclude=args.output, missing_ok=True)}
    return kinds == {True} or (True in kinds and target.endswith(".json"))
