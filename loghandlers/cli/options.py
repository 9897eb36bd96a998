"""The options that several commands share: how to read tables, and which runs to show."""

import argparse
import csv

from loghandlers.analysis.choice import Choice
from loghandlers.formats.options import ReadOptions


def add_read_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoding", metavar="NAME", help="of the files that are read, such as cp1251; default: UTF-8"
    )
    parser.add_argument(
        "--columns",
        metavar="A,B,...",
        type=_names,
        help="the columns of CSV files that have no header, or whose header is guessed wrongly",
    )


def read_options(args: argparse.Namespace) -> ReadOptions:
    return ReadOptions(args.encoding, args.columns)


def add_choice_options(parser: argparse.ArgumentParser) -> None:
    goal = parser.add_mutually_exclusive_group()
    goal.add_argument("--min", metavar="METRIC", help="its least value is best (default: such as val_loss)")
    goal.add_argument("--max", metavar="METRIC", help="its greatest value is best")
    parser.add_argument("--by", action="append", metavar="COLUMN", help="each of its values is a run")
    parser.add_argument(
        "--where", action="append", metavar="'SETTING<VALUE'", help="only such runs; also =, !=, <=, > and >="
    )
    parser.add_argument("--top", type=int, metavar="N", help="only the N best runs")
    parser.add_argument(
        "--mean-over",
        action="append",
        metavar="SETTING",
        help="join runs that differ only in it, such as seed",
    )


def choice_of(args: argparse.Namespace) -> Choice:
    return Choice(args.where or (), args.top, args.mean_over or (), args.min, args.max)


def _names(text: str) -> list[str]:
    """Split a list that is written as a CSV header is."""
    try:
        return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]
    except csv.Error:
        raise argparse.ArgumentTypeError("write it as one line, such as step,loss") from None
