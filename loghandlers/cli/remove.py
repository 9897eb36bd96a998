"""Drop the rows that match a condition, from a log's open, rotated and compressed files."""

import argparse
import sys
from collections.abc import Iterator

from loghandlers.cli.options import add_read_options, read_options
from loghandlers.cli.output import RowOutput
from loghandlers.cli.progress import progress
from loghandlers.formats.numbers import MISSING_WORDS, looks_like_number
from loghandlers.formats.options import ReadOptions
from loghandlers.operations.conditions import Condition, text_of
from loghandlers.operations.remove_rows import Where, remove_matching
from loghandlers.reading.formats import format_of
from loghandlers.reading.pages import Page, Row
from loghandlers.reading.tables import find_tables, pages_of, table_snapshots

EXAMPLES = """\
loghandlers remove results.csv --where 'return_code!=0'
loghandlers remove run/metrics.csv --where 'step>1000' --where 'rank=3' --dry-run
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a file, a folder or a glob")
    parser.add_argument(
        "--where",
        required=True,
        action="append",
        metavar="'COLUMN!=VALUE'",
        help="also =, and for numbers <, <=, > and >=; if repeated, all must hold. "
        "A row with no value in that column is kept",
    )
    parser.add_argument("--dry-run", action="store_true", help="print the rows that would go, and keep them")
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    conditions = [Condition(text) for text in args.where]
    options, seen = read_options(args), 0
    for condition in conditions:
        _check(condition, args.path, options)
    with progress("removing", "rows") as advance:

        def where(row: Row, page: Page) -> bool:
            nonlocal seen
            seen += 1
            advance(1)
            return all(condition.holds(row, page.decimal, page.missing) for condition in conditions)

        count = (_preview if args.dry_run else remove_matching)(args.path, where, options)
    print(f"{'would remove' if args.dry_run else 'removed'} {count} of {seen} rows from {args.path}")
    return 0


def _pages(path: str, options: ReadOptions) -> Iterator[Page]:
    for snapshot in table_snapshots(path):
        with snapshot:
            yield from pages_of(snapshot, format_of(snapshot.paths.data, options))


def _preview(path: str, where: Where, options: ReadOptions) -> int:
    """Print the rows that match, and return their count."""
    output, count = RowOutput(find_tables(path), None), 0
    for page in _pages(path, options):
        matching = page.without({index for index, row in page.dicts() if not where(row, page)})
        output.write_rows([matching])
        count += matching.row_count()
    sys.stdout.buffer.flush()
    return count


def _check(condition: Condition, path: str, options: ReadOptions) -> None:
    """Raise for a misspelt column, an ambiguous cell or a slip such as `rc!=O`, before any row goes."""
    column, rows, cells = condition.column, 0, 0
    numbers = texts = 0
    is_meant = condition.operator != "!=" or not condition.value or condition.number is not None
    for page in _pages(path, options):
        for index, row in page.dicts():
            rows += 1
            if column not in row:
                continue
            cells += 1
            if is_meant and "," not in str(row[column]):  # only a comma can make a cell ambiguous
                continue
            try:
                holds = condition.holds_for(row[column], page.decimal, page.missing)
            except ValueError as error:
                raise page.error(f"column {column!r}: {error}", index) from None
            if not is_meant:
                text = text_of(row[column])
                is_missing = text.lower() in MISSING_WORDS or text == page.missing
                is_meant = text == condition.value or not (holds or is_missing)  # some cell has the value
                numbers += (is_number := looks_like_number(text))
                texts += not (is_number or is_missing)
    if rows and not cells:
        raise ValueError(f"{path}: no row has the column {column!r}; check its spelling")
    if not is_meant and numbers > texts:
        raise ValueError(
            f"--where {condition.text!r} would remove every number in the column {column!r}; "
            "compare it with one number, such as 0 or 0.5"
        )
