"""Put runs side by side, best first.

Each run gets a row: its state, the settings that differ between runs, its best value and that value's
step, and its last values. Runs may have a folder each, or a file each, or share a file.
"""

import argparse
import csv
import datetime as dt
import io
from typing import Any

from loghandlers.analysis.api import names_in, require_extra
from loghandlers.cli.options import add_choice_options, add_read_options, choice_of, read_options
from loghandlers.cli.progress import progress
from loghandlers.cli.terminal import printable
from loghandlers.cli.text import aligned, cell_text, shortened
from loghandlers.formats.csv.formulas import escape
from loghandlers.formats.jsontext import dumps
from loghandlers.records.values import plain_row
from loghandlers.report import Reporter

EXAMPLES = """
loghandlers compare sweep
loghandlers compare sweep --max val_accuracy --format csv
loghandlers compare sweep --where 'lr<0.1' --mean-over seed --top 5 -y 'val/*'
loghandlers compare results.csv --by trial --min loss
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="a folder, a table, a glob or a folder of runs"
    )
    add_choice_options(parser)
    parser.add_argument(
        "-y",
        action="extend",
        nargs="+",
        metavar="METRIC",
        help="show only these last values, such as 'val/*'",
    )
    parser.add_argument(
        "--format", choices=["table", "csv", "jsonl"], default="table", help="default: %(default)s"
    )
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    choice = choice_of(args)
    require_extra("compare")
    from loghandlers.analysis.choosing import choose
    from loghandlers.analysis.compare import NOT_RANKED, comparison, is_unranked
    from loghandlers.analysis.runs import load_runs

    with progress("reading", "rows") as advance:
        runs = load_runs(args.runs, read_options(args), by=names_in(args.by), advance=advance)
    ranking = choose(runs, choice)
    columns, last_values = comparison(ranking, names_in(args.y), runs)
    names = list(columns)
    rows = [list(map(_plain, row)) for row in zip(*columns.values(), strict=True)]
    if args.format == "table":
        cells = [[shortened(name, 200), *map(cell_text, rest)] for name, *rest in rows]
        text = aligned([list(map(shortened, names)), *cells], "<".ljust(len(names), ">"), last_values)
        text += f"\n\nNote: {NOT_RANKED}." if is_unranked(ranking) else ""
    else:
        text = (_as_csv if args.format == "csv" else _as_json_lines)(names, rows)
        if is_unranked(ranking):
            Reporter().warn_once(NOT_RANKED)
    if text:
        print(printable(text))
    return 0


def _plain(value: Any) -> Any:
    return value.isoformat() if isinstance(value, dt.datetime) else value


def _as_csv(names: list[str], rows: list[list[Any]]) -> str:
    text = io.StringIO()
    for cells in names, *rows:
        csv.writer(text, lineterminator="\n").writerow(escape(c) if isinstance(c, str) else c for c in cells)
    return text.getvalue().removesuffix("\n")


def _as_json_lines(names: list[str], rows: list[list[Any]]) -> str:
    return "\n".join(dumps(plain_row(dict(zip(names, row, strict=True)), Reporter())) for row in rows)
