"""Show which span is slow and which rank the others wait for, or what each column holds.

For a trace or a timeline: each span's count, total, median and p99, the slowest rank by its median,
and the straggler if there is one. For a table: each column's count, range and last value.
"""

import argparse
import math

from loghandlers.analysis.summary.columns import ColumnSummary, summarize_columns
from loghandlers.analysis.summary.histogram import Histogram
from loghandlers.analysis.summary.spans import Group, Spans, Times, summarize_spans
from loghandlers.analysis.summary.straggler import Straggler, delays_in, find_straggler
from loghandlers.cli.options import add_read_options, read_options
from loghandlers.cli.progress import progress
from loghandlers.cli.text import aligned, cell_text, shortened
from loghandlers.formats.numbers import parse_number
from loghandlers.reading.discover import find_logs, natural_key
from loghandlers.reading.formats import format_of, holds_events
from loghandlers.records.cells import human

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
    """Shards count together. Logs of different kinds do not: they often hold the same records."""
    by, options = args.by, read_options(args)
    kinds: dict[str, list[str]] = {}
    for log in find_logs(args.paths):
        kinds.setdefault("events" if holds_events(log) else format_of(log).name, []).append(log)
    sections, has_by = [], False
    with progress("reading", "records") as advance:
        for kind, logs in sorted(kinds.items(), key=lambda item: item[0] == "events"):
            if kind == "events":
                spans = summarize_spans(logs, by, options, advance)
                has_by |= any(group.name for groups in spans.values() for group in groups)
                table = _span_table(spans, by)
            else:
                columns = summarize_columns(logs, by, options, advance)
                has_by |= by in columns
                table = _column_table(columns, by if by in columns else None)
            title = logs[0] + (f" and {len(logs) - 1} more" if len(logs) > 1 else "")
            sections.append(f"{shortened(title, 1000)}:\n{table}" if len(kinds) > 1 else table)
    if by is not None and not has_by:
        raise ValueError(f"no row or span has {by!r} to group by; leave out --by to see what there is")
    print("\n\n".join(sections))
    return 0


def _span_table(spans: Spans, by: str | None) -> str:
    if not spans:
        return "no spans"
    if by is None:
        rows = [["span", "count", "total", "median", "p99", "slowest"]]
        rows += [
            [shortened(name), *_times(*some.values()), _slowest(name, some)] for name, some in spans.items()
        ]
    else:
        rows = [["span", shortened(by), "count", "total", "median", "p99"]]
        for name, groups in spans.items():
            for group in sorted(groups, key=lambda group: natural_key(group.name)):
                rows.append(
                    [shortened(name), shortened(group.name.removeprefix(f"{by} ")), *_times(groups[group])]
                )
    table = aligned(rows, "<>>>><" if by is None else "<<>>>>")
    straggler = find_straggler(spans)
    return f"{table}\n\n{_verdict(straggler)}" if straggler else table


def _times(*groups: Times) -> list[str]:
    durations = Histogram()
    for times in groups:
        durations.update(times.durations)
    figures = sum(times.total for times in groups), durations.percentile(50), durations.percentile(99)
    return [str(durations.total()), *map(_duration, figures)]


def _slowest(name: str, groups: dict[Group, Times]) -> str:
    if len(groups) == 1:
        return shortened(next(iter(groups)).name)
    delay = delays_in(name, groups)[0]
    if delay.is_collective:
        return f"{shortened(delay.group.name)} (arrives {_duration(delay.ns)} late)" if delay.ns else ""
    return shortened(delay.group.name) + (f" ({delay.ratio:.2f}x)" if delay.ratio else "")


def _verdict(straggler: Straggler) -> str:
    reasons = []
    if arrival := straggler.arrival:
        reasons.append(f"the others wait in {shortened(arrival.span)}")
    if cause := straggler.cause:
        reasons.append(f"{shortened(cause.span)} takes {_duration(cause.ns)} longer")
    who = " and ".join(shortened(group.name) for group in straggler.groups)
    return f"Straggler: {who}, {_duration(straggler.ns_per_step)} per step ({'; '.join(reasons)})"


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
