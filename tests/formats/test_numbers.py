"""One definition of a number and of a date, alone and through the readers and the merge."""

import datetime as dt
import json
import math
import random
import re

import pytest

from loghandlers import LogFileError, merge_rows, read_rows
from loghandlers.formats.dates import parse_date, parse_dates
from loghandlers.formats.numbers import NEEDS_PARSE_NUMBER, expect_number, parse_number
from tests.row_logs import write_rows


@pytest.mark.parametrize(
    ("cell", "among_points", "among_commas"),
    [
        (" 7 ", 7, 7),
        ("-0.5", -0.5, -0.5),
        ("\N{MINUS SIGN}2", -2, -2),
        ("3e4", 3e4, 3e4),
        ("-Infinity", -math.inf, -math.inf),
        ("0,5", None, 0.5),
        ("1,5E-03", None, 0.0015),
        ("1.200", 1.2, 1200),
        ("0.200", 0.2, 0.2),
        ("256,128", None, 256.128),
        ("1.200.000.000", None, 1_200_000_000),
        ("1,234.5", 1234.5, 1234.5),
        ("1.234,5", 1234.5, 1234.5),
        ("1\N{NO-BREAK SPACE}234", 1234, 1234),
        *((text, None, None) for text in ["007", "12e4567", "1234e56", "1e999", "1_000", "0x1f", "", "."]),
        *((text, None, None) for text in ["192.168.100.200", "512,256,128", "3.11.2", "9" * 5000]),
    ],
    ids=lambda value: str(value)[:20],
)
def test_numbers(cell, among_points, among_commas):
    assert (parse_number(cell, "."), parse_number(cell, ",")) == (among_points, among_commas)


def test_more_is_read_where_numbers_are_expected():
    assert [expect_number(cell) for cell in ["007", "0,5", "1,000,000", "low"]] == [7, 0.5, 10**6, None]
    with pytest.raises(ValueError, match="'1,000' may mark thousands or decimals"):
        expect_number("1,000")


def test_a_bulk_parser_differs_only_where_the_pattern_says():
    rng = random.Random(0)
    for _ in range(20_000):
        cell = "".join(rng.choices("0019.e+-", k=rng.randint(1, 8)))
        if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", cell) and not re.search(
            NEEDS_PARSE_NUMBER, cell
        ):
            assert parse_number(cell) == float(cell), cell


@pytest.mark.parametrize(
    "text",
    [
        "step;loss;tokens\n1;0,9;1.200\n",
        "step;tokens;loss\n" + "0;;\n" * 50_000 + "1;1.200;0,9\n",
        "step\tloss\ttokens\n1\t0,9\t1.200,0\n",
        "step;loss;tokens\n0;0,5;0\n0;0,5;0\n0;0.5;0\n0;1.500;0\n1;0,9;1200\n",
    ],
    ids=["semicolons", "late", "tabs", "both"],
)
def test_one_cell_settles_the_marks(tmp_path, text):
    (tmp_path / "m.csv").write_text(text)
    rows = list(read_rows(tmp_path, types={"loss": float, "tokens": int}))
    assert (rows[-1]["loss"], rows[-1]["tokens"]) == (0.9, 1200)
    assert all(row["loss"] in (None, 0.5, 0.9, 1.5) for row in rows)


@pytest.mark.parametrize("start", ["", "x;y\n", "x;y\n0,5;1\n", "x\ty\n0,5\t1\n", "x;y\n0.5;1\n"])
def test_the_numbers_that_we_write_read_back_the_same(tmp_path, start):
    rng = random.Random(1)
    values = [1.234, 1200, 1e22, -1e-7, math.inf, *(round(rng.gauss(0, 500), n % 5) for n in range(200))]
    (tmp_path / "m.csv").write_text(start)
    write_rows(tmp_path / "m.csv", [{"x": value, "y": "3.10" if value > 0 else "0,1"} for value in values])
    assert [row["x"] for row in read_rows(tmp_path, types={"x": float})][-len(values) :] == values


@pytest.mark.parametrize("move", [False, True])
def test_a_merge_writes_numbers_in_the_form_of_its_target(tmp_path, move):
    for target in "all.csv", "all.jsonl":
        (tmp_path / "m.csv").write_text("step;loss;tokens;note\n1;0,3;1.200;a,b\n")
        merge_rows(tmp_path / "m.csv", tmp_path / target, move=move)
    assert (tmp_path / "all.csv").read_text() == 'step,loss,tokens,note\n1,0.3,1200,"a,b"\n'
    assert [*json.loads((tmp_path / "all.jsonl").read_text()).values()] == ["1", "0.3", "1200", "a,b"]


def test_a_move_into_a_file_with_decimal_commas(tmp_path):
    (tmp_path / "m.csv").write_text("loss;job\n1.234;4711.10\n")
    (tmp_path / "all.csv").write_text("loss;job\n0,5;7\n")
    merge_rows(tmp_path / "m.csv", tmp_path / "all.csv", move=True)
    assert (tmp_path / "all.csv").read_text() == 'loss;job\n0,5;7\n1,234;"4711.10"\n'


@pytest.mark.parametrize("name", ["m.csv", "m.jsonl"])
@pytest.mark.parametrize(("value", "type"), [(0.7, int), (math.inf, int), (True, float), (2, bool)])
def test_types_refuse_the_same_in_every_format(tmp_path, name, value, type):
    write_rows(tmp_path / name, [{"v": 1.0 if type is int else 1}, {"v": value}])
    rows = read_rows(tmp_path / name, types={"v": type})
    assert repr(next(rows)["v"]) == repr(type(1))
    with pytest.raises(LogFileError, match="column 'v' holds"):
        next(rows)


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-13T14:30",
        "2026/3/13 14:30",
        "13/03/2026 14:30",
        "3/13/26 2:30 PM",
        "13.03.2026, 14:30:00",
        "13-Mar-26 14:30",
        "March 13, 2026 2:30 pm",
    ],
)
def test_dates(cell):
    assert parse_date(cell) == dt.datetime(2026, 3, 13, 14, 30)


@pytest.mark.parametrize("cell", ["20260313", "3.11.12", "13/13/2026", "2026-02-30", "1/2"])
def test_what_is_no_date(cell):
    assert parse_date(cell) is None


def test_one_cell_settles_the_order_of_day_and_month():
    assert parse_dates(["01/02/2026", "13/02/2026"])["01/02/2026"] == dt.datetime(2026, 2, 1)
    assert parse_dates(["01/02/2026", "01/13/2026"])["01/02/2026"] == dt.datetime(2026, 1, 2)
    for others in [], ["2026-02-13"], ["13/02/2026", "02/13/2026"]:
        with pytest.raises(ValueError, match="'01/02/2026' the day or the month may come first"):
            parse_dates(["01/02/2026", *others])
