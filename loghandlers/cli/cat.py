"""Print logs as one table or as JSON lines, with their rotated and compressed files, in order.

Given a folder of runs, it begins each row with its run.
"""

import argparse
import select
import sys
import time
from collections import deque
from collections.abc import Iterator
from itertools import islice

from loghandlers.analysis.folders import RunLogs, run_column
from loghandlers.cli.options import add_read_options, read_options
from loghandlers.cli.output import RowOutput
from loghandlers.errors import LogFileError
from loghandlers.following.rows import RowFollower
from loghandlers.formats.base import Entry
from loghandlers.formats.csv import CSVFormat
from loghandlers.formats.options import ReadOptions
from loghandlers.reading.columns import columns_of
from loghandlers.reading.discover import find_logs
from loghandlers.reading.events import events_of, read_events
from loghandlers.reading.formats import format_of, holds_events
from loghandlers.reading.snapshots import first_looks, snapshots_of
from loghandlers.reading.tables import pages_of
from loghandlers.reading.tail import count_rows, last_pages
from loghandlers.report import Reporter
from loghandlers.store.snapshot import Snapshot

EXAMPLES = """\
loghandlers cat run/metrics.csv
loghandlers cat 'run/metrics.rank*.csv' --format jsonl | jq .loss
loghandlers cat run/metrics.csv --tail 20 --follow
loghandlers cat saved.csv --encoding cp1251 --columns step,loss
loghandlers cat sweep --follow
loghandlers cat run/timeline
"""

_POLL_SECONDS = 0.1
_POLLS_PER_SEARCH = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a file, a folder or a glob")
    parser.add_argument("--format", choices=["csv", "jsonl"], help="default: csv if every log is CSV")
    parser.add_argument(
        "-f", "--follow", action="store_true", help="keep printing rows as they arrive, until interrupted"
    )
    parser.add_argument("-n", "--tail", type=_count, metavar="N", help="start with the last N rows")
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    options = read_options(args)
    if args.follow:
        _follow(args.paths, args.format, options, args.tail)
        return 0
    runs = RunLogs(args.paths)
    logs = runs.find()
    output = RowOutput(logs, args.format)
    if args.tail is None:
        _print_all(runs, logs, output, options)
    else:
        _print_last(runs, logs, output, options, args.tail)
    return 0


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of rows, such as 10")
    return min(int(text), sys.maxsize)


def _print_all(runs: RunLogs, logs: list[str], output: RowOutput, options: ReadOptions) -> None:
    if isinstance(output.format, CSVFormat):
        output.start(_names_in(snapshot, runs, output, options) for snapshot in first_looks(logs))
    for snapshot in snapshots_of(logs, lambda: runs.find(missing_ok=True)):
        with snapshot:
            for entry in _entries(snapshot, runs, output, options):
                output.write(entry)


def _print_last(runs: RunLogs, logs: list[str], output: RowOutput, options: ReadOptions, count: int) -> None:
    entries: list[Entry] = []
    for log in reversed(logs):
        if not count:
            break
        if holds_events(log):
            events = list(deque(read_events(log, encoding=options.encoding), count))
            found = list(output.entries_of_rows(events, log, runs.run_of(log)))
        else:
            with Snapshot(log, peek=True) as snapshot:
                pages = last_pages(snapshot, format_of(log, options), count)
            found = [pair for page in pages for pair in output.entries_of(page, runs.run_of(log))]
        entries[:0] = [entry for entry, _ in found]
        count -= sum(rows for _, rows in found)
    if isinstance(output.format, CSVFormat):
        headers = (_names_in(snapshot, runs, output, options) for snapshot in first_looks(logs))
        output.start([rows.names for rows in entries] or headers)
    for entry in entries:
        output.write(entry)


def _names_in(snapshot: Snapshot, runs: RunLogs, output: RowOutput, options: ReadOptions) -> list[str]:
    with snapshot:
        if not holds_events(snapshot.paths.data):
            names = columns_of(snapshot, format_of(snapshot.paths.data, options))
            return [run_column(names), *names] if runs.has_runs else names
        return list({name: None for rows in _entries(snapshot, runs, output, options) for name in rows.names})


def _entries(snapshot: Snapshot, runs: RunLogs, output: RowOutput, options: ReadOptions) -> Iterator[Entry]:
    log = snapshot.paths.data
    if holds_events(log):
        events = events_of(snapshot, options, output.format.reporter)
        while some := list(islice(events, 1000)):
            yield from (entry for entry, _ in output.entries_of_rows(some, log, runs.run_of(log)))
    else:
        for page in pages_of(snapshot, format_of(log, options)):
            yield from (entry for entry, _ in output.entries_of(page, runs.run_of(log)))


def _follow(paths: list[str], name: str | None, options: ReadOptions, tail: int | None) -> None:
    runs, reporter = RunLogs(paths, may_grow=True), Reporter()

    def tables() -> list[str]:
        return [log for log in runs.find(missing_ok=True) if not holds_events(log)]

    while not (logs := tables()):
        if traces := list(filter(holds_events, find_logs(paths, missing_ok=True))):
            raise LogFileError("this is a trace, and --follow is for CSV and JSON lines", traces[0])
        tail = None  # all rows that come now are new
        reporter.warn_once(f"waiting for rows in {', '.join(paths)}")
        time.sleep(_POLL_SECONDS)
    output = RowOutput(logs, name)
    if runs.has_runs and isinstance(output.format, CSVFormat):
        output.start(_names_in(snapshot, runs, output, options) for snapshot in first_looks(logs))
    followers = {log: RowFollower(log, options) for log in logs}
    if tail is not None:
        _print_last_followed(followers, runs, output, tail)
    while True:
        for log in logs:
            if log not in followers:
                followers[log] = RowFollower(log, options)
        for _ in range(_POLLS_PER_SEARCH):
            for log, follower in followers.items():
                output.write_rows(follower.poll(), runs.run_of(log))
            sys.stdout.buffer.flush()
            _pause()
        logs = tables()


def _print_last_followed(
    followers: dict[str, RowFollower], runs: RunLogs, output: RowOutput, count: int
) -> None:
    lasts = {}
    for log in reversed(followers):
        lasts[log] = followers[log].last_rows(count)
        count -= count_rows(lasts[log])
    for log in followers:
        output.write_rows(lasts[log], runs.run_of(log))


def _pause() -> None:
    """An idle log gives no write that would find the pipe closed."""
    time.sleep(_POLL_SECONDS)
    if hasattr(select, "poll"):
        watch = select.poll()
        watch.register(1, select.POLLERR)
        if any(events & select.POLLERR for _, events in watch.poll(0)):
            raise BrokenPipeError
