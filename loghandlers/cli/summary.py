"""Show which span is slow and which rank the others wait for, or what each column holds.

For a trace or a timeline: each span's count, total, median and p99, its slowest rank, and the straggler
if there is one. For a table: each column's count, range and last value. Each run of a folder is shown apart.
"""

import argparse
import math
import os

from loghandlers.analysis.folders import logs_by_folder
from loghandlers.analysis.metrics import COUNTERS, is_settings_file
from loghandlers.analysis.summary.columns import ColumnSummary, summarize_columns
from loghandlers.analysis.summary.delays import Delay, delays_in
from loghandlers.analysis.summary.histogram import Histogram
from loghandlers.analysis.summary.spans import Group, Spans, Times, summarize_spans
from loghandlers.analysis.summary.straggler import Straggler, find_straggler
from loghandlers.cli.options import add_read_options, read_options
from loghandlers.cli.progress import progress
from loghandlers.cli.text import aligned, cell_text, shortened
from loghandlers.formats.csv import CSVFormat
from loghandlers.formats.numbers import parse_number
from loghandlers.formats.options import ReadOptions
from loghandlers.reading.discover import Finder, find_logs, natural_key
from loghandlers.reading.formats import format_of, holds_events
from loghandlers.reading.tables import column_names
from loghandlers.records.cells import human
from loghandlers.store.snapshot import Snapshot

EXAMPLES = """
loghandlers summary run/timeline
loghandlers summary 'profiles/rank*.json' --by rank
loghandlers summary run/metrics.csv
loghandlers summary gpus.csv --by index
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a trace, a table, a folder or a glob")
    parser.add_argument(
        "--by",
        metavar="COLUMN",
        help="show each value of a column apart; for spans: rank, host, track, lane, file or an arg",
    )
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    by, options = args.by, read_options(args)
    groups = _groups(args.paths, options)
    is_titled = len(groups) > 1 or (
        os.path.isdir(args.paths[0]) and not find_logs(args.paths, missing_ok=True)
    )
    sections, has_by = [], False
    with progress("reading", "records") as advance:
        for logs in groups:
            if holds_events(logs[0]):
                spans = summarize_spans(logs, by, options, advance)
                has_by |= any(group.name for groups in spans.values() for group in groups)
                table = _span_table(spans, by)
            else:
                columns = summarize_columns(logs, by, options, advance)
                has_by |= by in columns
                table = _column_table(columns, by if by in columns else None)
            title = logs[0] + (f" and {len(logs) - 1} more" if len(logs) > 1 else "")
            sections.append(f"{shortened(title, 1000)}:\n{table}" if is_titled else table)
    if by is not None and not has_by:
        raise ValueError(f"no row or span has {by!r} to group by; leave out --by to see what there is")
    print("\n\n".join(sections))
    return 0


def _groups(paths: list[str], options: ReadOptions) -> list[list[str]]:
    """Group the logs that count together: the shards of one run, but not its settings.

    Logs of different formats stay apart, since they often hold the same records.
    """
    found = {log: folder for path in paths for folder, logs in logs_by_folder(path).items() for log in logs}
    groups: dict[object, list[str]] = {}
    for log in Finder().distinct(list(found)):
        if holds_events(log):
            groups.setdefault(found[log], []).append(log)
            continue
        format, names = format_of(log, options), []
        if isinstance(format, CSVFormat):
            with Snapshot(log, peek=True) as snapshot:
                names = column_names(snapshot, format)
        folder, name = os.path.split(os.path.abspath(log))
        has_step = any(name.lower() in COUNTERS for name in names)
        groups.setdefault((folder, format.name, has_step, is_settings_file(name)), []).append(log)
    return sorted(groups.values(), key=lambda logs: holds_events(logs[0]))


def _span_table(spans: Spans, by: str | None) -> str:
    if not spans:
        return "no spans"
    delays = {name: delays_in(name, groups) for name, groups in spans.items()}
    if by is None:
        rows = [["span", "count", "total", "median", "p99", "slowest"]]
        rows += [
            [shortened(name), *_times(*some.values()), _slowest(some, delays[name])]
            for name, some in spans.items()
        ]
    else:
        rows = [["span", shortened(by), "count", "total", "median", "p99"]]
        for name, groups in spans.items():
            for group in sorted(groups, key=lambda group: natural_key(group.name)):
                rows.append(
                    [shortened(name), shortened(group.name.removeprefix(f"{by} ")), *_times(groups[group])]
                )
    table = aligned(rows, "<>>>><" if by is None else "<<>>>>")
    straggler = find_straggler(spans, delays)
    return f"{table}\n\n{_verdict(straggler)}" if straggler else table


def _times(*groups: Times) -> list[str]:
    durations = Histogram()
    for times in groups:
        durations.update(times.durations)
    figures = sum(times.total for times in groups), durations.percentile(50), durations.percentile(99)
    return [str(durations.total()), *map(_duration, figures)]


def _slowest(groups: dict[Group, Times], delays: list[Delay]) -> str:
    if not delays:
        return shortened(next(iter(groups)).name)
    delay = delays[0]
    who, when = (
        shortened(delay.group.name),
        "" if delay.is_steady else f" in {len(delay.stalls)} of {delay.spans}",
    )
    if delay.is_collective:
        return f"{who} (arrives {_duration(delay.ns)} late{when})" if delay.ns > 0 else ""
    return f"{who} ({1 + delay.ns / delay.usual_ns:.2f}x{when})" if delay.usual_ns else who


def _verdict(straggler: Straggler) -> str:
    reasons = []
    if arrival := straggler.arrival:
        reasons.append(f"the others wait in {shortened(arrival.span)}")
    if cause := straggler.cause:
        reasons.append(f"{shortened(cause.span)} takes {_duration(cause.ns)} longer")
    who = " and ".join(shortened(group.name) for group in straggler.groups)
    cost = f"{_duration(straggler.ns / straggler.steps)} per step"
    if straggler.slow_steps < straggler.steps:
        cost = f"{_duration(straggler.ns)} in {straggler.slow_steps} of {straggler.steps} steps"
    return f"Straggler: {who}, {cost} ({'; '.join(reasons)})"


def _column_table(columns: dict[str, dict[str, ColumnSummary]], by: str | None) -> str:
    if not columns:
        return "no rows"
    rows = [["column", shortened(by or ""), "count", "min", "median", "max", "last", ""]]
    for name, groups in columns.items():
        for value in sorted(groups, key=_value_order) if name != by else ():
            if groups[value].count or by is None:
                rows.append([shortened(name), cell_text(value), *_column_cells(groups[value])])
    if by is None:
        return aligned([[row[0], *row[2:4], *row[5:]] for row in rows], "<>>>><")
    return aligned(rows, "<<>>>>><")


def _value_order(value: str) -> tuple[float, list[tuple[str, int]]]:
    number = parse_number(value, ".")
    return (number, []) if number is not None and number == number else (math.inf, natural_key(value))


def _column_cells(column: ColumnSummary) -> list[str]:
    (low, high), median, numbers = column.extremes(), column.median(), column.numbers
    middle = f"{human(median)} {column.unit}".rstrip() if median and isinstance(low, str) else median
    counts = {"NaN": numbers.nans, "not numeric": numbers.count and column.count - numbers.count}
    remark = ", ".join(f"{count} {what}" for what, count in counts.items() if count)
    return [str(column.count), *map(cell_text, (low, middle, high, column.last)), remark]


def _duration(ns: float) -> str:
    for unit, size in (("s", 10**9), ("ms", 10**6), ("us", 10**3)):
        if ns >= 0.9995 * size:
            return f"{ns / size:.0f} {unit}" if ns >= 100 * size else f"{ns / size:.3g} {unit}"
    return f"{ns:.0f} ns" if ns else "0"
